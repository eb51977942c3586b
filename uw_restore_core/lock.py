"""One fixed correction in place of one for each frame: the same colour comes out the same in every view."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.terms import COMMERCIAL, NON_COMMERCIAL, UNKNOWN
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction

_LARGEST_FILE = 2**24


@dataclass(frozen=True, eq=False)
class Lock:
    """A colour matrix and, for a survey under lamps, a flat field. Get one from ``Restorer.fit_lock()`` or a file."""

    matrix: Array
    """3x4 float32, for colours in 0..1."""
    flat_field: Array | None = None
    """2xhxwx3 float32: a gain and an offset that follow the matrix, stretched over the frame."""
    model: str = ""
    """The name of the model that it was fitted with, if that is known."""
    terms: str = UNKNOWN
    """That model's: ``commercial``, ``non-commercial`` or ``unknown``."""

    def __post_init__(self) -> None:
        try:
            matrix, field = _checked(self.matrix, self.flat_field)
            _check_source(self.model, self.terms)
        except (ValueError, TypeError, OverflowError) as error:
            raise RestoreError(f"The lock cannot be made: {error}. Use one from fit_lock() or Lock.read().") from None
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "flat_field", field)

    @property
    def terms_warning(self) -> str:
        """What to tell whoever applies it, if anything."""
        warning = f"It was fitted with {self.model}, so it and its results are for non-commercial use only."
        return warning if self.terms == NON_COMMERCIAL else ""

    def correction(self) -> Correction:
        if self.flat_field is None:
            return Correction.from_matrix(self.matrix)
        return Correction(self.matrix, *self.flat_field)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Lock":
        try:
            with Path(path).open("rb") as file:
                stored = json.loads(file.read(_LARGEST_FILE))
            if not isinstance(version := stored["format_version"], int | float):
                raise ValueError("format_version is not a number")
            if version not in (1, 2, 3):
                raise RestoreError(f"{path} has format version {version!r}. Upgrade uw_restore to read it.")
            has_field = version == 2 or (version == 3 and "flat_field" in stored)
            parts = [stored["flat_field"][part] for part in ("gain", "offset")] if has_field else None
            matrix, field = _checked(stored["matrix"], parts)
            model, terms = (stored["model"], stored["terms"]) if version == 3 else ("", UNKNOWN)
            _check_source(model, terms)
        except OSError as error:
            raise RestoreError(f"{path} cannot be read ({error.strerror}). Check the lock file's path.") from None
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
            raise RestoreError(f"{path} is not a locked correction ({error}). Name a new file to fit one.") from None
        return cls(matrix, field, model, terms)

    def write(self, path: str | os.PathLike[str]) -> None:
        """In the oldest version that holds it all."""
        stored: dict[str, object] = {"format_version": 1 if self.flat_field is None else 2}
        if (self.model, self.terms) != ("", UNKNOWN):
            stored = {"format_version": 3, "model": self.model, "terms": self.terms}
        stored["matrix"] = self.matrix.tolist()
        if self.flat_field is not None:
            gain, offset = self.flat_field.tolist()
            stored["flat_field"] = {"gain": gain, "offset": offset}
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(json.dumps(stored) + "\n")


def _checked(matrix: Any, field: Any) -> tuple[Array, Array | None]:
    """Copies in the layout that the kernels read."""
    with np.errstate(over="ignore"):
        matrix = np.array(matrix, np.float32, order="C")
        field = None if field is None else np.array(field, np.float32, order="C")
    if matrix.shape != (3, 4) or not np.isfinite(matrix).all():
        raise ValueError("the matrix is not 3 rows of 4 numbers")
    if field is not None and not (field.ndim == 4 and field.shape[::3] == (2, 3) and field.size):
        raise ValueError("the flat field is not two equal grids of 3 numbers")
    if field is not None and not np.isfinite(field).all():
        raise ValueError("the flat field holds numbers that are not finite")
    return matrix, field


def _check_source(model: object, terms: object) -> None:
    if not isinstance(model, str):
        raise ValueError("the model's name is not text")
    if terms not in (COMMERCIAL, NON_COMMERCIAL, UNKNOWN):
        raise ValueError(f"the terms are not {COMMERCIAL}, {NON_COMMERCIAL} or {UNKNOWN}")


def check_lock(lock: Lock) -> Lock:
    if not isinstance(lock, Lock):
        raise RestoreError(f"The lock is a {type(lock).__name__}. Use one from fit_lock() or Lock.read().")
    return lock


def apply_matrix(rgb: Array, matrix: Array) -> Array:
    matrix = np.asarray(matrix, np.float32)
    if matrix.shape != (3, 4) or not np.isfinite(matrix).all():
        raise RestoreError(f"The colour matrix {matrix.tolist()} is not 3x4 and finite. Use one from fit_matrix().")
    return cv2.transform(rgb, matrix * np.array([1, 1, 1, np.iinfo(rgb.dtype).max], np.float32))
