"""Keep any model sane on frames it has no evidence for: unlit ones, featureless ones and grey ones."""

import math

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import brightest, luminance, ramp, tint, to_cells
from uw_restore_core.picture.correction import Correction

# In 8-bit levels: a guard is in full force below the first figure, and off above the second.
# The flattest of 2315 real photos has a structure of 1.4, and the greyest a chroma of 3.2.
_FEATURELESS_STRUCTURE = (0.5, 1.2)
_GREY_CHROMA = (0.5, 2.0)
_UNLIT = (2.5, 5.0)
# Structure and chroma shrink with the light, so a dim frame's are scaled up, though not so far that banding counts.
_ORDINARY_LIGHT, _MOST_SCALING = 0.35, 4.0
# Text and a status lamp may shine in this share of a frame that is otherwise unlit.
_OVERLAY_SHARE = 0.12
_SIGNIFICANT_DEVIATIONS = 4
_BOX = sum(np.eye(28, 32, shift, np.float32) for shift in range(5)) / np.float32(5)
"""The mean of each five neighbours. At this size a product of matrices is quicker than a filter."""


def guard(thumbnail: Array, correction: Correction) -> tuple[Correction, float]:
    """The correction, as far as the frame gives evidence for it; and that evidence, from 0 to 1."""
    if not correction.is_finite():
        raise RestoreError("The model's correction is not finite. Run `uw-restore doctor`, or use a shipped model.")
    coarse = to_cells(thumbnail)
    light = max(cv2.mean(coarse))
    scaling = min(max(_ORDINARY_LIGHT / max(light, 1e-6), 1), _MOST_SCALING)
    colourfulness = ramp(scaling * chroma(coarse), *_GREY_CHROMA)
    if colourfulness < 1:
        correction = correction.neutral().towards(correction, colourfulness)
    evidence = ramp(scaling * structure(thumbnail), *_FEATURELESS_STRUCTURE)
    if scaling > 1:
        peaks = brightest(coarse).ravel()
        if np.count_nonzero(peaks > _UNLIT[1] / 255) <= _OVERLAY_SHARE * peaks.size + 1:
            evidence *= ramp(255 * float(np.quantile(peaks, 1 - _OVERLAY_SHARE)), *_UNLIT)
    return correction.weakened(evidence), evidence


def chroma(coarse: Array) -> float:
    """Root mean square distance from grey."""
    return 255 * cv2.norm(tint(coarse)) / coarse.size**0.5


def structure(thumbnail: Array) -> float:
    """Root mean square of the detail between sensor noise and the smooth fall-off of open water.

    A chequerboard's two colours see the same scene through different noise, so their product keeps only the scene.
    """
    if thumbnail.shape[:2] != (64, 64):
        thumbnail = cv2.resize(thumbnail, (64, 64), interpolation=cv2.INTER_AREA)
    light = luminance(thumbnail)
    halves = light[::2, ::2] + light[1::2, 1::2], light[::2, 1::2] + light[1::2, ::2]
    black, white = (half[2:-2, 2:-2] - _BOX @ half @ _BOX.T for half in halves)
    by_chance = _SIGNIFICANT_DEVIATIONS * cv2.norm(black - white, cv2.NORM_L2SQR) / 2 / black.size**1.5
    return 255 / 2 * math.sqrt(max(float(np.vdot(black, white)) / black.size - by_chance, 0.0))
