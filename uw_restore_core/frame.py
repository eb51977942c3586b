"""The one record of a frame. A front end that knows more of one adds its fields in a subclass."""

from dataclasses import dataclass

import cv2

from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels, Planes


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Pixels
    """An HxWx3 RGB array, or a decoder's planes, which carry their colour coding."""
    seconds: float | None = None
    """When it was taken, on any clock. Without it, 30 frames a second are assumed."""
    stamp: int | None = None
    """A message's own time, in nanoseconds."""

    @property
    def rgb(self) -> Array:
        return cv2.convertScaleAbs(self.pixels.levels()) if isinstance(self.pixels, Planes) else self.pixels

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]
