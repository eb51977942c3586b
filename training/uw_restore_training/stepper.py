"""One optimisation step: losses, gradients averaged over processes, the update, and the teacher's moving average."""

import math
from typing import Any

import torch
from torch import Tensor

from uw_restore_training.adamp import AdamP, flatten_parameters
from uw_restore_training.methods.base import Method
from uw_restore_training.muon import Muon
from uw_restore_training.recipe import Optimiser

_MAX_GRADIENT_NORM = 1.0
# Libraries choose kernels and allocate on their first calls, which a CUDA graph must not record.
_STEPS_BEFORE_CAPTURE = 3


def learning_rate(settings: Optimiser, step: int) -> float:
    progress = step / settings.steps
    cosine, tenth_from_half_way = (1 + math.cos(math.pi * progress)) / 2, 1.0 if progress < 0.5 else 0.1
    factor = cosine if settings.schedule == "cosine" else tenth_from_half_way
    return settings.learning_rate * factor * min((step + 1) / (settings.warmup_steps + 1), 1)


class Stepper:
    def __init__(self, method: Method[Any]) -> None:
        self._method, self._settings, self._accelerator = method, method.recipe.optimiser, method.accelerator
        self._parameters = list(method.student.parameters())
        self._student, self._teacher = flatten_parameters(method.student), flatten_parameters(method.teacher)
        kind = Muon if self._settings.name == "muon" else AdamP
        self._optimiser = kind(self._student, [p.shape for p in self._parameters], self._settings.weight_decay)
        self._count, self._rate = (torch.zeros((), device=self._accelerator.device) for _ in range(2))
        self._terms: dict[str, Tensor] = {}
        self._use_graph = self._settings.cuda_graph and self._student.is_cuda and self._accelerator.num_processes == 1
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def state(self) -> dict[str, Tensor]:
        """Everything that a step changes, by name, as views that resuming can write into."""
        vectors = {
            "student": self._student,
            "teacher": self._teacher,
            "adamp_mean": self._optimiser.mean,
            "adamp_square": self._optimiser.square,
        }
        names = [name for name, _ in self._method.student.named_parameters()]
        sizes = [parameter.numel() for parameter in self._parameters]
        return self._method.state() | {
            f"{kind}.{name}": part.view_as(parameter)
            for kind, vector in vectors.items()
            for name, parameter, part in zip(names, self._parameters, vector.split(sizes), strict=True)
        }

    def __call__(self, step: int) -> dict[str, Tensor]:
        # The random state is a function of the step, so a resumed run draws exactly what an unbroken one would.
        seed = hash((self._method.recipe.seed, step, self._accelerator.process_index)) % 2**63
        (torch.cuda if self._student.is_cuda else torch.default_generator).manual_seed(seed)
        self._count.fill_(step + 1)
        self._rate.fill_(learning_rate(self._settings, step))
        self._calls += 1

        if not self._use_graph:
            self._step()
        elif self._calls <= _STEPS_BEFORE_CAPTURE:
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                self._step()
            torch.cuda.synchronize()
        else:
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):
                    self._step()
            self._graph.replay()
        return self._terms

    def _step(self) -> None:
        # A CUDA graph cannot hold cached casts.
        with torch.autocast(self._student.device.type, torch.bfloat16, self._settings.precision == "bf16", False):
            terms = self._method.losses(self._count / self._settings.steps)
        total = torch.stack(list(terms.values())).sum()
        gradients = torch.autograd.grad(total, self._parameters, materialize_grads=True)
        gradient = self._accelerator.reduce(torch.cat([part.flatten() for part in gradients]), "mean")
        gradient *= (_MAX_GRADIENT_NORM / (gradient.norm() + 1e-12)).clamp(max=1)
        self._optimiser.step(gradient, self._rate, self._count)
        # Semi-UIR's equation 1; a plain mean until the average has enough steps behind it.
        self._teacher.lerp_(self._student, (1 / self._count).clamp(min=1 - self._settings.ema))
        self._terms = {name: term.detach() for name, term in terms.items()}
