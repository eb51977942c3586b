"""Choosing, building, checking and caching engines."""

import gc
import logging
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnxruntime
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.backends import onnxruntime_cuda, require_gpu_libraries
from uw_restore_core.backends.model import SHIPPED_MODELS, default_model, model_path
from uw_restore_core.gpu.agreement import psnr
from uw_restore_core.gpu.cache import cache_folder
from uw_restore_core.media.reef import render_scene

SCENE = render_scene(321, 241, seed=3)


@pytest.fixture(autouse=True)
def logged(caplog, monkeypatch):
    """The command line, run by other tests in this process, detaches the logger from pytest's."""
    monkeypatch.setattr(logging.getLogger("uw_restore"), "propagate", True)
    caplog.set_level(logging.INFO, "uw_restore")


def start(model="retinex", backend="tensorrt"):
    with closing(Restorer(model, backend)) as restorer:
        assert psnr(restorer(SCENE), Restorer(model, "onnxruntime")(SCENE)) > 40
    return restorer


def cached():
    return sorted(cache_folder().glob("*"))


def test_auto_takes_tensorrt_builds_once_and_frees_everything(trt, cuda, caplog):
    restorer = start(backend="auto")
    assert restorer.backend_name == "tensorrt"
    assert restorer.backend_reason == "TensorRT 10.3.0 runs it in FP16 on Orin (compute capability 8.7)"
    assert "This happens once" in caplog.text and "agrees with ONNX Runtime" in caplog.text
    caplog.clear()
    cuda.graph_launches = 0
    start()
    assert (trt.builds, cuda.graph_launches, len(cached())) == (1, 1, 1)
    assert "Building" not in caplog.text
    assert not cuda.held


def test_auto_model_is_the_gpus_on_a_gpu(trt, monkeypatch):
    monkeypatch.setattr("uw_restore_core.backends.tensorrt.measure_agreement", lambda *_: {"skipped for speed": 99})
    with closing(Restorer()) as restorer:
        assert restorer.model_name == default_model(gpu=True) != default_model(gpu=False)


def test_another_gpu_tensorrt_or_model_gets_its_own_engine(trt, cuda, tmp_path):
    start()
    cuda.gpu_name = b"Thor"
    start()
    trt.__version__ = "11.4.1"
    start()
    retrained = tmp_path / "retinex.onnx"
    retrained.write_bytes(model_path("retinex").read_bytes() + b"\x32\x01x")  # Appends a doc_string.
    start(retrained)
    assert trt.builds == len(cached()) == 4


def test_a_disk_cloned_to_another_size_of_orin_builds_again(trt, cuda):
    start()
    cuda.memory += 9 * 2**20
    start()
    assert trt.builds == 1
    cuda.memory *= 4
    start()
    cuda.processors = 16
    start()
    assert trt.builds == 3


def test_tensorrts_doubts_about_an_engine_are_passed_on(trt, caplog):
    trt.load_warning = "Using an engine plan file across different models of devices is not recommended"
    start()
    assert any(each.levelname == "WARNING" and trt.load_warning in each.message for each in caplog.records)


@pytest.mark.parametrize(
    "damage", [lambda stored: b"", lambda stored: stored[:-9], lambda stored: stored[:-9] + bytes(9)]
)
def test_a_damaged_engine_is_rebuilt(trt, caplog, damage):
    start()
    (path,) = cached()
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    start()
    assert trt.builds == 2 and "is damaged" in caplog.text
    assert cached() == [path] and len(path.read_bytes()) == len(whole)


def test_an_engine_that_no_longer_loads_is_rebuilt(trt, cuda, caplog):
    start()
    trt.refused_plans = 1
    start()
    assert trt.builds == 2 and "does not load on this machine" in caplog.text
    assert not cuda.held


@pytest.mark.parametrize("error", [np.nan, 0.03], ids=["nan", "eight levels"])
def test_wrong_fp16_gives_way_to_fp32_which_is_remembered(trt, caplog, error):
    trt.spoil = lambda is_half, outputs: outputs.update(offset=outputs["offset"] + (error if is_half else 0))
    assert "in FP32" in start().backend_reason
    assert "FP16 engine of retinex differs from ONNX Runtime" in caplog.text
    assert "in FP32" in start().backend_reason
    assert (trt.builds, len(cached())) == (2, 1)


