import json
from pathlib import Path

import onnx
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.backends.cleaner_file import load_cleaner
from uw_restore_core.backends.model import load_model
from uw_restore_training.recipe import Recipe, load_recipe
from uw_restore_training.stages import plan_runs


@pytest.mark.parametrize("name", ["aimnet", "retinex", "open", "open_ranker", "ranker"])
def test_each_shipped_model_is_made_from_data_alone(name):
    made = {None}
    for folder, recipe in plan_runs(name, Path("run")).items():
        scorer = recipe.semi_uir.scorer if recipe.method == "semi_uir" else None
        assert {recipe.network.start_from, recipe.distillation.teacher, recipe.retidiff.prior, scorer} <= made
        made.add(str(folder / recipe.result))
    assert folder == Path("run")


@pytest.mark.parametrize("size", ["cpu", "gpu"])
def test_a_cleaners_recipe_goes_on_from_the_shipped_one_or_from_data_alone(size):
    for overrides, start in (([], size), (["network.start_from=null"], None)):
        (recipe,) = plan_runs(f"cleaner_{size}", Path("run"), overrides).values()
        assert recipe.network.start_from == start


@pytest.mark.parametrize("size", ["cpu", "gpu"])
def test_a_shipped_cleaner_was_made_by_its_recipe(size):
    (properties,) = onnx.load_from_string(load_cleaner(size).content).metadata_props
    made_by, recipe = json.loads(properties.value)["trained"]["recipe"], load_recipe(f"cleaner_{size}")
    assert Recipe.model_validate({**made_by, "network": {"start_from": size}}) == recipe


def test_open_aimnet_needs_only_what_is_made_from_data_alone():
    first, second = plan_runs("open_aimnet", Path("run")).values()
    assert (first.network.start_from, second.semi_uir.scorer) == ("open", "open-ranker")


def test_a_recipe_that_several_stages_need_is_trained_once():
    names = [folder.name.partition("_")[2] for folder in plan_runs("aimnet", Path("run"))]
    assert (names.count("ranker"), names.count("teacher"), names.count("retinex")) == (1, 3, 3)


def test_set_changes_the_last_stage_and_set_all_every_one():
    runs = plan_runs("retinex", Path("run"), ["optimiser.steps=2"], ["optimiser.steps=3"]).values()
    assert [recipe.optimiser.steps for recipe in runs] == [2] * 6 + [3]


def test_a_recipe_that_needs_itself_is_refused(tmp_path):
    path = tmp_path / "loop.yaml"
    path.write_text(f"method: supervised\nnetwork:\n  start_from: recipe:{path}\n")
    with pytest.raises(RestoreError, match="needs its own result"):
        plan_runs(str(path), tmp_path)


def test_one_command_runs_stages_of_other_methods_and_precisions(command, data, tmp_path):
    miniature = (data / "recipe.yaml").read_text()
    (tmp_path / "judge.yaml").write_text(miniature.replace("method: supervised", "method: ranker"))
    (tmp_path / "both.yaml").write_text(f"{miniature}---{miniature}---\n")
    last = ["method=semi_uir", f"semi_uir.scorer=recipe:{tmp_path / 'judge.yaml'}", "optimiser.precision=bf16"]
    flags = ["--data", data, "--output", tmp_path, "--set-all", "optimiser.steps=2"]
    command("train", tmp_path / "both.yaml", *flags, *(f"--set={each}" for each in last))
    recipe = Recipe.model_validate_json(load_model(tmp_path / "model.onnx").metadata["recipe"])
    assert Path(recipe.network.start_from) == tmp_path / "stages/1_both/model.onnx"
    assert Path(recipe.semi_uir.scorer) == tmp_path / "stages/2_judge/ranker.safetensors"
