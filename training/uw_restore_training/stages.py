"""The runs that a recipe takes: those of the recipes that it names, then its own stages, each from the one before."""

from collections.abc import Sequence
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_training.recipe import Recipe, load_stages

_PREFIX = "recipe:"
# The settings that name something trained.
_TRAINED = (("network", "start_from"), ("distillation", "teacher"), ("semi_uir", "scorer"), ("retidiff", "prior"))


def plan_runs(name: str, output: Path, for_all: Sequence[str] = (), for_last: Sequence[str] = ()) -> dict[Path, Recipe]:
    """Each run's folder and recipe, in order. The last is in ``output``, and the others in ``output/stages``."""
    runs: dict[Path, Recipe] = {}
    results: dict[str, str] = {}

    def add(name: str, needed_by: tuple[str, ...]) -> str:
        if name in needed_by:
            raise RestoreError(f"Recipe {name} needs its own result. Remove {_PREFIX}{name} from {needed_by[-1]}.")
        if name in results:
            return results[name]
        stages, before = load_stages(name, for_all, () if needed_by else for_last), None
        for number, stage in enumerate(stages, 1):
            if before and stage.network.start_from is None:
                stage = _with(stage, "network", "start_from", before)
            for section, key in _TRAINED:
                if (value := getattr(getattr(stage, section), key) or "").startswith(_PREFIX):
                    stage = _with(stage, section, key, add(value.removeprefix(_PREFIX), (*needed_by, name)))
            folder = output / "stages" / f"{len(runs) + 1}_{Path(name).stem}"
            if number == len(stages) and not needed_by:
                folder = output
            runs[folder] = stage
            before = results[name] = str(folder / stage.result)
        return results[name]

    add(name, ())
    return runs


def _with(recipe: Recipe, section: str, key: str, value: str) -> Recipe:
    return recipe.model_copy(update={section: getattr(recipe, section).model_copy(update={key: value})})
