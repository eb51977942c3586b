"""The network on ONNX Runtime's CPU provider, and the full-size pass in the fused kernel."""

import ctypes
import os
import sys
import weakref
from typing import Any

import numpy as np

from uw_restore_core.backends.model import INPUT_NAME, OUTPUT_NAMES, Model
from uw_restore_core.backends.runtime import cpu_session, session_options
from uw_restore_core.frames import Array, usable_cores
from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering import fused
from uw_restore_core.rendering.plain import apply_plain
from uw_restore_core.rendering.renderer import Renderer

# Bytes of weights times thumbnail pixels. In a network of under a millisecond, threads cost more than they save.
_WORK_WORTH_THREADS = 10**10

_open_backends: "weakref.WeakSet[CpuBackend]" = weakref.WeakSet()


class CpuBackend:
    name = "onnxruntime"
    usual_cleaner = "cpu"

    def __init__(self, model: Model) -> None:
        self.model = model
        self._session = self._open_session()
        self._inherited = False
        _open_backends.add(self)

    def __reduce__(self) -> tuple[type["CpuBackend"], tuple[Model]]:
        return type(self), (self.model,)

    def estimate(self, thumbnail: Array) -> Correction:
        if self._inherited:
            self._session, self._inherited = self._open_session(), False
        outputs = self._session.run(
            OUTPUT_NAMES, {INPUT_NAME: np.ascontiguousarray(thumbnail.transpose(2, 0, 1)[None])}
        )
        return Correction.from_outputs(*outputs)

    def apply(self, rgb: Array, correction: Correction) -> Array:
        apply = fused.apply if rgb.dtype == np.uint8 and fused.available() else apply_plain
        return apply(rgb, correction)

    def renderer(self) -> Renderer:
        return Renderer(self.apply)

    def close(self) -> None:
        """Nothing outlives the object."""

    def _open_session(self) -> Any:
        work = len(self.model.content) * self.model.working_size**2
        return cpu_session(self.model.content, session_options(usable_cores() if work > _WORK_WORTH_THREADS else 1))


def _abandon_sessions() -> None:
    """A forked child has a session's threads in name only. Using it, or even freeing it, would wait for them."""
    for backend in _open_backends:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend._session))
        backend._inherited = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_abandon_sessions)
