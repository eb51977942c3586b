"""Train a cleaner, which removes noise, blocks and marine snow from full-size frames."""

from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training.cleaning.model_file import export_cleaner, load_cleaner
from uw_restore_training.cleaning.playback import Frames, Playback
from uw_restore_training.cleaning.store import ClipStore
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.methods.base import Method
from uw_restore_training.networks.cleaner import CleanerNetwork, Planes, to_rgb
from uw_restore_training.recipe import Recipe

# A tile's mean squared contrast where a thin rope of six levels crosses it. Fainter things count less.
_FAINTEST = 1.5
# Snow that is let through scatters the measure both ways, so a cut at zero would count only its losses.
_OVERSHOOT = 0.1


class CleanerTraining(Method[CleanerNetwork]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        settings = recipe.cleaning
        if not settings.photos:
            raise RestoreError("This recipe needs images that it does not name. Set cleaning.photos.")
        if recipe.optimiser.cuda_graph:
            raise RestoreError("A cleaner's batches are put together on the CPU. Set optimiser.cuda_graph=false.")
        super().__init__(_starting_network(recipe), recipe, data, accelerator)
        store = ClipStore([data.root / folder for folder in settings.photos], recipe.seed, Path(settings.store))
        self._playback = Playback(store, settings.clips, recipe.data.batch_size, data.device)
        self._last: Frames | None = None

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        frames = self._last = self._playback.next(float(progress))
        cleaned = _cleaned(self.student, frames)
        self._playback.remember(cleaned)
        contrast = self.recipe.cleaning.contrast * _contrast_lost(cleaned[0], frames)
        return {"decibels": self._decibels(cleaned, frames), "contrast": contrast}

    def state(self) -> dict[str, Tensor]:
        return {f"playback.{name}": tensor for name, tensor in self._playback.state().items()}

    def samples(self) -> Tensor | None:
        if (frames := self._last) is None:
            return None
        rows = frames.now, _cleaned(self.teacher, frames), frames.truth
        return torch.cat([to_rgb(*row) for row in rows], 2).clamp(0, 255) / 255

    def save(self, path: Path) -> None:
        export_cleaner(self.teacher, self.recipe, self.recipe.optimiser.steps, path)

    def _decibels(self, picture: Planes, frames: Frames) -> Tensor:
        """Error over whole frames, and over tiles, because restoring stretches flat places most."""
        settings, squares = self.recipe.cleaning, []
        for plane, truth in zip(picture, frames.truth, strict=True):
            error = plane - truth
            edges = F.pad(error.diff(dim=-1) ** 2, (0, 1)) + F.pad(error.diff(dim=-2) ** 2, (0, 0, 0, 1))
            squares.append((error**2 + settings.edges * edges).sum(1, keepdim=True))
        weighted = (F.avg_pool2d(squares[0], 2) + squares[1]) * (1 + settings.precious * frames.precious)
        tiles = F.avg_pool2d(weighted, 16).flatten(1) + settings.floor
        return 10 * torch.lerp(tiles.mean(1).log10().mean(), tiles.log10().mean(), settings.tiles)


def _cleaned(network: CleanerNetwork, frames: Frames) -> Planes:
    return network(frames.now, frames.before, frames.flow, frames.has_history, frames.snow)


def _contrast_lost(luma: Tensor, frames: Frames) -> Tensor:
    """The share of their contrast that precious things lose, by tile.

    The least error comes from erasing whatever is in doubt, and a faint rope in snow always is. This term counts
    such a rope as much as a bright one.
    """
    truth = F.avg_pool2d(frames.truth[0], 2)
    pattern = frames.precious * _local(truth)
    lost = F.avg_pool2d((truth - F.avg_pool2d(luma, 2)) * _local(pattern), 32)
    return (lost / (F.avg_pool2d(pattern * _local(truth), 32) + _FAINTEST)).clamp(min=-_OVERSHOOT).mean()


def _local(plane: Tensor) -> Tensor:
    """The difference from the surroundings."""
    across = F.avg_pool2d(plane, (1, 13), 1, (0, 6), count_include_pad=False)
    return plane - F.avg_pool2d(across, (13, 1), 1, (6, 0), count_include_pad=False)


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
