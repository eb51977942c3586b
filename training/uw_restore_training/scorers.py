"""No-reference quality scorers by name, all with higher as better."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training.data.folders import to_pictures
from uw_restore_training.evaluation.metrics import uciqe, uiqm
from uw_restore_training.networks.ranker import Ranker
from uw_restore_training.tensor_file import load_tensors

Scorer = Callable[[Tensor], Tensor]
"""Bx3xHxW in 0..1 to B scores."""

SHIPPED_RANKERS = ("ranker", "open-ranker")
FORMULAS = {"uiqm": uiqm, "uciqe": uciqe}


def ranker_path(name: str) -> Path | None:
    """None for a scorer that is no ranker."""
    if name in SHIPPED_RANKERS:
        return Path(__file__).parent / "weights" / f"{name}.safetensors"
    return Path(name) if name.endswith(".safetensors") else None


def load_ranker(path: Path) -> Ranker:
    ranker = Ranker()
    ranker.load_state_dict(load_tensors(path, "ranker")[0])
    return ranker.requires_grad_(False)


def load_scorer(name: str, device: torch.device) -> Scorer:
    """A shipped ranker, the path of a trained one, ``uiqm``, ``uciqe``, or any no-reference metric of pyiqa."""
    if path := ranker_path(name):
        return load_ranker(path).to(device)
    if measure := FORMULAS.get(name):
        return lambda images: torch.tensor([measure(picture) for picture in to_pictures(images)], device=device)
    metric = load_pyiqa(name, device)
    if metric.metric_mode != "NR":
        raise RestoreError(f"The metric '{name}' needs a reference image. Use a no-reference one, such as musiq.")
    return lambda images: metric(images).reshape(-1).float() * (-1 if metric.lower_better else 1)


def load_pyiqa(name: str, device: torch.device) -> torch.nn.Module:
    try:
        import pyiqa
    except ImportError as error:
        raise RestoreError(
            f"The metric '{name}' is not one of ours, and pyiqa is not installed. Run: pip install '.[iqa]'"
        ) from error
    if name not in pyiqa.list_models():
        raise RestoreError(
            f"There is no metric '{name}'. Use ranker, open-ranker, uiqm, uciqe, or a name from `pyiqa -ls`."
        )
    try:
        return pyiqa.create_metric(name, device=device)
    except OSError as error:
        raise RestoreError(
            f"pyiqa could not get the weights of '{name}' ({error}). Connect to the internet once."
        ) from error
