"""Tell an animal or a diver, which changes a part of the frame, from a pan or new water, which change all of it."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import BROAD, GRID, LEVEL, brightest, ramp

# Coarse enough that a swaying camera, marine snow and small fish change little.
_SIZE = (GRID[0] // 2, GRID[1] // 2)
# Cells are compared by their ratio. A floor, of this share of the scene's light, keeps the dark ones' noise out of it.
_FLOOR = 0.1
_SAME, _OTHER = 0.06, 0.2
_PASSER_CELLS = (1, 3)
# Shares that must be as they were: of all the lit cells, and of those that lie clear of the passer.
_SAME_OF_ALL, _SAME_OF_REST = (0.3, 0.4), (0.75, 0.9)
_LIT_SHARE = 0.25
"""Of the frame's mean. Black water looks the same wherever the camera points, so it proves nothing."""
_FOLLOWING = 0.5
"""Seconds in which the remembered scene follows the frame."""
SLOWING = 40
"""How many times more slowly it follows behind a passer, and so does the picture's colour."""


class PasserWatch:
    def start(self, cells: Array) -> None:
        self._scene = cv2.resize(cells, _SIZE, interpolation=cv2.INTER_AREA)

    def __call__(self, cells: Array, seconds: float) -> tuple[float, Array | None]:
        """How surely something is passing, from 0 to 1; and if so, a mask of the cells that lie clear of it."""
        coarse = cv2.resize(cells, _SIZE, interpolation=cv2.INTER_AREA)
        floor = _FLOOR * max(cv2.mean(self._scene)) + 2 * LEVEL
        change = brightest(np.abs(np.log((coarse + floor) / (self._scene + floor))))
        passer: Array = cv2.inRange(change, _OTHER, np.inf)
        if passing := ramp(cv2.countNonZero(passer), *_PASSER_CELLS):
            light, near = brightest(coarse), cv2.dilate(passer, BROAD)
            lit: Array = cv2.inRange(light, _LIT_SHARE * cv2.mean(light)[0], np.inf)
            same, rest = lit & cv2.inRange(change, 0, _SAME), cv2.subtract(lit, near)
            passing *= ramp(_share(same, lit), *_SAME_OF_ALL) * ramp(
                _share(cv2.subtract(same, near), rest), *_SAME_OF_REST
            )
        if not passing:
            cv2.accumulateWeighted(coarse, self._scene, min(seconds / _FOLLOWING, 1))
            return 0.0, None
        for slowed, where in ((0, ~passer), (passing * (1 - 1 / SLOWING), passer)):
            cv2.accumulateWeighted(coarse, self._scene, min(seconds / _FOLLOWING * (1 - slowed), 1), where)
        return passing, cv2.resize(rest, GRID, interpolation=cv2.INTER_NEAREST)


def _share(part: Array, whole: Array) -> float:
    """Too few cells prove nothing."""
    return cv2.countNonZero(part) / max(cv2.countNonZero(whole), whole.size // 8)
