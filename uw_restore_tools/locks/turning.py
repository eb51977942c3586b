"""Lamps are fixed to the camera, so a flat field lies as the sensor did. A still that was turned upright says so."""

import re
from dataclasses import replace

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock
from uw_restore_tools.photos.photo import Photo

_NOTE = ", turned upright from orientation "
_UNDOING = {6: 8, 8: 6}
"""Every other EXIF orientation undoes itself."""


def turn_note(orientation: int) -> str:
    """For the end of a still's EXIF description."""
    return "" if orientation == 1 else f"{_NOTE}{orientation}"


def turn_of(photo: Photo) -> int:
    """The orientation that has been worked into its pixels."""
    found = re.search(f"{_NOTE}([2-8])".encode(), photo.metadata.get("exif", b""))
    return int(found[1]) if found else 1


def turned(image: Array, orientation: int, back: bool = False) -> Array:
    return Photo(image, orientation=_UNDOING.get(orientation, orientation) if back else orientation).upright()


def turned_lock(lock: Lock, orientation: int, back: bool = False) -> Lock:
    if lock.flat_field is None or orientation == 1:
        return lock
    return replace(lock, flat_field=np.stack([turned(part, orientation, back) for part in lock.flat_field]))


def lock_for(photo: Photo, lock: Lock) -> Lock:
    """The lock as it lies on this photo's pixels."""
    return turned_lock(lock, turn_of(photo))
