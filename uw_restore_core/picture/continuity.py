"""Whether a frame follows on from the last. This alone decides it, for the colour, the cleaner and the borders."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import GRID, LEVEL, beneath_overlays, brightest

_ASSUMED_INTERVAL = 1 / 30
TIME_JUMP = 1.0
# Shares of the frame's light by which a new scene differs from the last frame: in a channel's mean, or in a mosaic.
_LIGHT_CHANGE, _CUT = 0.125, 0.2
_MOSAIC = 8


class Step(NamedTuple):
    cut: bool
    """Whether the picture shows a new scene, or the same in another light."""
    continues: bool
    """Whether there is neither a cut nor a jump in time."""
    seconds: float
    """Since the last frame."""

    @property
    def pixels_continue(self) -> bool:
        """Colour outlasts a longer gap, but the pixels before it show a scene that has moved on."""
        return self.continues and self.seconds <= TIME_JUMP / 2


class Continuity:
    def __init__(self) -> None:
        self._timestamp: float | None = None
        self._cells: Array | None = None

    def __call__(self, cells: Array, timestamp: float | None) -> Step:
        before, self._cells = self._cells, cells
        cut = before is None or _differ(before, cells)
        seconds = self._interval(timestamp)
        return Step(cut, not cut and 0 < seconds <= TIME_JUMP, seconds)

    def remember(self, cells: Array) -> None:
        """What the next frame is compared with."""
        self._cells = cells

    def _interval(self, timestamp: float | None) -> float:
        """Absent, zero and repeated stamps say nothing, so they count as one frame."""
        previous = self._timestamp
        self._timestamp = timestamp if timestamp and math.isfinite(timestamp) else None
        if previous is None or self._timestamp is None or self._timestamp == previous:
            return _ASSUMED_INTERVAL
        return self._timestamp - previous


def _differ(before: Array, now: Array) -> bool:
    mosaic = cv2.resize(now - before, (_MOSAIC, _MOSAIC), interpolation=cv2.INTER_AREA)
    if max(cv2.mean(np.abs(mosaic))) < _LIGHT_CHANGE / 3 * max(cv2.mean(now)):  # As most frames, and it is quick.
        return False
    # Under the ceiling, text or a fish in the lamps weighs no more than as much of a dark scene.
    ceiling = max(beneath_overlays(brightest(each)) for each in (before, now))
    before, now = np.minimum(before, ceiling), np.minimum(now, ceiling)
    light, change = (max(cv2.mean(before)) + max(cv2.mean(now))) / 2, now - before
    mosaic = cv2.resize(change, (_MOSAIC, _MOSAIC), interpolation=cv2.INTER_AREA)
    # Neighbouring cells have different noise, of which a piece of the mosaic keeps this much.
    noise = cv2.norm(change[::2] - change[1::2], cv2.NORM_L1) / change.size * _MOSAIC / GRID[0]
    return (
        max(map(abs, cv2.mean(mosaic))) > _LIGHT_CHANGE * light + LEVEL / 4
        or cv2.norm(mosaic, cv2.NORM_L1) / mosaic.size > _CUT * light + noise + LEVEL / 4
    )
