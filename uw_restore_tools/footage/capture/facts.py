"""A video's clock and its camera, however they were found."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

FULL_FRAME_DIAGONAL = math.hypot(36, 24)  # millimetres

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# A clock that was never set starts in 1904 or 1970, or counts from when the vehicle booted.
_REAL_TIMES = (datetime(2000, 1, 2, tzinfo=timezone.utc) - _EPOCH, datetime(2100, 1, 1, tzinfo=timezone.utc) - _EPOCH)
_LONGEST_UNEVEN_GAP = 2.5  # played seconds between two known moments


@dataclass(frozen=True)
class Device:
    """A camera and its lens. What is not known is empty or 0."""

    make: str = ""
    model: str = ""
    lens: str = ""
    focal_35mm: float = 0.0
    focal_pixels: float = 0.0
    """From a calibration."""


@dataclass(frozen=True)
class Clock:
    moments: Sequence[tuple[float, float]] = ()
    """Seconds into the video, each with the seconds since 1970 at which it was taken."""
    pace: float | None = 1.0
    """Real seconds for each one played. None if that varies, so that only times between close moments are known."""
    is_utc: bool = True
    doubt: str = ""
    """Why it gives no UTC."""

    def at(self, seconds: float) -> datetime | None:
        """It has no time zone unless it ``is_utc``."""
        if not self.moments:
            return None
        index = max(bisect_right(self.moments, (seconds, math.inf)) - 1, 0)
        (played, real), pace = self.moments[index], self.pace
        if pace is None:
            next_played, next_real = self.moments[min(index + 1, len(self.moments) - 1)]
            if not played <= seconds < next_played <= played + _LONGEST_UNEVEN_GAP:
                return None
            pace = (next_real - real) / (next_played - played)
        time = utc_of(round(real * 1e6) * 1000 + round((seconds - played) * pace * 1e9))
        return time.replace(tzinfo=None) if time and not self.is_utc else time


def utc_of(nanoseconds: int) -> datetime | None:
    """None for a clock that was never set."""
    microseconds = (nanoseconds + 500) // 1000
    first, last = (limit // timedelta(microseconds=1) for limit in _REAL_TIMES)
    return _EPOCH + timedelta(microseconds=microseconds) if first <= microseconds < last else None
