"""Remove flicker by steadying the output's global colour and contrast. The local maps follow each frame."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.continuity import Step
from uw_restore_core.picture.correction import Correction

_MAX_CONTRAST_CHANGE = 1.25


class Steadier:
    def __init__(self) -> None:
        self._stages: Array | None = None

    def __call__(self, thumbnail: Array, correction: Correction, step: Step, smoothing: float) -> Correction:
        if not smoothing:
            self._stages = None
            return correction
        measured = _mean_and_contrast(correction.preview(correction.to_map_size(thumbnail)))
        if self._stages is None or not step.continues:
            self._stages = np.stack([measured, measured])
            return correction
        # Two low-pass stages in series: for the same delay they pass far less frame-to-frame jitter than one.
        share = 1 - math.exp(-2 * step.seconds / smoothing)
        self._stages[0] += share * (measured - self._stages[0])
        self._stages[1] += share * (self._stages[0] - self._stages[1])

        (mean, contrast), (wanted_mean, wanted_contrast) = measured, self._stages[1]
        scale = np.clip((wanted_contrast + 1e-3) / (contrast + 1e-3), 1 / _MAX_CONTRAST_CHANGE, _MAX_CONTRAST_CHANGE)
        return correction.followed_by(scale, wanted_mean - scale * mean)


def _mean_and_contrast(picture: Array) -> Array:
    return np.array(cv2.meanStdDev(picture))[..., 0]
