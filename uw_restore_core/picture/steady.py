"""Remove flicker by steadying the output's global colour and contrast. The local maps follow each frame."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction

_ASSUMED_INTERVAL = 1 / 30
_TIME_JUMP = 1.0
# Changes from one frame to the next, in 0..1, that mean a new scene: of a channel's mean, and of an 8x8 mosaic.
_LIGHT_CHANGE = 0.06
_CUT = 0.10
_MAX_CONTRAST_CHANGE = 1.25


class Steadier:
    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._mosaic: Array | None = None
        self._stages: Array | None = None
        self._share = 1.0

    @property
    def continuing(self) -> bool:
        """Whether this frame follows on from the last."""
        return self._stages is not None

    def reset(self) -> None:
        self._stages = None

    def advance(self, thumbnail: Array, timestamp: float | None, smoothing: float) -> None:
        """Move on to the next frame, afresh after a cut or a jump in time."""
        interval = self._interval(timestamp)
        if smoothing == 0 or self._scene_changed(thumbnail) or not 0 < interval <= _TIME_JUMP:
            self.reset()
        self._share = 1 - math.exp(-2 * max(interval, 0) / smoothing) if smoothing else 1.0

    def steady(self, thumbnail: Array, correction: Correction) -> Correction:
        if self._share == 1:
            return correction
        measured = _mean_and_contrast(correction.preview(correction.to_map_size(thumbnail)))
        if self._stages is None:
            self._stages = np.stack([measured, measured])
            return correction
        # Two low-pass stages in series: for the same delay they pass far less frame-to-frame jitter than one.
        self._stages[0] += self._share * (measured - self._stages[0])
        self._stages[1] += self._share * (self._stages[0] - self._stages[1])

        (mean, contrast), (wanted_mean, wanted_contrast) = measured, self._stages[1]
        scale = np.clip((wanted_contrast + 1e-3) / (contrast + 1e-3), 1 / _MAX_CONTRAST_CHANGE, _MAX_CONTRAST_CHANGE)
        return correction.followed_by(scale, wanted_mean - scale * mean)

    def _interval(self, timestamp: float | None) -> float:
        """Seconds since the last frame. Absent, zero and repeated stamps say nothing, so they count as one frame."""
        previous = self._timestamp
        self._timestamp = timestamp if timestamp and math.isfinite(timestamp) else None
        if previous is None or self._timestamp is None or self._timestamp == previous:
            return _ASSUMED_INTERVAL
        return self._timestamp - previous

    def _scene_changed(self, thumbnail: Array) -> bool:
        previous, self._mosaic = self._mosaic, cv2.resize(thumbnail, (8, 8), interpolation=cv2.INTER_AREA)
        if previous is None:
            return True
        change = self._mosaic - previous
        return max(map(abs, cv2.mean(change))) > _LIGHT_CHANGE or cv2.norm(change, cv2.NORM_L1) > _CUT * change.size


def _mean_and_contrast(picture: Array) -> Array:
    return np.array(cv2.meanStdDev(picture))[..., 0]
