"""RetiDiff, stage one: train the Diffusion Transformer on synthetic underwater and clean scenes."""

from pathlib import Path

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor

from uw_restore_training.data.sampler import Sampler
from uw_restore_training.methods.base import Method
from uw_restore_training.networks.diffusion import TIMESTEPS, Denoiser, DiffusionPrior
from uw_restore_training.recipe import Recipe
from uw_restore_training.tensor_file import save_tensors


class PriorTraining(Method[Denoiser]):
    def __init__(self, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        self._prior = DiffusionPrior(recipe.prior, data.device)
        super().__init__(self._prior.denoiser, recipe, data, accelerator)

    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        space, scheduler = self._prior.space, self._prior.scheduler
        underwater, clean = self.data.synthetic_batch(self.recipe.data.batch_size, self.recipe.prior.size)
        latents = space.encode(clean)
        noise = torch.randn_like(latents)
        timesteps = torch.randint(TIMESTEPS, (len(latents),), device=latents.device)
        predicted = self.student(scheduler.add_noise(latents, noise, timesteps), timesteps, space.encode(underwater))
        return {"denoising": F.mse_loss(predicted, scheduler.get_velocity(latents, noise, timesteps))}

    def samples(self) -> Tensor:
        underwater, clean = self.data.synthetic_batch(6, self.recipe.prior.size)
        return torch.cat([underwater, self._prior.sample(underwater, self.teacher), clean], 2)

    def save(self, path: Path) -> None:
        save_tensors(path, "prior", self.teacher.state_dict(), recipe=self.recipe.model_dump_json(), terms=self.terms)
