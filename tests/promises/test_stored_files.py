"""What users stored with a release opens, whole, and gives the same results."""

import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from accelerate.state import AcceleratorState
from PIL import Image
from typer.testing import CliRunner

from uw_restore_core import Lock, Restorer
from uw_restore_core.backends.model import load_model
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.settings import Settings
from uw_restore_tools.batches.origin import read_origin
from uw_restore_tools.cli import app
from uw_restore_tools.relay.saved_settings import read_settings
from uw_restore_training import loop
from uw_restore_training.cleaning.model_file import load_cleaner
from uw_restore_training.export import load_network
from uw_restore_training.networks.diffusion import DiffusionPrior
from uw_restore_training.recipe import load_recipe
from uw_restore_training.scorers import load_scorer
from uw_restore_training.tensor_file import load_tensors

from .conftest import RELEASES
from .record import (
    CHECKPOINT_STEP,
    OWN_MODEL,
    REPORTS,
    RUNS,
    SAVED_LOOK,
    STILLS,
    as_the_model_says,
    write_training_data,
)

CPU = torch.device("cpu")


def releases_with(name):
    having = [path for path in RELEASES if (path / name).exists()]
    assert having
    return pytest.mark.parametrize("release", having, ids=lambda path: path.name, indirect=True)


WITH_RECORDS = releases_with("results.tar.xz")


def as_batch(frame):
    return torch.from_numpy(frame).permute(2, 0, 1)[None] / 255


def holds(now, then):
    return all(holds(now[key], value) for key, value in then.items()) if isinstance(then, dict) else now == then


@pytest.mark.parametrize("name", ["retinex", "aimnet"])
def test_a_model_restores_alike_and_can_be_trained_on(release, name):
    frame, then = release.results["frame"], release.results[name].astype(int)
    assert np.abs(as_the_model_says(f"{name}.onnx", frame) - then).max() <= 1
    rebuilt = load_network(f"{name}.onnx").restore(as_batch(frame))[0].permute(1, 2, 0).detach().numpy()
    assert np.abs(255 * rebuilt - then).mean() < 1


def test_a_ranker_and_a_prior_give_the_same_numbers(release):
    batch = as_batch(release.results["frame"])
    assert np.allclose(load_scorer("ranker.safetensors", CPU)(batch), release.results["ranker"], atol=1e-5)
    denoiser = DiffusionPrior.load(Path("prior.safetensors"), CPU).denoiser
    velocity = denoiser(batch[..., :8, :8], torch.tensor([500]), batch[..., 8:16, :8])
    assert np.allclose(velocity, release.results["prior"], rtol=1e-3, atol=1e-6)


def test_recipes_mean_what_they_meant(release):
    for name, then in json.loads(Path("recipes.json").read_bytes()).items():
        assert holds(load_recipe(f"recipes/{name}").model_dump(mode="json"), then), name


@pytest.mark.parametrize("upgraded", [False, True], ids=["same start", "start replaced by today's model"])
def test_a_checkpoint_resumes_with_its_bank_and_ends_as_it_would_have(release, upgraded):
    if upgraded:
        Path("retinex.onnx").write_bytes(load_model("retinex").content)
    AcceleratorState._reset_state(reset_partial_state=True)
    write_training_data(Path())
    saved, metadata = load_tensors(Path("checkpoint.safetensors"), "checkpoint")
    assert int(metadata["step"]) == CHECKPOINT_STEP and saved["bank.scores"].isfinite().any()
    finished = loop.train(load_recipe("recipe.yaml"), Path(), Path())
    assert (load_tensors(Path("checkpoint.safetensors"), "checkpoint")[0]["bank.scores"] >= saved["bank.scores"]).all()
    assert json.loads(load_model(finished).metadata["recipe"])["network"]["start_from"] == "retinex.onnx"
    restored = as_the_model_says(finished, release.results["frame"])
    assert np.abs(restored - release.results["finished_run"].astype(int)).max() <= 1


