"""What the cleaner may take from a frame, whatever its network says. The kernels are held to this definition.

What the filters removed is weighed, cell by cell. It stays removed as far as the frame's own noise explains it or, with
desnow, flakes that the frame itself shows. Anything else goes back: a twine that was smoothed away, and equally one
that the past drew into a tear.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from uw_restore_core.rendering.grids import Grid, dilated, padded, pooled, shifted, softened, spread, stretched
from uw_restore_core.rendering.plain_filters import limited

# For each of 16 directions, two steps down and right, at half size, at which a long thing would still be bright.
_REACH = 7
_RAYS = [
    [
        (round(radius * math.sin(turn * math.pi / 8)), round(radius * math.cos(turn * math.pi / 8)))
        for radius in (3, _REACH)
    ]
    for turn in range(16)
]

# The share of white noise's variance that softening leaves. A line or an edge keeps far more of its own.
_SOFT_NOISE = 0.375**2
# Of the removed part's energy to the noise's: where it starts to go back, and where all of it has.
_COARSE, _FINE, _COLOUR = (1.25, 1.9), (1.5, 2.2), (1.5, 2.5)
# In deviations of the noise: how far a flake must stand out, the thickest veil, and the most bias that is undone.
_FAINTEST_FLAKE, _THICKEST_VEIL, _BIAS = 0.5, 2.5, 0.25
_VEIL_PER_FLAKE = 10
# Where the flakes' energy passes this share of the noise's, the fainter ones between them are too many to tell apart.
_CLOUD, _MOTTLE_PER_FLAKE, _MOST_MOTTLE = 0.05, 12, 2
_COLOUR_OF_FLAKES = 1 / 16
_TINY = 1e-6


class Removal(NamedTuple):
    """Means over each cell of what was removed."""

    level: Grid
    coarse: Grid
    """The square of its softened luma."""
    fine: Grid
    colour: Grid
    flakes: Grid
    """As much of ``coarse`` as flakes explain."""


class Allowance(NamedTuple):
    """For each block of 16x16 pixels. All but the first two are squares of levels."""

    offset: Grid
    """The even part of what was removed. It is not weighed, and all of it but the veil goes back."""
    veil: Grid
    noise: Grid
    colour_noise: Grid
    mottle: Grid


def weighed(now: Sequence[Grid], picture: Sequence[Grid], noise: Grid, desnow: Grid | float) -> Removal:
    """``noise`` is luma's deviation in each block."""
    luma, blue, red = (raw - clean for raw, clean in zip(now, picture, strict=True))
    soft = softened(luma)
    coarse = pooled(soft**2, 4)
    heights = (_above_rays(pooled(now[0], 2)) - spread(_FAINTEST_FLAKE * noise, 8)).clip(min=0)
    flakes = pooled(heights**2, 2).clip(max=coarse) * (desnow > 0)
    return Removal(pooled(soft, 4), coarse, pooled(luma**2, 4), pooled(blue**2 + red**2, 2) / 2, flakes)


def allowance(level: Grid, flakes: Grid, noise: Grid, colour_noise: Grid) -> Allowance:
    """From each block's means of two parts of the removal, and its deviations of noise."""
    level, flakes, variance = softened(level), softened(flakes), noise**2
    thickest = (_VEIL_PER_FLAKE * flakes.clip(min=0) ** 0.5).clip(max=_THICKEST_VEIL * noise)
    offset = level.clip(-_BIAS * noise, thickest + _BIAS * noise)
    mottle = (_MOTTLE_PER_FLAKE * (flakes - _CLOUD * variance)).clip(min=0).clip(max=_MOST_MOTTLE * variance)
    return Allowance(offset, offset.clip(min=0).clip(max=thickest), variance, colour_noise**2, mottle)


def bounded(now: Sequence[Grid], picture: Sequence[Grid], removal: Removal, allowed: Allowance) -> list[Grid]:
    level, coarse, fine, colour, flakes = map(softened, removal)
    offset, veil, noise, colour_noise, mottle = (stretched(each, 4) for each in allowed)
    even = offset * (2 * level - offset)
    coarse, fine = coarse - even, fine - even
    as_noise = _falling(coarse / (_SOFT_NOISE * noise), *_COARSE).clip(max=_falling(fine / noise, *_FINE))
    as_snow = ((flakes + mottle) / (_SOFT_NOISE * fine).clip(min=coarse).clip(min=_TINY)).clip(_TINY, 1) ** 0.5
    share = as_noise.clip(min=as_snow)
    colour_share = spread(_falling(colour / (colour_noise + _COLOUR_OF_FLAKES * (flakes + mottle)), *_COLOUR), 2)
    luma = now[0] + spread(share, 4) * (picture[0] - now[0]) + spread(share * offset - veil, 4)
    chroma = (raw + colour_share * (clean - raw) for raw, clean in zip(now[1:], picture[1:], strict=True))
    return limited([luma, *chroma])


def _above_rays(half: Grid) -> Grid:
    """How far each place lies above its brightest ray: nothing on a line, an edge or anything wide."""
    peaks = dilated(half)
    around = padded(peaks, _REACH)
    rays = (shifted(around, _REACH, *near).clip(max=shifted(around, _REACH, *far)) for near, far in _RAYS)
    return peaks - functools.reduce(lambda best, ray: best.clip(min=ray), rays)


def _falling(ratio: Grid, start: float, end: float) -> Grid:
    return ((end - ratio) / (end - start)).clip(0, 1)
