import re
from pathlib import Path

import pytest

from uw_restore_core import RestoreError
from uw_restore_training.recipe import SHIPPED_RECIPES, Recipe, load_recipe, load_stages, setting_names

CLEAN = "method: supervised\noptimiser:\n  learning_rate: 0.0002\n  steps: 500\n"


def load(tmp_path, content, *overrides):
    (tmp_path / "recipe.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_recipe(str(tmp_path / "recipe.yaml"), overrides)


@pytest.mark.parametrize("name", [path.stem for path in sorted(SHIPPED_RECIPES.glob("*.yaml"))])
def test_shipped_recipes_load_and_never_train_on_val(name):
    for stage in load_stages(name):
        data, taught = stage.data, stage.distillation
        folders = [*(pair.path for pair in data.pairs), *data.unlabeled, *data.air, data.scenes or ""]
        folders += [*taught.images, *taught.lamp_lit, *stage.cleaning.photos]
        assert not [folder for folder in folders if {"val", "close"} & set(Path(folder).parts)]


def test_a_recipe_comes_back_from_a_checkpoints_text_as_it_was():
    recipe = Recipe(method="supervised")
    assert Recipe.model_validate_json(recipe.model_dump_json()) == recipe


def test_the_manual_lists_every_setting_under_its_section():
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text("utf-8")
    table = manual.partition("| Section | Key |")[2].partition("\n\n")[0]
    listed, section = set(), []
    for row in table.splitlines()[2:]:
        first, keys = (re.findall(r"`([\w.]+)`", cell) for cell in row.split("|")[1:3])
        section = first or section
        listed |= {".".join([*section, key]) for key in keys}
    names = setting_names()
    assert listed == {name for name in names if not any(other.startswith(f"{name}.") for other in names)}


@pytest.mark.parametrize(
    "content",
    [CLEAN.replace("\n", "\r\n"), CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("0.0002", "2e-4")],
)
def test_a_file_as_editors_save_it_reads_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (CLEAN.replace("learning_rate", "lerning_rate"), "did you mean 'optimiser.learning_rate'"),
        (CLEAN.replace("optimiser", "optimizer"), "did you mean 'optimiser'"),
        (CLEAN + "batch_size: 3\n", "did you mean 'data.batch_size'"),
        (CLEAN + "data: {pairs: [{path: a, wieght: 2}]}\n", "did you mean 'data.pairs.weight'"),
        (CLEAN + "optimiser: {ema: 0.9}\n", "appears twice"),
        (CLEAN.replace("500", "-5"), "'optimiser.steps' is -5"),
        (CLEAN.replace("0.0002", "0,0002"), "'optimiser.learning_rate' is '0,0002'"),
        (CLEAN.replace("  steps", "\tsteps"), "line 4"),
        (CLEAN + "network: {working_size: 64, map_size: 64}\n", "map_size must divide 32"),
        (CLEAN + "version: 2\n", "Upgrade"),
        (CLEAN + "seed: !!python/object/apply:os.getpid []\n", "not valid YAML"),
        (CLEAN.replace("learning_rate", "lr"), "did you mean 'optimiser.learning_rate'"),
        (CLEAN + "data: {pairs: [uieb/train]}\n", "write it like {path: "),
        (CLEAN + "supervised: {features: vgg16}\n", "write it like {name: "),
        ("seed: 1\n", "'method' is missing"),
        ("", "holds no"),
    ],
)
def test_a_fault_is_named(tmp_path, content, complaint):
    with pytest.raises(RestoreError, match=complaint):
        load(tmp_path, content)


def test_overrides_apply_and_are_checked(tmp_path):
    recipe = load(tmp_path, CLEAN, "optimiser.steps=7", "data.unlabeled=[a, 2024]")
    assert (recipe.optimiser.steps, recipe.optimiser.learning_rate, recipe.data.unlabeled) == (7, 2e-4, ["a", "2024"])
    for override in ("optimiser.steps", "method.steps=1"):
        with pytest.raises(RestoreError, match="does not name a setting"):
            load(tmp_path, CLEAN, override)


def test_values_mean_what_was_typed(tmp_path):
    folders = ["2024_06_01", "2024-06-01", "2024-13-45", "01", "010", "1.10", "12:30", "0x1F", "no", "7"]
    overrides = [f"data.unlabeled=[{', '.join(folders)}]", "optimiser.steps=0500", "distillation.teacher=none"]
    recipe = load(tmp_path, CLEAN + "data: {scenes: ~/nyu}\naugment: {rotate: yes}\n", *overrides)
    assert (recipe.data.unlabeled, recipe.data.scenes) == (folders, str(Path.home() / "nyu"))
    assert (recipe.optimiser.steps, recipe.distillation.teacher, recipe.augment.rotate) == (500, None, True)


def test_a_section_may_have_all_its_keys_commented_out(tmp_path):
    content = CLEAN + "augment:\n  # water: 0.2\n"
    assert load(tmp_path, content) == load(tmp_path, CLEAN)
    assert load(tmp_path, content, "augment.water=0.1").augment.water == 0.1
