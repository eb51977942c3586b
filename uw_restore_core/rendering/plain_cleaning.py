"""Cleaning in NumPy: the definition that the C and CUDA kernels are held to, and what runs without a compiler.

The network paints nothing. For each cell of 4x4 pixels it steers two filters: one mixes the aligned past into the
frame, and one smooths that mix. Only the mix is remembered, so smoothing never builds up and the past cannot drift.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.frames import Array
from uw_restore_core.planes import BT601, Pixels, Planes, colour_matrix
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.cleaning import PADDING
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_alignment import aligned, moments, overview
from uw_restore_core.rendering.plain_measures import bends, measures, ring

RunBody = Callable[[Array, Array], None]
"""From 1xCxhxw features, fills another array of that shape."""

SHARPENING = (0.125, 0.0, 0.0)
"""For each stage of smoothing. The finest may give back what averaging and a codec have softened."""

_LIMITS = (-16, 271), (-128, 128), (-128, 128)
_LARGEST_STEP = 64
"""In levels: the most that the gate looks at, and that one neighbour pulls."""
_FLAKE = 4


class PlainCleaning:
    def __init__(self, cleaner: Cleaner, run_body: RunBody) -> None:
        self._cleaner, self._run_body = cleaner, run_body
        self._mixed: list[Array] = []

    def split(self, frame: Pixels) -> Array:
        self._now = to_planes(frame)
        return overview(self._now, (self._mixed or self._now)[0])

    def compare(self, offsets: Array) -> Array:
        return moments(self._now[0], self._mixed[0], offsets)

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        self._desnow, self._has_history = desnow, flow is not None
        if flow is None:
            self._past, self._variance = self._now, np.ones_like(self._now[0][::4, ::4])
        else:
            self._past = _limited(aligned(self._mixed, flow))
        measured = measures(self._now, self._past, bases, self._variance, self._has_history, desnow)
        self._features = np.maximum(_layer(self._cleaner.stem, measured), 0)

    def run_body(self) -> None:
        self._refined = np.empty_like(self._features)
        self._run_body(self._features[None], self._refined[None])

    def blend(self) -> None:
        logit, veil, *others = _layer(self._cleaner.head, self._refined)
        shares = _sigmoid(np.stack(others))
        self._mix(logit, *shares[:5])
        luma, *chroma = self._mixed
        for stage, steering in enumerate(np.split(shares[5:], 3)):
            *gains, darker, brighter = (_spread(share, 4) for share in steering[:6])
            gains = [0.75 * gain - SHARPENING[stage] for gain in gains]
            luma = _smoothed(luma, 2**stage, gains, darker, brighter)
            gain, limit = (_spread(share, 2) for share in steering[6:])
            chroma = [_smoothed(plane, 2**stage, [0.375 * gain] * 2, limit, limit) for plane in chroma]
        self._cleaned = _limited([luma + _stretch(8 * self._desnow * veil, luma), *chroma])

    def _mix(
        self, logit: Array, by_change: Array, by_ring: Array, by_size: Array, texture: Array, colour: Array
    ) -> None:
        """Each pixel's share of the past depends on its own change, which is how a flake goes and its ground stays."""
        (luma, *chroma), (past_luma, *past_chroma) = self._now, self._past
        change = past_luma - luma
        around = ring(change, 1)
        signs = (change, 2 * by_change - 1), (around, 2 * by_ring - 1), (np.abs(change + 0.75 * around), -by_size)
        gate = sum(np.clip(sign, -_LARGEST_STEP, _LARGEST_STEP) * _spread(weight, 4) for sign, weight in signs)
        keep = _sigmoid(_spread(logit, 4) + gate)
        luma = luma + keep * (change + (1 - keep) * around * _spread(texture - 0.5, 4))
        chroma = [now + _spread(colour, 2) * (past - now) for now, past in zip(chroma, past_chroma, strict=True)]
        self._mixed = _limited([luma, *chroma])
        kept = cv2.resize(keep, logit.shape[::-1], interpolation=cv2.INTER_AREA) * self._has_history
        self._variance = kept**2 * self._variance + (1 - kept) ** 2

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        return correct_cleaned(frame, self._cleaned, grade, denoise, self._desnow)

    def close(self) -> None:
        """Nothing outlives the object."""


def to_planes(frame: Pixels) -> list[Array]:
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


def correct_cleaned(frame: Pixels, cleaned: Sequence[Array], grade: Grade, denoise: float, desnow: float) -> Pixels:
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


def _limited(planes: Sequence[Array]) -> list[Array]:
    return [np.clip(plane, *limits) for plane, limits in zip(planes, _LIMITS, strict=True)]


def _spread(cells: Array, side: int) -> Array:
    return cv2.resize(cells, None, fx=side, fy=side, interpolation=cv2.INTER_NEAREST)


def _smoothed(plane: Array, distance: int, gains: Sequence[Array], darker: Array, brighter: Array) -> Array:
    """Each direction pulls a sample towards its two neighbours. The pull is limited, which spares edges."""
    pulls = (
        np.clip(bend, -_LARGEST_STEP * darker, _LARGEST_STEP * brighter) for bend in bends(plane, distance, len(gains))
    )
    return plane + sum(gain * pull for gain, pull in zip(gains, pulls, strict=True))


def _layer(weights: Array, cells: Array) -> Array:
    return np.tensordot(weights[:, :-1], cells, 1) + weights[:, -1, None, None]


def _sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)
