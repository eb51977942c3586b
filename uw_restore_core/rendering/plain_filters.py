"""The two filters that the cleaner's network steers, for each cell of 4x4 pixels. The kernels are held to them.

The network paints nothing. One filter mixes the aligned past into the frame, and one smooths that mix. Only the mix is
remembered, so smoothing never builds up and the past cannot drift. Planes are luma and two half-size chromas.
"""

from collections.abc import Sequence
from typing import NamedTuple

from uw_restore_core.rendering.grids import Grid, pooled, sigmoid, spread, stretched
from uw_restore_core.rendering.plain_measures import bends, ring

LIMITS = (-16, 271), (-128, 128), (-128, 128)
# For each stage of smoothing. The finest may give back what averaging and a codec have softened.
_SHARPENING = (0.125, 0.0, 0.0)
# In levels: the most that the gate looks at, and that one neighbour pulls.
_LARGEST_STEP = 64


class Filtered(NamedTuple):
    picture: list[Grid]
    mixed: list[Grid]
    """Before smoothing. It is the next frame's past."""
    variance: Grid
    """For each cell, the share of one frame's noise that is left in the mix."""


def filtered(
    now: Sequence[Grid],
    past: Sequence[Grid],
    answer: Sequence[Grid],
    variance: Grid,
    has_history: Grid | float,
    desnow: Grid | float,
) -> Filtered:
    """``answer`` is the network's 31 outputs, and ``variance`` is that of the past."""
    logit, veil, *others = answer
    shares = list(map(sigmoid, others))
    mixed, keep = _mixed(now, past, logit, shares[:5])
    luma, *chroma = mixed
    for stage, sharpening in enumerate(_SHARPENING):
        *gains, darker, brighter, chroma_gain, chroma_limit = shares[5 + 8 * stage :][:8]
        gains = [spread(0.75 * gain - sharpening, 4) for gain in gains]
        luma = _smoothed(luma, 2**stage, gains, spread(-_LARGEST_STEP * darker, 4), spread(_LARGEST_STEP * brighter, 4))
        gain, limit = spread(0.375 * chroma_gain, 2), spread(_LARGEST_STEP * chroma_limit, 2)
        chroma = [_smoothed(plane, 2**stage, [gain] * 2, -limit, limit) for plane in chroma]
    kept = pooled(keep, 4) * has_history
    picture = limited([luma + stretched(8 * desnow * veil, 4), *chroma])
    return Filtered(picture, mixed, kept**2 * variance + (1 - kept) ** 2)


def limited(planes: Sequence[Grid]) -> list[Grid]:
    return [plane.clip(*limits) for plane, limits in zip(planes, LIMITS, strict=True)]


def _mixed(now: Sequence[Grid], past: Sequence[Grid], logit: Grid, shares: Sequence[Grid]) -> tuple[list[Grid], Grid]:
    """Each pixel's share of the past depends on its own change, which is how a flake goes and its ground stays."""
    by_change, by_ring, by_size, texture, colour = shares
    change = past[0] - now[0]
    around = ring(change, 1)
    signs = (change, 2 * by_change - 1), (around, 2 * by_ring - 1), (abs(change + 0.75 * around), -by_size)
    gates = (sign.clip(-_LARGEST_STEP, _LARGEST_STEP) * spread(weight, 4) for sign, weight in signs)
    keep = sigmoid(sum(gates, spread(logit, 4)))
    luma = now[0] + keep * (change + (1 - keep) * around * spread(texture - 0.5, 4))
    colour = spread(colour, 2)
    chroma = [own + colour * (before - own) for own, before in zip(now[1:], past[1:], strict=True)]
    return limited([luma, *chroma]), keep


def _smoothed(plane: Grid, distance: int, gains: Sequence[Grid], least: Grid, most: Grid) -> Grid:
    """Each direction pulls a sample towards its two neighbours. The pull is limited, which spares edges."""
    pulls = (bend.clip(least, most) for bend in bends(plane, distance, len(gains)))
    return sum((gain * pull for gain, pull in zip(gains, pulls, strict=True)), plane)
