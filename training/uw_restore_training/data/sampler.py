"""A recipe's images, held on the training device as bytes, and random batches of them."""

import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_core.errors import RestoreError
from uw_restore_training.data.augment import Framing, chance, change_water, glint_mask
from uw_restore_training.data.folders import find_pairs, find_unlabeled, load_groups
from uw_restore_training.data.robot import dimmed, lamp_light, lamp_lit, lamp_tinted, paint_intrusions
from uw_restore_training.data.seascapes import graded_pairs
from uw_restore_training.data.synthesis import Sea, load_scenes, split_scenes
from uw_restore_training.recipe import Recipe


class PairBatch(NamedTuple):
    """All at the working size: thumbnails for the network and for features, and pixel samples for the pixel losses."""

    thumbnail: Tensor
    pixels: Tensor
    reference_thumbnail: Tensor
    reference_pixels: Tensor
    scene: Tensor | None = None
    """Bx1xSxS: 0 where an intrusion hides the scene."""
    air: Tensor | None = None
    """Which were taken in air."""


class Pool:
    def __init__(self, images: Tensor, weights: Tensor | None = None) -> None:
        self.images = images
        self._weights = torch.ones(len(images), device=images.device) if weights is None else weights

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Indices, all different, and their images in 0..1. A small pool gives as many as it has."""
        race = torch.empty_like(self._weights).exponential_() / self._weights
        indices = race.topk(min(count, len(race)), largest=False).indices
        return indices, self.images.index_select(0, indices).float().mul_(1 / 255)


class Sampler:
    """Each kind of data is loaded when first used. ``root`` is where the recipe's relative paths start."""

    def __init__(self, recipe: Recipe, root: Path, device: torch.device) -> None:
        self.root, self.device = root, device
        self._data, self._augment, self._size = recipe.data, recipe.augment, recipe.network.working_size
        self._grading, self._seed = recipe.grading, recipe.seed
        self._sea = Sea(device)

    @cached_property
    def pairs(self) -> Pool:
        self._require("pairs")
        found = [(find_pairs(self.root / folder.path), folder.weight) for folder in self._data.pairs]
        images = load_groups([pair for pairs, _ in found for pair in pairs], self._data.image_size)
        weights = [weight / len(pairs) for pairs, weight in found for _ in pairs]
        return Pool(images.to(self.device), torch.tensor(weights, device=self.device))

    @cached_property
    def unlabeled(self) -> Pool:
        self._require("unlabeled")
        return Pool(self.load_unlabeled(self._data.unlabeled))

    def load_unlabeled(self, folders: list[str]) -> Tensor:
        paths = [(path,) for folder in folders for path in find_unlabeled(self.root / folder)]
        return load_groups(paths, self._data.image_size, without_bars=True).to(self.device)

    @cached_property
    def scenes(self) -> Pool:
        self._require("scenes")
        return Pool(load_scenes(self.root / str(self._data.scenes), self._data.image_size).to(self.device))

    @cached_property
    def graded(self) -> Pool:
        """Made once, since a pair costs several times what learning from it does."""
        self._require("scenes")
        size = self._data.image_size
        scenes = load_scenes(self.root / str(self._data.scenes), 2 * size).to(self.device)
        real = self.unlabeled.images if self._grading.real else None
        return Pool(graded_pairs(scenes, real, self._grading, size, self._seed))

    @cached_property
    def air(self) -> Pool:
        self._require("air")
        paths = [scene[:1] for folder in self._data.air for scene in split_scenes(self.root / folder, held_out=False)]
        return Pool(load_groups(paths, self._data.image_size).to(self.device))

    @cached_property
    def validation(self) -> dict[str, Tensor]:
        size = self._data.image_size
        return {name: load_groups(find_pairs(self.root / name), size).to(self.device) for name in self._data.validation}

    def labelled_batch(self) -> PairBatch:
        """Real pairs, with the recipe's shares of synthetic ones and of photos in air, their own reference."""
        if self._augment.synthetic == 1:
            pairs = torch.cat(self.synthetic_batch(self._data.batch_size, self._data.image_size), 1)
        else:
            _, pairs = self.pairs.draw(self._data.batch_size)
            if self._augment.synthetic:
                count = math.ceil(self._augment.synthetic * len(pairs))
                pairs[-count:] = torch.cat(self.synthetic_batch(count, self._data.image_size), 1)
        if not self._augment.air:
            return self.augmented(pairs)
        _, photos = self.air.draw(math.ceil(self._augment.air * len(pairs)))
        pairs[: len(photos)] = photos.repeat(1, 2, 1, 1)
        return self.augmented(
            pairs, air=(torch.arange(len(pairs), device=self.device) < len(photos))[:, None, None, None]
        )

    def synthetic_batch(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Underwater and clean images."""
        pool = self.graded if self._grading.pairs else self.scenes
        indices = torch.randint(len(pool.images), (count,), device=self.device)
        images = pool.images[indices] / 255
        if not self._grading.pairs:
            return self._sea(Framing(images, self._augment).thumbnail(size))
        raw, reference = (images if size == images.shape[-1] else F.adaptive_avg_pool2d(images, size)).chunk(2, 1)
        return raw, reference

    def augmented(self, pairs: Tensor, air: Tensor | None = None) -> PairBatch:
        settings, size = self._augment, self._size
        framing = Framing(pairs, settings)
        # One above the other, so that both views get the same water.
        inputs, references = torch.cat([framing.thumbnail(size), framing.pixels(size)], 2).chunk(2, 1)

        def some(probability: float) -> Tensor:
            return chance(inputs, probability) if air is None else chance(inputs, probability) & ~air

        if settings.tints:
            inputs = torch.where(some(settings.tints), lamp_tinted(references), inputs)
        if settings.water:
            changed = change_water(inputs, settings.water)
            inputs = changed if air is None else torch.where(air, inputs, changed)
        if settings.lamps:
            light = torch.where(some(settings.lamps), lamp_light(inputs, size), 1).repeat(1, 1, 2, 1)
            inputs, references = lamp_lit(inputs, references, light)
        if settings.grey:
            grey = some(settings.grey)
            inputs, references = (torch.where(grey, each.mean(1, keepdim=True), each) for each in (inputs, references))
        if settings.glints:
            mask = glint_mask(inputs, size, settings.glints).repeat(1, 1, 2, 1)
            inputs, references = inputs + mask * (1 - inputs), references + mask * (1 - references)
        if settings.darkness:
            inputs = torch.where(some(settings.darkness), torch.cat(dimmed(*inputs.chunk(2, 2)), 2), inputs)
        (thumbnail, pixels), scene = inputs.chunk(2, 2), None
        if settings.intrusions:
            thumbnail, scene = paint_intrusions(thumbnail, settings.intrusions)
        reference_thumbnail, reference_pixels = references.chunk(2, 2)
        return PairBatch(thumbnail, pixels, reference_thumbnail, reference_pixels, scene, air)

    def _require(self, key: str) -> None:
        if not getattr(self._data, key):
            raise RestoreError(f"This recipe needs images that it does not name. Set data.{key}.")
