"""Train a cleaner, which removes noise, blocks and marine snow from full-size frames."""

from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training.cleaning.losses import contrast_lost, decibels, harm, wanted
from uw_restore_training.cleaning.model_file import export_cleaner, load_cleaner
from uw_restore_training.cleaning.playback import Playback
from uw_restore_training.cleaning.store import ClipStore
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.methods.base import Method
from uw_restore_training.networks.cleaner import CleanerNetwork, Planes, to_rgb
from uw_restore_training.recipe import Recipe


class CleanerTraining(Method[CleanerNetwork]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        settings = recipe.cleaning
        if not settings.photos:
            raise RestoreError("This recipe needs images that it does not name. Set cleaning.photos.")
        if recipe.optimiser.cuda_graph:
            raise RestoreError("A cleaner's batches are put together on the CPU. Set optimiser.cuda_graph=false.")
        super().__init__(_starting_network(recipe), recipe, data, accelerator)
        photos = [data.root / folder for folder in settings.photos]
        store = ClipStore(photos, recipe.seed, Path(settings.store).expanduser())
        self._playback = Playback(store, settings.clips, recipe.data.batch_size, data.device)
        self._shown: list[Planes] = []

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        settings, picture = self.recipe.cleaning, self._playback.choose(float(progress))
        terms: dict[str, Tensor] = {}
        for _ in range(settings.frames):
            frames = self._playback.next()
            picture = self.student(frames.now, picture, frames.flow, frames.has_history, frames.snow)
            target = wanted(frames, settings.caution)
            for name, term in (
                ("decibels", decibels(picture, target, frames, settings)),
                ("contrast", settings.contrast * contrast_lost(picture[0], frames)),
                ("harm", settings.harm * harm(picture, frames.now, target)),
            ):
                terms[name] = terms.get(name, 0) + term / settings.frames
        self._playback.remember(picture)
        self._shown = [frames.now, (picture[0].detach(), picture[1].detach()), target]
        return terms

    def state(self) -> dict[str, Tensor]:
        return {f"playback.{name}": tensor for name, tensor in self._playback.state().items()}

    def samples(self) -> Tensor:
        return torch.cat([to_rgb(*row) for row in self._shown], 2).clamp(0, 255) / 255

    def save(self, path: Path) -> None:
        export_cleaner(self.teacher, self.recipe, self.recipe.optimiser.steps, path)


def _starting_network(recipe: Recipe) -> CleanerNetwork:
    network = CleanerNetwork(recipe.cleaning)
    if start := recipe.network.start_from:
        weights, own = load_cleaner(start).state_dict(), network.state_dict()
        if any(name not in own or own[name].shape != tensor.shape for name, tensor in weights.items()):
            raise RestoreError(
                f"The cleaner {start} does not fit this recipe. Keep its cleaning.widths, and at least its layers."
            )
        network.load_state_dict(own | weights)
    return network
