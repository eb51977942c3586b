"""Where each block of a frame was in the frame before, to a small part of a pixel.

Averaging frames keeps fine texture only if they line up that well. Each block takes the best of three guesses, and
two steps of Lucas and Kanade's method against the full-size past make that exact.
"""

from collections.abc import Callable

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.rendering.noise import quantile

BLOCK = 16
"""The side, in pixels, of what moves as one."""
MOMENTS = 9
MOST_GUESSES = 4
"""That are compared for one frame."""

Compare = Callable[[Array], Array]
"""From guesses at each block's offset into the past, Gx2xhxw int32, their Gx9xhxw moments.

``plain_alignment.moments`` defines them.
"""

_SMALLEST_VIEW = 32
_LONGEST_STEP = 3
# By how much a guess must lower the logarithm of the mismatch. Else, in open water, the flow would follow the snow.
_MARGIN = 0.05
_LEAST_VARIANCE = 0.3
# Blocks are pooled widely and then closely: the window's side, and how firmly each estimate holds to the one before.
# The windows are Gaussian. A box turns an error that alternates from block to block around, and the past then feeds it.
_POOLS = ((19, 3), (3, 10))
_STEADY_LIGHT, _MOST_RISE = 0.01, 0.4
# A rise counts less once the shadows have less than this share of it.
_SHADOWS_RISE, _DOUBT = 0.85, 8


class FlowFinder:
    def __init__(self) -> None:
        self._finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)  # type: ignore[attr-defined]
        self._finder.setFinestScale(0)

    def __call__(self, shadows: Array, last_flow: Array | None, compare: Compare) -> Array:
        """2xhxw: how many pixels right and down each block lies in the past. ``shadows`` end the overview."""
        height, width = shadows.shape[1:]
        coarse = np.stack(cv2.split(self._finder.calc(*map(_view, shadows), None)[:height, :width])) * np.float32(BLOCK)
        guesses = np.stack([np.zeros_like(coarse), *([] if last_flow is None else [last_flow]), coarse])
        moments = compare(np.rint(guesses).astype(np.int32))
        flow, best, to_beat = guesses[0], moments[0], _mismatch(moments[0]) - _MARGIN
        for guess, own in zip(guesses[1:], moments[1:], strict=True):
            mismatch = _mismatch(own)
            is_better = mismatch < to_beat
            flow, best = np.where(is_better, guess, flow), np.where(is_better, own, best)
            to_beat = np.minimum(to_beat, mismatch - _MARGIN / 2)
        flow = _refined(flow, best)
        return _refined(flow, compare(np.rint(flow[None]).astype(np.int32))[0])


def rise_of_light(now: Array, before: Array, flow: Array) -> Array:
    """How many times brighter each block's surroundings have become, from both frames' means and shadows.

    Desnow would take a rise for snow. Light lifts the shadows by as much as the means, and a gust of silt by far less.
    """
    rows, columns = np.indices(flow.shape[1:], np.float32)
    places = columns + flow[0] / BLOCK, rows + flow[1] / BLOCK
    moved = cv2.remap(cv2.merge(list(before)), *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    new, old = (np.maximum(cv2.blur(each, (7, 7)), 0) + 1 for each in (cv2.merge(list(now)), moved))
    mean, shadow = cv2.split(new / old - 1)
    rise = mean - _DOUBT * np.maximum(_SHADOWS_RISE * mean - shadow, 0)
    rise = np.maximum(rise, quantile(rise[::3, ::3].ravel(), 0.5))  # Exposure rises everywhere, under flakes too.
    return 1 + np.minimum(rise * np.clip(rise / _STEADY_LIGHT - 1, 0, 1), _MOST_RISE)


def _view(shadow: Array) -> Array:
    """Detail over its own size, so that flow is found in murk and under uneven lamps alike."""
    detail = shadow - cv2.blur(shadow, (5, 5))
    view = np.clip(128 + 40 * detail / (cv2.blur(np.abs(detail), (5, 5)) + 0.5), 0, 255).astype(np.uint8)
    # OpenCV's DIS reads outside a picture of a few patches.
    below, right = (max(_SMALLEST_VIEW - side, 0) for side in view.shape)
    return cv2.copyMakeBorder(view, 0, below, 0, right, cv2.BORDER_REFLECT)


def _mismatch(moments: Array) -> Array:
    return cv2.blur(np.log(np.maximum(moments[8] - moments[2] ** 2, 0) + _LEAST_VARIANCE), (5, 5))


def _refined(flow: Array, moments: Array) -> Array:
    """``moments`` are those at the nearest whole pixels."""
    x, y, d, xx, xy, yy, xd, yd, dd = moments
    # About the block's means, so that a change of light is no motion.
    xx, xy, yy, xd, yd, dd = xx - x * x, xy - x * y, yy - y * y, xd - x * d, yd - y * d, dd - d * d
    right, down = np.rint(flow)
    terms = np.stack([xx, xy, yy, xd + xx * right + xy * down, yd + xy * right + yy * down])
    terms *= BLOCK**2 / (np.maximum(dd, 0) + _LEAST_VARIANCE)  # A block with a flake or a fish in it counts less.
    right, down = flow
    for side, firmness in _POOLS:
        xx, xy, yy, across, along = (cv2.GaussianBlur(term, (side, side), 0) for term in terms)
        # Along a clean straight edge, single precision would otherwise leave no determinant.
        hold = firmness + (xx + yy) * 1e-3
        xx, yy, across, along = xx + hold, yy + hold, across + hold * right, along + hold * down
        determinant = xx * yy - xy * xy
        right, down = (yy * across - xy * along) / determinant, (xx * along - xy * across) / determinant
    return flow + np.clip(np.stack([right, down]) - flow, -_LONGEST_STEP, _LONGEST_STEP)
