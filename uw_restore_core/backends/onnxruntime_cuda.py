"""The network on ONNX Runtime's CUDA provider, in FP32. Only the thumbnail goes to the GPU."""

from typing import Any

from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.backends.runtime import load_onnxruntime, session_options
from uw_restore_core.errors import RestoreError

_PROVIDER = "CUDAExecutionProvider"
_REMEDY = "Check `nvidia-smi`, and that onnxruntime-gpu was built for this CUDA and cuDNN."


def installed() -> bool:
    return _PROVIDER in load_onnxruntime().get_available_providers()


class CudaBackend(CpuBackend):
    name = "onnxruntime-cuda"

    def close(self) -> None:
        super().close()
        self._session = None

    def _open_session(self) -> Any:
        onnxruntime = load_onnxruntime()
        providers = [(_PROVIDER, {"use_tf32": "0"})]  # TF32, the default, has FP16's ten bits.
        try:
            if hasattr(onnxruntime, "preload_dlls"):  # From 1.21. CUDA from pip is not on the library path.
                onnxruntime.preload_dlls()
            session = onnxruntime.InferenceSession(self.model.content, session_options(threads=1), providers=providers)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise RestoreError(f"ONNX Runtime's CUDA provider failed ({error}). {_REMEDY}") from error
        # Left alone, ONNX Runtime moves to the CPU without raising, at start-up and after a failed run.
        if _PROVIDER not in session.get_providers():
            raise RestoreError(f"ONNX Runtime's CUDA provider is installed but did not start. {_REMEDY}")
        session.disable_fallback()
        return session
