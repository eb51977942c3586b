"""Choose a back end, and say why."""

import importlib.util
import logging
import os
from typing import TYPE_CHECKING

from uw_restore_core.backends import onnxruntime_cuda
from uw_restore_core.backends.base import Backend
from uw_restore_core.backends.model import default_model, load_model
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.errors import RestoreError

if TYPE_CHECKING:
    from uw_restore_core.gpu.device import Gpu
    from uw_restore_core.gpu.engine import TensorRT

BACKENDS = ("auto", "tensorrt", "onnxruntime")

log = logging.getLogger("uw_restore")


def open_backend(model: str | os.PathLike[str], backend: str) -> tuple[Backend, str]:
    """The back end, and the reason for it."""
    if backend not in BACKENDS:
        raise RestoreError(f"There is no back end '{backend}'. Use one of {', '.join(BACKENDS)}.")
    if backend == "onnxruntime":
        return _open_onnxruntime(model, "it was asked for")
    try:
        tensorrt, gpu = find_tensorrt()
    except RestoreError as error:
        if backend == "tensorrt":
            raise RestoreError(f"Back end tensorrt cannot run here. {error} Or use backend onnxruntime.") from error
        return _open_onnxruntime(model, f"TensorRT cannot run here ({error.args[0].partition('. ')[0]})")

    from uw_restore_core.backends.tensorrt import TensorRTBackend

    loaded = load_model(default_model(gpu=True) if model == "auto" else model)
    try:
        opened = TensorRTBackend(loaded, tensorrt, gpu)
    except RestoreError as error:
        if backend == "tensorrt":
            raise
        log.warning("TensorRT failed, so ONNX Runtime is used instead. %s", error)
        return _open_onnxruntime(model, f"TensorRT failed ({error})")
    return opened, f"{tensorrt.name} runs it in {opened.engine.precision.upper()} on {gpu}"


def require_gpu_libraries() -> None:
    """Raise unless everything that the ``gpu`` package imports is installed."""
    if not any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx"))):
        raise RestoreError(
            "TensorRT is not installed. On a PC, run `pip install '.[tensorrt]'` in the checkout; "
            "on a Jetson, follow docs/install.md."
        )
    if not _is_installed("cuda.bindings.driver"):
        raise RestoreError("cuda-bindings is not installed. Install it as docs/tensorrt.md shows.")


def find_tensorrt() -> tuple["TensorRT", "Gpu"]:
    require_gpu_libraries()
    from uw_restore_core.gpu.device import find_gpu
    from uw_restore_core.gpu.engine import load_tensorrt

    gpu = find_gpu()  # First, so that a machine without one never loads TensorRT's hundreds of megabytes.
    return load_tensorrt(), gpu


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing too.
        return False


def _open_onnxruntime(model: str | os.PathLike[str], reason: str) -> tuple[Backend, str]:
    if onnxruntime_cuda.installed():
        loaded = load_model(default_model(gpu=True) if model == "auto" else model)
        try:
            return onnxruntime_cuda.CudaBackend(loaded), f"the network runs on the GPU through CUDA; {reason}"
        except RestoreError as error:
            log.warning("%s The CPU is used instead.", error)
            reason += "; ONNX Runtime's CUDA provider does not start"
    return CpuBackend(
        load_model(default_model(gpu=False) if model == "auto" else model)
    ), f"it runs on the CPU; {reason}"
