"""Cleaning through kernels/cleaning.h and body.h, in buffers that last as long as the frame's size."""

import ctypes
from collections import defaultdict
from ctypes import c_float, c_int, c_void_p

import cv2
import numpy as np

from uw_restore_core.frames import Array, usable_cores
from uw_restore_core.planes import Frame
from uw_restore_core.rendering import fused
from uw_restore_core.rendering.cleaning import padded_size
from uw_restore_core.rendering.fixed_layers import FixedNetwork, Layer
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_cleaning import correct_cleaned, eighths_of, to_planes

_LEVEL, _FLOW_STEPS, _MOST_FLOW = 64, 128, 250
_SPLIT, _STEM, _HEAD, _SOFTEN = range(4)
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
    _fields_ = (("layer", _Layer), ("source", _Features), ("target", _Features), ("side", c_int))


class _Job(ctypes.Structure):
    _fields_ = (
        ("frame", c_void_p),
        *((name, c_int) for name in ("width", "height", "has_history")),
        ("desnow", c_float),
        *((name, _Layer) for name in ("stem", "head")),
        *((name, _Features) for name in ("body_in", "body_out")),
        *((name, c_void_p) for name in ("now", "change", "history", "eighths")),
        ("bases", c_void_p * 3),
        ("flow", c_void_p * 4),
        ("levels", c_void_p * 3),
        ("has_colour", c_int),
    )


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
        width, height = padded_size(width, height)
        self._kernels, self._network, self._body = kernels, network, _Body(network, width // 4, height // 4)
        self._threads = min(usable_cores(), width * height // _PIXELS_WORTH_A_THREAD)
        # With room for a vector to read past the last row.
        self._samples = np.zeros(3 * height * width * 3 // 2 + 64, np.int16)[:-64].reshape(3, -1)
        self._now, _, self._history = (
            [samples[: height * width].reshape(height, width), *samples[height * width :].reshape(2, height // 2, -1)]
            for samples in self._samples
        )
        self._eighths = np.empty((3, height // 8, width // 8), np.float32)
        self._bases = [np.empty((height // 32, width // step), np.int16) for step in (1, 2, 2)]
        self._levels = np.empty((3, height // 32, width // 4), np.float32)
        self._flows = [np.empty((height // 8, width // step), np.int16) for step in (1, 1, 2, 2)]

        def addresses(*arrays: Array) -> tuple[int, ...]:
            return tuple(array.ctypes.data for array in arrays)

        self._job = _Job(
            *(None, width, height, False, 0.0),
            *(_Layer.of(network.stem), _Layer.of(network.head), self._body.source, self._body.target),
            *addresses(*self._samples, self._eighths),
            *(addresses(*self._bases), addresses(*self._flows), addresses(*self._levels)),
        )

    def split(self, frame: Frame) -> Array:
        if frame.dtype == np.uint16:
            planes = to_planes(frame)
            for stored, plane in zip(self._now, planes, strict=True):
                stored[:] = np.rint(plane * _LEVEL)
            self._job.has_colour = any(chroma.any() for chroma in planes[1:])
            return eighths_of(planes)
        described = fused.CFrame.of(frame)
        self._job.frame, self._job.has_colour = ctypes.addressof(described), False
        self._run(_SPLIT)
        return self._eighths

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        self._job.has_history, self._job.desnow = flow is not None, desnow
        maps: list[tuple[Array, Array]] = list(zip([bases[0] / 64 - 2, *bases[1:] / 32], self._levels, strict=True))
        maps += zip(np.rint(bases * _LEVEL).astype(np.int16), self._bases, strict=True)
        if flow is not None:
            flow = np.clip(flow, -_MOST_FLOW, _MOST_FLOW)
            steps = (
                np.rint(part * scale).astype(np.int16) for scale in (_FLOW_STEPS, _FLOW_STEPS / 2) for part in flow
            )
            maps += zip(steps, self._flows, strict=True)
        for small, wide in maps:
            cv2.resize(small, wide.shape[::-1], wide)
        self._run(_STEM)

    def run_body(self) -> None:
        self._kernels.uw_restore_run_body(self._body.steps, len(self._body.steps), self._threads)

    def blend(self) -> None:
        self._run(_HEAD)
        self._run(_SOFTEN)

    def correct(self, frame: Frame, grade: Grade, denoise: float) -> Frame:
        job = self._job
        if frame.dtype == np.uint16:
            cleaned = [plane / np.float32(_LEVEL) for plane in self._history]
            return correct_cleaned(frame, cleaned, grade, denoise, job.desnow)
        return fused.correct(frame, grade, fused.CCleaned(job.history, job.width, job.height, denoise, job.desnow))

    def close(self) -> None:
        """Nothing outlives the object."""

    def _run(self, step: int) -> None:
        self._kernels.uw_restore_clean(ctypes.byref(self._job), step, self._threads)
