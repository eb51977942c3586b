"""What the cleaner's network is told of each cell of 4x4 pixels, in NumPy. The kernels are held to this definition.

Most measures are logarithms of how rough the frame, the past and their difference are. A filter's best strength is
near a sigmoid of sums of those, which a very small network can learn.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from uw_restore_core.frames import Array

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""Down and right."""


def measures(
    now: Sequence[Array], past: Sequence[Array], bases: Array, variance: Array, has_history: bool, desnow: float
) -> Array:
    """32xhxw. ``past`` is aligned, and ``variance`` is the share of one frame's noise that is left in it."""
    size = variance.shape[::-1]

    def mean(plane: Array) -> Array:
        return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)

    def quarters(plane: Array) -> list[Array]:
        half = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return [half[y::2, x::2] for y, x in np.ndindex(2, 2)]

    base, *chroma_bases = (cv2.resize(plane, size) for plane in bases)
    change = past[0] - now[0]
    signed = np.stack(
        [
            *(quarter - base for quarter in quarters(now[0])),
            *quarters(change),
            mean(past[0]) - base,
            *(mean(plane) - level for plane, level in zip(now[1:], chroma_bases, strict=True)),
        ]
    )
    near, far = bends(past[0], 1), bends(past[0], 2)
    change_ring = ring(change, 1)
    rough = (
        *(*near, *far, (near[0] + near[1]) / 2),
        *(ring(now[0], 1), ring(now[0], 2)),
        *(change_ring, ring(change, 2), change, change + 0.75 * change_ring),
        (np.abs(past[1] - now[1]) + np.abs(past[2] - now[2])) / 2,
        (np.abs(ring(now[1], 1)) + np.abs(ring(now[2], 1))) / 2,
    )
    sizes = np.stack([*(mean(np.abs(plane)) for plane in rough), 8 * variance])
    flags = [np.full_like(base, value) for value in (has_history, desnow)]
    return np.concatenate([3 * signed / (np.abs(signed) + 10), np.log(1 + 4 * sizes) - 2, [base / 64 - 2, *flags]])


def bends(plane: Array, distance: int, directions: int = 4) -> list[Array]:
    """In each direction, how far the mean of the two neighbours lies above a sample. The edge is repeated."""
    height, width = plane.shape
    padded = cv2.copyMakeBorder(plane, distance, distance, distance, distance, cv2.BORDER_REPLICATE)

    def neighbours(down: int, right: int) -> Array:
        return padded[distance * (1 + down) :, distance * (1 + right) :][:height, :width]

    return [
        cv2.addWeighted(neighbours(y, x), 0.5, neighbours(-y, -x), 0.5, 0) - plane for y, x in DIRECTIONS[:directions]
    ]


def ring(plane: Array, distance: int) -> Array:
    """How far the mean of the four neighbours lies above a sample."""
    across, down = bends(plane, distance, 2)
    return cv2.addWeighted(across, 0.5, down, 0.5, 0)
