"""Nothing that forbids commercial use may enter `open`, or a model adapted from it."""

import json
from pathlib import Path

import pytest

from uw_restore_core.backends.model import load_model
from uw_restore_training.recipe import Recipe, load_recipe
from uw_restore_training.stages import plan_runs


def restricted_inputs(recipe):
    data = recipe.data
    folders = [*(pair.path for pair in data.pairs), *data.unlabeled, *data.air, *data.validation, data.scenes]
    folders += [*recipe.distillation.images, *recipe.distillation.lamp_lit]
    found = [folder for folder in folders if folder and not folder.startswith("open/")]
    found += [each for each in (recipe.network.start_from, recipe.distillation.teacher, recipe.prior.vae) if each]
    found += [recipe.retidiff.prior] if recipe.retidiff.prior else []
    if recipe.supervised.perceptual or (recipe.method == "semi_uir" and recipe.semi_uir.contrastive):
        found.append("ImageNet's features")
    if recipe.method == "semi_uir" and recipe.semi_uir.bank and recipe.semi_uir.scorer not in ("uciqe", "uiqm"):
        found.append(recipe.semi_uir.scorer)
    return found


def restricted_in_any_stage(name):
    runs = plan_runs(name, Path("runs")).values()
    return [found for recipe in runs for found in restricted_inputs(recipe) if Path(found).parts[0] != "runs"]


def test_its_recipe_uses_open_images_alone_and_is_what_the_shipped_file_was_made_by():
    assert restricted_in_any_stage("open") == []
    made_by = Recipe.model_validate_json(load_model("open").metadata["recipe"])
    assert made_by == load_recipe("open", [f"retidiff.prior={made_by.retidiff.prior}"])


@pytest.mark.parametrize("name", ["retinex", "aimnet", "prior", "retidiff_paper", "adapt"])
def test_the_check_finds_what_other_recipes_use(name):
    assert restricted_in_any_stage(name)


def test_adapting_it_again_and_again_never_loads_the_ranker(command, data, tmp_path, monkeypatch):
    monkeypatch.setattr("uw_restore_training.scorers.SHIPPED_RANKER", tmp_path / "absent.safetensors")
    start = "open"
    for output in (tmp_path / "once.onnx", tmp_path / "twice.onnx"):
        command("adapt", data / "unlabeled", "--model", start, "--output", output, "--set", "optimiser.steps=2")
        settings = json.loads(load_model(output).metadata["recipe"])["semi_uir"]
        assert (settings["scorer"], settings["contrastive"]) == ("uciqe", 0)
        start = output