def test_a_failed_fp16_build_gives_way_to_fp32(trt, caplog):
    trt.while_building = lambda monitor: trt.builds > 1
    assert "in FP32" in start().backend_reason
    assert "could not build an engine" in caplog.text and trt.builds == 2


def test_tensorrt_rtx_is_told_not_to_allocate_during_capture(trt, rtx):
    trt.__name__ = "tensorrt_rtx"
    start()
    assert trt.flags_set == [rtx.BuilderFlag.REQUIRE_USER_ALLOCATION]


def test_no_session_leaves_onnx_runtime_to_count_the_cores(trt, monkeypatch):
    threads, real = [], onnxruntime.InferenceSession

    def session(content, options, providers):
        threads.append(options.intra_op_num_threads)
        return real(content, options, providers=providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    start()
    assert len(threads) > 3 and 0 not in threads


def test_a_jetpack_without_the_dla_compiler_is_told_its_package(driver, tmp_path, monkeypatch):
    from uw_restore_core.gpu.engine import load_tensorrt

    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RestoreError, match="apt install nvidia-l4t-dla-compiler"):
        load_tensorrt.__wrapped__()


def test_an_engine_that_is_always_wrong_is_neither_used_nor_cached(trt, cuda, caplog):
    trt.spoil = lambda is_half, outputs: outputs["gain"].fill(0)
    with pytest.raises(RestoreError, match=r"FP32 engine of retinex differs .* Use backend onnxruntime"):
        start()
    restorer = start(backend="auto")
    assert restorer.backend_name.startswith("onnxruntime") and "TensorRT failed" in restorer.backend_reason
    assert any(record.levelname == "WARNING" and "used instead" in record.message for record in caplog.records)
    assert not cached() and not cuda.held


