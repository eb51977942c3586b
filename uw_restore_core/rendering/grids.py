"""What the cleaner's definition is written in, beside arithmetic, slices and ``clip``.

Here a grid is one NumPy plane. Training registers the same operations for batches of tensors, and so runs the very
code that the kernels are held to.
"""

from functools import singledispatch
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Grid: TypeAlias = Any
"""Its last two axes are rows and columns."""

_BINOMIAL = np.array([0.25, 0.5, 0.25], np.float32)


@singledispatch
def pooled(grid: Grid, side: int) -> Grid:
    """The means of squares."""
    return cv2.resize(grid, (grid.shape[1] // side, grid.shape[0] // side), interpolation=cv2.INTER_AREA)


@singledispatch
def spread(grid: Grid, side: int) -> Grid:
    """Each sample becomes a square."""
    return cv2.resize(grid, None, fx=side, fy=side, interpolation=cv2.INTER_NEAREST)


@singledispatch
def stretched(grid: Grid, times: int) -> Grid:
    """Bilinearly."""
    return cv2.resize(grid, None, fx=times, fy=times)


@singledispatch
def padded(grid: Grid, reach: int) -> Grid:
    """With the edge repeated, as it is in every operation here."""
    return cv2.copyMakeBorder(grid, reach, reach, reach, reach, cv2.BORDER_REPLICATE)


@singledispatch
def softened(grid: Grid) -> Grid:
    """By 1, 2, 1 in both directions."""
    return cv2.sepFilter2D(grid, -1, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_REPLICATE)


@singledispatch
def dilated(grid: Grid) -> Grid:
    """The greatest of 3x3."""
    return cv2.dilate(grid, np.ones((3, 3), np.uint8))


@singledispatch
def patches(grid: Grid, right: Grid, down: Grid, reach: int) -> Grid:
    """For each block, the square of side ``reach`` that starts so many whole samples from its corner."""
    (height, width), side = grid.shape, len(grid) // len(down)
    left = np.clip(right + np.arange(reach, width + reach, side), 0, width + reach)
    top = np.clip(down + np.arange(reach, height + reach, side)[:, None], 0, height + reach)
    return sliding_window_view(padded(grid, reach), (reach, reach))[top.astype(int), left.astype(int)]


@singledispatch
def sigmoid(grid: Grid) -> Grid:
    return 0.5 + 0.5 * np.tanh(grid / 2)


@singledispatch
def log(grid: Grid) -> Grid:
    return np.log(grid)


@singledispatch
def fixed(grid: Grid) -> Grid:
    """The same. Training learns nothing through it."""
    return grid


def shifted(with_margin: Grid, margin: int, down: int, right: int) -> Grid:
    """From a padded grid, each sample's neighbour."""
    height, width = with_margin.shape[-2:]
    return with_margin[..., margin + down : height - margin + down, margin + right : width - margin + right]
