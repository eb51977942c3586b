"""The grid of float RGB cells on which the chain's steps judge a frame."""

import cv2
import numpy as np

from uw_restore_core.frames import Array

GRID = (32, 32)
LEVEL = 1 / 255
NEIGHBOURHOOD = 1.5
"""The deviation, in cells, of the Gaussian that tells light from detail."""
BROAD = np.ones((3, 3), np.uint8)
"""Cells. Text is narrower."""
_OVERLAY_SHARE = 0.12
"""Of a frame: the most that logos and status lamps cover."""
_TO_LUMINANCE = np.full((1, 3), 1 / 3, np.float32)
_TO_CHROMA = np.eye(3, dtype=np.float32) - np.float32(1 / 3)


def to_cells(thumbnail: Array) -> Array:
    if thumbnail.shape[:2] == GRID:
        return thumbnail
    halved = thumbnail.shape[:2] == (2 * GRID[0], 2 * GRID[1])  # Then the quicker way gives the same.
    return cv2.resize(thumbnail, GRID, interpolation=cv2.INTER_LINEAR if halved else cv2.INTER_AREA)


def luminance(cells: Array) -> Array:
    return cv2.transform(cells, _TO_LUMINANCE)


def tint(cells: Array) -> Array:
    """Each cell less its luminance."""
    return cv2.transform(cells, _TO_CHROMA)


def brightest(cells: Array) -> Array:
    return np.maximum(np.maximum(cells[..., 0], cells[..., 1]), cells[..., 2])


def beneath_overlays(plane: Array) -> float:
    """The highest value that cannot be an overlay's, which is narrow or covers little."""
    rank = int((1 - _OVERLAY_SHARE) * plane.size)
    return float(np.partition(cv2.morphologyEx(plane, cv2.MORPH_OPEN, BROAD), rank, axis=None)[rank])


def in_each_channel(plane: Array) -> Array:
    return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB)  # NumPy's broadcasting over three channels is several times slower.


def ramp(value: float, low: float, high: float) -> float:
    """From 0 at ``low`` to 1 at ``high``."""
    return min(max((value - low) / (high - low), 0.0), 1.0)
