"""What a kernel is told of a frame's colours."""

from typing import NamedTuple

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering.highlights import LEAST_LEADS


class Grade(NamedTuple):
    correction: Correction
    leads: Array = LEAST_LEADS
    """See ``highlights.leads_of_lights``."""

    def packed(self) -> Array:
        """The matrix, the leads, the gain and the offset, in one row of floats."""
        parts = self.correction.matrix, self.leads, self.correction.gain, self.correction.offset
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)
