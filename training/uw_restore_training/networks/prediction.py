"""The model contract in PyTorch: the same shrinking and applying as the runtime, with gradients."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def resize(images: Tensor, size: int | tuple[int, ...]) -> Tensor:
    return F.interpolate(images, size=size, mode="bilinear", align_corners=False)


def shrink(images: Tensor, size: int) -> Tensor:
    if images.shape[-2:] == (size, size):
        return images
    return F.avg_pool2d(resize(images, 2 * size), 2)


def pool_to(images: Tensor, size: int) -> Tensor:
    factor = int(images.shape[-1]) // size
    return images if factor == 1 else F.avg_pool2d(images, factor)


def transform(images: Tensor, matrix: Tensor) -> Tensor:
    """Apply Bx3x4 colour matrices. Not a matrix product, which mixed precision would round to 8 bits."""
    red, green, blue, shift = matrix[..., None, None].unbind(2)
    return red * images[:, 0:1] + green * images[:, 1:2] + blue * images[:, 2:3] + shift


@dataclass(frozen=True)
class Prediction:
    matrix: Tensor
    gain: Tensor
    offset: Tensor
    gradient: Tensor | None = None
    """AIM-Net's restored gradient map."""
    reflectance: Tensor | None = None
    illumination: Tensor | None = None
    trust: Tensor | None = None
    """Logits of the belief that a place is part of the scene."""
    air: Tensor | None = None
    """The logit of the belief that the frame was taken in air."""

    def apply(self, images: Tensor) -> Tensor:
        """Restore images of any size. The result is not clamped, so that losses can pull it back into range."""
        size = tuple(images.shape[-2:])
        return resize(self.gain, size) * transform(images, self.matrix) + resize(self.offset, size)

    def __getitem__(self, part: slice) -> "Prediction":
        return replace(self, **{name: value[part] for name, value in vars(self).items() if value is not None})


class Corrector(nn.Module):
    """A network that honours the contract: Bx3xSxS thumbnails in 0..1 to a ``Prediction``.

    ``revision`` says how it judges the scene: 1 with ``Encoder``, 2 and 3 with ``RobotEncoder``.
    """

    def __init__(self, working_size: int, map_size: int, revision: int = 1) -> None:
        super().__init__()
        self.revision = revision
        self.working_size = working_size
        self.map_size = map_size

    def predict(self, images: Tensor) -> Prediction:
        thumbnails = shrink(images, self.working_size)
        return self(thumbnails.contiguous(memory_format=torch.channels_last))

    def restore(self, images: Tensor) -> Tensor:
        return self.predict(images).apply(images).clamp(0, 1)

    def to_map_size(self, maps: Tensor) -> Tensor:
        return pool_to(maps, self.map_size)


def zeroed(layer: nn.Conv2d | nn.Linear) -> nn.Conv2d | nn.Linear:
    """Start an output layer at zero, so that the untrained network returns its starting guess."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
