"""Whether the cleaner is why frames are skipped, and what would let it keep up."""

import math

from uw_restore_core.live.health import Meter

# The cleaner is blamed once this share of frames is skipped while it takes this share of the camera's time.
_NOTABLE_SKIPPING, _NOTABLE_CLEANING = 0.1, 0.2
_HEIGHTS = (2160, 1440, 1080, 900, 720, 540, 480, 360, 240)
_USABLE_SHARE = 0.75  # Of a frame's period. The rest is for the shrinking itself, and for jitter.
_NOTABLE_CHANGE = 0.2  # Less leaves the advice as it is, so that it does not flicker.


class Overload:
    """The back end's thread notes each cleaned instant, and any other may ask."""

    def __init__(self) -> None:
        self._skips, self._cleaning, self._scaling, self._fixed = (Meter() for _ in range(4))
        self._height = self._skipped = 0
        self._advised: float | None = None

    def note(self, height: int, skipped: int, cleaning: float, whole: float, fixed: float = 0.0) -> None:
        """``skipped`` counts from the start. Of the ``whole`` seconds, a smaller frame would still take ``fixed``."""
        self._skips.add(skipped > self._skipped)
        self._cleaning.add(cleaning)
        self._scaling.add(max(whole - fixed, cleaning))
        self._fixed.add(fixed)
        self._height, self._skipped = height, skipped

    def advice(self, rate: float) -> str | None:
        """None while the cleaner keeps up with this many instants a second, or is not why the loop does not."""
        skips, cleaning = self._skips.values(), self._cleaning.percentile(50)
        if sum(skips) <= max(_NOTABLE_SKIPPING * len(skips), 1) or cleaning * rate <= _NOTABLE_CLEANING:
            self._advised = None
            return None
        spare = max(_USABLE_SHARE / rate - self._fixed.percentile(50), 0)
        fits = min(self._height * math.sqrt(spare / self._scaling.percentile(50)), self._height - 1)
        if self._advised is None or abs(fits - self._advised) > _NOTABLE_CHANGE * self._advised:
            self._advised = fits
        height = next((each for each in _HEIGHTS if each <= self._advised), None)
        remedy = f"start with max_height {height}" if height else "lower the camera's rate"
        return (
            f"The cleaner cannot keep up with the camera, so frames are skipped; {remedy}, or set denoise and desnow "
            "to 0."
        )
