"""A grey card in a photo, and the least change to a lock that makes it neutral."""

import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, shrink
from uw_restore_core.lock import Lock
from uw_restore_tools.locks.turning import turn_of, turned
from uw_restore_tools.photos.reader import read_photo

Box = tuple[int, int, int, int]  # left, top, right, bottom

_NUMBER = re.compile(r"-?[0-9]{1,9}(\.[0-9]*)?")
_LUMA = np.array([0.299, 0.587, 0.114])
_SMALLEST_SIDE = 3
_CLIPPED, _MOST_CLIPPED_SHARE, _DARKEST = 250 / 255, 0.05, 20 / 255
_LEAST_SHARE_OF_LIGHT = 0.5
"""Of the photo's median. A darker patch returns less of its own colour than the water in front of it does."""
# The spread of a grid of cells, in which noise averages out, as a share of the strongest channel.
_CELLS, _MOST_SPREAD = 8, 0.1
_NEUTRAL = 0.5 / 255


def parse_box(text: str) -> Box:
    parts = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("()[]").strip())
    if len(parts) != 4 or not all(map(_NUMBER.fullmatch, parts)):
        raise RestoreError(f"--grey {text} is not LEFT,TOP,RIGHT,BOTTOM. Give four numbers, such as 410,300,450,340.")
    left, top, right, bottom = (round(float(part)) for part in parts)
    if min(right - left, bottom - top) < _SMALLEST_SIDE:
        raise RestoreError(
            f"--grey {text} is empty or too small. Give its edges in pixels, not its width and height, "
            f"and at least {_SMALLEST_SIDE} apart."
        )
    return left, top, right, bottom


class GreyCard:
    """The box is on the photo as a viewer shows it, after any EXIF rotation.

    Raises:
        RestoreError: If the box does not show the light's colour.
    """

    def __init__(self, path: Path, box: Box) -> None:
        self.name = f"--grey {','.join(map(str, box))} in {path}"
        try:
            photo = read_photo(path)
        except RestoreError as error:
            raise RestoreError(f"{self.name}: {error}") from None
        shown = photo.upright()
        (height, width), (left, top, right, bottom) = shown.shape[:2], box
        if left < 0 or top < 0 or right > width or bottom > height:
            raise RestoreError(
                f"{self.name} is outside the photo, which is {width}x{height} as a viewer shows it. "
                "Count pixels from its top left, and name the card's photo first."
            )
        patch = shown[top:bottom, left:right].astype(np.float32) / np.iinfo(shown.dtype).max
        self._colour = np.array(cv2.mean(patch)[:3])
        self._orientation, self._turn = photo.orientation, turn_of(photo)
        self._light = float(np.median(shrink(shown, _CELLS).max(axis=2)))
        self._centre = (left + right) / 2 / width, (top + bottom) / 2 / height
        if fault := self._fault(patch):
            raise RestoreError(f"{self.name} {fault}.")

    def is_neutral_under(self, lock: Lock) -> bool:
        return bool(np.abs(self._missing(lock)).max() < _NEUTRAL)

    def neutralised(self, lock: Lock) -> Lock:
        """The change adds colour but no brightness, so contrast stays; and it fades towards black, as a light's does.

        Gains for each channel would do neither, and have nothing to work on where the water has left no red.
        """
        matrix = lock.matrix.astype(np.float64)
        gain, _ = self._flat_field(lock)
        matrix[:, :3] += np.outer(self._missing(lock) / gain, self._colour / (self._colour @ self._colour))
        return replace(lock, matrix=matrix)

    def _missing(self, lock: Lock) -> Array:
        """What the restored card lacks of a grey that is as bright."""
        gain, offset = self._flat_field(lock)
        restored: Array = gain * (lock.matrix @ np.append(self._colour, 1)) + offset
        return np.asarray(_LUMA @ restored - restored)

    def _flat_field(self, lock: Lock) -> tuple[Array, Array]:
        """Its gain and offset at the card."""
        if lock.flat_field is None:
            return np.ones(3), np.zeros(3)
        gain, offset = (turned(turned(part, self._turn), self._orientation) for part in lock.flat_field)
        centre = self._centre[0] * gain.shape[1] - 0.5, self._centre[1] * gain.shape[0] - 0.5
        return cv2.getRectSubPix(gain, (1, 1), centre)[0, 0], cv2.getRectSubPix(offset, (1, 1), centre)[0, 0]

    def _fault(self, patch: Array) -> str:
        """A channel at zero is no fault: that is what deep water does to red."""
        if np.mean(patch.max(axis=2) >= _CLIPPED) > _MOST_CLIPPED_SHARE:
            return "is clipped, so its colour is lost. Mark a darker grey, or use a photo with less exposure"
        if self._colour.max() < _DARKEST:
            return "is nearly black, so its colour is mostly noise. Mark a lighter grey, or use a brighter photo"
        if self._colour.max() < _LEAST_SHARE_OF_LIGHT * self._light:
            return "is far darker than the photo, so its colour is mostly the water's. Mark a lighter grey"
        cells = cv2.resize(patch, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        if cells.std(axis=(0, 1)).max() > _MOST_SPREAD * self._colour.max():
            return "is uneven. Mark the inside of one grey patch, clear of its edges, shadows and glare"
        return ""
