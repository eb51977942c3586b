"""Train a cleaner, which removes noise, blocks and marine snow from full-size frames."""

from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training.cleaning.losses import Judge
from uw_restore_training.cleaning.model_file import export_cleaner, load_cleaner
from uw_restore_training.cleaning.playback import Playback
from uw_restore_training.cleaning.store import ClipStore
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.methods.base import Method
from uw_restore_training.networks.cleaner import CleanerNetwork, Planes, filtered, to_rgb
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
        settings, frames = self.recipe.cleaning, self._playback.next(float(progress))
        answer = self.student(frames.measures)
        with torch.autocast(answer.device.type, enabled=False):  # bfloat16 is too coarse for a pixel.
            cleaned = filtered(frames.now, frames.past, answer.float(), frames.snow)
            judge = Judge(frames, settings)
            # No gradient reaches the frames to come, so the past that they get is judged by itself.
            terms = judge(cleaned.picture) | {
                "past": settings.past * torch.stack([*judge(cleaned.mixed).values()]).sum()
            }
        self._playback.remember(cleaned)
        self._shown = [frames.now, (cleaned.picture[0].detach(), cleaned.picture[1].detach()), judge.target]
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
