"""The one training loop: devices and processes, resuming, progress and logs."""

import importlib
import math
import time
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import make_grid

from uw_restore_core.backends.terms import terms_of
from uw_restore_core.errors import RestoreError
from uw_restore_training.cleaning.model_file import export_cleaner
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.export import export_model
from uw_restore_training.methods.base import Method
from uw_restore_training.networks import ARCHITECTURES, revision_of
from uw_restore_training.networks.cleaner import CleanerNetwork
from uw_restore_training.recipe import Recipe
from uw_restore_training.stepper import Stepper
from uw_restore_training.tensor_file import load_tensors, save_tensors
from uw_restore_training.terms import terms_of_recipe

CHECKPOINT = "checkpoint.safetensors"
# Imported on demand: diffusers takes seconds to load.
_METHODS = {
    "supervised": ("supervised", "Supervised"),
    "semi_uir": ("semi_uir", "SemiUir"),
    "prior": ("prior", "PriorTraining"),
    "retidiff": ("retidiff", "RetiDiff"),
    "ranker": ("ranking", "Ranking"),
    "cleaning": ("cleaning", "CleanerTraining"),
}
_CURVE_POINTS, _REVIEWS = 200, 10


def build_method(recipe: Recipe, data_root: Path) -> Method[Any]:
    accelerator = Accelerator(cpu=not torch.cuda.is_available())  # Else several CPU processes would not join up.
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(recipe.seed)  # Every process starts from the same weights.
    module, name = _METHODS[recipe.method]
    kind = getattr(importlib.import_module(f"uw_restore_training.methods.{module}"), name)
    return kind(recipe, Sampler(recipe, data_root, accelerator.device), accelerator)


def train(recipe: Recipe, data_root: Path, folder: Path, checkpoint_seconds: float = 60) -> Path | None:
    """Train, or go on from the checkpoint in ``folder``. The main process returns the result's path."""
    saved, first_step, saved_terms = _read_checkpoint(folder / CHECKPOINT, recipe)
    method = build_method(_as_saved(recipe, saved) if saved else recipe, data_root)
    method.recipe, method.terms = recipe, saved_terms or terms_of_recipe(recipe)
    _ = method.data.validation  # A faulty file should stop the run now, not at the first review.
    stepper = Stepper(method)
    if saved:
        _resume(stepper.state(), saved, folder)

    steps = recipe.optimiser.steps
    if not method.accelerator.is_main_process:
        for step in range(first_step, steps):
            stepper(step)
        method.accelerator.wait_for_everyone()  # The next stage reads the result.
        return None

    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}", markup=False))
    with Progress(*columns) as bar, SummaryWriter(str(folder / "logs"), purge_step=first_step + 1) as log:
        task = bar.add_task(recipe.method, total=steps, completed=first_step, note="")
        last_saved = time.monotonic()
        for done in range(first_step + 1, steps + 1):
            terms = stepper(done - 1)
            bar.advance(task)
            if done % math.ceil(steps / _CURVE_POINTS) == 0:
                for name, term in terms.items():
                    log.add_scalar(name, float(term), done)
                bar.update(task, note=f"loss {float(sum(terms.values())):.4f}")
            review_is_due = done % math.ceil(steps / _REVIEWS) == 0 or done == steps
            if review_is_due and (scores := _review(method, log, done)):
                bar.console.print(f"step {done}: {scores}", markup=False, highlight=False)
            if time.monotonic() - last_saved >= checkpoint_seconds or done == steps:
                _write_checkpoint(folder / CHECKPOINT, stepper.state(), recipe, done, method.terms)
                last_saved = time.monotonic()
    method.save(folder / recipe.result)
    method.accelerator.wait_for_everyone()
    return folder / recipe.result


def export_checkpoint(checkpoint: Path, output: Path) -> None:
    """Export the teacher of a run as it stands, finished or not."""
    tensors, metadata = load_tensors(checkpoint, "checkpoint")
    recipe = Recipe.model_validate_json(metadata["recipe"])
    if recipe.method in ("prior", "ranker"):
        raise RestoreError(f"{checkpoint} is of a {recipe.method}, which is not deployed. Give a restoration run's.")
    if recipe.method == "cleaning":
        cleaner = CleanerNetwork(recipe.cleaning)
        cleaner.load_state_dict({name: tensors[f"teacher.{name}"] for name in cleaner.state_dict()})
        export_cleaner(cleaner, recipe, int(metadata["step"]), output)
        return
    settings = recipe.network
    network = ARCHITECTURES[settings.architecture](settings.working_size, settings.map_size, revision_of(tensors))
    network.load_state_dict({name: tensors[f"teacher.{name}"] for name in network.state_dict()})
    export_model(network, recipe.model_dump_json(), output, terms_of(metadata))


@torch.no_grad()
def _review(method: Method[Any], log: SummaryWriter, step: int) -> str:
    scores, samples = method.scores(), method.samples()
    for name, score in scores.items():
        log.add_scalar(name, score, step)
    if samples is not None:
        log.add_image("samples", make_grid(samples.float()), step)
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())


def _write_checkpoint(path: Path, state: dict[str, Tensor], recipe: Recipe, step: int, terms: str) -> None:
    if not all(tensor.isfinite().all() for name, tensor in state.items() if name.startswith("student.")):
        raise RestoreError(f"Training diverged before step {step}. Lower optimiser.learning_rate, and start afresh.")
    save_tensors(path, "checkpoint", state, recipe=recipe.model_dump_json(), step=str(step), terms=terms)


def _read_checkpoint(path: Path, recipe: Recipe) -> tuple[dict[str, Tensor], int, str | None]:
    """Its tensors, its step, and the terms with which the run began."""
    if not path.exists():
        return {}, 0, None
    tensors, metadata = load_tensors(path, "checkpoint")
    earlier = Recipe.model_validate_json(metadata["recipe"])
    if changed := [name for name, value in recipe if value != getattr(earlier, name)]:
        raise RestoreError(
            f"{path.parent} holds a run whose recipe differs in {', '.join(changed)}. Choose another --output; to "
            "build on that run, export it and set network.start_from."
        )
    return tensors, int(metadata["step"]), terms_of(metadata)


def _as_saved(recipe: Recipe, saved: dict[str, Tensor]) -> Recipe:
    """The checkpoint decides the network: since the run began, an upgrade may have replaced its ``start_from``."""
    network = recipe.network.model_copy(update={"start_from": None, "revision": revision_of(saved)})
    return recipe.model_copy(update={"network": network})


def _resume(state: dict[str, Tensor], saved: dict[str, Tensor], folder: Path) -> None:
    for name, tensor in state.items():
        if saved[name].shape != tensor.shape:
            raise RestoreError(f"The run in {folder} began with other unlabelled images. Choose another --output.")
        tensor.copy_(saved[name])
