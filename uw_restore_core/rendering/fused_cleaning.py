"""Cleaning through kernels/cleaning.h and body.h, in buffers that last as long as the frame's size."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable
from ctypes import c_float, c_int, c_void_p

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.operating_system import usable_cores
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering import fused
from uw_restore_core.rendering.cleaning import Outcome, padded_size
from uw_restore_core.rendering.fixed_layers import FixedNetwork, Layer
from uw_restore_core.rendering.flow import BLOCK, MOMENTS, MOST_GUESSES
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.noise import TILE, tile_corners
from uw_restore_core.rendering.plain_bounds import Allowance, Removal
from uw_restore_core.rendering.plain_cleaning import correct_cleaned, to_planes

_LEVEL, _STEERS, _LANES = 64, 24, 16
_SPLIT, _COMPARE, _ALIGN, _STEM, _MIX, *_, _WEIGH, _BOUND = range(10)
_PIXELS_WORTH_A_THREAD = 50_000
_MARGIN = 18
"""Cells beside each row of features: the padding, and room for a convolution to overshoot."""


class _Layer(ctypes.Structure):
    _fields_ = (("weights", c_void_p), ("biases", c_void_p), ("outputs", c_int), ("shift", c_int))

    @classmethod
    def of(cls, layer: Layer) -> "_Layer":
        return cls(layer.weights.ctypes.data, layer.biases.ctypes.data, layer.outputs, layer.shift)


class _Features(ctypes.Structure):
    _fields_ = (("first", c_void_p), *((name, c_int) for name in ("columns", "rows", "channels", "row_stride")))


class _Step(ctypes.Structure):
    _fields_ = (("layer", _Layer), ("in", _Features), ("out", _Features), ("side", c_int))


class _BodyRun(ctypes.Structure):
    _fields_ = (("steps", c_void_p), ("step_count", c_int), ("bands_done", c_int), ("team", c_void_p))


class _Job(ctypes.Structure):
    _fields_ = (
        ("frame", c_void_p),
        *((name, c_int) for name in ("width", "height", "has_history", "cell_stride", "guesses", "guesses_done")),
        ("desnow", c_float),
        *((name, _Layer) for name in ("stem", "head")),
        *((name, _Features) for name in ("body_in", "body_out")),
        *((name, c_void_p) for name in ("now", "past", "spare", "mixed", "peaks", "ridges")),
        *((name, c_void_p) for name in ("variance", "veil", "steering")),
        *((name, c_void_p) for name in ("overview", "bases", "flow", "offsets", "moments")),
        *((name, c_void_p) for name in ("light", "noise", "allowed", "removal", "removed", "passes_done")),
    )


def _zeros(shape: tuple[int, ...], dtype: type) -> Array:
    """Aligned for vectors, and with room for a chunk to be read past the end."""
    count = math.prod(shape)
    memory: Array = np.zeros(count + 512, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:count].reshape(shape)


def _planes_of(buffer: Array) -> list[Array]:
    height = len(buffer) * 2 // 3
    return [buffer[:height], *buffer[height:].reshape(2, height // 2, -1)]


def _tile_runs(width: int, height: int) -> Array:
    """For each tile, where in a buffer the halves of its rows lie, counted in such halves."""
    lefts, tops = tile_corners(width, height).T[..., None] // TILE
    width, height = padded_size(width, height)
    across, luma_runs = width // TILE, width * height * 2 // TILE
    luma = 2 * ((TILE * tops + np.arange(TILE)) * across + lefts)
    blue = luma_runs + (TILE // 2 * tops + np.arange(TILE // 2)) * across + lefts
    return np.concatenate([luma[..., None] + [0, 1], blue[..., None] + [0, luma_runs // 4]], 1)


class _Body:
    """The layers as steps between buffers, which are used again as soon as they are free, to stay in the cache."""

    def __init__(self, network: FixedNetwork, columns: int, rows: int) -> None:
        self._memory: list[Array] = []
        self._free: dict[tuple[int, int, int], list[_Features]] = defaultdict(list)
        self.source = current = self._take(columns, rows, network.stem.outputs)
        steps: list[_Step] = []
        skips: list[_Features] = []
        for layer in network.body:
            scale = 2 if layer.side == 2 else 1
            target = self._take(current.columns // scale, current.rows // scale, layer.outputs)
            steps.append(_Step(_Layer.of(layer), current, target, layer.side))
            (skips if layer.side == 2 else self._free[current.columns, current.rows, current.channels]).append(current)
            current = target
            if layer.side == 1:
                current = skips.pop()
                steps.append(_Step(_Layer(), target, current, 0))
        self.steps, self.target = (_Step * len(steps))(*steps), current

    def _take(self, columns: int, rows: int, channels: int) -> _Features:
        if free := self._free[columns, rows, channels]:
            return free.pop()
        stride = (columns + _MARGIN) * channels
        self._memory.append(memory := np.zeros((rows + 3) * stride, np.int16))
        first = memory.ctypes.data + 2 * (stride + channels)
        return _Features(first + -first % 32, columns, rows, channels, stride)


class FusedCleaning:
    """A 16-bit frame goes in and out through NumPy, and keeps 14 bits between."""

    def __init__(self, network: FixedNetwork, width: int, height: int) -> None:
        kernels = fused.library()
        assert kernels is not None
        self._tile_runs = _tile_runs(width, height)
        width, height = padded_size(width, height)
        self._kernels, self._body = kernels, _Body(network, width // 4, height // 4)
        self._network = network  # The kernels hold only the addresses of its weights.
        self._threads = min(usable_cores(), width * height // _PIXELS_WORTH_A_THREAD)
        stride, blocks = width // 4 + 3 * _LANES & -_LANES, (height // BLOCK, width // BLOCK)
        self._buffers = {
            **{name: _zeros((height * 3 // 2, width), np.int16) for name in ("now", "past", "spare", "mixed")},
            "peaks": _zeros((height // 2, width // 2 + 2 * _LANES), np.int16),
            **{name: _zeros((height // 4, stride), np.int16) for name in ("variance", "veil")},
            "steering": _zeros((_STEERS, height // 4, stride), np.int16),
            "overview": _zeros((5, *blocks), np.float32),
            "bases": _zeros((3, height // 32, width // 4), np.int16),
            "flow": _zeros((2, *blocks), np.float32),
            "offsets": _zeros((MOST_GUESSES, 2, *blocks), np.int32),
            "moments": _zeros((MOST_GUESSES, MOMENTS, *blocks), np.float32),
            "ridges": _zeros((height // 2, width // 2), np.int16),
            "light": _zeros(blocks, np.float32),
            "noise": _zeros(blocks, np.float32),
            "allowed": _zeros((len(Allowance._fields), *blocks), np.float32),
            "removal": _zeros((height // 4, len(Removal._fields), width // 4), np.float32),
            "removed": _zeros((2, *blocks), np.float32),
            "passes_done": _zeros(blocks[:1], np.int32),
        }
        self._now = _planes_of(self._buffers["now"])
        self._job = _Job(
            *(None, width, height, False, stride, 0, 0, 0.0),
            *(_Layer.of(network.stem), _Layer.of(network.head), self._body.source, self._body.target),
            **{name: buffer.ctypes.data for name, buffer in self._buffers.items()},
        )

    def split(self, frame: Pixels) -> Array:
        self._job.guesses = 0
        if frame.dtype == np.uint16:
            for stored, plane in zip(self._now, to_planes(frame), strict=True):
                stored[:] = np.rint(plane * _LEVEL)
            self._job.frame = None
        else:
            described = fused.CFrame.of(frame)
            self._job.frame = ctypes.addressof(described)
        self._run(_SPLIT, _SPLIT)
        return self._buffers["overview"]

    def compare(self, offsets: Array) -> Array:
        job = self._job
        job.guesses_done, job.guesses = job.guesses, job.guesses + len(offsets)
        self._buffers["offsets"][range(job.guesses_done, job.guesses)] = offsets
        self._run(_COMPARE, _COMPARE)
        return self._buffers["moments"][job.guesses_done : job.guesses]

    def prepare(self, bases: Array, flow: Array | None, light: Array | float, desnow: float) -> Array:
        self._job.has_history, self._job.desnow = flow is not None, desnow
        for base, wide in zip(np.rint(bases * _LEVEL).astype(np.int16), self._buffers["bases"], strict=True):
            cv2.resize(base, wide.shape[::-1], wide)
        if flow is not None:
            self._buffers["flow"][:], self._buffers["light"][:] = flow, light
        self._run(_STEM if flow is None else _ALIGN, _STEM)
        both = (self._buffers[name].reshape(-1, TILE // 2) for name in ("now", "now" if flow is None else "past"))
        tiles = np.stack([runs.take(self._tile_runs, 0) for runs in both])
        return tiles.reshape(2, -1, TILE * 3 // 2, TILE) * np.float32(1 / _LEVEL)

    def run_body(self, meanwhile: Callable[[], Outcome]) -> Outcome:
        run = ctypes.byref(_BodyRun(ctypes.addressof(self._body.steps), len(self._body.steps)))
        try:
            self._kernels.uw_restore_start_body(run, self._threads)
            return meanwhile()
        finally:  # Whatever happens, no helper may outlive the buffers.
            self._kernels.uw_restore_finish_body(run)

    def blend(self, noise: Array) -> Array:
        self._buffers["noise"][:] = noise
        self._run(_MIX, _WEIGH)
        return self._buffers["removed"]

    def bound(self, allowed: Allowance) -> None:
        np.stack(allowed, out=self._buffers["allowed"])
        self._run(_BOUND, _BOUND)

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        job = self._job
        if frame.dtype == np.uint16:
            cleaned = [plane / np.float32(_LEVEL) for plane in self._now]
            return correct_cleaned(frame, cleaned, grade, denoise, job.desnow)
        return fused.correct(frame, grade, fused.CCleaned(job.now, job.width, job.height, denoise, job.desnow))

    def close(self) -> None:
        """Nothing outlives the object."""

    def _run(self, first: int, last: int) -> None:
        self._kernels.uw_restore_clean(ctypes.byref(self._job), first, last - first + 1, self._threads)
