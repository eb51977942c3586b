"""The user's exposure, warmth and saturation, which follow whatever the model or a lock has done."""

import cv2
import numpy as np

from uw_restore_core.frames import shrink
from uw_restore_core.look import Look
from uw_restore_core.picture.correction import Correction, saturation_matrix
from uw_restore_core.planes import BT601, Pixels, Planes, colour_matrix

_GAMMA = 2.2
_WARMEST = 0.75 * np.array([1, 0, -1])
"""Stops for each channel."""
_LUMA = colour_matrix(BT601)[0]


def adjusted(correction: Correction, look: Look, frame: Pixels) -> Correction:
    """Warmth and saturation leave a grey as bright as it was."""
    balance = 2 ** (look.warmth * _WARMEST / _GAMMA)
    correction = correction.followed_by(balance / (_LUMA @ balance) * 2 ** (look.exposure / _GAMMA), np.zeros(3))
    if look.saturation == 1:
        return correction
    # A gain that differs between channels cannot be mixed exactly. The offset makes up for that in each cell.
    mixed = correction.saturated(look.saturation, _LUMA)
    if correction.map_size == (1, 1):
        return mixed
    side = max(correction.map_size)
    cells = correction.to_map_size(frame.shrunk(side) if isinstance(frame, Planes) else shrink(frame, side))
    wanted = cv2.transform(correction.unclipped(cells), saturation_matrix(look.saturation, _LUMA))
    return mixed.followed_by(np.ones_like(cells), wanted - mixed.unclipped(cells))
