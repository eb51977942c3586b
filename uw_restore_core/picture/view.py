"""The part of a frame that shows the scene. The rest, borders and the user's mask, is neither judged nor changed."""

import functools
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.errors import MaskError
from uw_restore_core.frames import Array, shrink
from uw_restore_core.picture.cells import GRID
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.mask import Mask
from uw_restore_core.picture.outline import NO_BORDERS, RIM, RIM_RINGING, Borders
from uw_restore_core.planes import Pixels, Planes, paste

_TILES = 8
# A dome's edge is blurred inwards by up to this share of its radius.
_DOME_RIM = 0.02


class _Tile(NamedTuple):
    box: tuple[slice, slice]
    hidden: Array | None
    """Which of its pixels, unless all."""
    ceiling: int | None
    """The level above which a pixel is scene after all."""


@functools.lru_cache(maxsize=8)
def view_of(width: int, height: int, borders: Borders, mask: Mask | None) -> "View":
    return View(width, height, borders, mask)


class View:
    def __init__(self, width: int, height: int, borders: Borders, mask: Mask | None) -> None:
        self.borders = borders
        self._width, self._height = width, height
        self._masked = None if mask is None else mask.hidden(width, height)
        self._sources: dict[int, Array | None] = {}
        self._passed = list(self._hidden_tiles())
        self.filled(np.zeros(GRID))  # A mask that leaves nothing is refused here, before a group renders any frame.

    def cropped(self, frame: Pixels) -> Pixels:
        """The frame without its bars."""
        if not isinstance(frame, Planes):
            return self.borders.crop(frame)
        top, bottom, left, right = self.borders[:4]
        return frame.cropped(slice(top, self._height - bottom), slice(left, self._width - right))

    def thumbnail(self, frame: Pixels, size: int) -> Array:
        """Of the frame without its bars, with the scene mirrored into whatever else hides it."""
        scene = self.cropped(frame)
        return self.filled(scene.shrunk(size) if isinstance(scene, Planes) else shrink(scene, size))

    def filled(self, cells: Array) -> Array:
        """A square grid of samples over the frame without its bars, with hidden ones replaced by the scene's."""
        size = len(cells)
        if size not in self._sources:
            self._sources[size] = self._find_sources(size)
        sources = self._sources[size]
        return cells if sources is None else cells.reshape(size * size, -1).take(sources, axis=0)

    def placed(self, correction: Correction) -> Correction:
        """From the thumbnail's correction, the whole frame's."""
        top, bottom, left, right = self.borders[:4]
        if not (top or bottom or left or right):
            return correction
        width, height = self._width, self._height
        return correction.placed(left / width, top / height, 1 - right / width, 1 - bottom / height)

    def pass_through(self, frame: Pixels, restored: Pixels) -> Pixels:
        """Put back what is masked, and what is black in a border. Text there, or a fish, is restored."""
        for box, hidden, ceiling in self._passed:
            if ceiling is not None:
                raw = frame[box]
                ceiling *= np.iinfo(raw.dtype).max // 255
                if cv2.minMaxLoc(raw.reshape(len(raw), -1))[1] > ceiling:
                    black = cv2.inRange(raw, (0, 0, 0), (ceiling,) * 3)
                    hidden = black if hidden is None else black & hidden
            paste(frame, restored, box, hidden)
        return restored

    def _hidden_tiles(self) -> Iterator[_Tile]:
        if self._masked is not None:
            yield from _tiles(self._masked, None)
        if self.borders == NO_BORDERS:
            return
        top, bottom, left, right, dome, ceiling = self.borders
        core, edge = np.ones((2, self._height, self._width), np.uint8)
        Borders(max(top - RIM, 0), max(bottom - RIM, 0), max(left - RIM, 0), max(right - RIM, 0)).crop(core)[:] = 0
        self.borders.crop(edge)[:] = 0
        if dome:
            down = (np.arange(self._height) - dome.y) / (dome.half_height - 0.5)
            half_chord = (dome.half_width - 0.5) * np.sqrt(np.maximum(1 - down**2, 0))
            edge |= np.abs(np.arange(self._width) - dome.x) >= half_chord[:, None]
        yield from _tiles(core, ceiling)
        yield from _tiles(edge - core, ceiling + RIM_RINGING)

    def _find_sources(self, size: int) -> Array | None:
        """For each cell, the index of the cell to read. Mirroring, unlike smearing, keeps the scene's statistics."""
        hidden = np.zeros((size, size), np.uint8)
        rows, columns = np.mgrid[:size, :size]
        top, bottom, left, right, dome, _ = self.borders
        if dome:
            x = left + (columns + 0.5) * (self._width - left - right) / size
            y = top + (rows + 0.5) * (self._height - top - bottom) / size
            hidden |= dome.reach(x, y) > 1 - _DOME_RIM
        if self._masked is not None:
            masked = self.borders.crop(self._masked).astype(np.float32)
            hidden |= cv2.resize(masked, (size, size), interpolation=cv2.INTER_AREA) > 0
        if not hidden.any():
            return None
        cv2.dilate(hidden, np.ones((3, 3), np.uint8), hidden)
        if hidden.all():
            raise MaskError("The mask leaves no open stretch of the scene to judge. Paint less of it black.")
        _, labels = cv2.distanceTransformWithLabels(hidden, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        nearest = np.flatnonzero(hidden == 0)[labels.astype(np.intp) - 1]
        mirrored = np.clip(2 * (nearest // size) - rows, 0, size - 1) * size
        mirrored += np.clip(2 * (nearest % size) - columns, 0, size - 1)
        return np.where(hidden.flat[mirrored], nearest, mirrored)


def _tiles(hidden: Array, ceiling: int | None) -> Iterator[_Tile]:
    """Boxes around what is hidden, so that few pixels are read."""
    height, width = hidden.shape
    step_down, step_across = -(-height // _TILES), -(-width // _TILES)
    for top, left in product(range(0, height, step_down), range(0, width, step_across)):
        x, y, across, down = cv2.boundingRect(hidden[top : top + step_down, left : left + step_across])
        if across:
            box = slice(top + y, top + y + down), slice(left + x, left + x + across)
            yield _Tile(box, None if hidden[box].all() else hidden[box].copy(), ceiling)
