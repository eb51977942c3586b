"""Cleaning through kernels/cleaning.c, in buffers that last as long as the frame's size."""

import ctypes
from ctypes import c_float, c_int, c_void_p

import cv2
import numpy as np

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.frames import Array, usable_cores
from uw_restore_core.planes import Frame
from uw_restore_core.rendering import fused
from uw_restore_core.rendering.cleaning import padded_size
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_cleaning import RunBody, correct_cleaned, eighths_of, to_planes

_LEVEL = 64
_SPLIT, _STEM, _HEAD, _SOFTEN = range(4)
_PIXELS_WORTH_A_THREAD = 50_000


class _Job(ctypes.Structure):
    _fields_ = (
        ("frame", c_void_p),
        *((name, c_int) for name in ("width", "height", "features", "has_history")),
        ("desnow", c_float),
        *((name, c_void_p) for name in ("stem", "head", "now", "change", "history", "eighths")),
        ("bases", c_void_p * 3),
        ("levels", c_void_p * 3),
        ("flow", c_void_p * 4),
        *((name, c_void_p) for name in ("body_in", "body_out")),
        ("has_colour", c_int),
    )


class FusedCleaning:
    """A 16-bit frame goes in and out through NumPy, and keeps 14 bits between."""

    def __init__(self, cleaner: Cleaner, run_body: RunBody, width: int, height: int) -> None:
        self._cleaner, self._run_body = cleaner, run_body
        width, height = padded_size(width, height)
        self._threads = min(usable_cores(), width * height // _PIXELS_WORTH_A_THREAD)
        self._samples = np.zeros((3, height * width * 3 // 2), np.int16)
        self._now, _, self._history = (
            [samples[: height * width].reshape(height, width), *samples[height * width :].reshape(2, height // 2, -1)]
            for samples in self._samples
        )
        self._eighths = np.empty((3, height // 8, width // 8), np.float32)
        self._bases = [np.empty((height // 32, width // step), np.float32) for step in (1, 2, 2, 4, 4, 4)]
        self._flows = [np.empty((height // 8, width // step), np.float32) for step in (1, 1, 2, 2)]
        self._body = np.empty((2, 1, cleaner.width, height // 4, width // 4), np.float32)

        def addresses(*arrays: Array) -> tuple[int, ...]:
            return tuple(array.ctypes.data for array in arrays)

        self._job = _Job(
            *(None, width, height, cleaner.width, False, 0.0),
            *addresses(cleaner.stem, cleaner.head, *self._samples, self._eighths),
            *(addresses(*self._bases[:3]), addresses(*self._bases[3:]), addresses(*self._flows)),
            *addresses(*self._body),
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
        maps = list(zip([*bases, *bases], self._bases, strict=True))
        if flow is not None:
            maps += zip([*flow, *flow / 2], self._flows, strict=True)
        for small, wide in maps:
            cv2.resize(small, wide.shape[::-1], wide)
        self._run(_STEM)

    def run_body(self) -> None:
        self._run_body(*self._body)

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
        kernels = fused.library()
        assert kernels is not None
        kernels.uw_restore_clean(ctypes.byref(self._job), step, self._threads)
