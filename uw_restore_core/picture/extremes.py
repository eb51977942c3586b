"""Lower the correction where it would drive what the camera kept past white, or lift black water into grey."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import GRID, LEVEL, brightest, in_each_channel, luminance, tint
from uw_restore_core.picture.correction import Correction

# A cell's brightest channel bends from the knee towards the ceiling, which leaves room for the detail inside the cell.
_KNEE, _CEILING = 200 * LEVEL, 230 * LEVEL
# Black is this share of the frame's brightest broad area, within limits. A dim frame thus has none, and is lifted.
_BLACK_SHARE, _BLACK_LIMITS = 0.06, (1 * LEVEL, 10 * LEVEL)
_LIT = 3.0
"""Times black."""
_WINDOW = cv2.getGaussianKernel(7, 1.5, cv2.CV_32F)
_FAINTEST_EDGE = 20 * LEVEL
_LEAST_DETAIL, _MOST_DETAIL = 0.6, 2.0
_BROAD = np.ones((3, 3), np.uint8)


def keep_extremes(cells: Array, correction: Correction) -> Correction:
    correction = correction.resampled(GRID)
    picture, raw_peak = correction.unclipped(cells), brightest(cells)
    dimming, black = _dimming(brightest(picture), raw_peak), blackness(raw_peak)
    if dimming is None and black is None:
        return correction
    light = luminance(picture)
    if black is None:
        return correction.followed_by(*_local_line(light, light * dimming, dimming))
    fog = cv2.max(picture - cells, 0.0) * in_each_channel(black)
    wanted = light - luminance(fog)
    scale, shift = _local_line(light, wanted if dimming is None else wanted * dimming, dimming)
    return correction.followed_by(scale, shift - scale * tint(_blur(fog)))


def blackness(raw_peak: Array) -> Array | None:
    """For each cell, from 1 for black water to 0 for what is lit. None if all is lit."""
    darkest, lightest, _, _ = cv2.minMaxLoc(raw_peak)
    if darkest >= _LIT * min(max(_BLACK_SHARE * lightest, _BLACK_LIMITS[0]), _BLACK_LIMITS[1]):
        return None
    light = cv2.minMaxLoc(cv2.erode(raw_peak, _BROAD))[1]  # Eroding leaves out text.
    black = min(max(_BLACK_SHARE * light, _BLACK_LIMITS[0]), _BLACK_LIMITS[1])
    return np.minimum(np.maximum((_LIT * black - raw_peak) / ((_LIT - 1) * black), 0), 1)


def _dimming(peak: Array, raw_peak: Array) -> Array | None:
    """For each cell, the factor that bends it under the ceiling, though never below the camera's own level."""
    if cv2.minMaxLoc(peak)[1] <= _KNEE:
        return None
    peak = np.maximum(peak, _KNEE)
    over = peak - _KNEE
    bent = _KNEE + over * (_CEILING - _KNEE) / np.sqrt(over * over + (_CEILING - _KNEE) ** 2)
    return np.minimum(np.maximum(bent, raw_peak) / peak, 1)


def _local_line(light: Array, wanted: Array, dimming: Array | None) -> tuple[Array, Array]:
    """Maps of a scale and a shift that best turn each neighbourhood's light into the wanted one.

    A blurred gain would darken the water round a bright rock. A line through both leaves the water as it was, so
    there is no halo. Where no edge decides the line's slope, it is that of a shorter exposure, which keeps detail.
    """
    mean, mean_wanted, square, product = cv2.split(_blur(cv2.merge([light, wanted, light * light, light * wanted])))
    exposure = 1.0 if dimming is None else _blur(dimming)
    slope = (product - mean * mean_wanted + _FAINTEST_EDGE**2 * exposure) / (square - mean * mean + _FAINTEST_EDGE**2)
    scale = np.minimum(np.maximum(slope, _LEAST_DETAIL * exposure), _MOST_DETAIL)
    return in_each_channel(scale), in_each_channel(mean_wanted - scale * mean)


def _blur(cells: Array) -> Array:
    return cv2.sepFilter2D(cells, -1, _WINDOW, _WINDOW, borderType=cv2.BORDER_REPLICATE)
