"""The C kernels in kernels/, built at install time where there is a compiler. They take 8-bit frames."""

import ctypes
import functools
import importlib.util
import logging
from ctypes import c_float, c_int, c_void_p

from uw_restore_core.operating_system import COMPILER_ADVICE, usable_cores
from uw_restore_core.planes import BT601, Pixels, Planes
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.recycling import empty_like

_PIXELS_WORTH_A_THREAD = 200_000


class CFrame(ctypes.Structure):
    _fields_ = (
        ("rgb", c_void_p),
        ("planes", c_void_p * 3),
        ("strides", c_int * 3),
        *((name, c_int) for name in ("width", "height")),
        *((name, c_float) for name in ("red_share", "blue_share")),
        ("full_range", c_int),
    )

    @classmethod
    def of(cls, frame: Pixels) -> "CFrame":
        """It holds addresses only: keep the frame."""
        height, width = frame.shape[:2]
        if not isinstance(frame, Planes):
            return cls(frame.ctypes.data, (), (), width, height, *BT601)
        addresses, strides = zip(*((plane.ctypes.data, plane.strides[0]) for plane in frame.planes), strict=True)
        return cls(None, addresses, strides, width, height, *frame.shares, frame.full_range)


class CCleaned(ctypes.Structure):
    _fields_ = (("planes", c_void_p), ("width", c_int), ("height", c_int), ("denoise", c_float), ("desnow", c_float))


def _bind(path: str) -> ctypes.CDLL:
    kernels = ctypes.CDLL(path)
    kernels.uw_restore_correct.argtypes = [c_void_p] * 4 + [c_int] * 3
    kernels.uw_restore_clean.argtypes = [c_void_p] + [c_int] * 3
    kernels.uw_restore_start_body.argtypes, kernels.uw_restore_finish_body.argtypes = [c_void_p, c_int], [c_void_p]
    return kernels


@functools.cache
def library() -> ctypes.CDLL | None:
    spec = importlib.util.find_spec("uw_restore_core._fused")
    if spec is None or spec.origin is None:
        logging.getLogger("uw_restore").warning(
            "uw_restore was installed without its C kernel, so the CPU restores large frames several times slower. %s",
            COMPILER_ADVICE,
        )
        return None
    return _bind(spec.origin)


def available() -> bool:
    return library() is not None


def correct(frame: Pixels, grade: Grade, cleaned: CCleaned | None = None) -> Pixels:
    """The same as ``plain.correct`` to within a level, for a checked frame, where ``available()``."""
    kernels = library()
    assert kernels is not None
    restored = frame.blank() if isinstance(frame, Planes) else empty_like(frame)
    packed, threads = grade.packed(), min(usable_cores(), frame.shape[0] * frame.shape[1] // _PIXELS_WORTH_A_THREAD)
    ends = (ctypes.byref(CFrame.of(each)) for each in (frame, restored))
    kernels.uw_restore_correct(
        *ends, cleaned and ctypes.byref(cleaned), packed.ctypes.data, *grade.correction.map_size, threads
    )
    return restored
