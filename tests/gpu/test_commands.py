"""`uw-restore engine build`, `doctor` and `bench`."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS, load_cleaner
from uw_restore_core.backends.model import SHIPPED_MODELS, model_path
from uw_restore_core.gpu.cache import cache_folder
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.cli import app
from uw_restore_tools.doctor import bug_report, checkup, trials


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def save_peer(path, shape, operator="Sqrt"):
    onnx = pytest.importorskip("onnx", reason="needs onnx (the test extra)")
    edges = [[onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node(operator, ["x"], ["y"])], "peer", *edges)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_tensorrt_rtx_really_compiles_the_shipped_models_without_a_gpu(rtx, name, tmp_path):
    command = [sys.executable, "-m", "uw_restore_tools", "engine", "build", "--model", name, "--cleaner", "none"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [*command, "--output", tmp_path / "a.engine"], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "it has not been run" in result.stdout
    plan = (tmp_path / "a.engine").read_bytes()
    assert plan[1:4] == b"trt" and len(plan) > model_path(name).stat().st_size / 4
    assert [path.read_bytes().endswith(plan) for path in cache_folder().iterdir()] == [True]


@pytest.mark.parametrize("name", SHIPPED_CLEANERS)
def test_tensorrt_rtx_really_compiles_the_shipped_cleaners_without_a_gpu(rtx, name):
    from uw_restore_core.gpu.engine import TensorRT
    from uw_restore_core.gpu.supply import build

    plan = build(load_cleaner(name), TensorRT(rtx), "fp16", portable=True)
    assert plan[1:4] == b"trt" and len(plan) > len(load_cleaner(name).content) / 4


def test_an_operator_that_tensorrt_lacks_is_named(rtx, tmp_path):
    from uw_restore_core.gpu.engine import TensorRT

    with pytest.raises(RestoreError, match=r"could not read the model \(.*Det"):
        TensorRT(rtx).build(save_peer(tmp_path / "det.onnx", [3, 3], "Det").read_bytes(), portable=True)


def test_build_before_the_dive_spares_the_start(trt):
    assert "agrees with ONNX Runtime" in run("engine", "build", "--model", "retinex").output
    Restorer("retinex", "tensorrt", denoise=1).close()
    assert trt.builds == 2


def test_a_portable_engine_is_compared_when_a_gpu_first_loads_it(trt, cuda, no_gpu):
    trt.__name__ = "tensorrt_rtx"
    run("engine", "build", "--model", "retinex", "--cleaner", "none")
    cuda.failing.clear()
    Restorer("retinex", "tensorrt").close()
    assert trt.builds == 1

    cuda.gpu_name = b"A GPU on which it is wrong"
    trt.spoil = lambda is_half, outputs: is_half and outputs["gain"].fill(0)
    with closing(Restorer("retinex", "tensorrt")) as restorer:
        assert "in FP32" in restorer.backend_reason


def test_tensorrt_proper_needs_its_gpu(trt, no_gpu):
    with pytest.raises(RestoreError, match="builds only on the GPU"):
        run("engine", "build", "--model", "retinex", "--cleaner", "none")


def test_build_never_replaces_the_model(tmp_path):
    model = tmp_path / "mine.bin"
    model.write_bytes(model_path("retinex").read_bytes())
    with pytest.raises(RestoreError, match="would replace it"):
        run("engine", "build", "--model", model, "--output", model)


def test_doctor_passes_here():
    result = run("doctor", "--backend", "onnxruntime", "--model", "retinex")
    assert result.exit_code == 0, result.output
    assert "restored frames match" in result.output


@pytest.fixture
def quick_doctor(monkeypatch):
    monkeypatch.setattr(checkup, "_import_fault", lambda modules: None)


def test_doctor_fails_on_a_bad_model(quick_doctor):
    result = run("doctor", "--model", "[bold]missing.onnx")
    assert result.exit_code == 1 and "Model '[bold]missing.onnx' is neither" in result.output


def test_doctor_compares_even_a_trusted_engine_again(trt, quick_doctor):
    assert run("doctor", "--model", "retinex").exit_code == 0
    trt.spoil = lambda is_half, outputs: outputs["gain"].fill(0)
    result = run("doctor", "--model", "retinex")
    assert result.exit_code == 1 and "differ from the CPU" in result.output


def test_doctor_finds_a_broken_cv_bridge_and_two_opencvs(tmp_path, monkeypatch):
    (tmp_path / "cv_bridge.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    (tmp_path / "rclpy.py").write_text("")
    for package in ("opencv_python", "opencv_contrib_python"):
        (tmp_path / f"{package}-4.0.dist-info").mkdir()
        (tmp_path / f"{package}-4.0.dist-info/METADATA").write_text(f"Name: {package}\nVersion: 4.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    findings = {finding.subject: finding for finding in checkup.examine("retinex", "onnxruntime")}
    assert findings["cv_bridge"].level == "warning" and "multiarray failed" in findings["cv_bridge"].detail
    assert findings["OpenCV"].level == "warning" and "overwrite each other" in findings["OpenCV"].detail
    assert findings["Self-test"].level == "ok"


@pytest.fixture
def report(quick_doctor, monkeypatch, tmp_path):
    """Runs `doctor --report` on small frames, and returns its exit status and the file's text."""
    monkeypatch.setattr(bug_report, "rendered_frames", lambda: [render_scene(96, 64)])
    monkeypatch.setattr(trials, "TIMED_SIZES", [(64, 48), (96, 64)])
    monkeypatch.setattr(trials, "LIVE_SIZE", (80, 48))
    monkeypatch.setattr(trials, "COMPARED_SIZE", (98, 66))
    monkeypatch.setattr(trials, "SECONDS_A_SIZE", 0)

    def write(*arguments, name="report.txt", cleaners=()):
        monkeypatch.setattr(bug_report, "SHIPPED_CLEANERS", cleaners)
        return run("doctor", "--report", tmp_path / name, *arguments).exit_code, (tmp_path / name).read_text()

    return write


