"""Train the bank's scorer: of two renditions of a scene, the one nearer the reference should score higher."""

from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from uw_restore_training.data.augment import chance, jitter_colour, uniform
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.methods.base import Method
from uw_restore_training.networks.ranker import Ranker
from uw_restore_training.recipe import Recipe
from uw_restore_training.tensor_file import save_tensors

_RENDITIONS = 6


class Ranking(Method[Ranker]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        super().__init__(Ranker(), recipe, data, accelerator)

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        batch = self.data.labelled_batch()
        inputs = batch.thumbnail.repeat_interleave(_RENDITIONS, 0)
        references = batch.reference_thumbnail.repeat_interleave(_RENDITIONS, 0)
        # Overshoot and false colour are among the renditions, or the bank would reward ever more contrast and red.
        share = torch.where(chance(inputs, 0.2), uniform(inputs, -0.8, -0.3), uniform(inputs, 0, 1))
        renditions = torch.lerp(references, inputs, share).clamp(0, 1)
        renditions = torch.where(chance(inputs, 0.15), jitter_colour(renditions, 0.5), renditions)

        errors = (renditions - references).square().mean((1, 2, 3)).sqrt().reshape(-1, _RENDITIONS)
        scores = self.student(renditions).reshape(-1, _RENDITIONS)
        first_is_better = (errors[:, :, None] < errors[:, None, :]).float()
        penalties = F.softplus(scores[:, None, :] - scores[:, :, None])
        return {"ranking": (first_is_better * penalties).sum() / first_is_better.sum().clamp(min=1)}

    def save(self, path: Path) -> None:
        save_tensors(path, "ranker", self.teacher.state_dict(), recipe=self.recipe.model_dump_json(), terms=self.terms)
