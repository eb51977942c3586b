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
from uw_restore_training.networks.cleaner import CleanerNetwork
from uw_restore_training.recipe import Recipe

_UNBOUNDED = 0.5


class CleanerTraining(Method[CleanerNetwork]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        settings = recipe.cleaning
        if not settings.photos:
            raise RestoreError("This recipe needs images that it does not name. Set cleaning.photos.")
        super().__init__(_starting_network(recipe), recipe, data, accelerator)
        photos = [data.root / folder for folder in settings.photos]
        store = ClipStore(photos, recipe.seed, Path(settings.store).expanduser())
        self._playback = Playback(store, settings.clips, recipe.data.batch_size, data.device)
        self._shown: list[Tensor] = []

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        settings, device = self.recipe.cleaning, self.data.device.type
        with torch.autocast(device, enabled=False):  # bfloat16 is too coarse for a pixel.
            frames = self._playback.next()
            measures = frames.measures()
        answer = self.student(measures)
        with torch.autocast(device, enabled=False):
            cleaned, judge = frames.filtered(answer.float()), Judge(frames, settings)
            shown = frames.bounded(cleaned.picture)
            # No gradient comes from what the bounds put back, nor from the frames to come. So the picture before the
            # bounds, and the past that those frames get, are judged by themselves.
            others = {"unbounded": (_UNBOUNDED, cleaned.picture), "past": (settings.past, cleaned.mixed)}
            terms = judge(shown)
            for name, (weight, picture) in others.items():
                terms[name] = weight * torch.stack([*judge(picture).values()]).sum()
        self._playback.remember(cleaned)
        self._shown = [frames.now[0], shown[0].detach(), judge.target[0]]
        return terms

    def state(self) -> dict[str, Tensor]:
        return {f"playback.{name}": tensor for name, tensor in self._playback.state().items()}

    def samples(self) -> Tensor:
        return torch.cat(self._shown, 1)[:, None].clamp(0, 255) / 255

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
