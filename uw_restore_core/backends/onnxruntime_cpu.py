"""The model on ONNX Runtime's CPU provider, and the cleaner and the full-size passes in the C kernels."""

import ctypes
import functools
import logging
import weakref
from typing import Any

import numpy as np

from uw_restore_core.backends import cleaner_file
from uw_restore_core.backends.model import INPUT_NAME, OUTPUT_NAMES, Model
from uw_restore_core.backends.runtime import cpu_session, session_options
from uw_restore_core.frames import Array
from uw_restore_core.operating_system import after_fork, usable_cores
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering import fused, plain
from uw_restore_core.rendering.cleaning import Cleaning
from uw_restore_core.rendering.fixed_layers import FixedNetwork, fixed_network, read_body
from uw_restore_core.rendering.fused_cleaning import FusedCleaning
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_cleaning import PlainCleaning

# Bytes of weights times thumbnail pixels. In a network of under a millisecond, threads cost more than they save.
_WORK_WORTH_THREADS = 10**10

_open_backends: "weakref.WeakSet[CpuBackend]" = weakref.WeakSet()


class CpuCleaners:
    """Each is loaded once, for all the streams and stills that use it."""

    def __init__(self) -> None:
        self._loaded: dict[str, tuple[cleaner_file.Cleaner, FixedNetwork | None]] = {}
        self.bodies: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"bodies": {}}

    def load(self, cleaner: str) -> str:
        if cleaner not in self._loaded:
            loaded = cleaner_file.load_cleaner(cleaner)
            self._loaded[cleaner] = loaded, _for_kernels(loaded) if fused.available() else None
        return "the C kernels run it" if self._loaded[cleaner][1] else "NumPy and ONNX Runtime run it, slowly"

    def start(self, cleaner: str, width: int, height: int) -> Cleaning:
        self.load(cleaner)
        loaded, network = self._loaded[cleaner]
        if network and fused.available():
            return FusedCleaning(network, width, height)
        return PlainCleaning(loaded, functools.partial(self._run_body, cleaner))

    def _run_body(self, cleaner: str, features: Array, refined: Array) -> None:
        if (session := self.bodies.get(cleaner)) is None:
            session = self.bodies[cleaner] = cleaner_file.open_body(self._loaded[cleaner][0])
        cleaner_file.run_body(session, features, refined)


class CpuBackend:
    name = "onnxruntime"

    def __init__(self, model: Model) -> None:
        self.model = model
        self._session = self._open_session()
        self._cleaners = CpuCleaners()
        self._inherited = False
        _open_backends.add(self)

    def __reduce__(self) -> tuple[type["CpuBackend"], tuple[Model], dict[str, Any]]:
        return type(self), (self.model,), {"_cleaners": self._cleaners}

    def estimate(self, thumbnail: Array) -> Correction:
        if self._inherited:
            self._session, self._inherited = self._open_session(), False
        outputs = self._session.run(
            OUTPUT_NAMES, {INPUT_NAME: np.ascontiguousarray(thumbnail.transpose(2, 0, 1)[None])}
        )
        return Correction.from_outputs(*outputs)

    def correct(self, frame: Pixels, grade: Grade) -> Pixels:
        return (fused if frame.dtype == np.uint8 and fused.available() else plain).correct(frame, grade)

    def load_cleaner(self, cleaner: str) -> str:
        return self._cleaners.load(cleaner)

    def cleaner_is_ready(self, cleaner: str) -> bool:
        """It loads in less time than a frame takes."""
        return True

    def start_cleaning(self, cleaner: str, width: int, height: int) -> Cleaning:
        return self._cleaners.start(cleaner, width, height)

    def close(self) -> None:
        self._cleaners.bodies.clear()

    def _open_session(self) -> Any:
        work = len(self.model.content) * self.model.working_size**2
        return cpu_session(self.model.content, session_options(usable_cores() if work > _WORK_WORTH_THREADS else 1))


def _for_kernels(cleaner: cleaner_file.Cleaner) -> FixedNetwork | None:
    try:
        return fixed_network(cleaner, read_body(cleaner))
    except ValueError as error:
        logging.getLogger("uw_restore").warning(
            "The C kernels cannot run the cleaner %s (%s), so cleaning is many times slower. "
            "Train it with widths that are multiples of 16.",
            *(cleaner.name, error),
        )
        return None


def _abandon_sessions() -> None:
    """A forked child has a session's threads in name only. Using it, or even freeing it, would wait for them."""
    for backend in _open_backends:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((backend._session, backend._cleaners.bodies)))
        backend._inherited, backend._cleaners.bodies = True, {}


after_fork(_abandon_sessions)
