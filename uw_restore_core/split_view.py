"""The picture that compares: the original's left half beside the restored right half."""

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels, Planes


def split_view(original: Pixels, restored: Pixels, turns: int = 0) -> Pixels:
    """A new frame. The original is on the left once a player has turned it ``turns`` quarters anticlockwise."""
    if isinstance(original, Planes) and isinstance(restored, Planes):
        return original.like(*(_halves(*pair, turns) for pair in zip(original.planes, restored.planes, strict=True)))
    return _halves(original[:, :], restored[:, :], turns)


def _halves(original: Array, restored: Array, turns: int) -> Array:
    left, result = np.rot90(original, turns), restored.copy()
    half = left.shape[1] // 2
    np.rot90(result, turns)[:, :half] = left[:, :half]
    return result
