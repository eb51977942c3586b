"""Matching and moving the past block by block. The kernels are held to this definition."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.rendering.flow import BLOCK
from uw_restore_core.rendering.grids import Grid, patches
from uw_restore_core.rendering.plain_filters import limited

# The past is moved again for every frame, so two taps would blur its texture away. Chroma has little to lose.
_LUMA_TAPS, _CHROMA_TAPS = 6, 2


def overview(now: list[Array], past: Array) -> Array:
    """For each block: the means of the frame's three planes, then the shadows of its luma and of the past's.

    A shadow is made of the darkest 2x2 pixels in each 8x8. Snow only adds light, so it shows the ground behind.
    """
    size = past.shape[1] // BLOCK, past.shape[0] // BLOCK
    halves = (cv2.resize(luma, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for luma in (now[0], past))
    darkest = [cv2.erode(half, np.ones((4, 4), np.uint8), anchor=(0, 0))[::4, ::4] for half in halves]
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (*now, *darkest)])


def moments(now: Array, past: Array, guesses: Array) -> Array:
    """For each guess, each block's means of x, y, d, xx, xy, yy, xd, yd and dd.

    x and y are the slopes of the past at the block's offset, and d is how much brighter the frame is.
    """
    return np.stack([_moments(now, past, offsets) for offsets in guesses])


def _moments(now: Array, past: Array, offsets: Array) -> Array:
    squares = patches(past, offsets[0] - 1, offsets[1] - 1, BLOCK + 2)
    rows, columns = squares.shape[:2]
    terms = np.empty((rows, columns, 4, BLOCK, BLOCK), np.float32)
    terms[:, :, 0] = (squares[..., 1:-1, 2:] - squares[..., 1:-1, :-2]) / 2
    terms[:, :, 1] = (squares[..., 2:, 1:-1] - squares[..., :-2, 1:-1]) / 2
    terms[:, :, 2] = now.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2) - squares[..., 1:-1, 1:-1]
    terms[:, :, 3] = 1
    flat = terms.reshape(rows, columns, 4, -1)
    products = (flat[:, :, :3] @ flat.swapaxes(2, 3)).transpose(2, 3, 0, 1) / BLOCK**2
    return products[[0, 1, 2, 0, 0, 1, 0, 1, 2], [3, 3, 3, 0, 1, 1, 2, 2, 2]]


def aligned(past: Sequence[Grid], right: Grid, down: Grid, light: Grid) -> list[Grid]:
    """Each block from where the flow says, in this frame's light."""
    luma, *chroma = past
    chroma = [_moved(plane, right / 2, down / 2, light, _CHROMA_TAPS) for plane in chroma]
    return limited([_moved(luma, right, down, light, _LUMA_TAPS), *chroma])


def _moved(plane: Grid, right: Grid, down: Grid, light: Grid, taps: int) -> Grid:
    """By Lagrange's interpolation, which amplifies nothing however often it is repeated."""
    side, nodes = plane.shape[-1] // right.shape[-1], range(1 - taps // 2, 1 + taps // 2)
    blocks: Grid = patches(plane, right // 1 + nodes[0], down // 1 + nodes[0], side + taps - 1)
    for flow in (right, down):
        part = (flow % 1)[..., None, None]
        weights = (math.prod((part - other) / (node - other) for other in nodes if other != node) for node in nodes)
        blocks = sum(weight * blocks[..., tap : tap + side] for tap, weight in enumerate(weights))
        blocks = blocks.swapaxes(-1, -2)
    return (blocks * light[..., None, None]).swapaxes(-2, -3).reshape(plane.shape)
