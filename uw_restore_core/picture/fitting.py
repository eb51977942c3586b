"""Fit one correction to many frames: a colour matrix, and a flat field for the lamps."""

from collections.abc import Sequence

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.black import Black, blackness
from uw_restore_core.picture.cells import GRID, LEVEL, NEIGHBOURHOOD, brightest, to_cells
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction
from uw_restore_core.picture.extremes import keep_extremes

_MOST_FIELD_GAIN = 6.0
_MOST_SCENERY, _EVEN_LIGHT = 0.04, 0.05
"""Deviations: of the channels' shares of a colour, and of the logarithm of the light."""
# Underwater channels are nearly collinear, so a free fit has huge terms that cancel, and amplifies noise. This ridge,
# the variance of two 8-bit levels, holds the unseen directions of colour to the identity.
_RIDGE = (2 / 255) ** 2
# One matrix cannot treat black water apart, so the more there is of it, the more each cell of it counts.
_BLACK_WEIGHT = 200


class LampField:
    """How a camera's lamps light its frame: the blurred mean of many photos, in which the scenery averages out.

    Attributes:
        shows_scenery: It did not average out, as when water lies above a reef. Only a round fall-off is then trusted.
    """

    def __init__(self, thumbnails: Sequence[Array]) -> None:
        mean = to_cells(np.mean(thumbnails, axis=0))
        # Continuing the slope past the edge keeps the corners as dark as they are.
        margin = round(4 * NEIGHBOURHOOD)
        padded = np.pad(np.log(mean + 1 / 255), [(margin, margin)] * 2 + [(0, 0)], "reflect", reflect_type="odd")
        field = np.exp(cv2.GaussianBlur(padded, (0, 0), NEIGHBOURHOOD)[margin:-margin, margin:-margin])
        # Where no photo shows anything, the lamps do not reach, and there is nothing to even out.
        black = blackness(brightest(field))
        lit = np.ones_like(field[..., :1]) if black is None or black.min() == 1 else 1 - black[..., None]
        colour = (field * lit).sum(axis=(0, 1)) / lit.sum()
        self.shows_scenery = _scenery(field, lit) > _MOST_SCENERY
        if self.shows_scenery:
            field = colour * _round_fall_off(field, lit)
        light = field.mean(axis=2, keepdims=True)
        self._gain = (np.minimum(colour.mean() / light, _MOST_FIELD_GAIN) ** lit).repeat(3, axis=2)
        # What a gain leaves is colour: red fades faster than blue on the longer way to the corners.
        evened = field * self._gain
        self._offset = lit * (evened.mean(axis=2, keepdims=True) / colour.mean() * colour - evened)

    def flatten(self, thumbnail: Array) -> Array:
        size = thumbnail.shape[1::-1]
        return np.clip(thumbnail * cv2.resize(self._gain, size) + cv2.resize(self._offset, size), 0, 1)

    def followed_by(self, matrix: Array) -> Correction:
        """One correction that flattens a frame and then applies the matrix."""
        return Correction(matrix, self._gain, cv2.transform(self._offset, matrix) - self._gain * matrix[:, 3])


def _scenery(field: Array, lit: Array) -> float:
    """How much of a field's hue no lamp explains. A lamp's light is redder where it is brighter, along both axes."""
    total = field.sum(axis=2, keepdims=True)
    hue, light = field / total, np.log(total)
    lamps = min(_slopes(hue, light, lit), key=lambda slope: slope[0])
    rest = _centred(hue - (lamps[0] > 0) * lamps * light, lit, (0, 1))
    return float(np.sqrt((rest**2).sum() / lit.sum()))


def _round_fall_off(field: Array, lit: Array) -> Array:
    """The dimming away from the middle that both axes show. A horizon shows along one only."""
    out = np.add.outer(*(np.linspace(-1, 1, side, dtype=np.float32) ** 2 for side in GRID))[..., None]
    slopes = _slopes(np.log(field.sum(axis=2, keepdims=True)), out, lit)
    light = np.exp(min(max(map(np.max, slopes)), 0) * out)
    return np.asarray(light * lit.sum() / (light * lit).sum())


def _slopes(values: Array, cause: Array, lit: Array) -> list[Array]:
    """Of each channel against the cause: within columns, and within rows."""
    pairs = ((_centred(values, lit, axis), _centred(cause, lit, axis)) for axis in (0, 1))
    return [np.mean(ours * theirs, (0, 1)) / (np.mean(theirs**2) + _EVEN_LIGHT**2) for ours, theirs in pairs]


def _centred(values: Array, lit: Array, axis: int | tuple[int, int]) -> Array:
    mean = (values * lit).sum(axis, keepdims=True) / (lit.sum(axis, keepdims=True) + LEVEL)
    return np.asarray((values - mean) * lit)


class MatrixFit:
    """Least squares from raw to restored colour, over any number of frames in constant memory."""

    def __init__(self) -> None:
        self._normal = np.zeros((4, 4))
        self._moment = np.zeros((4, 3))
        self.weight = 0.0

    def add(
        self, thumbnail: Array, correction: Correction, evidence: float = 1.0, levels: Black | None = None
    ) -> "MatrixFit":
        """A frame without ``evidence`` says little about colour, but its black is still to stay black."""
        cells = to_cells(thumbnail)
        raw = np.ones((cells.size // 3, 4))
        raw[:, :3] = cells.reshape(-1, 3)
        weight, black = max(evidence, LEVEL), blackness(brightest(cells), levels)
        weights = weight if black is None else weight + _BLACK_WEIGHT * black.mean() ** 2 * black.ravel()
        weighted = raw.T * (weights / len(raw))
        self._normal += weighted @ raw
        self._moment += weighted @ keep_extremes(cells, correction, levels).preview(cells).reshape(-1, 3)
        self.weight += weight
        return self

    def include(self, other: "MatrixFit", share: float) -> None:
        self._normal += share * other._normal
        self._moment += share * other._moment
        self.weight += share * other.weight

    def solve(self) -> Array:
        ridge = np.diag([1.0, 1.0, 1.0, 0.0]) * _RIDGE * self.weight
        solution = np.linalg.solve(self._normal + ridge, self._moment + ridge @ IDENTITY_MATRIX.T)
        return np.ascontiguousarray(solution.T, np.float32)
