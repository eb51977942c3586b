"""Whether the cleaner is why frames are skipped, and what would let it keep up."""

import math

from uw_restore_core.live.health import Meter

# The cleaner is blamed once this share of frames is skipped while it takes this share of the camera's time.
_NOTABLE_SKIPPING, _NOTABLE_CLEANING = 0.1, 0.2
_HEIGHTS = (2160, 1440, 1080, 900, 720, 540, 480, 360, 240)
_USABLE_SHARE = 0.85  # Of a frame's period. With none to spare, jitter would still cost frames.


class Overload:
    """The back end's thread notes each cleaned instant, and any other may ask."""

    def __init__(self) -> None:
        self._skips, self._cleaning, self._rest = Meter(), Meter(), Meter()
        self._height = self._skipped = 0
        self._advised = math.inf

    def note(self, height: int, skipped: int, cleaning_seconds: float, all_seconds: float) -> None:
        """``skipped`` counts from the start."""
        self._skips.add(skipped > self._skipped)
        self._cleaning.add(cleaning_seconds)
        self._rest.add(max(all_seconds - cleaning_seconds, 0))
        self._height, self._skipped = height, skipped

    def advice(self, rate: float) -> str | None:
        """None while the cleaner keeps up with this many instants a second, or is not why the loop does not."""
        skips, cleaning, rest = self._skips.values(), self._cleaning.percentile(50), self._rest.percentile(50)
        if sum(skips) <= max(_NOTABLE_SKIPPING * len(skips), 1) or cleaning * rate <= _NOTABLE_CLEANING:
            self._advised = math.inf
            return None
        # Cleaning goes by the pixels, and so does about half of the rest. Reading and judging a frame do not.
        share_of_pixels = max(_USABLE_SHARE / rate - rest / 2, 0) / (cleaning + rest / 2)
        # It only falls while the overload lasts, so that the advice does not flicker.
        self._advised = min(self._advised, self._height * math.sqrt(share_of_pixels), self._height - 1)
        height = next((each for each in _HEIGHTS if each <= self._advised), None)
        remedy = f"start with max_height {height}" if height else "lower the camera's rate"
        return (
            f"The cleaner cannot keep up with the camera, so frames are skipped; {remedy}, or set denoise and desnow "
            "to 0."
        )
