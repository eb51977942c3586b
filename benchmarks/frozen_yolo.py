"""An Ultralytics YOLO on a frozen, pretrained ResNet-18. Seeds share the backbone's work, so a CPU can afford three."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from uw_restore_core.frames import Array
from uw_restore_training.detection.detector import import_ultralytics

import_ultralytics()
from ultralytics.cfg import get_cfg  # noqa: E402
from ultralytics.data import build_yolo_dataset  # noqa: E402
from ultralytics.data.augment import LetterBox  # noqa: E402
from ultralytics.nn.tasks import DetectionModel  # noqa: E402
from ultralytics.utils import nms, ops  # noqa: E402
from ultralytics.utils.torch_utils import ModelEMA  # noqa: E402

BATCH = 8
_STAGES = (6, 7, 8)  # ResNet's outputs at strides 8, 16 and 32
_NECK_AND_HEAD = [
    [0, 1, "Index", [512, 8]],
    [-1, 1, "Conv", [64, 1]],
    [-1, 1, "Conv", [64, 3]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [0, 1, "Index", [256, 7]],
    [[-1, 4], 1, "Concat", [1]],
    [-1, 1, "C2f", [48]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [0, 1, "Index", [128, 6]],
    [[-1, 8], 1, "Concat", [1]],
    [-1, 1, "C2f", [32]],
    [[11, 7, 3], 1, "Detect", ["nc"]],
]
Example = tuple[list[Tensor], dict[str, Any]]


def _new_model(names: dict[int, str]) -> DetectionModel:
    backbone = [[-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]]]
    layout = {"nc": len(names), "reg_max": 8, "backbone": backbone, "head": copy.deepcopy(_NECK_AND_HEAD)}
    model = DetectionModel(layout, verbose=False)
    model.names, model.args = names, get_cfg()
    return model


class FrozenYolo:
    """A head is the whole model with its backbone taken out, which is given the backbone's outputs."""

    def __init__(self, names: dict[int, str], image_size: int, bf16: bool = False) -> None:
        self._names, self._size, self._bf16 = names, image_size, bf16
        pretrained = timm.create_model("resnet18.a1_in1k", pretrained=True)
        self._backbone = _new_model(names).model[0].eval().requires_grad_(False)
        for ours, theirs in zip(self._backbone.m, pretrained.children(), strict=False):
            ours.load_state_dict(theirs.state_dict())
        # Ultralytics feeds 0..1, so ImageNet's normalisation goes into the first layer. It also changes every epsilon.
        first, norm = self._backbone.m[:2]
        first.weight /= torch.tensor(pretrained.pretrained_cfg["std"])[:, None, None]
        norm.running_mean += first.weight.sum((2, 3)) @ torch.tensor(pretrained.pretrained_cfg["mean"])
        for layer in self._backbone.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eps = pretrained.bn1.eps
        self._backbone.to(memory_format=torch.channels_last)

    def new_head(self) -> DetectionModel:
        head, nothing = _new_model(self._names), nn.Identity()
        nothing.f, nothing.i = -1, 0
        head.model[0] = nothing
        return head.to(memory_format=torch.channels_last)

    def examples(self, images: Path, views: int) -> list[Example]:
        """Each image ``views`` times through Ultralytics' default augmentation, less the mosaic, and the backbone."""
        settings = get_cfg(overrides={"imgsz": self._size})
        data = build_yolo_dataset(settings, str(images), BATCH, {"names": self._names, "channels": 3}, rect=True)
        examples = []
        for index in list(range(len(data))) * views:
            labels = data[index]
            features = self._features(labels.pop("img")[None] / 255)
            examples.append(([features[stage].half() for stage in _STAGES], labels))
        return examples

    def train(self, examples: Sequence[Example], steps: int, seed: int) -> DetectionModel:
        torch.manual_seed(seed)
        head = self.new_head().train()
        average = ModelEMA(head, decay=0.98, tau=20)
        optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps, pct_start=0.1, cycle_momentum=False)
        for _ in range(steps):
            features, labels = zip(*(examples[i] for i in torch.randint(len(examples), (BATCH,))), strict=True)
            stages = {stage: torch.cat(each).float() for stage, *each in zip(_STAGES, *features, strict=True)}
            batch = {key: torch.cat([each[key] for each in labels]) for key in ("cls", "bboxes")}
            batch["batch_idx"] = torch.cat([each["batch_idx"] + index for index, each in enumerate(labels)])
            head.loss(batch, head.predict(stages))[0].sum().backward()
            nn.utils.clip_grad_norm_(head.parameters(), 10)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            average.update(head)
        return average.ema

    @torch.no_grad()
    def detect(self, heads: Sequence[DetectionModel], pictures: Iterable[Array]) -> Iterator[tuple[Array, ...]]:
        """For each picture, each head's rows of class, left, top, right, bottom and confidence, as in ``Detector``."""
        box = LetterBox((self._size, self._size), auto=True)
        for shape, alike in itertools.groupby(pictures, np.shape):
            while batch := [box(image=rgb) for rgb in itertools.islice(alike, BATCH)]:
                features = self._features(torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2) / 255)
                found = (nms.non_max_suppression(head.predict(features), 0.001, 0.7, max_time_img=60) for head in heads)
                for each in zip(*found, strict=True):
                    yield tuple(_as_fractions(rows, batch[0].shape, shape) for rows in each)

    @torch.no_grad()
    def _features(self, images: Tensor) -> list[Tensor]:
        with torch.autocast("cpu", enabled=self._bf16):
            return [each.float() for each in self._backbone(images.contiguous(memory_format=torch.channels_last))]


def _as_fractions(found: Tensor, boxed: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    boxes = ops.scale_boxes(boxed, found[:, :4], shape).numpy() / (shape[1::-1] * 2)
    return np.column_stack([found[:, 5].numpy(), boxes, found[:, 4].numpy()])
