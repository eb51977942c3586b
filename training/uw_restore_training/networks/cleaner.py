"""The cleaner: from measures of a frame and its aligned past, it steers two filters. Pixels are 8-bit levels.

The runtime's kernels do everything here but ``Body``, which a model file carries as a graph. Change the rest only
together with them: ``rendering/plain_cleaning.py`` in the core explains it.
"""

import functools
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uw_restore_core.backends.cleaner_file import HEAD_OUTPUTS, STEM_INPUTS
from uw_restore_core.rendering.plain_cleaning import SHARPENING
from uw_restore_core.rendering.plain_measures import DIRECTIONS
from uw_restore_training.recipe import Cleaning

Planes = tuple[Tensor, Tensor]
"""Full-size luma, and half-size chroma centred on zero."""

# It starts as a mild average over time and space.
_FIRST_BIASES = [0.5, 0, 0, 0, -3, 0, 0.5, *[-2.5, -2.5, -3, -3, -2, -2, -2, -2] * 3]


class Cleaned(NamedTuple):
    picture: Planes
    mixed: Planes
    """Before smoothing. It is the next frame's past."""
    kept: Tensor
    """The share of the past in each cell."""


class Layers(nn.ModuleList):
    """A new layer changes nothing, so a trained network can be given more."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__(nn.Conv2d(width, width, 3, padding=1) for _ in range(count))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = F.relu(features + layer(features))
        return features


class Body(nn.Module):
    """A U-Net at 1/4, 1/8, 1/16 and 1/32 of the frame's sides."""

    def __init__(self, shape: Cleaning) -> None:
        super().__init__()
        self.before = nn.ModuleList(map(Layers, shape.widths, shape.layers_down))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in pairwise(shape.widths))
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(shape.widths))
        self.after = nn.ModuleList(map(Layers, shape.widths, shape.layers_up))

    def forward(self, features: Tensor) -> Tensor:
        features, skips = self.before[0](features), []
        for level, down in enumerate(self.down):
            skips.append(features)
            features = self.before[level + 1](F.relu(down(features)))
        for level in reversed(range(len(skips))):
            coarse = F.interpolate(self.up[level](features), scale_factor=2.0, mode="bilinear")
            features = self.after[level](skips[level] + coarse)
        return features


class CleanerNetwork(nn.Module):
    def __init__(self, shape: Cleaning) -> None:
        super().__init__()
        self.stem = nn.Conv2d(STEM_INPUTS, shape.widths[0], 1)
        self.body = Body(shape)
        self.head = nn.Conv2d(shape.widths[0], HEAD_OUTPUTS, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.05)
            self.head.get_parameter("bias").copy_(torch.tensor(_FIRST_BIASES))

    def forward(self, measures: Tensor) -> Tensor:
        """``head(body(relu(stem(measures))))``. As products, the ends change the memory layout at no cost."""
        count, sides = len(measures), measures.shape[-2:]
        stem, head = (layer.weight.flatten(1).expand(count, -1, -1) for layer in (self.stem, self.head))
        features = F.relu(torch.baddbmm(self.stem.get_parameter("bias"), measures.flatten(2).mT, stem.mT))
        refined = self.body(features.unflatten(1, sides).permute(0, 3, 1, 2))
        return torch.baddbmm(self.head.get_parameter("bias")[:, None], head, refined.flatten(2)).unflatten(2, sides)


