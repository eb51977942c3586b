"""Lower the correction where it would drive what the camera kept past white, or lift black water into grey."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.black import Black, blackness
from uw_restore_core.picture.cells import (
    LEVEL,
    NEIGHBOURHOOD,
    brightest,
    in_each_channel,
    luminance,
    tint,
)
from uw_restore_core.picture.correction import Correction

# A cell's brightest channel bends from the knee towards the ceiling, which leaves room for the detail inside the cell.
_KNEE, _CEILING = 198 * LEVEL, 227 * LEVEL
_MOST_GAIN_IN_BLACK = 2.5
"""Of its noise."""
_WINDOW = cv2.getGaussianKernel(2 * round(2 * NEIGHBOURHOOD) + 1, NEIGHBOURHOOD, cv2.CV_32F)
_FAINTEST_EDGE = 20 * LEVEL
_LEAST_DETAIL, _MOST_DETAIL = 0.7, 2.0


def keep_extremes(cells: Array, correction: Correction, levels: Black | None = None) -> Correction:
    picture, raw_peak = correction.unclipped(cells), brightest(cells)
    dimming, black = _dimming(brightest(picture), raw_peak), blackness(raw_peak, levels)
    if black is None:
        if dimming is None:
            return correction
        light = luminance(picture)
        return correction.followed_by(*_local_line(light, light * dimming, dimming))
    fog = np.maximum(picture - cells, 0) * in_each_channel(black)
    gain = max(float(correction.slope().sum()) / 3, _MOST_GAIN_IN_BLACK)
    wanted, exposure = luminance(picture - fog), 1 - black * (1 - _MOST_GAIN_IN_BLACK / gain)
    if dimming is not None:
        wanted, exposure = wanted * dimming, exposure * dimming
    scale, shift = _local_line(luminance(picture), wanted, exposure)
    return correction.followed_by(scale, shift - scale * tint(_blur(fog)))


def _dimming(peak: Array, raw_peak: Array) -> Array | None:
    """For each cell, the factor that bends it under the ceiling, though never below the camera's own level."""
    if cv2.minMaxLoc(peak)[1] <= _KNEE + 8 * LEVEL:  # So far, the bend is a quarter of a level.
        return None
    peak = np.maximum(peak, _KNEE)
    over = peak - _KNEE
    bent = _KNEE + over * (_CEILING - _KNEE) / np.sqrt(over * over + (_CEILING - _KNEE) ** 2)
    return np.minimum(np.maximum(bent, raw_peak) / peak, 1)


def _local_line(light: Array, wanted: Array, exposure: Array) -> tuple[Array, Array]:
    """Maps of a scale and a shift that best turn each neighbourhood's light into the wanted one.

    A blurred gain would darken the water round a bright rock. A line through both leaves the water as it was, so
    there is no halo. Where no edge decides the line's slope, it is that of a shorter exposure, which keeps detail.
    """
    mean, mean_wanted, square, product = cv2.split(_blur(cv2.merge([light, wanted, light * light, light * wanted])))
    exposure = _blur(exposure)
    slope = (product - mean * mean_wanted + _FAINTEST_EDGE**2 * exposure) / (square - mean * mean + _FAINTEST_EDGE**2)
    scale = np.minimum(np.maximum(slope, _LEAST_DETAIL * exposure), _MOST_DETAIL)
    return in_each_channel(scale), in_each_channel(mean_wanted - scale * mean)


def _blur(cells: Array) -> Array:
    return cv2.sepFilter2D(cells, -1, _WINDOW, _WINDOW, borderType=cv2.BORDER_REPLICATE)
