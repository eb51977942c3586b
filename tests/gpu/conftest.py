import shutil
from contextlib import closing

import pytest

from uw_restore_core import RestoreError
from uw_restore_core.gpu.agreement import trial_frames


@pytest.fixture(autouse=True)
def private_engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def driver():
    return pytest.importorskip("cuda.bindings.driver", reason="needs cuda-bindings (the rtx extra)")


@pytest.fixture(scope="session")
def rtx(driver):
    return pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx (the rtx extra)")


@pytest.fixture(scope="session")
def host_kernels(driver, tmp_path_factory):
    from uw_restore_core.gpu.job import KERNEL_SOURCE

    from .doubles import compile_for_host

    if not shutil.which("g++"):
        pytest.skip("needs g++ to run the CUDA kernels on the CPU")
    return compile_for_host(KERNEL_SOURCE.read_text(), tmp_path_factory.mktemp("kernels"))


@pytest.fixture
def cuda(driver, host_kernels, monkeypatch):
    from .doubles import CudaDouble

    double = CudaDouble(driver, host_kernels)
    monkeypatch.setattr("uw_restore_core.gpu.device.driver", double)
    monkeypatch.setattr(trial_frames, "__defaults__", (201, 121))  # The double runs its threads one by one.
    return double


@pytest.fixture
def trt(rtx, cuda, monkeypatch):
    """A machine with a GPU and TensorRT 10.3, both doubles."""
    from uw_restore_core.gpu.engine import TensorRT

    from .doubles import TensorRTDouble

    double = TensorRTDouble(rtx, cuda)
    for module in ("backends.tensorrt", "gpu.engine"):
        monkeypatch.setattr(f"uw_restore_core.{module}.load_tensorrt", lambda: TensorRT(double))
    return double


@pytest.fixture
def no_gpu(driver, cuda):
    cuda.failing["cuInit"] = driver.CUresult.CUDA_ERROR_NO_DEVICE


@pytest.fixture
def real_gpu(driver):
    from uw_restore_core.gpu.device import find_gpu

    try:
        return find_gpu()
    except RestoreError:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["cuda", "real_gpu"], ids=["double", "real_gpu"])
def device(request):
    request.getfixturevalue(request.param)
    from uw_restore_core.gpu.device import Device, find_gpu

    with closing(Device(find_gpu())) as opened:
        yield opened
