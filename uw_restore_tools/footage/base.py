"""What videos, bags, photos and folders of them have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import cv2

from uw_restore_core.frames import Array
from uw_restore_tools.photos.photo import Photo

Tell = Callable[[str], object]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# A clock that was never set starts in 1904 or 1970, or counts from when the vehicle booted.
_REAL_TIMES = datetime(2000, 1, 2, tzinfo=timezone.utc), datetime(2100, 1, 1, tzinfo=timezone.utc)


@dataclass
class Frame:
    rgb: Array
    """As stored, which is how masks and locks see it. 8 bits, but for a deeper photo."""
    number: int = 0
    """Among its camera's frames, from 0."""
    seconds: float = 0.0
    """From the recording's start. It always rises: jumps of the clock are closed."""
    utc: datetime | None = None
    """When it was taken, if the recording's clock says."""
    camera: str = ""
    """A bag's topic."""
    stamp: int | None = None
    """A message's own time, in nanoseconds."""
    orientation: int = 1
    """As in EXIF."""
    pixel_aspect: float = 1.0

    def upright(self, rgb: Array | None = None) -> Array:
        """This frame, or a picture made from it, as a player shows it: turned, and with square pixels."""
        rgb = self.rgb if rgb is None else rgb
        if (width := max(round(rgb.shape[1] * self.pixel_aspect), 1)) != rgb.shape[1]:
            rgb = cv2.resize(rgb, (width, rgb.shape[0]), interpolation=cv2.INTER_CUBIC)
        return Photo(rgb, orientation=self.orientation).upright()


class Glimpse(NamedTuple):
    place: str
    """Where in the footage, in words."""
    frames: list[Frame]
    """Consecutive, and of one camera. Their numbers and seconds only relate them to each other."""


class Footage(ABC):
    """It holds no file open between readings. Errors and sentences for ``tell`` leave it to the caller to name it.

    Attributes:
        fraction_read: How far ``frames`` has come.
        damage: What was lost, once ``frames`` has ended.
    """

    def __init__(self, path: Path, tell: Tell) -> None:
        self.path = path
        self.fraction_read = 0.0
        self.damage: list[str] = []
        self._tell = tell

    @abstractmethod
    def frames(self) -> Generator[Frame, None, None]:
        """Every frame that can be decoded, in order."""

    @abstractmethod
    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        """Up to ``length`` frames from each of about ``count`` evenly spread places, found by seeking."""


def spread(count: int) -> list[float]:
    """The middles of equal parts, which keeps clear of the deck at either end of a dive."""
    return [(index + 0.5) / count for index in range(count)]


def if_real(time: datetime) -> datetime | None:
    return time.astimezone(timezone.utc) if _REAL_TIMES[0] <= time < _REAL_TIMES[1] else None


def utc_of(nanoseconds: int) -> datetime | None:
    return if_real(_EPOCH + timedelta(microseconds=(nanoseconds + 500) // 1000))
