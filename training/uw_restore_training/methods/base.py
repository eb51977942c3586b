"""What the training loop needs from a method."""

import copy
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

from accelerate import Accelerator
from torch import Tensor, nn

from uw_restore_core.backends.terms import UNKNOWN
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.recipe import Recipe

Network = TypeVar("Network", bound=nn.Module)


class Method(ABC, Generic[Network]):
    """A student that the optimiser moves, and a teacher that is its moving average. The teacher is the result."""

    terms = UNKNOWN
    """Of the result."""

    def __init__(self, student: Network, recipe: Recipe, data: Sampler, accelerator: Accelerator) -> None:
        self.recipe, self.data, self.accelerator = recipe, data, accelerator
        self.student = student.to(accelerator.device)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)

    @abstractmethod
    def losses(self, progress: Tensor) -> dict[str, Tensor]:
        """The weighted terms of one step on a fresh batch. ``progress`` runs from 0 to 1."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write the result."""

    def state(self) -> dict[str, Tensor]:
        """Further tensors to checkpoint. Resuming writes into them."""
        return {}

    def scores(self) -> dict[str, float]:
        return {}

    def samples(self) -> Tensor | None:
        """Inputs above their results, to look at."""
        return None
