"""Where does restoration help a detector? Three seeds of a pretrained YOLO, in its own water and in others.

    python benchmarks/detection_study.py OUT DATA/fish/clear.yaml DATA/fish/turbid.yaml

The first data set's train split teaches one detector on raw frames and one on restored ones. Each data set's val split
is a water. A third of its scenes choose a setting, and the rest score it. It can be stopped and rerun; new weights
need a new OUT.
"""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from safetensors.torch import load_file, save_file

from uw_restore_core import Restorer
from uw_restore_core.atomic import atomic_path
from uw_restore_core.frames import Array
from uw_restore_tools.cli.command import run
from uw_restore_training.data.folders import read_image
from uw_restore_training.detection.comparison import scenes_of
from uw_restore_training.detection.dataset import Dataset, read_dataset
from uw_restore_training.detection.restored_copy import copy_label
from uw_restore_training.detection.scoring import Matches, Scorer, interval, match

# What the detector learned from and what it is fed, as MODEL,STRENGTH.
ROWS = [
    *(("raw", fed) for fed in ("raw", "open,0.25", "open,0.5", "open,1", "open-aimnet,0.5", "open-aimnet,1")),
    ("open,1", "open,1"),
]
SEEDS, RESAMPLES = 3, 500


@cache
def look(name: str) -> Callable[[Array], Array]:
    if name == "raw":
        return np.asarray
    model, strength = name.rsplit(",", 1)
    return Restorer(model, "onnxruntime", float(strength))


class Study:
    def __init__(self, dataset: Dataset, out: Path, image_size: int, views: int, steps: int, bf16: bool) -> None:
        out.mkdir(parents=True, exist_ok=True)
        os.environ |= {"YOLO_CONFIG_DIR": str(out), "YOLO_VERBOSE": "0"}
        from frozen_yolo import FrozenYolo

        self._dataset, self._out, self._views, self._steps = dataset, out, views, steps
        self.yolo = FrozenYolo(dataset.names, image_size, bf16)

    def heads(self, trained_on: str) -> list[torch.nn.Module]:
        paths = [self._out / f"{trained_on}_{seed}.safetensors" for seed in range(SEEDS)]
        if not all(path.exists() for path in paths):
            with tempfile.TemporaryDirectory() as scratch:
                (images := Path(scratch, "images")).mkdir()
                for index, image in enumerate(self._dataset.images("train")):
                    cv2.imwrite(str(images / f"{index}.bmp"), look(trained_on)(read_image(image))[..., ::-1])
                    copy_label(image, images / f"{index}.bmp")
                examples = self.yolo.examples(images, self._views)
            for seed, path in enumerate(paths):
                head = self.yolo.train(examples, self._steps, seed)
                with atomic_path(path) as temporary:
                    save_file({name: tensor.contiguous() for name, tensor in head.state_dict().items()}, temporary)
        heads = [self.yolo.new_head().eval() for _ in paths]
        for head, path in zip(heads, paths, strict=True):
            head.load_state_dict(load_file(path))
        return heads

    def matches(self, trained_on: str, fed: str, water: Dataset) -> list[dict[Path, Matches]]:
        """For each seed."""
        images, path = water.images("val"), self._out / f"{trained_on}_{Path(fed).name}_{water.path.stem}.npz"
        if not path.exists():
            pictures = (look(fed)(read_image(image)) for image in images)
            found = [rows for each in self.yolo.detect(self.heads(trained_on), pictures) for rows in each]
            with atomic_path(path) as temporary, temporary.open("wb") as file:
                np.savez(file, *found)
        found = list(np.load(path).values())
        return [
            {image: match(water.boxes(image), rows) for image, rows in zip(images, found[seed::SEEDS], strict=True)}
            for seed in range(SEEDS)
        ]


def divided(water: Dataset, pattern: str) -> list[dict[Path, str]]:
    """Each image's scene: for those that choose, and for those that score."""
    images = water.images("val")
    scenes = dict(zip(images, scenes_of(images, pattern), strict=True))
    choosing = sorted(set(scenes.values()))[::3]
    return [{image: name for image, name in scenes.items() if (name in choosing) == side} for side in (True, False)]


def scorer(matches: Mapping[Path, Matches], images: Mapping[Path, str]) -> Scorer:
    """Of mAP50 alone, which is several times quicker."""
    return Scorer([replace(matches[image], claimed=matches[image].claimed[:, :1]) for image in images])


def resampled(seeds: Sequence[Mapping[Path, Matches]], scenes: Mapping[Path, str], count: int) -> Array:
    """The seeds' mean mAP50, and then the same over resampled seeds and scenes, drawn alike on every call."""
    names, owners = np.unique(list(scenes.values()), return_inverse=True)
    scorers, random = [scorer(seed, scenes) for seed in seeds], np.random.default_rng(0)
    means = [np.mean([each.score()[0] for each in scorers])]
    for _ in range(count):
        weights = random.multinomial(len(names), np.full(len(names), 1 / len(names)))[owners]
        means.append(random.choice([each.score(weights)[0] for each in scorers], len(seeds)).mean())
    return np.array(means)


def main(
    out: Path,
    waters: list[Path],
    scene: Annotated[str, typer.Option(help="Finds the habitat or clip in an image's name.")] = r"^[^_]+",
    image_size: int = 320,
    views: Annotated[int, typer.Option(help="Augmented copies of each training image.")] = 3,
    steps: int = 800,
    bf16: Annotated[bool, typer.Option(help="Run the backbone in bfloat16, on a CPU that has it.")] = False,
) -> None:
    datasets = list(map(read_dataset, waters))
    study, results = Study(datasets[0], out, image_size, views, steps, bf16), {}
    for row in ROWS:
        by_seed = zip(*(study.matches(*row, water) for water in datasets), strict=True)
        results[row] = [{image: found for water in seed for image, found in water.items()} for seed in by_seed]

    for side, (title, count) in enumerate((("Scenes that choose", 0), ("Scenes that score", RESAMPLES))):
        columns = {water.path.stem: divided(water, scene)[side] for water in datasets}
        columns["all"] = {image: name for scenes in columns.values() for image, name in scenes.items()}
        sizes = (f"{name}: {len(each)} images, {len(set(each.values()))} scenes |" for name, each in columns.items())
        print(f"\n{title}\n| Trained on | Fed |", *sizes)
        raw = [resampled(results[ROWS[0]], scenes, count) for scenes in columns.values()]
        print("| raw | raw |", *(f"{each[0]:.3f} |" for each in raw))
        for row in ROWS[1:]:
            cells = list(row)
            for scenes, baseline in zip(columns.values(), raw, strict=True):
                change, *draws = resampled(results[row], scenes, count) - baseline
                cells.append(f"{change:+.3f}" + (" ({:+.3f} to {:+.3f})".format(*interval(draws)) if draws else ""))
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    app = typer.Typer(pretty_exceptions_enable=False)
    app.command()(main)
    run(app)
