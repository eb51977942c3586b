"""What videos, bags, photos and folders of them have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import cv2

from uw_restore_core.frame import Frame
from uw_restore_core.frames import Array
from uw_restore_tools.footage.capture.facts import Device
from uw_restore_tools.photos.photo import Photo

Tell = Callable[[str], object]


@dataclass(frozen=True, eq=False)
class Shot(Frame):
    """A frame of footage. Its pixels are as stored, which is how masks and locks see them."""

    seconds: float = 0.0
    """From the recording's start. It always rises: jumps of the clock are closed."""
    number: int = 0
    """Among its camera's frames, from 0."""
    time: datetime | None = None
    """When it was taken, if the recording says: in UTC, or with no time zone by a camera's local clock."""
    camera: str = ""
    """A bag's topic."""
    device: Device = field(default_factory=Device)
    smeared: bool = False
    """It builds on a packet that was lost."""
    orientation: int = 1
    """As in EXIF."""
    pixel_aspect: float = 1.0

    @property
    def utc(self) -> datetime | None:
        return self.time if self.time and self.time.tzinfo else None

    def upright(self, rgb: Array | None = None) -> Array:
        """This frame, or a picture made from it, as a player shows it: turned, and with square pixels."""
        rgb = self.rgb if rgb is None else rgb
        if (width := max(round(rgb.shape[1] * self.pixel_aspect), 1)) != rgb.shape[1]:
            rgb = cv2.resize(rgb, (width, rgb.shape[0]), interpolation=cv2.INTER_CUBIC)
        return Photo(rgb, orientation=self.orientation).upright()


class Instant(NamedTuple):
    """The frames that cameras took on one trigger. Most cameras are on their own."""

    cameras: tuple[str, ...]
    shots: list[Shot | None]


class Glimpse(NamedTuple):
    place: str
    """Where in the footage, in words."""
    frames: list[Shot]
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
    def frames(self) -> Generator[Shot, None, None]:
        """Every frame that can be decoded, in order."""

    def instants(self) -> Generator[Instant, None, None]:
        """In place of ``frames``: the same, with those of equal stamps together, and all that is known of each."""
        with closing(self.frames()) as shots:
            for shot in shots:
                yield Instant((shot.camera,), [shot])

    @abstractmethod
    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        """Up to ``length`` frames from each of about ``count`` evenly spread places, found by seeking."""


def spread(count: int) -> list[float]:
    """The middles of equal parts, which keeps clear of the deck at either end of a dive."""
    return [(index + 0.5) / count for index in range(count)]
