"""The cleaner's C kernels against the definition, with random weights, so that every input and output counts."""

import functools
import logging

import numpy as np
import onnx
import pytest

from uw_restore_core import Restorer
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS, load_cleaner, open_body, run_body
from uw_restore_core.gpu.agreement import CLEANING_TRIAL_SIZE, REQUIRED_DB, measure_cleaning
from uw_restore_core.rendering import fused_cleaning
from uw_restore_core.rendering.fixed_layers import fixed_network, read_body
from uw_restore_core.rendering.fused_cleaning import FusedCleaning
from uw_restore_core.rendering.plain_cleaning import PlainCleaning

from ..cleaning_cases import (
    CASES,
    assert_alike,
    assert_same_comparison,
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
    ours = clean(FusedCleaning(fixed_network(cleaner, read_body(cleaner)), *size), clip, 1.0)
    assert_alike(ours, clean(PlainCleaning(cleaner, functools.partial(run_body, open_body(cleaner))), clip, 1.0))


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


def test_wild_weights_and_flow_stay_inside_the_buffers(kernels):
    cleaning, clip = FusedCleaning(fixed_network(random_cleaner(16, scale=50), []), 70, 40), frames(70, 40, "rgb")
    for flow in (1e30, -1e30, 240):
        assert clean(cleaning, clip, 1.0, most_flow=flow).shape == (3, 40, 70, 3)
