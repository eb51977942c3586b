"""Cleaning in NumPy: the definition that the C and CUDA kernels are held to, and what runs without a compiler.

The network sees cells of 4x4 pixels: their detail, and how the aligned past differs. For each sample it answers how
much of that past to keep, how much to soften, and a residual.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.frames import Array
from uw_restore_core.planes import BT601, Frame, Planes, colour_matrix
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.cleaning import PADDING
from uw_restore_core.rendering.grade import Grade

RunBody = Callable[[Array, Array], None]
"""From 1xCxhxw features, fills another array of that shape."""

_UNIT = 8
"""Levels to one unit of the network."""
_LIMITS = (-16, 271), (-128, 128), (-128, 128)
_FLAKE = 4
_BINOMIAL = np.array([0.25, 0.5, 0.25], np.float32)


class PlainCleaning:
    def __init__(self, cleaner: Cleaner, run_body: RunBody) -> None:
        self._cleaner, self._run_body = cleaner, run_body
        self._cleaned: list[Array] = []

    def split(self, frame: Frame) -> Array:
        self._now = to_planes(frame)
        return eighths_of(self._now)

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        now, self._desnow = self._now, desnow
        self._changes = [np.zeros_like(plane) for plane in now]
        if flow is not None:
            self._changes = [_warp(old, flow) - plane for old, plane in zip(self._cleaned, now, strict=True)]
        detail = _pack([plane - _stretch(base, plane) for plane, base in zip(now, bases, strict=True)]) / _UNIT
        change = _pack(self._changes) / _UNIT
        level = [_stretch(base, detail[0]) for base in (bases[0] / 64 - 2, *bases[1:] / 32)]
        unrest = [np.log(8 * np.abs(part).mean(axis=0) + 1) for part in (change[:16], change[16:], detail[:16])]
        flags = [np.full_like(detail[0], value) for value in (flow is not None, desnow)]
        self._features = np.maximum(
            _layer(self._cleaner.stem, np.stack([*detail, *change, *level, *unrest, *flags])), 0
        )

    def run_body(self) -> None:
        self._refined = np.empty_like(self._features)
        self._run_body(self._features[None], self._refined[None])

    def blend(self) -> None:
        answers = map(_unpack, np.split(_layer(self._cleaner.head, self._refined), 3))
        self._cleaned = []
        for plane, change, limits, residual, keep, soften in zip(
            self._now, self._changes, _LIMITS, *answers, strict=True
        ):
            mixed = plane + _sigmoid(keep) * change
            softened = cv2.sepFilter2D(mixed, -1, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_REPLICATE)
            self._cleaned.append(np.clip(mixed + _sigmoid(soften) * (softened - mixed) + _UNIT * residual, *limits))
        if not any(chroma.any() for chroma in self._now[1:]):
            self._cleaned[1:] = self._now[1:]

    def correct(self, frame: Frame, grade: Grade, denoise: float) -> Frame:
        return correct_cleaned(frame, self._cleaned, grade, denoise, self._desnow)

    def close(self) -> None:
        """Nothing outlives the object."""


def to_planes(frame: Frame) -> list[Array]:
    """Padded luma and half-size chroma, in levels. A decoder's planes keep their own colour matrix."""
    if isinstance(frame, Planes):
        return [
            np.clip((_pad(plane, PADDING // (2 if index else 1)) - row[3]).astype(np.float32) / row[index], *limits)
            for index, (plane, row, limits) in enumerate(zip(frame.planes, frame.coding, _LIMITS, strict=True))
        ]
    red, green, blue = (
        _pad(plane, PADDING) * np.float32(255 / np.iinfo(frame.dtype).max) for plane in cv2.split(frame)
    )
    # From differences, so that a grey frame has no chroma at all.
    above_green, *chroma = (row[0] * (red - green) + row[2] * (blue - green) for row in colour_matrix(BT601))
    half = green.shape[1] // 2, green.shape[0] // 2
    return [green + above_green, *(cv2.resize(plane, half, interpolation=cv2.INTER_AREA) for plane in chroma)]


def eighths_of(planes: Sequence[Array]) -> Array:
    size = planes[0].shape[1] // 8, planes[0].shape[0] // 8
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])


def correct_cleaned(frame: Frame, cleaned: Sequence[Array], grade: Grade, denoise: float, desnow: float) -> Frame:
    luma, *chroma = cleaned
    samples = cv2.merge([luma, *(_stretch(plane, luma) for plane in chroma)])[: frame.shape[0], : frame.shape[1]]
    to_rgb = np.linalg.inv(colour_matrix(frame.shares if isinstance(frame, Planes) else BT601))
    levels = np.clip(samples[..., :1] + samples[..., 1:] @ to_rgb[:, 1:].T, 0, 255)
    if denoise < 1:
        # The network always removes all it can. What goes back is the small part of that, since flakes are large.
        raw = frame.levels() if isinstance(frame, Planes) else frame * np.float32(255 / np.iinfo(frame.dtype).max)
        removed = raw - levels
        levels += removed * (1 - denoise) / (1 + desnow * (removed.mean(axis=2, keepdims=True) / _FLAKE) ** 4)
    return plain.correct(frame, grade, levels.astype(np.float32, copy=False))


def _pad(plane: Array, multiple: int) -> Array:
    padded = np.pad(plane, [(0, -side % multiple) for side in plane.shape], "symmetric")
    return padded.astype(np.float32)


def _stretch(small: Array, like: Array) -> Array:
    return cv2.resize(small, like.shape[::-1])


def _warp(plane: Array, flow: Array) -> Array:
    height, width = plane.shape
    right, down = (_stretch(part, plane) * np.float32(width / (8 * flow.shape[2])) for part in flow)
    x = np.clip(right + np.arange(width, dtype=np.float32), 0, width - 1)
    y = np.clip(down + np.arange(height, dtype=np.float32)[:, None], 0, height - 1)
    left, top = np.minimum(np.floor(x), width - 2), np.minimum(np.floor(y), height - 2)
    corner = top.astype(np.intp) * width + left.astype(np.intp)
    upper, lower = (
        plane.take(at) + (x - left) * (plane.take(at + 1) - plane.take(at)) for at in (corner, corner + width)
    )
    return upper + (y - top) * (lower - upper)


def _pack(planes: Sequence[Array]) -> Array:
    """A channel for each sample of a cell."""
    sides = zip(planes, (4, 2, 2), strict=True)
    return np.stack([plane[y::side, x::side] for plane, side in sides for y, x in np.ndindex(side, side)])


def _unpack(cells: Array) -> list[Array]:
    _, height, width = cells.shape
    return [
        part.reshape(side, side, height, width).transpose(2, 0, 3, 1).reshape(side * height, side * width)
        for part, side in zip(np.split(cells, [16, 20]), (4, 2, 2), strict=True)
    ]


def _layer(weights: Array, cells: Array) -> Array:
    return np.tensordot(weights[:, :-1], cells, 1) + weights[:, -1, None, None]


def _sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)
