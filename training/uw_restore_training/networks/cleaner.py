"""The cleaner: one step from a frame, and the cleaned frame before it, to the cleaned frame. Pixels are 8-bit levels.

The runtime's kernels do everything here but ``Body``, which a model file carries as a graph. Change the rest only
together with them.
"""

from itertools import pairwise

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uw_restore_core.frames import Array
from uw_restore_training.recipe import Cleaning

Planes = tuple[Tensor, Tensor]
"""Full-size luma, and half-size chroma centred on zero."""

_UNIT = 8.0  # Levels to one unit of the network.
_INPUTS, _OUTPUTS = 56, 72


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
        self.stem = nn.Conv2d(_INPUTS, shape.widths[0], 1)
        self.body = Body(shape)
        self.head = nn.Conv2d(shape.widths[0], _OUTPUTS, 1)
        with torch.no_grad():  # It starts as a mild average over time and space.
            self.head.weight.mul_(0.05)
            self.head.get_parameter("bias").copy_(torch.where(torch.arange(_OUTPUTS) < 24, 0, -1))

    def forward(self, now: Planes, before: Planes, flow: Tensor, has_history: Tensor, snow: Tensor) -> Planes:
        """Sides are multiples of 32. ``has_history`` and ``snow`` are Bx1x1x1, from 0 to 1."""
        bases = F.avg_pool2d(now[0], 32), F.avg_pool2d(now[1], 16)
        detail = pack(*(plane - stretch(base, plane) for plane, base in zip(now, bases, strict=True))) / _UNIT
        changes = [(_warp(before[index], flow, index + 1) - now[index]) * has_history for index in range(2)]
        change = pack(*changes) / _UNIT
        level = stretch(torch.cat([bases[0] / 64 - 2, bases[1] / 32], 1), detail)
        unrest = [
            (part.abs().mean(1, keepdim=True) * 8 + 1).log()
            for part in (change[:, :16], change[:, 16:], detail[:, :16])
        ]
        flags = torch.cat([has_history, snow], 1).expand(-1, -1, *detail.shape[-2:])
        answer = self._answer(torch.cat([detail, change, level.contiguous(), *unrest, flags.contiguous()], 1))
        residual, keep, soften = map(unpack, answer.float().split(24, 1))

        def cleaned(index: int) -> Tensor:
            mixed = torch.addcmul(now[index], keep[index].sigmoid(), changes[index])
            return mixed.lerp(_Binomial.apply(mixed), soften[index].sigmoid()).add(residual[index], alpha=_UNIT)

        return cleaned(0), cleaned(1)

    def _answer(self, cells: Tensor) -> Tensor:
        """``head(body(relu(stem(cells))))``. As products, the ends change the memory layout at no cost."""
        count, sides = len(cells), cells.shape[-2:]
        stem, head = (layer.weight.flatten(1).expand(count, -1, -1) for layer in (self.stem, self.head))
        features = F.relu(torch.baddbmm(self.stem.get_parameter("bias"), cells.flatten(2).mT, stem.mT))
        refined = self.body(features.unflatten(1, sides).permute(0, 3, 1, 2))
        return torch.baddbmm(self.head.get_parameter("bias")[:, None], head, refined.flatten(2)).unflatten(2, sides)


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


def unpack(cells: Tensor) -> Planes:
    luma, chroma = cells.split([16, 8], 1)
    return F.pixel_shuffle(luma, 4), F.pixel_shuffle(chroma, 2)


def flow_view(rgb: Array) -> Array:
    """An eighth-size grey picture with its light evened out."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    detail = small - cv2.blur(small, (9, 9))
    return np.clip(128 + 40 * detail / (cv2.blur(np.abs(detail), (9, 9)) + 0.5), 0, 255).astype(np.uint8)


def find_flow(view: Array, view_before: Array) -> Array:
    """2 x height x width at the views' size, in full-size pixels, from this frame back to the one before."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(0)
    return finder.calc(view, view_before, None).transpose(2, 0, 1) * 8  # type: ignore[call-overload]


def stretch(small: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(small, size=like.shape[-2:], mode="bilinear", align_corners=False)


class _Binomial(torch.autograd.Function):
    """The 3x3 blur is its own transpose, which is far quicker than the derivative of its slices."""

    @staticmethod
    def forward(context: object, plane: Tensor) -> Tensor:
        return binomial(plane)

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return binomial(gradients[0])


def binomial(plane: Tensor) -> Tensor:
    padded = F.pad(plane, (1, 1, 1, 1), "replicate")
    rows = padded[..., 1:, :] + padded[..., :-1, :]
    rows = rows[..., 1:, :] + rows[..., :-1, :]
    columns = rows[..., 1:] + rows[..., :-1]
    return (columns[..., 1:] + columns[..., :-1]) / 16


def _warp(plane: Tensor, flow: Tensor, pixels_per_sample: int) -> Tensor:
    height, width = plane.shape[-2:]
    flow = stretch(flow, plane) / pixels_per_sample
    x = (torch.arange(width, device=plane.device) + 0.5 + flow[:, 0]) * (2 / width) - 1
    y = (torch.arange(height, device=plane.device)[:, None] + 0.5 + flow[:, 1]) * (2 / height) - 1
    return F.grid_sample(plane, torch.stack([x, y], -1), padding_mode="border", align_corners=False)
