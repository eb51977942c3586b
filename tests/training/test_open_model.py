"""Nothing that forbids commercial use may enter an open model, and terms go with a model into all that it teaches."""

import json
from pathlib import Path

import pytest
import torch

from uw_restore_core import RestoreError
from uw_restore_core.backends.model import default_model, load_model
from uw_restore_core.backends.terms import terms_of
from uw_restore_training import loop
from uw_restore_training.recipe import Recipe, load_recipe
from uw_restore_training.scorers import ranker_path
from uw_restore_training.stages import plan_runs
from uw_restore_training.tensor_file import load_tensors
from uw_restore_training.terms import terms_of_recipe

OPEN_FILES = {
    "open": lambda: load_model("open").metadata,
    "open_aimnet": lambda: load_model("open-aimnet").metadata,
    "open_ranker": lambda: load_tensors(ranker_path("open-ranker"), "ranker")[1],
}


def restricted_inputs(recipe):
    data = recipe.data
    folders = [*(pair.path for pair in data.pairs), *data.unlabeled, *data.air, *data.validation, data.scenes]
    folders += [*recipe.distillation.images, *recipe.distillation.lamp_lit]
    found = [folder for folder in folders if folder and Path(folder).parts[0] != "open"]
    found += [each for each in (recipe.network.start_from, recipe.distillation.teacher, recipe.prior.vae) if each]
    found += [recipe.retidiff.prior] if recipe.retidiff.prior else []
    semi = recipe.semi_uir if recipe.method == "semi_uir" else None
    if recipe.supervised.perceptual or (semi and semi.contrastive and semi.features.name != "scorer"):
        found.append("ImageNet's features")
    if semi and semi.scorer not in ("uciqe", "uiqm"):
        found.append(semi.scorer)
    return found


def restricted_in_any_stage(name):
    runs = plan_runs(name, Path("runs")).values()
    checked_here = ("runs", "open", "open-ranker")
    return [found for recipe in runs for found in restricted_inputs(recipe) if Path(found).parts[0] not in checked_here]


@pytest.mark.parametrize("name", OPEN_FILES)
def test_its_recipe_uses_open_images_alone_and_is_what_the_shipped_file_was_made_by(name):
    assert restricted_in_any_stage(name) == []
    metadata = OPEN_FILES[name]()
    *_, last = plan_runs(name, Path("runs", name)).values()
    assert Recipe.model_validate_json(metadata["recipe"]) == last
    assert terms_of(metadata) == "commercial"


@pytest.mark.parametrize("gpu", [False, True])
def test_a_company_may_use_the_default(gpu):
    assert load_model(default_model(gpu)).terms == "commercial"


def test_a_recipes_terms_do_not_pass_to_other_images():
    assert load_recipe("open", ["data.batch_size=4"]).terms == "commercial"
    assert load_recipe("open", ["data.scenes=mine"]).terms == "unknown"
    assert load_recipe("open", ["terms=commercial", "data.unlabeled=[mine]"]).terms == "commercial"


@pytest.mark.parametrize("name", ["retinex", "aimnet", "prior", "retidiff_paper", "adapt"])
def test_the_check_finds_what_other_recipes_use(name):
    assert restricted_in_any_stage(name)


@pytest.mark.parametrize(
    ("settings", "terms"),
    [
        ([], "commercial"),
        (["terms=unknown"], "unknown"),
        (["network.start_from=open"], "commercial"),
        (["network.start_from=retinex"], "non-commercial"),
        (["distillation.teacher=aimnet"], "non-commercial"),
        (["distillation.teacher=semi_uir.safetensors"], "non-commercial"),
        (["data.pairs=[{path: uieb/train}]"], "non-commercial"),
        (["supervised.perceptual=0.1"], "non-commercial"),
        (["method=semi_uir", "semi_uir.contrastive=0"], "non-commercial"),
        (["method=semi_uir", "semi_uir.scorer=open-ranker"], "non-commercial"),
        (["method=semi_uir", "semi_uir={scorer: open-ranker, features: {name: scorer}}"], "commercial"),
        (["method=semi_uir", "semi_uir={scorer: uciqe, contrastive: 0}"], "commercial"),
        (["method=semi_uir", "semi_uir={scorer: musiq, contrastive: 0}"], "non-commercial"),
    ],
)
def test_a_result_has_the_narrowest_terms_of_all_that_it_learns_from(recipe, settings, terms):
    assert terms_of_recipe(recipe("terms=commercial", *settings)) == terms


@pytest.mark.parametrize(
    ("start", "terms"), [("open", "commercial"), ("retinex", "non-commercial"), ("my.onnx", "unknown")]
)
def test_a_model_that_an_earlier_release_adapted_has_the_terms_of_its_start(start, terms):
    recipe = Recipe(method="semi_uir", network={"start_from": start}, data={"pairs": [{"path": "anchor"}]})
    assert terms_of({"recipe": recipe.model_dump_json(exclude={"terms"})}) == terms


def test_a_ranker_lends_its_features_and_a_formula_cannot(recipe, data, tmp_path):
    settings = ["method=semi_uir", "terms=commercial", "optimiser.steps=2"]
    lent = recipe(*settings, "semi_uir={scorer: open-ranker, features: {name: scorer}, bank: false}")
    assert loop.build_method(lent, data).losses(torch.ones(()))["unsupervised/contrastive"] > 0
    assert load_model(loop.train(lent, data, tmp_path)).terms == "commercial"
    with pytest.raises(RestoreError, match="has no features"):
        loop.build_method(recipe(*settings, "semi_uir={scorer: uciqe, features: {name: scorer}}"), data)


def test_adapting_it_again_and_again_keeps_it_open(command, data, tmp_path):
    start = "open"
    for output in (tmp_path / "once.onnx", tmp_path / "twice.onnx"):
        command("adapt", data / "unlabeled", "--model", start, "--output", output, "--set", "optimiser.steps=2")
        settings = json.loads(load_model(output).metadata["recipe"])["semi_uir"]
        assert (settings["scorer"], settings["contrastive"], load_model(output).terms) == (
            "open-ranker",
            0,
            "commercial",
        )
        start = output
