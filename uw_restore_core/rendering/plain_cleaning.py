"""Cleaning in NumPy, by the definitions that the C and CUDA kernels are held to. It runs without a compiler."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.frames import Array
from uw_restore_core.planes import BT601, Pixels, Planes, colour_matrix
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.cleaning import PADDING, Outcome
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.grids import pooled, stretched
from uw_restore_core.rendering.noise import TILE, tile_corners
from uw_restore_core.rendering.plain_alignment import aligned, moments, overview
from uw_restore_core.rendering.plain_bounds import Allowance, bounded, weighed
from uw_restore_core.rendering.plain_filters import LIMITS, filtered
from uw_restore_core.rendering.plain_measures import measures

RunBody = Callable[[Array, Array], None]
"""From 1xCxhxw features, fills another array of that shape."""

_FLAKE = 4


class PlainCleaning:
    def __init__(self, cleaner: Cleaner, run_body: RunBody) -> None:
        self._cleaner, self._run_body = cleaner, run_body
        self._mixed: list[Array] = []

    def split(self, frame: Pixels) -> Array:
        self._now, self._corners = to_planes(frame), tile_corners(frame.shape[1], frame.shape[0])
        return overview(self._now, (self._mixed or self._now)[0])

    def compare(self, offsets: Array) -> Array:
        return moments(self._now[0], self._mixed[0], offsets)

    def prepare(self, bases: Array, flow: Array | None, light: Array | float, desnow: float) -> Array:
        self._desnow, self._has_history = desnow, flow is not None
        if flow is None:
            self._past, self._variance = self._now, np.ones_like(self._now[0][::4, ::4])
        else:
            self._past = aligned(self._mixed, flow[0], flow[1], np.ones_like(flow[0]) * light)
        measured = measures(self._now, self._past, self._variance, self._has_history, desnow)
        self._features = np.maximum(_layer(self._cleaner.stem, np.stack(measured)), 0)
        return np.array([[_tile(planes, *corner) for corner in self._corners] for planes in (self._now, self._past)])

    def run_body(self, meanwhile: Callable[[], Outcome]) -> Outcome:
        self._refined = np.empty_like(self._features)
        self._run_body(self._features[None], self._refined[None])
        return meanwhile()

    def blend(self, noise: Array) -> Array:
        answer = list(_layer(self._cleaner.head, self._refined))
        self._cleaned, self._mixed, self._variance = filtered(
            self._now, self._past, answer, self._variance, self._has_history, self._desnow
        )
        self._removal = weighed(self._now, self._cleaned, noise, self._desnow)
        return np.stack([pooled(self._removal.level, 4), pooled(self._removal.flakes, 4)])

    def bound(self, allowed: Allowance) -> None:
        self._cleaned = bounded(self._now, self._cleaned, self._removal, allowed)

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        return correct_cleaned(frame, self._cleaned, grade, denoise, self._desnow)

    def close(self) -> None:
        """Nothing outlives the object."""


def to_planes(frame: Pixels) -> list[Array]:
    """Padded luma and half-size chroma, in levels. A decoder's planes keep their own colour matrix."""
    if isinstance(frame, Planes):
        return [
            np.clip((_pad(plane, PADDING // (2 if index else 1)) - row[3]).astype(np.float32) / row[index], *limits)
            for index, (plane, row, limits) in enumerate(zip(frame.planes, frame.coding, LIMITS, strict=True))
        ]
    red, green, blue = (
        _pad(plane, PADDING) * np.float32(255 / np.iinfo(frame.dtype).max) for plane in cv2.split(frame)
    )
    # From differences, so that a grey frame has no chroma at all.
    above_green, *chroma = (row[0] * (red - green) + row[2] * (blue - green) for row in colour_matrix(BT601))
    half = green.shape[1] // 2, green.shape[0] // 2
    return [green + above_green, *(cv2.resize(plane, half, interpolation=cv2.INTER_AREA) for plane in chroma)]


def correct_cleaned(frame: Pixels, cleaned: Sequence[Array], grade: Grade, denoise: float, desnow: float) -> Pixels:
    luma, *chroma = cleaned
    samples = cv2.merge([luma, *(stretched(plane, 2) for plane in chroma)])[: frame.shape[0], : frame.shape[1]]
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


def _tile(planes: Sequence[Array], left: int, top: int) -> Array:
    luma, *chroma = planes
    halves = [plane[top // 2 :, left // 2 :][: TILE // 2, : TILE // 2] for plane in chroma]
    return np.block([[luma[top:, left:][:TILE, :TILE]], halves])


def _layer(weights: Array, cells: Array) -> Array:
    return np.tensordot(weights[:, :-1], cells, 1) + weights[:, -1, None, None]
