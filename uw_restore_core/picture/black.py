"""What counts as black water in a frame."""

from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import BROAD, LEVEL, ramp

# Black is this share of the frame's brightest broad area, within limits. A dim frame thus has none, and is lifted.
_BLACK_SHARE, _BLACK_LIMITS = 0.06, (1 * LEVEL, 10 * LEVEL)
_LIT = 3.0
"""Times black."""
# A camera's black lies higher where its darkest quarter is one flat floor, low and far below that brightest area.
_FLOOR_SPREAD, _FLOOR_LEVEL, _FLOOR_SHARE = (1 * LEVEL, 3 * LEVEL), (18 * LEVEL, 24 * LEVEL), (0.2, 0.35)


class Black(NamedTuple):
    """Levels of a cell's brightest channel."""

    black: float
    lit: float

    @classmethod
    def of(cls, peaks: Array) -> "Black":
        darkest, light, _, _ = cv2.minMaxLoc(peaks)
        if may_hold_black := darkest < min(_LIT * _BLACK_LIMITS[1], max(_FLOOR_SHARE[1] * light, _LIT * LEVEL)):
            light = max(cv2.minMaxLoc(cv2.erode(peaks, BROAD))[1], LEVEL)  # Eroding leaves out text.
        black = min(max(_BLACK_SHARE * light, _BLACK_LIMITS[0]), _BLACK_LIMITS[1])
        raised = 0.0
        if may_hold_black:
            low, floor = np.sort(peaks, axis=None)[[peaks.size // 32, peaks.size // 4]].tolist()
            doubt = ramp(floor - low, *_FLOOR_SPREAD), ramp(floor / light, *_FLOOR_SHARE), ramp(floor, *_FLOOR_LEVEL)
            raised = max(floor + LEVEL - black, 0) * (1 - max(doubt))
        return cls(black + raised, _LIT * black + raised)

    def towards(self, other: "Black", share: float) -> "Black":
        return Black(*(ours + share * (theirs - ours) for ours, theirs in zip(self, other, strict=True)))


def blackness(peaks: Array, levels: Black | None = None) -> Array | None:
    """For each cell, from 1 for black water to 0 for what is lit. None if all is lit. A stream gives steady levels."""
    black, lit = levels or Black.of(peaks)
    return None if cv2.minMaxLoc(peaks)[0] >= lit else np.minimum(np.maximum((lit - peaks) / (lit - black), 0), 1)