def test_an_unwritable_cache_does_not_stop_the_dive(trt, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    start()
    assert "Set XDG_CACHE_HOME" in caplog.text


def test_a_failed_capture_runs_without_a_graph_and_says_so(trt, cuda, driver, caplog):
    cuda.failing["cuGraphInstantiate"] = driver.CUresult.CUDA_ERROR_NOT_SUPPORTED
    start()
    assert cuda.graph_launches == 0 and "without a CUDA graph" in caplog.text


def test_one_thread_owns_the_gpu_whoever_calls(trt, cuda):
    frames = [render_scene(90 + seed, 60, seed=seed % 2) for seed in range(8)]
    with closing(Restorer("retinex", "tensorrt")) as restorer, ThreadPoolExecutor(4) as callers:
        expected = [restorer(rgb) for rgb in frames]
        assert all(map(np.array_equal, callers.map(restorer, frames), expected))
    assert len(cuda.threads) == 1 and threading.get_ident() not in cuda.threads
    restorer.close()
    with pytest.raises(RestoreError, match="has been closed"):
        restorer(SCENE)


def test_a_restorer_dropped_without_closing_frees_the_gpu(trt, cuda):
    restorer = Restorer("retinex", "tensorrt")
    (owner,) = (thread for thread in threading.enumerate() if thread.ident in cuda.threads)
    restorer.backend._owner.submit(bool).result()  # The thread's previous task refers to the back end.
    del restorer
    gc.collect()
    owner.join(30)
    assert not cuda.held


def test_ctrl_c_abandons_a_build(trt, cuda):
    def press_ctrl_c_and_build_on(monitor):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for step in range(3000):
            if not monitor.step_complete("tactics", step):
                return False
            time.sleep(0.01)
        return True

    trt.while_building = press_ctrl_c_and_build_on
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            start()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert trt.builds == 1 and not cached() and not cuda.held


def test_frames_go_on_while_a_cleaners_engine_is_built(trt, cuda):
    with closing(Restorer("retinex", "tensorrt")) as restorer:
        may_finish, before = threading.Event(), restorer(SCENE)
        trt.while_building = lambda monitor: may_finish.wait(60)
        assert not restorer.backend.cleaner_is_ready("cpu")
        assert np.array_equal(restorer(SCENE), before) and not restorer.backend.cleaner_is_ready("cpu")
        may_finish.set()
        assert "runs it in FP16" in restorer.backend.load_cleaner("cpu")
        assert restorer.backend.cleaner_is_ready("cpu") and trt.builds == 2
        with pytest.raises(RestoreError, match="neither a shipped size"):
            while not restorer.backend.cleaner_is_ready("missing.onnx"):
                time.sleep(0.01)
    assert not cuda.held


def test_closing_abandons_a_build_in_the_background(trt, cuda, caplog):
    building = threading.Event()

    def build_on(monitor):
        building.set()
        return all(monitor.step_complete("tactics", step) and not time.sleep(0.01) for step in range(3000))

    with closing(Restorer("retinex", "tensorrt")) as restorer:
        trt.while_building = build_on
        restorer.backend.cleaner_is_ready("cpu")
        assert building.wait(60)
    assert (trt.builds, len(cached())) == (2, 1) and not cuda.held and "the CPU does" not in caplog.text


def test_tensorrt_8_is_refused(trt):
    trt.__version__ = "8.6.2"
    with pytest.raises(RestoreError, match=r"TensorRT 8\.6\.2 is too old.*JetPack 6\.1"):
        start()


def test_without_a_gpu_auto_says_why_and_tensorrt_is_an_error(trt, no_gpu):
    assert "CUDA finds no usable GPU (CUDA_ERROR_NO_DEVICE)" in start(backend="auto").backend_reason
    with pytest.raises(RestoreError, match=r"tensorrt cannot run here.*nvidia-smi.*use backend onnxruntime"):
        start()


def test_without_tensorrt_the_error_gives_the_install(monkeypatch):
    for module in ("tensorrt", "tensorrt_rtx"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RestoreError, match=r"TensorRT is not installed.*pip install"):
        start()
    assert "(TensorRT is not installed)" in start(backend="auto").backend_reason


def test_an_unknown_back_end_lists_the_known():
    with pytest.raises(RestoreError, match=r"no back end 'cuda'\. Use one of auto, tensorrt, onnxruntime"):
        Restorer(backend="cuda")


@pytest.mark.parametrize("starts", [True, False])
def test_onnxruntimes_cuda_provider_is_used_only_if_it_really_starts(monkeypatch, caplog, starts):
    class Session(onnxruntime.InferenceSession):
        def __init__(self, content, options, providers):
            super().__init__(content, options, providers=["CPUExecutionProvider"])
            self._claimed = ["CUDAExecutionProvider" if starts else "CPUExecutionProvider"]
            calls.extend(each for each in providers if each != "CPUExecutionProvider")

        def get_providers(self):
            return self._claimed

    calls = []
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"), raising=False)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime_cuda, "installed", lambda: True)
    restorer = Restorer(backend="onnxruntime")
    expected = default_model(gpu=starts), "onnxruntime-cuda" if starts else "onnxruntime"
    assert (restorer.model_name, restorer.backend_name) == expected
    assert calls == ["preload", ("CUDAExecutionProvider", {"use_tf32": "0"})]
    assert ("did not start" in caplog.text) != starts
    assert restorer(SCENE).shape == SCENE.shape


def test_the_core_imports_no_heavy_library_and_turns_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = """
import os, sys
class Watcher:
    def find_spec(self, name, *_):
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        assert name not in ("torch", "cv_bridge", "tensorrt", "tensorrt_rtx", "pycuda"), name
sys.meta_path.insert(0, Watcher())
import uw_restore_core
uw_restore_core.Restorer("retinex", "onnxruntime")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_real_gpu_runs_the_shipped_models_in_fp16(real_gpu, name, caplog):
    try:
        require_gpu_libraries()
    except RestoreError as error:
        pytest.skip(str(error))
    assert "in FP16" in start(name).backend_reason
    assert "without a CUDA graph" not in caplog.text
    caplog.clear()
    start(name)
    assert "Building" not in caplog.text
