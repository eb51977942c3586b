"""The full-size pass in NumPy: the definition that the C and CUDA kernels are held to."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels, Planes
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.highlights import KNEE, roll_off

# Tiles of floats stay in cache, and keep a 100-megapixel frame from needing gigabytes.
_TILE_HEIGHT, _TILE_WIDTH = 16, 2048


def correct(frame: Pixels, grade: Grade, cleaned: Array | None = None) -> Pixels:
    """A new frame of the same kind. ``cleaned``, in unrounded 8-bit levels, is corrected in the frame's place."""
    if isinstance(frame, Planes):
        return frame.encoded(_correct(frame.levels() if cleaned is None else cleaned, grade, frame.dtype))
    return _correct(frame if cleaned is None else cleaned, grade, frame.dtype)


def _correct(rgb: Array, grade: Grade, dtype: np.dtype) -> Array:
    level = np.float32(np.iinfo(dtype).max / 255)
    matrix = grade.correction.matrix * np.array([1, 1, 1, 255], np.float32)
    maps = np.stack([grade.correction.gain, grade.correction.offset * np.float32(255)])
    height, width = rgb.shape[:2]
    restored = np.empty(rgb.shape, dtype)
    for left in range(0, width, _TILE_WIDTH):
        columns = slice(left, min(left + _TILE_WIDTH, width))
        wide = _stretch(maps, 2, columns, width)
        for top in range(0, height, _TILE_HEIGHT):
            rows = slice(top, min(top + _TILE_HEIGHT, height))
            gain, offset = _stretch(wide, 1, rows, height)
            raw = np.divide(rgb[rows, columns], level if rgb.dtype == np.uint16 else 1, dtype=np.float32)
            tile: Array = cv2.transform(raw, matrix)
            tile *= gain
            tile += offset
            bright = np.nonzero(cv2.inRange(np.maximum(raw, tile), np.zeros(3), np.full(3, float(KNEE))) == 0)
            if len(bright[0]):
                tile[bright] = roll_off(raw[bright], tile[bright], grade.leads)
            restored[rows, columns] = np.clip(tile, 0, 255, out=tile) * level + np.float32(0.5)
    return restored


def _stretch(maps: Array, axis: int, part: slice, length: int) -> Array:
    """One part of the maps stretched to ``length`` along an axis, with pixel centres at halves."""
    cells = maps.shape[axis]
    position = np.clip((np.arange(part.start, part.stop) + 0.5) * (cells / length) - 0.5, 0, cells - 1)
    before = position.astype(np.intp)
    share = (position - before).astype(np.float32).reshape(-1, *[1] * (maps.ndim - axis - 1))
    start = maps.take(before, axis)
    stretched = maps.take(np.minimum(before + 1, cells - 1), axis)
    stretched -= start
    stretched *= share
    stretched += start
    return stretched
