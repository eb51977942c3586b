"""Semi-UIR's test of a scorer (section 3.4): its score must fall as a reference fades into its raw image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from uw_restore_core.frames import Array
from uw_restore_training.data.faults import FAULTS
from uw_restore_training.evaluation.reports import save_figure
from uw_restore_training.scorers import Scorer

RAW_SHARES = np.arange(1, 11) / 10


@torch.no_grad()
def score_mixtures(scorer: Scorer, pairs: Sequence[Tensor]) -> Array:
    """Pairs x 10 scores. Each pair is 6xHxW uint8: raw, then reference."""
    shares = torch.tensor(RAW_SHARES, dtype=torch.float32)[:, None, None, None]
    return np.array([scorer(torch.lerp(pair[3:] / 255, pair[:3] / 255, shares)).numpy() for pair in pairs])


def reliability(scores: Array) -> dict[str, float]:
    falls = np.diff(scores, axis=1) < 0
    return {"monotonic_pairs_percent": 100 * falls.all(1).mean(), "falling_steps_percent": 100 * falls.mean()}


@torch.no_grad()
def faults_marked_down(scorer: Scorer, pairs: Sequence[Tensor]) -> dict[str, float]:
    """For each fault, how often a reference scores higher without it. Chance is 50."""
    torch.manual_seed(0)  # Every scorer gets the same faults.
    references = [pair[None, 3:] / 255 for pair in pairs]
    renditions = [torch.cat([each, *(fault(each).clamp(0, 1) for fault in FAULTS)]) for each in references]
    scores = np.array([scorer(each).numpy() for each in renditions])
    shares = (scores[:, :1] > scores[:, 1:]).mean(0)
    return {f"{fault.__name__}_percent": 100 * share for fault, share in zip(FAULTS, shares, strict=True)}


def save_plot(scores: Mapping[str, Array], path: Path) -> None:
    figure = Figure(figsize=(10, 4))
    bars, curves = figure.subplots(1, 2)
    bars.bar_label(
        bars.bar(list(scores), [reliability(s)["monotonic_pairs_percent"] for s in scores.values()]), fmt="%.1f"
    )
    bars.set(ylabel="pairs whose score falls at every step (%)", ylim=(0, 105))
    for name, values in scores.items():
        mean = values.mean(0)
        curves.plot(RAW_SHARES, (mean - mean.min()) / max(np.ptp(mean), 1e-12), marker="o", label=name)
    curves.set(xlabel="share of the raw image", ylabel="mean score, rescaled")
    curves.legend()
    save_figure(figure, path)
