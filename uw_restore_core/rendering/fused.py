"""The full-size pass as one C loop (fused.c), built at install time where there is a compiler."""

import ctypes
import functools
import importlib.util
import logging
from collections.abc import Callable

import numpy as np

from uw_restore_core.frames import Array, usable_cores
from uw_restore_core.picture.correction import Correction

_PIXELS_WORTH_A_THREAD = 200_000


def bind(library: str) -> Callable[..., int]:
    kernel = ctypes.CDLL(library).uw_restore_apply
    kernel.argtypes = [*[ctypes.c_void_p] * 2, *[ctypes.c_int] * 2, *[ctypes.c_void_p] * 3, *[ctypes.c_int] * 3]
    return kernel


@functools.cache
def _kernel() -> Callable[..., int] | None:
    spec = importlib.util.find_spec("uw_restore_core._fused")
    if spec is None or spec.origin is None:
        logging.getLogger("uw_restore").warning(
            "uw_restore was installed without its C kernel, so the CPU restores large frames several times slower. "
            "Install a C compiler (apt install gcc), then reinstall uw_restore."
        )
        return None
    return bind(spec.origin)


def available() -> bool:
    return _kernel() is not None


def apply(rgb: Array, correction: Correction) -> Array:
    """The same as ``apply_plain`` to within one level, for uint8 frames, where ``available()``."""
    kernel = _kernel()
    assert kernel is not None
    rgb = np.ascontiguousarray(rgb, np.uint8)
    parts = [np.ascontiguousarray(part, np.float32) for part in (correction.matrix, correction.gain, correction.offset)]
    height, width = rgb.shape[:2]
    map_height, map_width = correction.gain.shape[:2]
    restored = np.empty_like(rgb)
    addresses = [part.ctypes.data for part in parts]
    threads = min(usable_cores(), width * height // _PIXELS_WORTH_A_THREAD)
    if kernel(rgb.ctypes.data, restored.ctypes.data, width, height, *addresses, map_width, map_height, threads):
        raise MemoryError
    return restored
