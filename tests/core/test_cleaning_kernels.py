"""The cleaner's C kernels against the definition, with random weights, so that every input and output counts."""

import functools
import logging
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import onnx
import pytest

from uw_restore_core import Restorer
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS, load_cleaner, open_body, run_body
from uw_restore_core.backends.onnx_graph import read_graph
from uw_restore_core.gpu.agreement import CLEANING_TRIAL_SIZE, REQUIRED_DB, measure_cleaning
from uw_restore_core.rendering import fused, fused_cleaning
from uw_restore_core.rendering.cleaning import bases_of
from uw_restore_core.rendering.fixed_layers import fixed_network, read_body
from uw_restore_core.rendering.fused_cleaning import FusedCleaning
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


@pytest.mark.parametrize(("size", "kind", "features", "denoise"), CASES)
def test_every_size_and_kind_of_frame_is_cleaned_as_defined(kernels, size, kind, features, denoise):
    cleaner, clip = random_cleaner(features), frames(*size, kind)
    ours = clean(FusedCleaning(fixed_network(cleaner, []), *size), clip, denoise)
    assert_alike(ours, clean(PlainCleaning(cleaner, copy_body), clip, denoise))


@pytest.mark.parametrize("size", [(20, 20), (301, 70)])
def test_blocks_are_compared_as_defined(kernels, size):
    cleaner, clip = random_cleaner(16), frames(*size, "rgb")
    ours = compared(FusedCleaning(fixed_network(cleaner, []), *size), clip)
    assert_same_comparison(ours, compared(PlainCleaning(cleaner, copy_body), clip))


def test_the_self_check_forgives_rounding_but_not_a_wrong_comparison(kernels):
    cleaner = load_cleaner("cpu")
    cleaning = FusedCleaning(fixed_network(cleaner, read_body(cleaner)), *CLEANING_TRIAL_SIZE)
    assert min(measure_cleaning(cleaner, cleaning).values()) > REQUIRED_DB + 5
    compare = cleaning.compare
    cleaning.compare = lambda offsets: compare(offsets + 2)
    assert min(measure_cleaning(cleaner, cleaning).values()) < REQUIRED_DB


@pytest.mark.parametrize("name", SHIPPED_CLEANERS)
@pytest.mark.parametrize("size", [(20, 20), (230, 90)])
def test_the_body_in_fixed_point_matches_onnx_runtimes_floats(kernels, name, size):
    cleaner, clip = load_cleaner(name), frames(*size, "rgb")
    fixed = FusedCleaning(fixed_network(cleaner, read_body(cleaner)), *size)
    floating = PlainCleaning(cleaner, functools.partial(run_body, open_body(cleaner)))
    # With so much noise allowed, the bounds hide nothing that the network does.
    assert_alike(
        *(clean(each, clip, 1.0, noises=(200, 200), most_light=1, desnows=[0.7] * 3) for each in (fixed, floating))
    )


def test_a_body_that_the_kernels_do_not_know_runs_on_onnx_runtime_and_says_so(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("uw_restore"), "propagate", True)
    model, frame = onnx.load_from_string(load_cleaner("cpu").content), frames(70, 40, "rgb")[0]
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Softplus"
    onnx.save(model, tmp_path / "other.onnx")
    ours = Restorer("retinex", "onnxruntime", denoise=1, cleaner=tmp_path / "other.onnx")(frame)
    assert "it has Softplus where Relu" in caplog.text
    assert not np.array_equal(ours, Restorer("retinex", "onnxruntime", denoise=1)(frame))


def test_the_number_of_cores_does_not_change_the_pixels(monkeypatch):
    cleaner, clip, results = load_cleaner("cpu"), frames(700, 500, "rgb"), []
    for cores in (1, 4):
        monkeypatch.setattr(fused_cleaning, "usable_cores", lambda cores=cores: cores)
        results.append(clean(FusedCleaning(fixed_network(cleaner, read_body(cleaner)), 700, 500), clip, 1.0))
    assert np.array_equal(*results)


def test_the_body_is_over_when_an_error_leaves_the_work_beside_it(monkeypatch):
    monkeypatch.setattr(fused_cleaning, "usable_cores", lambda: 4)
    cleaner, frame, results = load_cleaner("cpu"), frames(700, 500, "rgb")[0], []
    for meanwhile in (lambda: None, lambda: 1 / 0):
        cleaning = FusedCleaning(fixed_network(cleaner, read_body(cleaner)), 700, 500)
        cleaning.prepare(bases_of(overview := cleaning.split(frame)), None, 1.0, 1.0)
        with pytest.raises(ZeroDivisionError) if results else nullcontext():
            cleaning.run_body(meanwhile)
        results.append(cleaning.blend(np.ones_like(overview[0])))
    assert results[0].any() and np.array_equal(*results)


@pytest.mark.parametrize("flow", [1e30, -1e30, 240])
def test_wild_weights_and_flow_write_nothing_beside_the_buffers(kernels, monkeypatch, flow):
    fences = []

    def fenced(shape, dtype):
        count = int(np.prod(shape))
        memory = np.full(count + 8192, 77, dtype)
        memory[4096:-4096] = 0
        fences.extend([memory[:4096], memory[-4096:]])
        return memory[4096:-4096].reshape(shape)

    monkeypatch.setattr(fused_cleaning, "_zeros", fenced)
    cleaning, clip = FusedCleaning(fixed_network(random_cleaner(16, scale=50), []), 70, 40), frames(70, 40, "rgb")
    clean(cleaning, clip, 1.0, most_flow=flow)
    assert len(fences) > 20 and all((fence == 77).all() for fence in fences)


@pytest.mark.parametrize("flow", [1e30, -1e30])
def test_a_past_from_beyond_the_frame_is_its_corner(kernels, flow):
    cleaning, frame = FusedCleaning(fixed_network(random_cleaner(16), []), 64, 32), frames(64, 32, "rgb")[0]
    clean(cleaning, [frame], 1.0)
    overview = cleaning.split(frame)
    now, past = cleaning.prepare(bases_of(overview), np.full((2, 2, 4), flow, "f4"), 1.0, 0.0)[:, :, :32]
    assert np.abs(past - (now[-1, -1, -1] if flow > 0 else now[0, 0, 0])).max() < 0.05


def test_python_lays_out_each_structure_as_the_c_does():
    structures = {"Frame": fused.CFrame, "Cleaned": fused.CCleaned, "Cleaning": fused_cleaning._Job}
    structures["Body"] = fused_cleaning._BodyRun
    structures |= {name: getattr(fused_cleaning, f"_{name}") for name in ("Layer", "Features", "Step")}
    assert_same_layout(Path(fused.__file__).parent / "kernels/baseline.c", "c", structures)


def test_the_graph_is_read_as_the_onnx_package_reads_it():
    content = load_cleaner("gpu").content
    (nodes, weights), graph = read_graph(content), onnx.load_from_string(content).graph
    assert [node[:3] for node in nodes] == [(each.op_type, each.input, each.output[0]) for each in graph.node]
    assert nodes[0].attributes == {each.name: each.ints for each in graph.node[0].attribute}
    assert all(np.array_equal(weights[each.name], onnx.numpy_helper.to_array(each)) for each in graph.initializer)


def test_cleaning_does_not_wait_for_the_onnx_package():
    program = "import sys, uw_restore_core as uw; uw.Restorer('open', 'onnxruntime', denoise=1); print(*sys.modules)"
    assert "onnx" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
