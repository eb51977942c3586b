"""Where a frame's borders lie."""

from typing import NamedTuple

import numpy as np

from uw_restore_core.frames import Array

# Compression rings this many pixels into a border, by up to this many levels.
RIM, RIM_RINGING = 16, 24


class Ellipse(NamedTuple):
    """Upright, in pixels."""

    x: float
    y: float
    half_width: float
    half_height: float

    def reach(self, x: Array, y: Array) -> Array:
        """Under 1 inside it."""
        return np.hypot((x - self.x) / self.half_width, (y - self.y) / self.half_height)


class Borders(NamedTuple):
    """The depth of each bar in pixels, and the ellipse outside which all is black."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0
    dome: Ellipse | None = None
    ceiling: int = 0
    """In 8-bit levels. Their noise stays under it, so a brighter pixel is part of the scene."""

    def crop(self, image: Array) -> Array:
        return image[self.top : image.shape[0] - self.bottom, self.left : image.shape[1] - self.right]

    def cover(self, x: Array, y: Array, width: int, height: int) -> Array:
        """Which of these pixels are border."""
        covered = (x < self.left) | (x >= width - self.right) | (y < self.top) | (y >= height - self.bottom)
        return covered if self.dome is None else covered | (self.dome.reach(x, y) > 1)


NO_BORDERS = Borders()
