"""Cleaning takes about 70 bytes a pixel, so a very large still is cleaned strip by strip."""

from collections.abc import Callable
from contextlib import closing

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.look import Look
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels, Planes
from uw_restore_core.rendering.cleaning import PADDING, Cleaning, CleaningStream, bases_of
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.noise import TILE, NoiseMeter, tile_corners

MOST_PIXELS = 2**24
"""Of a still that is cleaned whole. A strip has half as many."""

_OVERLAP = 5 * PADDING  # rows; what lies further away hardly moves a pixel


class _WholeFrameMeter(NoiseMeter):
    """Judges every strip by the whole frame's tiles, so that none is cleaned harder than the next."""

    def __init__(self, rgb: Array, start_cleaning: Callable[[int, int], Cleaning]) -> None:
        super().__init__()
        corners = tile_corners(rgb.shape[1], rgb.shape[0])
        column = np.vstack([rgb[top : top + TILE, left : left + TILE] for left, top in corners])
        with closing(start_cleaning(column.shape[1], len(column))) as cleaning:
            self._tiles = cleaning.prepare(bases_of(cleaning.split(column)), None, 1.0, 0.0).copy()

    def __call__(self, tiles: Array, brightness: Array, has_past: bool) -> Array:
        return super().__call__(self._tiles, brightness, has_past)


def is_too_large(frame: Pixels) -> bool:
    return not isinstance(frame, Planes) and frame.shape[0] * frame.shape[1] > MOST_PIXELS


def clean_in_strips(rgb: Array, grade: Grade, look: Look, start_cleaning: Callable[[int, int], Cleaning]) -> Array:
    height, width = rgb.shape[:2]
    count = -(-height * width // (MOST_PIXELS // 2))
    step = max(-(-height // (count * PADDING)) * PADDING, _OVERLAP)
    restored, meter = np.empty_like(rgb), _WholeFrameMeter(rgb, start_cleaning)
    for top in range(0, height, step):
        rows = slice(max(top - _OVERLAP, 0), min(top + step + _OVERLAP, height))
        with closing(start_cleaning(width, rows.stop - rows.start)) as cleaning:
            CleaningStream(cleaning, meter)(rgb[rows], False, look.desnow)
            strip = cleaning.correct(rgb[rows], _of_rows(grade, rows, height), look.denoise)
            restored[top : top + step] = strip[top - rows.start : top - rows.start + step, :]
        del cleaning, strip  # Before the next are made.
    return restored


def _of_rows(grade: Grade, rows: slice, height: int) -> Grade:
    """With a row of the maps for each row of the strip."""
    whole = grade.correction
    gain, offset = (cv2.resize(part, (part.shape[1], height))[rows] for part in (whole.gain, whole.offset))
    return grade._replace(correction=Correction(whole.matrix, gain, offset))
