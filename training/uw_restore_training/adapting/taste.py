"""Fit a ``Styled`` model to a few dozen edits.

A network that learns from so few knows them by heart, and does badly in other water. So the network stays as it is,
and a Gaussian process finds how the edits differ from its pictures.
"""

import torch
from torch import Tensor

from uw_restore_training.networks.prediction import Corrector, shrink
from uw_restore_training.networks.styled import OPERATIONS, Change, Styled, describe, likeness

MOST_EDITS = 100
"""The time grows with the cube of their number."""

_SAMPLES_A_SIDE, _FOLDS = 64, 5
# How much of an edit is taken for chance. Each counts by how well it foretells edits that were left out.
_DOUBTS = (0.004, 0.012, 0.04, 0.12, 0.4, 1.2)
_WHIM = 25
"""Nobody edits two like photos alike. This many doubts of each operation's amount belong to the one photo."""


@torch.no_grad()
def fit_taste(start: Corrector, raws: Tensor, edits: Tensor) -> Styled:
    """Both are Nx3xSxS in 0..1."""
    studies = [_study(start, raw[None], edit[None]) for raw, edit in zip(raws, edits, strict=True)]
    waters, grams, targets, errors = map(torch.stack, zip(*studies, strict=True))
    likenesses, photos = likeness(waters, waters), torch.arange(len(raws))

    def weights(known: Tensor, doubt: float) -> Tensor:
        shared = likenesses[known][:, known] + _WHIM * doubt * torch.eye(len(known))
        system = (grams[known, :, None] * shared[:, None, :, None]).flatten(2).flatten(0, 1)
        system.diagonal().add_(doubt)
        return torch.linalg.solve(system, targets[known].flatten()).view(-1, OPERATIONS)

    def log_likelihood_when_left_out(doubt: float) -> Tensor:
        amounts = torch.empty_like(targets)
        for fold in range(_FOLDS):
            out = photos % _FOLDS == fold
            amounts[out] = likenesses[out][:, ~out] @ weights(photos[~out], doubt)
        gains = (amounts * (2 * targets - (grams @ amounts[..., None])[..., 0])).sum(1)
        return -(errors - gains + 1e-4).log().sum() / 2

    shares = torch.stack([log_likelihood_when_left_out(doubt) for doubt in _DOUBTS]).softmax(0)
    choices = torch.stack([weights(photos, doubt) for doubt in _DOUBTS], -1)
    return Styled(start, waters.float(), (choices @ shares).float())


def _study(start: Corrector, raw: Tensor, edit: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One photo's water, and the mean products of what each operation adds and of what the edit did."""
    prediction, step = start.predict(raw), max(raw.shape[-1] // _SAMPLES_A_SIDE, 1)
    scene = describe(shrink(raw, start.working_size), prediction)
    raw, picture, edit = (each[..., ::step, ::step] for each in (raw, prediction.apply(raw).clamp(0, 1), edit))
    added = Change.of(torch.eye(OPERATIONS), scene)(raw, picture).flatten(1).double()
    wanted = (edit - picture).flatten().double()
    return scene.water[0].double(), added @ added.T / len(wanted), added @ wanted / len(wanted), wanted.square().mean()
