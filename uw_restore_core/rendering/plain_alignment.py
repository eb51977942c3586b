"""Matching and moving the past block by block, in NumPy: the definition that the C and CUDA kernels are held to."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from uw_restore_core.frames import Array
from uw_restore_core.rendering.flow import BLOCK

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
    patches = _patches(past, offsets - 1, BLOCK, BLOCK + 2)
    rows, columns = patches.shape[:2]
    terms = np.empty((rows, columns, 4, BLOCK, BLOCK), np.float32)
    terms[:, :, 0] = (patches[..., 1:-1, 2:] - patches[..., 1:-1, :-2]) / 2
    terms[:, :, 1] = (patches[..., 2:, 1:-1] - patches[..., :-2, 1:-1]) / 2
    terms[:, :, 2] = now.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2) - patches[..., 1:-1, 1:-1]
    terms[:, :, 3] = 1
    flat = terms.reshape(rows, columns, 4, -1)
    products = (flat[:, :, :3] @ flat.swapaxes(2, 3)).transpose(2, 3, 0, 1) / BLOCK**2
    return products[[0, 1, 2, 0, 0, 1, 0, 1, 2], [3, 3, 3, 0, 1, 1, 2, 2, 2]]


def aligned(past: list[Array], flow: Array) -> list[Array]:
    luma, *chroma = past
    return [_moved(luma, flow, _LUMA_TAPS), *(_moved(plane, flow / 2, _CHROMA_TAPS) for plane in chroma)]


def _moved(plane: Array, flow: Array, taps: int) -> Array:
    """By Lagrange's interpolation, which amplifies nothing however often it is repeated."""
    side, whole = len(plane) // flow.shape[1], np.floor(flow)
    nodes = np.arange(taps, dtype=np.float32) + 1 - taps // 2
    others = np.array([np.delete(nodes, tap) for tap in range(taps)])
    weights = (((flow - whole)[..., None, None] - others) / (nodes[:, None] - others)).prod(-1)
    bands = np.zeros((*flow.shape, side, side + taps), np.float32)
    bands[..., :taps] = weights[..., None, :]
    # Read with rows one shorter, each row's weights start one sample later.
    across, down = bands.reshape(*flow.shape, -1)[..., :-side].reshape(*flow.shape, side, side + taps - 1)
    patches = _patches(plane, (whole + nodes[0]).astype(np.int32), side, side + taps - 1)
    return (down @ patches @ across.swapaxes(2, 3)).swapaxes(1, 2).reshape(plane.shape)


def _patches(plane: Array, offsets: Array, side: int, reach: int) -> Array:
    """A square from each block's corner and offset, with the plane's edge repeated."""
    height, width = plane.shape
    padded = cv2.copyMakeBorder(plane, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    left = np.clip(offsets[0] + np.arange(reach, width + reach, side), 0, width + reach)
    top = np.clip(offsets[1] + np.arange(reach, height + reach, side)[:, None], 0, height + reach)
    return sliding_window_view(padded, (reach, reach))[top, left]
