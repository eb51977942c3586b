"""The full-size pass in NumPy: the definition that the C and CUDA kernels are held to."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction

# Tiles of floats stay in cache, and keep a 100-megapixel frame from needing gigabytes.
_TILE_HEIGHT, _TILE_WIDTH = 16, 2048


def apply_plain(rgb: Array, correction: Correction) -> Array:
    """The definition of applying a correction, at 8 or 16 bits. The fused kernel is held to it."""
    white = np.iinfo(rgb.dtype).max
    matrix = correction.matrix * np.array([1, 1, 1, white], np.float32)
    maps = np.stack([correction.gain, correction.offset * np.float32(white) + np.float32(0.5)])
    height, width = rgb.shape[:2]
    restored = np.empty_like(rgb)
    for left in range(0, width, _TILE_WIDTH):
        columns = slice(left, min(left + _TILE_WIDTH, width))
        wide = _stretch(maps, 2, columns, width)
        for top in range(0, height, _TILE_HEIGHT):
            rows = slice(top, min(top + _TILE_HEIGHT, height))
            gain, offset = _stretch(wide, 1, rows, height)
            tile: Array = cv2.transform(rgb[rows, columns].astype(np.float32), matrix)
            tile *= gain
            tile += offset
            restored[rows, columns] = np.clip(tile, 0, white, out=tile)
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
