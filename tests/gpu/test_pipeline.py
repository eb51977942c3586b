"""The frame's round trip, on the doubles and, where there is one, on a real GPU. No TensorRT is needed."""

import numpy as np
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.backends.model import Model
from uw_restore_core.frames import shrink
from uw_restore_core.gpu.cache import cache_folder
from uw_restore_core.gpu.job import KERNEL_SOURCE, KERNELS
from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.grade import Grade

gpu_device = pytest.importorskip("uw_restore_core.gpu.device", reason="needs cuda-bindings (the rtx extra)")
gpu_pipeline = pytest.importorskip("uw_restore_core.gpu.pipeline")

MODEL = Model("fixed", b"", working_size=32, map_size=(5, 7), metadata={})
RANDOM = np.random.default_rng(0)
OUTPUTS = {
    "matrix": (np.eye(3, 4) + RANDOM.normal(0, 0.2, (1, 3, 4))).astype(np.float32),
    "gain": RANDOM.uniform(0.6, 1.6, (1, 3, 5, 7)).astype(np.float32),
    "offset": RANDOM.uniform(-0.2, 0.2, (1, 3, 5, 7)).astype(np.float32),
}
CORRECTION = Correction.from_outputs(**OUTPUTS)


def fixed_network(device, addresses):
    """A CUDA graph that copies OUTPUTS into place."""
    sources = {name: device.buffer(values.nbytes) for name, values in OUTPUTS.items()}
    for name, source in sources.items():
        source.host[:] = OUTPUTS[name].ravel().view(np.uint8)
        source.upload()

    def enqueue():
        for name, source in sources.items():
            copy = gpu_device.driver.cuMemcpyDtoDAsync
            gpu_device.call(copy, addresses[name], source.address, source.host.size, device.stream)

    return device.capture(enqueue)


@pytest.fixture
def pipeline(device):
    return gpu_pipeline.Pipeline(device, MODEL, fixed_network)


def noise(width, height, dtype=np.uint8):
    return np.random.default_rng([width, height]).integers(0, np.iinfo(dtype).max, (height, width, 3), dtype, True)


def restore(pipeline, rgb):
    return pipeline.correct(rgb, Grade(pipeline.estimate(shrink(rgb, MODEL.working_size))))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_kernel_matches_the_cpu_as_the_frame_size_changes(pipeline, dtype):
    for size in [(1, 1), (3, 2), (64, 64), (1921, 1081), (33, 97), (70001, 1), (1, 70001)]:
        rgb = noise(*size, dtype)
        restored = restore(pipeline, rgb)
        assert restored.dtype == dtype
        difference = restored.astype(int) - plain.correct(rgb, Grade(CORRECTION))
        assert np.abs(difference).max() <= 1 and np.abs(difference).mean() < 0.05, size


def test_maps_of_any_size_are_applied(pipeline):
    rgb = noise(640, 480)
    for size in [(2, 3), (64, 64), (7, 5)]:
        grade = Grade(CORRECTION.resampled(size), np.array([45, 90, 130], np.float32))
        assert np.abs(pipeline.correct(rgb, grade).astype(int) - plain.correct(rgb, grade)).max() <= 1


def test_results_and_input_stay_the_callers(pipeline):
    rgb = noise(200, 100)
    rgb.flags.writeable = False
    correction = pipeline.estimate(shrink(rgb, MODEL.working_size))
    results = [correction.matrix, correction.gain, restore(pipeline, rgb)]
    copies = [each.copy() for each in results]
    pipeline.estimate(shrink(rgb, MODEL.working_size)).matrix.fill(0)
    restore(pipeline, noise(100, 200))
    for result, copy in zip(results, copies, strict=True):
        np.testing.assert_array_equal(result, copy)


@pytest.mark.parametrize("integrated", [False, True], ids=["card", "jetson"])
def test_a_frame_is_copied_once_each_way(cuda, integrated):
    cuda.integrated = integrated
    pipeline = gpu_pipeline.Pipeline(gpu_device.Device(gpu_device.find_gpu()), MODEL, fixed_network)
    rgb = noise(1280, 720)
    restore(pipeline, rgb)
    for copy in (cuda.cuMemcpyHtoDAsync, cuda.cuMemcpyDtoHAsync):
        assert 1 < sum(call.args[2] for call in copy.call_args_list) / rgb.nbytes < 1.05


def test_running_out_of_memory_is_named_and_survived(cuda, driver):
    device = gpu_device.Device(gpu_device.find_gpu())
    pipeline = gpu_pipeline.Pipeline(device, MODEL, fixed_network)
    expected = restore(pipeline, noise(8, 8))
    cuda.failing["cuMemHostAlloc"] = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(RestoreError, match="CUDA_ERROR_OUT_OF_MEMORY in cuMemHostAlloc"):
        restore(pipeline, noise(80, 80))
    cuda.failing.clear()
    np.testing.assert_array_equal(restore(pipeline, noise(8, 8)), expected)
    device.close()
    assert not cuda.held


@pytest.mark.parametrize("capability", [(7, 5), (8, 7), (9, 0)], ids=["turing", "orin", "hopper"])
def test_nvrtc_compiles_the_kernels(capability):
    cubin = gpu_device.compile_kernels(KERNEL_SOURCE.read_text(), capability)
    assert cubin.startswith(b"\x7fELF") and all(name.encode() in cubin for name in KERNELS)


def test_compiled_kernels_are_kept_for_the_next_start(monkeypatch):
    compiled, real = [], gpu_device.nvrtc.nvrtcCompileProgram
    monkeypatch.setattr(gpu_device.nvrtc, "nvrtcCompileProgram", lambda *given: compiled.append(1) or real(*given))
    start, source = gpu_device.compile_kernels.__wrapped__, "__global__ void nothing() {}"
    cubin = start(source, (8, 7))
    assert (start(source, (8, 7)), len(compiled)) == (cubin, 1)
    (path,) = cache_folder("kernel").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert (start(source, (8, 7)), len(compiled)) == (cubin, 2)
    start(source, (8, 9))
    start(source + " ", (8, 7))
    monkeypatch.setattr(gpu_device.nvrtc, "nvrtcVersion", lambda: (0, 99, 0))
    start(source, (8, 7))
    assert len(compiled) == 5


def test_a_gpu_that_nvrtc_does_not_know_is_named():
    with pytest.raises(RestoreError, match=r"compute capability 1\.0 .*Install a CUDA release"):
        gpu_device.compile_kernels(KERNEL_SOURCE.read_text(), (1, 0))
