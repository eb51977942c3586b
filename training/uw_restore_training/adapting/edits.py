"""Match photos with their edits by name, and leave out each edit that does not show its photo pixel for pixel."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.files.kinds import PHOTO
from uw_restore_tools.footage import iter_frames, recordings_in

_KEPT_SIDE, _COMPARED_SIDE = 512, 192
_MOST_ASPECT_CHANGE, _MOST_SHIFT = 0.015, 0.006
"""Shares of a side. Rounding to whole pixels passes, and a trimmed edge does not."""
_LEAST_LIKENESS = 0.45
# What editors add to a name: IMG_0042-Edit, IMG_0042_final, IMG_0042 copy.
_ADDITION = re.compile(r"[-_ .(][^-_ .(]*$")


class Edit(NamedTuple):
    name: str
    raw: Array
    edited: Array
    """Both are small, upright and of one size."""


@dataclass
class Edits:
    pairs: list[Edit] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Each edit that cannot be learned from, and why."""


def find_edits(originals: Sequence[Path], folder: Path) -> Edits:
    raw, edited = _apart(originals, folder)
    photos = defaultdict(list)
    for path in raw:
        photos[_plain(path.stem)].append(path)
    found = Edits()
    taken: dict[Path, Path] = {}
    for path in edited:
        try:
            original, pair = _pair(path, _namesakes(path, photos))
            if (first := taken.setdefault(original, path)) != path:
                raise RestoreError(f"{first} is an edit of the same photo.")
            found.pairs.append(Edit(path.name, *pair))
        except RestoreError as error:
            found.left_out[str(path)] = str(error).removeprefix(f"{path}: ")
    return found


def _apart(originals: Sequence[Path], folder: Path) -> tuple[list[Path], list[Path]]:
    """The photos and the edits. Where one folder lies inside the other, its files are its own."""
    roots, edits_root = [root.resolve() for root in originals], folder.resolve()
    if edits_root in roots:
        raise RestoreError(f"{folder} is given for both the photos and their edits. Put the edits in their own folder.")
    inner = [root for root in roots if root.is_relative_to(edits_root)]
    edited = [path for path in _photos_in(folder) if not any(map(path.resolve().is_relative_to, inner))]
    taken = {path.resolve() for path in edited}
    return [path for root in originals for path in _photos_in(root) if path.resolve() not in taken], edited


def _photos_in(path: Path) -> list[Path]:
    if not (photos := recordings_in(path, [PHOTO]) if path.exists() else []):
        raise RestoreError(f"{path} holds no photos. With --edited, give folders of photos, such as JPEG or TIFF.")
    return photos


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _namesakes(edit: Path, photos: dict[str, list[Path]]) -> list[Path]:
    name = _plain(edit.stem)
    while name not in photos:
        name, shortened = _ADDITION.subn("", name)
        if not shortened:
            raise RestoreError("No photo has its name.")
    return photos[name]


def _pair(edit: Path, namesakes: list[Path]) -> tuple[Path, tuple[Array, Array]]:
    """Cameras count from 1 again on each card, so the pictures decide between photos of one name."""
    edited, problem = next(iter_frames(edit)), ""
    for path in namesakes:
        raw = next(iter_frames(path))
        if not (problem := mismatch(raw, edited)):
            scale = min(_KEPT_SIDE / max(raw.shape[:2]), 1)
            size = max(round(raw.shape[1] * scale), 1), max(round(raw.shape[0] * scale), 1)
            return path, (_resized(raw, size), _resized(edited, size))
    raise RestoreError(f"Beside {path}, {problem}.")


def mismatch(raw: Array, edited: Array) -> str:
    """Why the edit is more than a change of size, colour and tone. Empty if it is not."""
    if abs(np.log(raw.shape[1] / raw.shape[0] * edited.shape[0] / edited.shape[1])) > _MOST_ASPECT_CHANGE:
        return "it has another shape, so it was cropped or turned"
    try:
        likeness, warp = cv2.findTransformECC(
            _structure(raw), _structure(edited), np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE
        )
    except cv2.error:  # They have too little in common to be aligned.
        likeness = 0
    if likeness < _LEAST_LIKENESS:
        return "it shows something else, so it is another photo, or was cropped or turned"
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1 / _COMPARED_SIDE] * 4])
    if np.abs((warp - np.eye(2, 3)) @ corners).max() > _MOST_SHIFT:
        return "it has moved, so it was cropped or turned, or is the next photo of a burst"
    return ""


def _structure(rgb: Array) -> Array:
    """Edges and texture at an even contrast, which is what an edit of colour and tone leaves as it was."""
    light = cv2.cvtColor(_resized(rgb, (_COMPARED_SIDE,) * 2), cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = light - cv2.GaussianBlur(light, (0, 0), 4)
    energy = cv2.GaussianBlur(detail * detail, (0, 0), 12)
    return detail / np.sqrt(energy + 0.25 * energy.mean() + 1e-6)


def _resized(rgb: Array, size: tuple[int, int]) -> Array:
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if rgb.shape[1] > size[0] else cv2.INTER_CUBIC)
