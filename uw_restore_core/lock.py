"""One fixed correction in place of one for each frame: the same colour comes out the same in every view."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction

_FIELD_SIZE, _FIELD_BLUR, _MOST_FIELD_GAIN = 32, 1.5, 6.0
_LARGEST_FILE = 2**24
# Underwater channels are nearly collinear, so a free fit has huge terms that cancel, and amplifies noise. This ridge,
# the variance of two 8-bit levels, holds the unseen directions of colour to the identity.
_RIDGE = (2 / 255) ** 2


@dataclass(frozen=True, eq=False)
class Lock:
    """A colour matrix and, for a survey under lamps, a flat field. Get one from ``Restorer.fit_lock()`` or a file."""

    matrix: Array
    """3x4 float32, for colours in 0..1."""
    flat_field: Array | None = None
    """2xhxwx3 float32: a gain and an offset that follow the matrix, stretched over the frame."""

    def correction(self) -> Correction | None:
        """The whole correction, unless the matrix is all of it."""
        return None if self.flat_field is None else Correction(self.matrix, *self.flat_field)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Lock":
        try:
            with Path(path).open("rb") as file:
                stored = json.loads(file.read(_LARGEST_FILE))
            if not isinstance(version := stored["format_version"], int | float):
                raise ValueError("format_version is not a number")
            if version not in (1, 2):
                raise RestoreError(f"{path} has format version {version!r}. Upgrade uw_restore to read it.")
            matrix = np.array(stored["matrix"], np.float32)
            if matrix.shape != (3, 4) or not np.isfinite(matrix).all():
                raise ValueError("the matrix is not 3 rows of 4 numbers")
            if version == 1:
                return cls(matrix)
            field = np.array([stored["flat_field"][part] for part in ("gain", "offset")], np.float32)
            if field.ndim != 4 or field.shape[3] != 3 or not np.isfinite(field).all():
                raise ValueError("the flat field is not two equal grids of 3 numbers")
        except OSError as error:
            raise RestoreError(f"{path} cannot be read ({error.strerror}). Check the lock file's path.") from None
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError) as error:
            raise RestoreError(f"{path} is not a locked correction ({error}). Name a new file to fit one.") from None
        return cls(matrix, field)

    def write(self, path: str | os.PathLike[str]) -> None:
        """A matrix alone is written as version 1, which every release reads."""
        stored: dict[str, object] = {"format_version": 1, "matrix": self.matrix.tolist()}
        if self.flat_field is not None:
            gain, offset = self.flat_field.tolist()
            stored |= {"format_version": 2, "flat_field": {"gain": gain, "offset": offset}}
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(json.dumps(stored) + "\n")


class LampField:
    """How a camera's lamps light its frame: the blurred mean of many photos, in which the scenery averages out."""

    def __init__(self, thumbnails: Sequence[Array]) -> None:
        mean = cv2.resize(np.mean(thumbnails, axis=0), (_FIELD_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        # Continuing the slope past the edge keeps the corners as dark as they are.
        margin = round(4 * _FIELD_BLUR)
        padded = np.pad(np.log(mean + 1 / 255), [(margin, margin)] * 2 + [(0, 0)], "reflect", reflect_type="odd")
        field = np.exp(cv2.GaussianBlur(padded, (0, 0), _FIELD_BLUR)[margin:-margin, margin:-margin])
        light = field.mean(axis=2, keepdims=True)
        self._gain = np.minimum(light.mean() / light, _MOST_FIELD_GAIN).repeat(3, axis=2)
        # What a gain leaves is colour: red fades faster than blue on the longer way to the corners.
        evened = field * self._gain
        share = evened.mean(axis=2, keepdims=True) / light.mean()
        self._offset = share * field.mean(axis=(0, 1)) - evened

    def flatten(self, thumbnail: Array) -> Array:
        size = thumbnail.shape[1::-1]
        return np.clip(thumbnail * cv2.resize(self._gain, size) + cv2.resize(self._offset, size), 0, 1)

    def followed_by(self, matrix: Array) -> Correction:
        """One correction that flattens a frame and then applies the matrix."""
        return Correction(matrix, self._gain, cv2.transform(self._offset, matrix) - self._gain * matrix[:, 3])


class MatrixFit:
    """Least squares from raw to restored colour, over any number of frames in constant memory."""

    def __init__(self) -> None:
        self._normal = np.zeros((4, 4))
        self._moment = np.zeros((4, 3))
        self.frames = 0

    def add(self, thumbnail: Array, correction: Correction) -> None:
        small = correction.to_map_size(thumbnail)
        raw = np.ones((small.size // 3, 4))
        raw[:, :3] = small.reshape(-1, 3)
        self._normal += raw.T @ raw / len(raw)
        self._moment += raw.T @ correction.preview(small).reshape(-1, 3) / len(raw)
        self.frames += 1

    def solve(self) -> Array:
        ridge = np.diag([1.0, 1.0, 1.0, 0.0]) * _RIDGE * self.frames
        solution = np.linalg.solve(self._normal + ridge, self._moment + ridge @ IDENTITY_MATRIX.T)
        return np.ascontiguousarray(solution.T, np.float32)


def apply_matrix(rgb: Array, matrix: Array) -> Array:
    matrix = np.asarray(matrix, np.float32)
    if matrix.shape != (3, 4) or not np.isfinite(matrix).all():
        raise RestoreError(f"The colour matrix {matrix.tolist()} is not 3x4 and finite. Use one from fit_matrix().")
    return cv2.transform(rgb, matrix * np.array([1, 1, 1, np.iinfo(rgb.dtype).max], np.float32))