def test_lock_files_give_the_same_picture_and_are_not_rewritten(release):
    Image.fromarray(release.results["frame"]).save("frame.png")
    for path in [Path(f"{name}.json") for name in release.results if name.startswith("lock")]:
        stored, result = path.read_bytes(), f"{path.stem}.png"
        assert CliRunner().invoke(app, ["enhance", "frame.png", result, "--lock", str(path)]).exit_code == 0
        then = release.results[path.stem].astype(int)
        not_highlights = np.maximum(then, release.results["frame"]).max(axis=2) <= 224
        assert not_highlights.mean() > 0.8 and np.abs(np.array(Image.open(result)) - then)[not_highlights].max() <= 1
        assert path.read_bytes() == stored
        Lock.read(path).write("again.json")
        assert json.loads(Path("again.json").read_bytes()) == json.loads(stored)


def test_parameter_files_are_taken_whole(release):
    for path in {Path("parameters_enhance.yaml"), *Path().glob("parameters_*.yaml")}:
        values = yaml.safe_load(path.read_bytes())["/**"]["ros__parameters"]
        assert asdict(Settings().updated(values)).items() >= values.items()


@WITH_RECORDS
def test_origin_records_are_read_whole_and_their_results_count_as_done(release):
    origins = json.loads(Path("origins.json").read_bytes())
    for result, then in origins.items():
        assert holds(asdict(read_origin(Path(result))), then)
    for name, arguments in RUNS.items():
        count = sum(result.startswith(f"results/{name}/") for result in origins)
        said = CliRunner().invoke(app, [*arguments, *OWN_MODEL], catch_exceptions=False).output
        assert f"0 restored, {count} skipped" in said and "do not say" not in said


def layout_of(report):
    """Every key with those above it, and the format's version."""
    if isinstance(report, list):
        return set().union(*map(layout_of, report))
    items = report.items() if isinstance(report, dict) else ()
    keys = {(key, value) if key == "format_version" else (key,) for key, value in items}
    return keys | {(key, *below) for key, value in items for below in layout_of(value)}


@WITH_RECORDS
@pytest.mark.parametrize("name", REPORTS)
def test_a_reader_of_a_report_finds_its_keys_in_todays(release, name):
    then = json.loads(Path(name).read_bytes())
    Path(name).unlink()
    write_training_data(Path())
    package, *arguments = REPORTS[name]
    assert CliRunner().invoke(import_module(f"{package}.cli").app, arguments, catch_exceptions=False).exit_code == 0
    assert layout_of(json.loads(Path(name).read_bytes())) >= layout_of(then)


@releases_with("cleaner.onnx.xz")
def test_a_cleaner_still_cleans_and_can_be_trained_on(release):
    clean, random = render_scene(192, 128), np.random.default_rng(0)
    stream = Restorer("retinex", "onnxruntime", strength=0, denoise=1, cleaner="cleaner.onnx").stream()
    for _ in range(6):
        noisy = (clean + random.normal(0, 6, clean.shape)).round().clip(0, 255).astype(np.uint8)
        cleaned = stream(noisy)
    assert cv2.PSNR(cleaned, clean) > cv2.PSNR(noisy, clean) + 4
    assert all(weight.isfinite().all() for weight in load_cleaner("cleaner.onnx").parameters())


@releases_with("relay.json")
def test_the_relays_settings_are_read_whole(release):
    assert read_settings(Path("relay.json")) == SAVED_LOOK


@releases_with("relay.json")
def test_stills_that_a_list_names_count_as_done(release):
    before = {path: path.read_bytes() for path in Path("stills").rglob("*") if path.is_file()}
    assert sum(path.name.endswith(".stills.txt") for path in before) == 2
    result = CliRunner().invoke(app, [*STILLS, *OWN_MODEL], catch_exceptions=False)
    assert result.exit_code == 0 and "2 skipped" in result.output
    assert {path: path.read_bytes() for path in Path("stills").rglob("*") if path.is_file()} == before