def filtered(now: Planes, past: Planes, answer: Tensor, desnow: Tensor) -> Cleaned:
    """Mix in the past and smooth the result, as the network's ``answer`` says. ``desnow`` is Bx1x1x1."""
    logit, veil, shares = answer[:, :1], answer[:, 1:2], answer[:, 2:].sigmoid().split(1, 1)
    by_change, by_ring, by_size, texture, chroma_keep = shares[:5]
    change = past[0] - now[0]
    ring = torch.add(*_bends(change, 1, 2)) / 2
    gate = _rows(change.clamp(-64, 64)) * _wide(2 * by_change - 1) + _rows(ring.clamp(-64, 64)) * _wide(2 * by_ring - 1)
    keep = (_wide(logit) + gate - _rows((change + 0.75 * ring).abs().clamp(max=64)) * _wide(by_size)).sigmoid()
    step = keep * (_rows(change) + (1 - keep) * _rows(ring) * _wide(texture - 0.5))
    luma = now[0] + step.flatten(2, 3)
    chroma = now[1] + (_rows(past[1] - now[1], 2) * _wide(chroma_keep, 2)).flatten(2, 3)
    mixed = luma, chroma
    for stage, sharpening in enumerate(SHARPENING):
        *gains, darker, brighter, chroma_gain, chroma_limit = shares[5 + 8 * stage : 13 + 8 * stage]
        luma = _smoothed(
            luma,
            2**stage,
            [_wide(0.75 * gain - sharpening) for gain in gains],
            _wide(64 * darker),
            _wide(64 * brighter),
        )
        limit = _wide(64 * chroma_limit, 2)
        chroma = _smoothed(chroma, 2**stage, [_wide(0.375 * chroma_gain, 2)] * 2, limit, limit)
    kept = F.avg_pool2d(keep.detach().mean(3), (1, 4))
    return Cleaned((luma + stretch(8 * desnow * veil, luma), chroma), mixed, kept)


def planes(rgb: Tensor) -> Planes:
    red, green, blue = rgb.split(1, 1)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    return luma, F.avg_pool2d(torch.cat([(blue - luma) / 1.772, (red - luma) / 1.402], 1).contiguous(), 2)


def to_rgb(luma: Tensor, chroma: Tensor) -> Tensor:
    blue, red = stretch(chroma, luma).split(1, 1)
    return torch.cat([luma + 1.402 * red, luma - 0.344136 * blue - 0.714136 * red, luma + 1.772 * blue], 1)


def pack(luma: Tensor, chroma: Tensor) -> Tensor:
    """Cells of 4x4 pixels, as 24 channels."""
    parts = (plane.unflatten(3, (-1, side)).unflatten(2, (-1, side)) for plane, side in ((luma, 4), (chroma, 2)))
    return torch.cat([part.permute(0, 1, 3, 5, 2, 4).flatten(1, 3) for part in parts], 1)


def stretch(small: Tensor, like: Tensor) -> Tensor:
    """Bilinearly. As two products it is several times quicker than ``interpolate``, and so is its derivative."""
    down, across = (_spread(small.shape[axis], like.shape[axis], small.device) for axis in (-2, -1))
    return down.T @ (small @ across)


@functools.cache
def _spread(few: int, many: int, device: torch.device) -> Tensor:
    return F.interpolate(torch.eye(few, device=device)[None], many, mode="linear")[0]


def _rows(plane: Tensor, side: int = 4) -> Tensor:
    """With each row of cells apart, to go with ``_wide``."""
    return plane.unflatten(2, (-1, side))


def _wide(cells: Tensor, side: int = 4) -> Tensor:
    return cells.repeat_interleave(side, 3).unsqueeze(3)


def _smoothed(plane: Tensor, distance: int, gains: list[Tensor], darker: Tensor, brighter: Tensor) -> Tensor:
    side = plane.shape[2] // darker.shape[2]
    result = _rows(plane, side)
    for gain, bend in zip(gains, _bends(plane, distance, len(gains)), strict=True):
        result = result + gain * _rows(bend, side).clamp(-darker, brighter)
    return result.flatten(2, 3)


def _bends(plane: Tensor, distance: int, directions: int) -> list[Tensor]:
    height, width = plane.shape[-2:]
    padded = F.pad(plane / 2, (distance,) * 4, "replicate")

    def neighbours(down: int, right: int) -> Tensor:
        return padded[..., distance * (1 + down) :, distance * (1 + right) :][..., :height, :width]

    return [neighbours(y, x) + neighbours(-y, -x) - plane for y, x in DIRECTIONS[:directions]]
