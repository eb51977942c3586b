"""Score a model, through the same ``Restorer`` that deploys it, or a folder of another method's outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.preview.sheet import cell, save_picture, save_sheet
from uw_restore_training.data.folders import (
    find_images,
    find_pairs,
    holds_pairs,
    load_groups,
    pair_by_name,
    read_image,
    to_batch,
    to_pictures,
)
from uw_restore_training.data.synthesis import Sea, find_scenes, load_scenes
from uw_restore_training.evaluation import analyses, metrics
from uw_restore_training.networks.prediction import Corrector
from uw_restore_training.scorers import load_pyiqa

Restore = Callable[[Array], Array]
_SHEET_EXAMPLES = 16
_SYNTHETIC_SIZE, _SYNTHETIC_VARIANTS = 256, 3


class Example(NamedTuple):
    name: str
    raw: Array
    restored: Array
    reference: Array | None


def folder_examples(folder: Path, source: Restore | Path) -> Iterator[Example]:
    """Pairs, or images with no references, restored by a function or looked up in a folder."""
    references = dict(find_pairs(folder)) if holds_pairs(folder) else {}
    inputs = list(references) or find_images(folder)
    outputs = dict(pair_by_name(holds_pairs(folder) or folder, source)) if isinstance(source, Path) else {}
    load_groups(
        [[path, *(side[path] for side in (references, outputs) if side)] for path in inputs], 8
    )  # All faults first.
    for path in inputs:
        raw = read_image(path)
        restored = read_image(outputs[path]) if isinstance(source, Path) else source(raw)
        yield Example(
            str(path.relative_to(folder)), raw, restored, read_image(references[path]) if references else None
        )


def synthetic_examples(scenes: Path, restore: Restore) -> Iterator[Example]:
    """RetiDiff's table 1: scenes held out of training, under the same seeded water on every run."""
    for index, (raw, clean) in enumerate(zip(*map(to_pictures, held_out(scenes)), strict=True)):
        yield Example(f"synthetic {index}", raw, restore(raw), clean)


def prior_examples(path: Path, pairs: tuple[torch.Tensor, torch.Tensor]) -> Iterator[Example]:
    """The diffusion prior's samples for underwater images, beside their references, at the prior's own size."""
    from uw_restore_training.networks.diffusion import DiffusionPrior

    prior = DiffusionPrior.load(path, torch.device("cpu"))
    underwater, clean = pairs
    torch.manual_seed(0)
    samples = torch.cat([prior.sample(batch) for batch in underwater.split(16)])
    raw, reference = (
        torch.nn.functional.adaptive_avg_pool2d(images, samples.shape[-1]) for images in (underwater, clean)
    )
    for index, pictures in enumerate(zip(*map(to_pictures, (raw, samples, reference)), strict=True)):
        yield Example(f"sample {index}", *pictures)


def real(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    pairs = load_groups(find_pairs(folder), _SYNTHETIC_SIZE) / 255
    return pairs[:, :3], pairs[:, 3:]


def held_out(scenes: Path) -> tuple[torch.Tensor, torch.Tensor]:
    batch = load_scenes(scenes, _SYNTHETIC_SIZE, held_out=True).repeat(_SYNTHETIC_VARIANTS, 1, 1, 1) / 255
    torch.manual_seed(0)
    return Sea(batch.device)(batch)


class Evaluation:
    """The scores of one set of examples, and small copies of them for the pictures."""

    def __init__(self, examples: Iterable[Example], pyiqa_metrics: Sequence[str] = (), analyse: bool = False) -> None:
        self._pyiqa = {name: load_pyiqa(name, torch.device("cpu")) for name in pyiqa_metrics}
        self.per_image: dict[str, dict[str, float]] = {}
        self._cells: dict[str, list[Array]] = {}
        self._colours: dict[str, list[tuple[float, float]]] = {"raw": [], "restored": []}
        self._first: Example | None = None
        for example in examples:
            self._first = self._first or example
            self.per_image[example.name] = self._score(example) | (self._analyse(example) if analyse else {})
            self._cells[example.name] = [cell(picture) for picture in example[1:] if isinstance(picture, np.ndarray)]

    def means(self) -> dict[str, float]:
        rows = list(self.per_image.values())
        means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        if means.get("sift_matches"):  # As in RetiDiff's table 3, a ratio of the two means.
            means["sift_inlier_percent"] = 100 * means["sift_inliers"] / means["sift_matches"]
        return means

    def save_sheet(self, path: Path) -> None:
        """Raw, restored and any reference: the worst images first, then an even spread of the rest."""
        names = sorted(self.per_image, key=lambda name: self.per_image[name].get("psnr", 0))
        worst = _SHEET_EXAMPLES // 2 if "psnr" in self.per_image[names[0]] else 0
        shown = names[:worst] + _spread(names[worst:], _SHEET_EXAMPLES - worst)
        captions = {name: f"{name}  {row['psnr']:.1f} dB" if worst else name for name, row in self.per_image.items()}
        save_sheet([(captions[name], self._cells[name]) for name in shown], path)

    def save_analyses(self, folder: Path, land: Path | None, retinex: Corrector | None) -> None:
        assert self._first is not None
        save_picture(analyses.match_keypoints(self._first.raw, self._first.restored).picture, folder / "sift.jpg")
        land_colours = (
            {} if land is None else {"land": [analyses.mean_ab(read_image(path)) for path, *_ in find_scenes(land)]}
        )
        analyses.save_ab_scatter(self._colours | land_colours, folder / "cielab.png")
        shown = {name: self._cells[name][:2] for name in _spread(list(self._cells), _SHEET_EXAMPLES // 2)}
        edges = [(name, [*pair, *map(analyses.sobel_edges, pair)]) for name, pair in shown.items()]
        save_sheet(edges, folder / "edges.jpg")
        if retinex is not None:
            raw = self._first.raw
            factors = [raw, *analyses.retinex_factors(retinex, raw), self._first.restored]
            save_picture(np.hstack(factors), folder / "reflectance_illumination.jpg")

    def _score(self, example: Example) -> dict[str, float]:
        name, raw, restored, reference = example
        scores = {}
        if reference is not None:
            scores["input_psnr"] = metrics.psnr(raw, reference)
            scores |= {"psnr": metrics.psnr(restored, reference), "ssim": metrics.ssim(restored, reference)}
        scores |= {"uiqm": metrics.uiqm(restored), "uciqe": metrics.uciqe(restored)}
        for metric_name, metric in self._pyiqa.items():
            images = [restored] if metric.metric_mode == "NR" else [restored, reference]
            if images[-1] is None:
                raise RestoreError(f"The metric '{metric_name}' needs a reference for {name}. Give a folder of pairs.")
            scores[f"pyiqa_{metric_name}"] = float(metric(*(to_batch([i]) / 255 for i in images if i is not None)))
        return scores

    def _analyse(self, example: Example) -> dict[str, float]:
        self._colours["raw"].append(analyses.mean_ab(example.raw))
        self._colours["restored"].append(analyses.mean_ab(example.restored))
        found = analyses.match_keypoints(example.raw, example.restored)
        return {"sift_matches": found.matches, "sift_inliers": found.inliers}


def _spread(names: list[str], count: int) -> list[str]:
    return names if len(names) <= count else [names[round(i)] for i in np.linspace(0, len(names) - 1, count)]
