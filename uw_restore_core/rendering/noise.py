"""How much noise a camera gives, now, from a few tiles of its frame and of the aligned past. Every back end shares it.

An estimate that is too high would let the cleaner take detail, so each step distrusts what a scene could have added.
Noise fills every frequency, while a net, a rope or a row of bolts leaves many empty.
"""

import math

import numpy as np

from uw_restore_core.frames import Array

TILE = 32
MOST_TILES = 48

_LEAST_NOISE = 0.02
# Noise may depend on the light, so tiles are judged in groups by their brightness.
_GROUPS, _FEWEST_IN_A_GROUP, _MOST_OVER_QUIETEST = 3, 16, 2.0
_BLACK, _BURNT, _FLAT = 17, 250, 0.01
_QUIET_TILE, _EMPTY_FREQUENCY = 0.4, 0.15
# A variance in the finest band that is more than rounding leaves.
_GRAINY = 0.2
_OVER_WHITE, _OVER_FLOOR, _LOST_TRACK, _WITHOUT_PAST = 1.1, 2.25, 1.5, 0.8
_COLOUR_OVER_LUMA = 0.25, 2.0

_PLACES = np.arange(TILE)
_WINDOW = np.sin(np.pi * (_PLACES + 0.5) / TILE) ** 2
_WAVES = np.exp(2j * np.pi * np.outer(_PLACES[: TILE // 2], _PLACES) / TILE) * _WINDOW / np.linalg.norm(_WINDOW)
_BASIS = np.concatenate([_WAVES.real, _WAVES.imag]).astype(np.float32)
_BASIS_ACROSS = _BASIS.T.copy()
# Three rings of frequencies, as shares of the highest, each on both sides of the vertical. The first is the one that
# matters; a codec or demosaicing empties the others.
_RADII = np.tile(np.hypot(*np.indices((TILE // 2,) * 2)).ravel() * 2 / TILE, 2)
_BANDS = [np.flatnonzero((low <= _RADII) & (high > _RADII)) for low, high in ((0.2, 0.55), (0.55, 0.85), (0.85, 1.2))]


def tile_corners(width: int, height: int) -> Array:
    """Nx2 int32: left and top, spread evenly over a frame, and clear of its padding if it is large enough."""
    columns, rows = max(width // TILE, 1), max(height // TILE, 1)
    count = min(columns * rows, MOST_TILES)
    down = min(max(round(math.sqrt(count * rows / columns)), 1), rows, count)
    across = min(count // down, columns)
    lefts, tops = (((np.arange(few) + 0.5) * many / few).astype(int) for few, many in ((across, columns), (down, rows)))
    return (TILE * np.stack(np.meshgrid(lefts, tops), -1).reshape(-1, 2)).astype(np.int32)


class NoiseMeter:
    """One for each stream."""

    def __init__(self) -> None:
        self._last_changes: Array | float = 0.0

    def __call__(self, tiles: Array, brightness: Array, has_past: bool) -> Array:
        """2xhxw: the deviations of luma and chroma in each block, whose mean luma is ``brightness``.

        ``tiles`` is 2xNx48x32, of the frame and of the past: luma, above the two chromas.
        """
        tiles = np.stack([tiles[0], tiles[0] - tiles[1]])
        levels, luma = tiles[0, :, :TILE].mean((1, 2)), tiles[:, :, :TILE]
        power = _spectra(luma - luma.mean((2, 3), keepdims=True))
        middles = quantile(power[..., _BANDS[0]], 0.5) / math.log(2)
        # A frame that repeats the last one, as a codec's or a converted video's may, has no less noise.
        changes = middles[1].copy()
        middles[1], self._last_changes = np.maximum(changes, self._last_changes * has_past), changes * has_past

        groups = _groups(levels, middles[0])
        variances = _variances(power[:, groups], middles[:, groups], has_past)
        deviations = np.sqrt(np.minimum(variances, _MOST_OVER_QUIETEST**2 * variances.min())) + _LEAST_NOISE
        colours = np.stack(np.split(tiles[: 1 + has_past, groups.ravel(), TILE:], 2, 3)).var((3, 4)).mean(0).min(0)
        colour = np.sqrt(quantile(colours, _QUIET_TILE))
        noise = np.interp(brightness, levels[groups].mean(1), deviations).astype(np.float32)
        return np.stack([noise, np.clip(colour, *(noise * share for share in _COLOUR_OVER_LUMA))])


def _spectra(tiles: Array) -> Array:
    """Scaled so that white noise has its variance at every frequency."""
    half, flat = TILE // 2, tiles.reshape(-1, TILE, TILE)
    products = (_BASIS @ (flat @ _BASIS_ACROSS)).reshape(-1, 2, half, 2, half)
    cc, cs, sc, ss = products.transpose(1, 3, 0, 2, 4).reshape(4, *tiles.shape[:2], -1)
    even, odd = cc * cc + cs * cs + sc * sc + ss * ss, 2 * (cs * sc - cc * ss)
    return np.abs(np.concatenate([even + odd, even - odd], -1))


def _groups(levels: Array, middles: Array) -> Array:
    """Rows of tiles' numbers, from dark to bright. Black bars and burnt-out lamps say nothing of the rest."""
    order = np.argsort(levels)
    blank = ((middles < _FLAT) & ((levels < _BLACK) | (levels > _BURNT)))[order]
    order = order if blank.all() else order[~blank]
    count = min(max(len(order) // _FEWEST_IN_A_GROUP, 1), _GROUPS)
    return order[: len(order) // count * count].reshape(count, -1)


def _variances(power: Array, middles: Array, has_past: bool) -> Array:
    """For each group, from the spectra of the frame and of its change."""
    typical = quantile(middles, _QUIET_TILE)
    quiet = (middles <= quantile(middles, 0.5)[..., None]).astype(np.float32)
    count = quiet.sum(-1, keepdims=True)
    # A low quantile of means of so many lies about this far below the variance.
    spectrum = (quiet[..., None, :] @ power)[..., 0, :] / (count * np.maximum(1 - count**-0.5, 0.16))
    floor, (finer, _), (finest, _) = (quantile(spectrum[..., band], _EMPTY_FREQUENCY) for band in _BANDS)
    # Noise whose finest bands are level is white, and has no more in the band that a dense pattern fills.
    slope = np.maximum(finer / np.maximum(finest, _GRAINY), 1)
    if_white = np.where(finest > _GRAINY, finest * slope**3, np.inf)
    in_frame = _WITHOUT_PAST * np.minimum(np.minimum(floor[0], typical[0]), if_white)
    in_change = np.minimum(np.minimum(_OVER_FLOOR * floor[1], typical[1]), _OVER_WHITE * if_white)
    return np.where(has_past & (typical[1] <= _LOST_TRACK * typical[0]), in_change, in_frame)


def quantile(values: Array, share: float) -> Array:
    """Along the last axis. NumPy's own takes several times as long on so few."""
    rank = round(share * (values.shape[-1] - 1))
    return np.partition(values, rank)[..., rank]
