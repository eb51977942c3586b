"""Whether a frame follows on from the last. Nothing of the past, colour or pixels, may outlast a cut or a gap."""

import math
from typing import NamedTuple

import cv2

from uw_restore_core.frames import Array

_ASSUMED_INTERVAL = 1 / 30
TIME_JUMP = 1.0
# Changes from one frame to the next, in 0..1, that mean a new scene: of a channel's mean, and of an 8x8 mosaic.
_LIGHT_CHANGE = 0.06
_CUT = 0.10


class Step(NamedTuple):
    continues: bool
    seconds: float
    """Since the last frame."""


class Continuity:
    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._mosaic: Array | None = None

    def __call__(self, thumbnail: Array, timestamp: float | None) -> Step:
        seconds = self._interval(timestamp)
        return Step(not self._scene_changed(thumbnail) and 0 < seconds <= TIME_JUMP, seconds)

    def _interval(self, timestamp: float | None) -> float:
        """Absent, zero and repeated stamps say nothing, so they count as one frame."""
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
