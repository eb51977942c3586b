"""Cleaning on the GPU: the real kernels' source, on the doubles and, where there is one, on a real GPU."""

import gc
import logging
from contextlib import closing

import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.gpu.agreement import psnr
from uw_restore_core.gpu.cache import cache_folder
from uw_restore_core.gpu.job import KERNEL_SOURCE, Job
from uw_restore_core.media.reef import render_scene
from uw_restore_core.rendering.cleaning import bases_of
from uw_restore_core.rendering.noise import tile_corners
from uw_restore_core.rendering.plain_bounds import allowance
from uw_restore_core.rendering.plain_cleaning import PlainCleaning

from ..cleaning_cases import (
    CASES,
    assert_alike,
    assert_same_comparison,
    assert_same_layout,
    clean,
    compared,
    copy_body,
    frames,
    random_cleaner,
)

gpu_device = pytest.importorskip("uw_restore_core.gpu.device", reason="needs cuda-bindings (the rtx extra)")
gpu_cleaning = pytest.importorskip("uw_restore_core.gpu.cleaning")

RANDOM = np.random.default_rng(0)
CLIP = [(render_scene(200, 120, time=step / 30) + RANDOM.integers(0, 12, (120, 200, 3), np.uint8)) for step in range(3)]


@pytest.fixture(autouse=True)
def logged(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("uw_restore"), "propagate", True)
    caplog.set_level(logging.INFO, "uw_restore")


def bind_copy(device, addresses, shapes):
    size, copy = 4 * int(np.prod(shapes["features"])), gpu_device.driver.cuMemcpyDtoDAsync
    return lambda: gpu_device.call(copy, addresses["refined"], addresses["features"], size, device.stream)


def restore(backend, **settings):
    with closing(Restorer("retinex", backend, denoise=1, desnow=1, **settings)) as restorer:
        stream = restorer.stream()
        return np.array([stream(frame) for frame in CLIP])


@pytest.mark.parametrize(("size", "kind", "features", "denoise"), CASES)
def test_every_size_and_kind_of_frame_is_cleaned_as_defined(device, size, kind, features, denoise):
    cleaner, clip = random_cleaner(features), frames(*size, kind)
    ours = clean(gpu_cleaning.GpuCleaning(device, cleaner, bind_copy, *size), clip, denoise)
    assert_alike(ours, clean(PlainCleaning(cleaner, copy_body), clip, denoise))


def test_blocks_are_compared_as_defined(device):
    cleaner, clip = random_cleaner(16), frames(301, 70, "rgb")
    ours = compared(gpu_cleaning.GpuCleaning(device, cleaner, bind_copy, 301, 70), clip)
    assert_same_comparison(ours, compared(PlainCleaning(cleaner, copy_body), clip))


def test_python_lays_out_the_job_as_the_kernels_do():
    from .doubles import HOST_PRELUDE

    assert_same_layout(KERNEL_SOURCE, "c++", {"Job": Job}, HOST_PRELUDE)


def test_a_frame_goes_up_once_and_down_once_and_the_past_stays(cuda):
    clip = frames(640, 352, "rgb")
    device = gpu_device.Device(gpu_device.find_gpu())
    clean(gpu_cleaning.GpuCleaning(device, random_cleaner(16), bind_copy, 640, 352), clip, 1.0)
    tiles = 4 * 2 * len(tile_corners(640, 352)) * 48 * 32  # No more for any larger frame.
    for copy, besides in ((cuda.cuMemcpyHtoDAsync, 0), (cuda.cuMemcpyDtoHAsync, tiles)):
        assert 0 < (sum(call.args[2] for call in copy.call_args_list) / 3 - besides) / clip[0].nbytes - 1 < 0.1


def test_the_cleaners_engine_is_checked_cached_and_freed(trt, cuda, caplog):
    assert psnr(restore("tensorrt"), restore("onnxruntime", cleaner="gpu")) > 45
    assert "FP16 engine of the cleaner gpu agrees with ONNX Runtime" in caplog.text
    restore("tensorrt")
    assert trt.builds == len(list(cache_folder().iterdir())) == 2
    assert not cuda.held and len(cuda.threads) <= 2


def test_a_step_is_over_when_it_returns_so_that_the_cleanings_time_is_all_of_it(cuda):
    cleaning = gpu_cleaning.GpuCleaning(gpu_device.Device(gpu_device.find_gpu()), random_cleaner(16), bind_copy, 64, 32)
    bases = bases_of(cleaning.split(frames(64, 32, "rgb")[0]))
    noise = np.ones((2, 4), "f4")

    def bound():
        cleaning.bound(allowance(*cleaning.blend(noise), noise, noise))

    for step in (lambda: cleaning.prepare(bases, None, 1.0, 1.0), lambda: cleaning.run_body(lambda: None), bound):
        step()
        assert not cuda.busy


def test_cameras_and_stills_share_the_engines(trt):
    with closing(Restorer("retinex", "tensorrt", denoise=1, cleaner="cpu")) as restorer:
        for restore_one in (restorer.stream(), restorer.stream(), restorer):
            restore_one(CLIP[0])
    assert trt.loads == 2


def test_tensorrt_rtx_compiles_its_fast_kernels_at_once_and_for_each_size_only_once(trt, rtx):
    trt.__name__ = "tensorrt_rtx"
    restore("tensorrt", cleaner="cpu")
    assert set(trt.strategies) == {rtx.DynamicShapesKernelSpecializationStrategy.EAGER}
    assert len(trt.compiled_shapes) == 3  # The model's, the cleaner's trial's and the clip's.
    restore("tensorrt", cleaner="cpu")
    assert len(trt.compiled_shapes) == 3


def test_a_wrong_fp16_cleaner_gives_way_to_fp32(trt, caplog):
    trt.spoil_cleaner = lambda is_half, outputs: is_half and outputs["refined"].fill(0)
    assert psnr(restore("tensorrt", cleaner="cpu"), restore("onnxruntime")) > 45
    assert "Cleaner cpu: TensorRT 10.3.0 runs it in FP32" in caplog.text


def test_a_cleaner_that_is_always_wrong_runs_on_the_cpu_and_says_so(trt, cuda, caplog):
    trt.spoil_cleaner = lambda is_half, outputs: outputs["refined"].fill(np.nan)
    assert psnr(restore("tensorrt", cleaner="cpu"), restore("onnxruntime")) > 45
    assert "cannot run the cleaner cpu, so the CPU does" in caplog.text
    assert len(list(cache_folder().iterdir())) == 1 and not cuda.held


def test_a_stream_frees_its_past_when_closed_dropped_or_switched_off(trt, cuda):
    with closing(Restorer("retinex", "tensorrt", cleaner="cpu")) as restorer:

        def held():
            restorer(CLIP[0])  # Waits for whatever is being freed.
            return len(cuda.held)

        idle, streams = held(), [restorer.stream() for _ in range(3)]
        for stream in streams:
            stream.denoise = 1
            stream(CLIP[0])
        assert held() > idle
        streams[0].close()
        stream.denoise = 0
        stream(CLIP[0])
        del streams[1]
        gc.collect()
        assert held() == idle
