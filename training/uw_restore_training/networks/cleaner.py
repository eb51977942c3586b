"""The cleaner's network: from measures of a frame and its aligned past, it steers two filters.

Those are defined once, in the core's ``rendering`` package. A model file carries ``Body`` as a graph.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uw_restore_core.backends.cleaner_file import HEAD_OUTPUTS, STEM_INPUTS
from uw_restore_training.recipe import Cleaning

# It starts as a mild average over time and space.
_FIRST_BIASES = [0.5, 0, 0, 0, -3, 0, 0.5, *[-2.5, -2.5, -3, -3, -2, -2, -2, -2] * 3]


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
