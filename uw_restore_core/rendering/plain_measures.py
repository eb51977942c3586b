"""What the cleaner's network is told of each cell of 4x4 pixels. The kernels are held to this definition.

Most measures are logarithms of how rough the frame, the past and their difference are. A filter's best strength is
near a sigmoid of sums of those, which a very small network can learn.
"""

from collections.abc import Sequence

from uw_restore_core.rendering.grids import Grid, log, padded, pooled, shifted, stretched

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""Down and right."""


def measures(
    now: Sequence[Grid], past: Sequence[Grid], variance: Grid, has_history: Grid | float, desnow: Grid | float
) -> list[Grid]:
    """32 grids. ``past`` is aligned, and ``variance`` is the share of one frame's noise that is left in it."""

    def quarters(plane: Grid) -> list[Grid]:
        half = pooled(plane, 2)
        return [half[..., y::2, x::2] for y in range(2) for x in range(2)]

    base, *chroma_bases = (stretched(pooled(plane, side), 8) for plane, side in zip(now, (32, 16, 16), strict=True))
    change = past[0] - now[0]
    signed = (
        *(quarter - base for quarter in quarters(now[0])),
        *quarters(change),
        pooled(past[0], 4) - base,
        *(pooled(plane, 2) - level for plane, level in zip(now[1:], chroma_bases, strict=True)),
    )
    near, far = bends(past[0], 1), bends(past[0], 2)
    change_ring = ring(change, 1)
    rough = (
        *(*near, *far, (near[0] + near[1]) / 2),
        *(ring(now[0], 1), ring(now[0], 2)),
        *(change_ring, ring(change, 2), change, change + 0.75 * change_ring),
    )
    sizes = (
        *(pooled(abs(plane), 4) for plane in rough),
        pooled(abs(past[1] - now[1]) + abs(past[2] - now[2]), 2) / 2,
        pooled(abs(ring(now[1], 1)) + abs(ring(now[2], 1)), 2) / 2,
        8 * variance,
    )
    return [
        *(3 * each / (abs(each) + 10) for each in signed),
        *(log(1 + 4 * each) - 2 for each in sizes),
        *(base / 64 - 2, 0 * base + has_history, 0 * base + desnow),
    ]


def bends(plane: Grid, distance: int, directions: int = 4) -> list[Grid]:
    """In each direction, how far the mean of the two neighbours lies above a sample."""
    halves = padded(plane / 2, distance)
    steps = ((distance * down, distance * right) for down, right in DIRECTIONS[:directions])
    return [shifted(halves, distance, y, x) + shifted(halves, distance, -y, -x) - plane for y, x in steps]


def ring(plane: Grid, distance: int) -> Grid:
    """How far the mean of the four neighbours lies above a sample."""
    across, down = bends(plane, distance, 2)
    return (across + down) / 2
