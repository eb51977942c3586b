"""Keep any model sane on frames it has no evidence for: unlit ones, featureless ones and grey ones."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.picture.blank import BRIGHTEST_BLACK
from uw_restore_core.picture.cells import GRID, LEVEL, beneath_overlays, brightest, luminance, ramp, tint, to_cells
from uw_restore_core.picture.correction import Correction

_FAINT = (0.0056, 0.0135)
"""Structure or chroma, as shares of the light. A guard is in full force below the first, and off above the second."""
_COUNTED_LIGHT = (0.0875, 0.35)
"""In a darker frame, banding would count as structure. In a brighter one, faint things would not."""
_UNLIT = (2.5 * LEVEL, 5 * LEVEL)
_RELIEF = (0.5 * LEVEL, 0.75 * LEVEL)
"""The deviation of the light, less noise. Blocks that a codec rounds to one level or the next reach the first."""
_WHITE_TEXT = 0.3
"""How much whiter it is than the water around it, in a thumbnail."""
_LEAST_CLEAR = 0.2
"""Of a frame. Narrow bright things that leave less of it are the scene itself."""
_SIGNIFICANT_DEVIATIONS = 4
_SPAN = 5
"""In cells. What is narrower is detail."""
_REACH = _SPAN // 2
_BOX = sum(np.eye(GRID[0] - 2 * _REACH, GRID[0], shift, np.float32) for shift in range(_SPAN)) / np.float32(_SPAN)
"""The mean of each cell's neighbours. At this size a product of matrices is quicker than a filter."""
_NARROW, _NEAR = np.ones((2 * _SPAN - 1,) * 2, np.uint8), np.ones((_SPAN + 2, _SPAN + 2), np.uint8)
_INNER = np.s_[_REACH:-_REACH, _REACH:-_REACH]


class Evidence(NamedTuple):
    """What a frame shows apart from its overlays."""

    scene: float
    """From 0, if it is unlit or featureless, to 1."""
    colour: float
    """From 0, if it is grey, to 1."""
    light: float

    def allowed(self, correction: Correction) -> Correction:
        if not correction.is_finite():
            raise RestoreError("The model's correction is not finite. Run `uw-restore doctor`, or use a shipped model.")
        if self.colour < 1:
            correction = correction.neutral().towards(correction, self.colour)
        return correction.weakened(self.scene)


def guard(thumbnail: Array, correction: Correction) -> tuple[Correction, float]:
    """The correction, as far as this one frame gives evidence for it; and that evidence, from 0 to 1."""
    evidence = evidence_in(thumbnail)
    return evidence.allowed(correction), evidence.scene


def evidence_in(thumbnail: Array) -> Evidence:
    if len(thumbnail) != (side := 2 * GRID[0]):
        thumbnail = cv2.resize(thumbnail, (side, side), interpolation=cv2.INTER_AREA)
    cells = to_cells(thumbnail)
    ceiling = beneath_overlays(brightest(cells))
    clear = _clear_of_overlays(thumbnail, ceiling)
    light = max(cv2.mean(cells, clear))
    counted = min(max(light, _COUNTED_LIGHT[0]), _COUNTED_LIGHT[1])
    detail = _structure(thumbnail, clear)
    scene = ramp(detail / counted, *_FAINT) * _lit(cells, clear, ceiling, detail)
    chroma = math.sqrt(beneath_overlays(luminance(tint(cells) ** 2)))
    return Evidence(scene, ramp(chroma / counted, *_FAINT), light)


def _lit(cells: Array, clear: Array, ceiling: float, detail: float) -> float:
    """From 0 to 1. A codec clots noise into what passes for faint detail, so what might be black must show more."""
    if (above_black := ramp(ceiling - BRIGHTEST_BLACK * LEVEL, *_UNLIT)) == 1:
        return 1.0
    relief = math.hypot(detail, (_BOX @ luminance(cells) @ _BOX.T)[clear[_INNER].view(bool)].std())
    return ramp(ceiling, *_UNLIT) * max(ramp(relief, *_RELIEF), above_black)


def _clear_of_overlays(thumbnail: Array, ceiling: float) -> Array:
    """A mask of the cells. An overlay is narrow and white; in the dark, it need only be twice as bright as the rest."""
    if dark := ceiling <= BRIGHTEST_BLACK * LEVEL:
        plane, stark = brightest(thumbnail), ceiling + LEVEL
    else:
        plane, stark = np.minimum(np.minimum(thumbnail[..., 0], thumbnail[..., 1]), thumbnail[..., 2]), _WHITE_TEXT
    darkest, lightest, _, _ = cv2.minMaxLoc(plane)
    if lightest - darkest > stark:
        # On one flat black, a broad logo counts too. A pool of lamplight would slope away.
        flat = dark and ceiling - np.median(plane) < _UNLIT[0]
        excess = plane - ceiling if flat else cv2.morphologyEx(plane, cv2.MORPH_TOPHAT, _NARROW)
        marks = to_cells((excess > stark).astype(np.float32))
        clear: Array = cv2.erode((marks == 0).view(np.uint8), _NEAR)
        if np.mean(clear[_INNER]) > _LEAST_CLEAR:
            return clear
    return np.ones(GRID, np.uint8)


def _structure(thumbnail: Array, clear: Array) -> float:
    """Root mean square of the detail between sensor noise and the smooth fall-off of open water.

    A chequerboard's two colours see the same scene through different noise, so their product keeps only the scene.
    """
    light, counted = luminance(thumbnail), clear[_INNER].view(bool)
    halves = light[::2, ::2] + light[1::2, 1::2], light[::2, 1::2] + light[1::2, ::2]
    black, white = ((half[_INNER] - _BOX @ half @ _BOX.T)[counted] for half in halves)
    by_chance = _SIGNIFICANT_DEVIATIONS * cv2.norm(black - white, cv2.NORM_L2SQR) / 2 / black.size**1.5
    return math.sqrt(max(float(black @ white) / black.size - by_chance, 0.0)) / 2