def test_a_report_builds_compares_and_times_the_engine_and_the_cpu(trt, report):
    status, text = report("--model", "retinex")
    assert (status, trt.builds) == (0, 1), text
    assert text.startswith("uw_restore doctor report, format 1\n") and "Unfinished" not in text
    assert "runs it in FP16 on" in text and "tensorrt matches ONNX Runtime on the CPU" in text
    assert f"numpy {np.__version__}" in text
    timed = re.findall(r"(\d+x\d+) on (\w+): median [\d.]+ ms", text)
    assert timed == [(size, backend) for backend in ("tensorrt", "onnxruntime") for size in ("64x48", "96x64")]
    assert "80x48 YUV on tensorrt: median" in text and "80x48 16-bit on tensorrt: median" in text


@pytest.mark.parametrize(("broken", "kind"), [(1, "16-bit RGB"), (2, "YUV")])
def test_a_report_fails_a_gpu_that_is_wrong_on_one_kind_of_frame(trt, report, monkeypatch, broken, kind):
    from uw_restore_core.gpu.canvas import Canvas

    def run_kernel(canvas, kernel, threads, real=Canvas.run):
        real(canvas, kernel, threads // 2 if canvas.job.kind == broken else threads)

    monkeypatch.setattr(Canvas, "run", run_kernel)
    status, text = report("--model", "retinex", "--backend", "tensorrt")
    assert status == 1 and re.search(
        rf"error +retinex +tensorrt differs from a stream on the CPU .* {kind} [12]?\d,", text
    )


def test_a_report_checks_and_times_each_cleaner_and_fails_a_wrong_engine(trt, report):
    status, text = report("--model", "retinex", cleaners=["cpu"])
    assert status == 0, text
    for backend in ("tensorrt", "onnxruntime"):
        assert re.search(f"ok +cleaner cpu +{backend} matches", text)
        assert re.search(rf"cleaner cpu +96x64 on {backend}: .*flow [\d.]+, warp", text)
    assert re.search("ok +cleaner cpu +tensorrt matches a stream on the CPU", text)
    assert re.search(r"retinex +80x48 with the cleaner cpu on onnxruntime: median .* FPS", text)
    trt.spoil_cleaner = lambda is_half, outputs: outputs["refined"].fill(0)
    status, text = report("--model", "retinex", "--backend", "tensorrt", cleaners=["cpu"])
    assert status == 1 and re.search("error +cleaner cpu +tensorrt differs", text)


def test_without_a_gpu_a_report_covers_every_model_on_the_cpu(no_gpu, report):
    status, text = report(name="report.json")
    document = json.loads(text)
    assert (status, document["format_version"], document["finished"]) == (0, 1, True)
    timed = [each["subject"] for each in document["findings"] if each["detail"].startswith("96x64 on onnxruntime")]
    assert timed == list(SHIPPED_MODELS)


def test_a_report_says_why_an_engine_fell_back_to_fp32(trt, report):
    trt.spoil = lambda is_half, outputs: is_half and outputs["gain"].fill(0)
    status, text = report("--model", "retinex", "--backend", "tensorrt")
    assert status == 0 and "runs it in FP32" in text and "The FP16 engine of retinex differs" in text


def test_a_report_fails_a_cached_engine_that_has_gone_wrong(trt, report):
    run("engine", "build", "--model", "retinex", "--cleaner", "none")
    trt.spoil = lambda is_half, outputs: outputs["gain"].fill(0)
    status, text = report("--model", "retinex", "--backend", "tensorrt")
    assert status == 1 and re.search("error +retinex +tensorrt differs from ONNX Runtime", text)


def test_a_report_keeps_an_unforeseen_fault_and_goes_on(trt, report):
    trt.spoil = lambda is_half, outputs: 1 / 0
    status, text = report("--model", "retinex")
    assert status == 1 and "ZeroDivisionError" in text and "96x64 on onnxruntime" in text


def test_a_report_that_is_cut_short_says_where(report, monkeypatch, tmp_path):
    monkeypatch.setattr(trials, "measure_agreement", lambda *arguments: sys.exit(9))
    status, text = report("--model", "retinex", "--backend", "onnxruntime")
    *_, last, verdict = text.splitlines()
    assert status == 9 and "was ready in" in last and verdict.startswith("Unfinished")


def test_a_report_names_the_power_mode_and_replaces_only_another_report(report, monkeypatch, tmp_path):
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: MODE_30W'; echo 2\n")
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "MODE_30W, 2" in report("--model", "first.onnx")[1]
    assert "first.onnx" not in report("--model", "second.onnx")[1]
    with pytest.raises(RestoreError, match="not an earlier report"):
        report(name="nvpmodel")
    with pytest.raises(RestoreError, match="cannot be written"):
        report(name="nvpmodel/report.txt")


def test_bench_adds_a_row_for_clarity_and_a_mask_of_any_shape(tmp_path):
    cv2.imwrite(str(tmp_path / "frame.png"), render_scene(96, 64))
    cv2.imwrite(str(tmp_path / "mask.png"), 255 * np.tri(50, k=25, dtype=np.uint8))
    result = run(
        *("bench", "--input", tmp_path / "frame.png", "--size", "96x64", "--seconds", 0, "--json", tmp_path / "a.json"),
        *("--model", "retinex", "--backend", "onnxruntime", "--clarity", 0.5, "--mask", tmp_path / "mask.png"),
    )
    rows = {row["name"]: row["median_ms"] for row in json.loads((tmp_path / "a.json").read_text())["timings"]}
    _, full, classical, floor = rows.values()
    assert list(rows)[:2] == ["retinex", "retinex + clarity 0.5 + mask"]
    assert re.search(rf"\| +{full / floor:.2f} \| +{classical / full:.2f} \|", result.output)


def test_bench_scores_the_cleaner_beside_ffmpegs_filters_and_times_its_stages(tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg command")
    cv2.imwrite(str(tmp_path / "frame.png"), render_scene(256, 128))
    run(
        *("bench", "--input", tmp_path / "frame.png", "--size", "96x64", "--seconds", 0, "--json", tmp_path / "a.json"),
        *("--model", "retinex", "--backend", "onnxruntime", "--denoise", 1, "--filters", "--locked"),
    )
    raw, locked, cleaned, _, _, _, *filtered = json.loads((tmp_path / "a.json").read_text())["timings"]
    assert (locked["name"], list(locked["stages_ms"])) == ("retinex + lock", ["steady", "apply"])
    assert list(cleaned["stages_ms"])[3:] == ["planes", "flow", "warp", "cleaner", "blend", "apply"]
    assert [row["name"].partition("=")[0] for row in filtered] == ["hqdn3d", "nlmeans"]
    assert all(row["noise_db"] > raw["noise_db"] + 1 for row in (cleaned, *filtered))


def test_bench_really_applies_the_clarity_and_the_mask(tmp_path):
    from uw_restore_tools.bench.subjects import restorer

    rgb, mask = render_scene(96, 64), tmp_path / "mask.png"
    cv2.imwrite(str(mask), 255 * np.tri(64, 96, k=50, dtype=np.uint8))
    expected = Restorer("retinex", "onnxruntime", clarity=0.5, mask=mask).stream()(rgb)
    assert np.array_equal(
        restorer("retinex", "onnxruntime", '{"clarity": 0.5}', "", str(mask), "96", "64").run(rgb), expected
    )


def test_bench_times_models_baselines_and_peers_on_the_users_frames(tmp_path):
    (tmp_path / "frames").mkdir()
    for number, size in enumerate([(200, 100), (64, 80)]):
        cv2.imwrite(str(tmp_path / f"frames/{number}.png"), render_scene(*size))
    result = run(
        *("bench", "--input", tmp_path / "frames", "--size", "96x64", "--seconds", 0, "--json", tmp_path / "a.json"),
        *("--model", "retinex", "--backend", "onnxruntime"),
        *("--peer", save_peer(tmp_path / "[red]any.onnx", [1, 3, "height", "width"])),
        *("--peer", save_peer(tmp_path / "fixed.onnx", [1, 3, 16, 32])),
    )
    rows = {row["name"]: row for row in json.loads((tmp_path / "a.json").read_text())["timings"]}
    assert list(rows) == ["[red]any", "fixed (resized to 32x16)", "retinex", "grey world + CLAHE", "floor: one matrix"]
    assert list(rows["retinex"]["stages_ms"]) == ["shrink", "network", "steady", "apply"]
    assert min(rows["retinex"]["stages_ms"].values()) > 0
    for name, row in rows.items():
        assert name in result.output
        assert (row["width"], row["height"], row["frames"]) == (96, 64, 5)
        assert 0 < row["median_ms"] <= row["p99_ms"] and row["peak_memory_mb"] > 10 and row["startup_s"] > 0


def test_bench_draws_a_plot(tmp_path):
    pytest.importorskip("matplotlib", reason="needs matplotlib (the train extra)")
    from uw_restore_tools.bench.report import write_plot
    from uw_restore_tools.bench.timing import Timing

    timings = [Timing(r"$\peer$", "opencv", side, side, 5, side / 100, 9, {}, 50, 1) for side in (480, 1080)]
    write_plot(timings, "a machine", tmp_path / "plot.png")
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size", "huge"], "is not a size"),
        (["--size", "20000x20000"], "over the limit"),
        (["--seconds", "nan"], "Give a time"),
        (["--model", "nothing"], "neither a shipped model"),
        (["--mask", "missing.png"], "missing.png cannot be read"),
        (["--plot", "plot.txt"], "not a picture's name"),
        (["--input", "missing.mp4"], "missing.mp4"),
        (["--input", "clip.mp4", "--json", "clip.mp4"], "already an input"),
        (["--size", "8x8", "--backend", "abacus"], "no back end 'abacus'"),
        (["--size", "8x8", "--peer", __file__], "not an ONNX file"),
        (["--size", "8x8", "--peer", model_path("retinex")], "returns the shape"),
    ],
)
def test_bench_refuses(arguments, message):
    with pytest.raises(RestoreError, match=message):
        run("bench", *arguments)
