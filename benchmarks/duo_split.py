"""Split DUO (Liu et al., 2021) by scene and by water, for detection_study.py.

    python benchmarks/duo_split.py YOLO_Underwater/data OUT

The source is github.com/daelisay/YOLO_Underwater at ab20f6e. Its val and test images are pooled, since they share
scenes. Its names say nothing of their clips, so a scene here is a cluster of frames with like colour and texture.
It needs SciPy.
"""

import json
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import typer
from scipy.cluster.hierarchy import fcluster, ward
from scipy.sparse.csgraph import connected_components

from uw_restore_core.frames import Array

NAMES = ["echinus", "holothurian", "scallop", "starfish"]
SIZE = (448, 256)  # The source stretches wide frames into squares.
_CLUSTERS, _SAME_VIEW = 160, 0.9
_GREEN_BELOW = -46  # CIELAB's a*
_HAZY_SHARE = 0.25


def read_source(source: Path) -> list[tuple[Array, str]]:
    """Each image, shrunk, with its YOLO labels."""
    examples = []
    for split in ("val", "test"):
        coco, labels = json.loads((source / f"{split}.json").read_bytes()), defaultdict(str)
        for box in coco["annotations"]:
            left, top, width, height = np.array(box["bbox"]) / 640
            numbers = " ".join(f"{each:.4f}" for each in (left + width / 2, top + height / 2, width, height))
            labels[box["image_id"]] += f"{box['category_id'] - 1} {numbers}\n"
        for image in coco["images"]:
            bgr = cv2.imread(str(source / "image_folder" / split / image["file_name"]))
            examples.append((cv2.resize(bgr, SIZE, interpolation=cv2.INTER_AREA), labels[image["id"]]))
    return examples


def describe(bgr: Array) -> tuple[Array, Array]:
    """Its look: mean L*a*b*, and log contrast at three scales. And its layout, as a unit vector."""
    lab = cv2.cvtColor(bgr.astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
    light, contrasts = lab[..., 0], []
    for _ in range(4):
        coarser = cv2.pyrDown(light)
        contrasts.append(np.log(np.abs(light - cv2.pyrUp(coarser)).mean()))
        light = coarser
    layout = (light - cv2.GaussianBlur(light, (0, 0), 3)).ravel()
    return np.array([*lab.mean((0, 1)), *contrasts[:3]]), layout / np.linalg.norm(layout)


def find_scenes(looks: Array, layouts: Array) -> Array:
    """Clusters of like looks. Two that hold the same view are one scene."""
    clusters = fcluster(ward((looks - looks.mean(0)) / looks.std(0)), _CLUSTERS, "maxclust")
    return connected_components((clusters[:, None] == clusters) | (layouts @ layouts.T > _SAME_VIEW))[1]


def assign(looks: Array, scenes: Array) -> list[str]:
    """Each scene's folder. Of those that are not green, the faintest are hazy, and two thirds of the rest train."""
    means = np.array([looks[scenes == scene].mean(0) for scene in range(scenes.max() + 1)])
    green, contrast = means[:, 1] < _GREEN_BELOW, means[:, 3:].mean(1)
    hazy = contrast < np.quantile(contrast[~green], _HAZY_SHARE)
    held_out = np.random.default_rng(0).permutation(len(means)) % 3 == 0
    return np.select([green, hazy, held_out], ["green", "hazy", "known"], "train").tolist()


def main(source: Path, out: Path) -> None:
    examples = read_source(source)
    looks, layouts = map(np.array, zip(*(describe(bgr) for bgr, _ in examples), strict=True))
    scenes = find_scenes(looks, layouts)
    folders = np.array(assign(looks, scenes))[scenes]
    for folder in np.unique(folders):
        print(f"{folder}: {np.sum(folders == folder)} images of {len(set(scenes[folders == folder]))} scenes")
        for kind in ("images", "labels"):
            (out / kind / folder).mkdir(parents=True)
        if folder != "train":
            (out / f"{folder}.yaml").write_text(f"train: images/train\nval: images/{folder}\nnames: {NAMES}\n")
    for index, ((bgr, labels), scene, folder) in enumerate(zip(examples, scenes, folders, strict=True)):
        name = f"{scene:03}_{index:04}"
        cv2.imwrite(str(out / "images" / folder / f"{name}.webp"), bgr, [cv2.IMWRITE_WEBP_QUALITY, 88])
        (out / "labels" / folder / f"{name}.txt").write_text(labels)


if __name__ == "__main__":
    typer.run(main)
