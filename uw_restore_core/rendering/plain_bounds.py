"""What the cleaner may take from a frame, whatever its network says. The kernels are held to this definition.

What the filters removed is weighed, cell by cell. It stays removed as far as the frame's own noise explains it or, with
desnow, flakes that the frame itself shows. Anything else goes back: a twine that was smoothed away, and equally one
that the past drew into a tear.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from uw_restore_core.rendering.grids import Grid, dilated, fixed, padded, pooled, shifted, softened, spread, stretched
from uw_restore_core.rendering.plain_filters import limited


def _line(angle: float) -> list[tuple[int, int]]:
    """For each stretch of two samples, the place that lies closest to the line: a thin one is easily missed."""
    down, right = np.indices((_LINE_REACH + 1,) * 2).reshape(2, -1)
    along, aside = down * math.sin(angle) + right * math.cos(angle), down * math.cos(angle) - right * math.sin(angle)
    misses = abs(aside).round(4) - 1e-5 * along**2
    best = [np.where(abs(along - middle) <= 1, misses, np.inf).argmin() for middle in np.arange(3.5, _LINE_REACH, 2)]
    return [(0, 0), *((sign * int(down[each]), sign * int(right[each])) for each in best for sign in (1, -1))]


def _turned(steps: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(right, -down) for down, right in steps]


# Steps down and right, at half size: to where a long thing would still be bright, and along each way that a line runs.
_RAY_REACH, _LINE_REACH = 7, 12
_RAYS = [
    [(round(radius * math.sin(angle)), round(radius * math.cos(angle))) for radius in (3, _RAY_REACH)]
    for angle in np.arange(16) * math.tau / 16
]
_LINES = [_line(angle) for angle in np.arange(16) * math.tau / 64]
_LINES += [*map(_turned, _LINES)]

# The share of white noise's variance that softening leaves. A line or an edge keeps far more of its own.
_SOFT_NOISE = 0.375**2
# Of the removed part's energy to the noise's: where it starts to go back, and where all of it has. The soft part goes
# back first, since it holds most of a line and little of the noise. A blob shows most in its level.
_SOFT, _GRAIN, _FINE, _COLOUR = (1.15, 1.7), (1.4, 2.8), (1.5, 2.2), (1.5, 2.5)
_BLOB = 3
# In deviations of the noise: how far a flake must stand out, the thickest veil, and the most bias that is undone.
_FAINTEST_FLAKE, _THICKEST_VEIL, _BIAS = 1, 3, 0.25
_VEIL_PER_FLAKE = 10
# Where the flakes' energy passes this share of the noise's, the fainter ones between them are too many to tell apart.
_CLOUD, _MOTTLE_PER_FLAKE, _MOST_MOTTLE = 0.05, 12, 2
# A flake's skirt and its finest part lie outside what is measured of it.
_WHOLE_FLAKE = 1.5
_COLOUR_OF_FLAKES = 1 / 16
# In the usual size of the ridges nearby: the most that one place counts, and the mean that makes a line.
_HIGHEST_RIDGE, _LINE, _SMALLEST_USUAL = 2, (0.98, 1.18), 0.25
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
    """For each block of 16x16 pixels. The first two are levels, and the rest their squares."""

    offset: Grid
    """The even part of what was removed. It is not weighed, and all of it but the veil goes back."""
    veil: Grid
    noise: Grid
    colour_noise: Grid
    mottle: Grid
    """What thick snow adds between its flakes."""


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
    clutter = variance.clip(min=flakes)
    thickest = (_VEIL_PER_FLAKE * flakes.clip(min=0) ** 0.5).clip(max=_THICKEST_VEIL * clutter**0.5)
    offset = level.clip(-_BIAS * noise, thickest + _BIAS * noise)
    mottle = (_MOTTLE_PER_FLAKE * (flakes - _CLOUD * variance)).clip(min=0).clip(max=_MOST_MOTTLE * clutter)
    return Allowance(offset, offset.clip(min=0).clip(max=thickest), variance, colour_noise**2, mottle)


def bounded(now: Sequence[Grid], picture: Sequence[Grid], removal: Removal, allowed: Allowance) -> list[Grid]:
    level, coarse, fine, colour, flakes = map(softened, removal)
    offset, veil, noise, colour_noise, mottle = (stretched(each, 4) for each in allowed)
    even = offset * (2 * level - offset)
    coarse, fine = coarse - even, fine - even
    removed, snow, soft_noise = now[0] - picture[0], _WHOLE_FLAKE * flakes + mottle, _SOFT_NOISE * noise
    as_snow = (snow / (_SOFT_NOISE * fine).clip(min=coarse).clip(min=_TINY)).clip(_TINY, 1) ** 0.5
    # What was removed holds a line only in part, and the frame holds the ground's lines too.
    as_snow = as_snow * _falling(_along_lines(pooled(now[0] - fixed(picture[0]) / 2, 2)), *_LINE)
    share = _falling((coarse + _BLOB * (level - offset) ** 2) / soft_noise, *_SOFT).clip(min=as_snow)
    grain_share = _falling(coarse / soft_noise, *_GRAIN).clip(max=_falling(fine / noise, *_FINE)).clip(min=as_snow)
    colour_share = spread(_falling(colour / (colour_noise + _COLOUR_OF_FLAKES * snow), *_COLOUR), 2)
    taken = spread(grain_share, 4) * removed + spread(share - grain_share, 4) * softened(removed)
    luma = now[0] - taken + spread(share * offset - veil, 4)
    chroma = (raw + colour_share * (clean - raw) for raw, clean in zip(now[1:], picture[1:], strict=True))
    return limited([luma, *chroma])


def _above_rays(half: Grid) -> Grid:
    """How far each place lies above its brightest ray: nothing on a line, an edge or anything wide."""
    peaks = dilated(half)
    around = padded(peaks, _RAY_REACH)
    ends = ([shifted(around, _RAY_REACH, *step) for step in ray] for ray in _RAYS)
    return peaks - _greatest(near.clip(max=far) for near, far in ends)


def _along_lines(half: Grid) -> Grid:
    """For each cell, how plainly a bright straight line runs through it. Flakes, however bright, are too short."""
    ridges = half - spread(pooled(half, 4), 4)
    ridges = ridges / spread(pooled(abs(ridges), 8) + _SMALLEST_USUAL, 8)
    around = padded(ridges.clip(-_HIGHEST_RIDGE, _HIGHEST_RIDGE), _LINE_REACH)
    best = _greatest(sum(shifted(around, _LINE_REACH, *step) for step in line) for line in _LINES) / len(_LINES[0])
    return _greatest(best[..., y::2, x::2] for y in range(2) for x in range(2))


def _greatest(grids: Iterable[Grid]) -> Grid:
    return functools.reduce(lambda best, other: best.clip(min=other), grids)


def _falling(ratio: Grid, start: float, end: float) -> Grid:
    return ((end - ratio) / (end - start)).clip(0, 1)
