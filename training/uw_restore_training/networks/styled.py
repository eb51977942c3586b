"""A model, followed by a team's taste: a few plain operations, whose amounts vary with the water."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_training.networks.prediction import Corrector, Prediction, resize, transform

OPERATIONS = 32
_MIDDLE_GREY, _LEAST_LIGHT = 0.45, 0.22
# How far apart two waters are before their edits differ, and how much of the difference lies at that distance.
_REACHES = ((0.15, 1.0), (0.5, 4.0))
_EVERYWHERE = 15.0
"""Larger than those, so that edits from one water carry their style into any other."""


class Scene(NamedTuple):
    """Of the places that the model trusts, so that an overlay or a gripper changes nothing."""

    exposure: Tensor
    """Brings a dim frame to the least light. The next two are of the frame so exposed."""
    water: Tensor
    raw_mean: Tensor
    mean: Tensor
    """Of the model's picture."""


class Change(NamedTuple):
    """What is added to the model's picture. It is linear in the operations' amounts."""

    by_picture: Tensor
    by_raw: Tensor
    """Both are Bx3x4 colour matrices."""
    square: Tensor
    cube: Tensor

    @classmethod
    def of(cls, amounts: Tensor, scene: Scene) -> "Change":
        """An operation with a larger factor is more readily believed."""
        level, square, cube, *pairs = amounts[:, :11, None].split(1, 1)
        shift, picture_mix, raw_mix = amounts[:, 11:].reshape(-1, 3, 7).split([1, 3, 3], 2)
        channels = torch.arange(3, device=amounts.device)
        colourful = (channels[:, None] == channels).float() - 1 / 3
        picture, raw, lift, tone = (pairs[index] / 3 + pairs[index + 1] * colourful for index in range(0, 8, 2))
        picture, raw = picture + picture_mix / 2, raw + raw_mix / 2
        shift = 0.15 * (level + shift) - 0.1 * square
        shift = shift + 2 * (_times(lift, scene.mean - scene.raw_mean) + _times(tone, scene.mean - _MIDDLE_GREY))
        by_picture = torch.cat([picture, shift - _times(picture, scene.mean)], 2)
        by_raw = torch.cat([raw * scene.exposure, -_times(raw, scene.raw_mean)], 2)
        return cls(by_picture, by_raw, 2 * square[..., None], 4 * cube[..., None])

    def __call__(self, raw: Tensor, picture: Tensor) -> Tensor:
        tone = picture - _MIDDLE_GREY
        curve = (self.square + self.cube * tone) * tone * tone
        return transform(picture, self.by_picture) + transform(raw, self.by_raw) + curve


class Styled(Corrector):
    waters: Tensor
    weights: Tensor

    def __init__(self, start: Corrector, waters: Tensor, weights: Tensor) -> None:
        """A frame's amounts are these weights, each counted by how like its water the frame's is."""
        super().__init__(start.working_size, start.map_size, start.revision)
        self.start = start
        self.register_buffer("waters", waters)
        self.register_buffer("weights", weights)
        # The edits say nothing of dimmer frames than their own, so those are taken for the dimmest of them.
        self._least_light = max(_LEAST_LIGHT, float((2 * waters[:, 0] + waters[:, 1:4].amax(1)).min()))

    def forward(self, thumbnail: Tensor) -> Prediction:
        plain = self.start(thumbnail)
        scene = describe(thumbnail, plain, self._least_light)
        change = Change.of((likeness(scene.water, self.waters)[..., None] * self.weights).sum(1), scene)
        raw = self.to_map_size(thumbnail)
        picture = plain.gain * transform(raw, plain.matrix) + plain.offset
        shown = picture.clamp(0, 1)
        # The maps give each cell its colour exactly. Within a cell, the matrix and the gain give the change's slope.
        tone = shown - _MIDDLE_GREY
        gain = plain.gain * (1 + (2 * change.square + 3 * change.cube * tone) * tone).clamp(0.3, 2)
        mixed = (change.by_picture[..., :3, None] * plain.matrix[:, None]).sum(2)
        usual_gain = plain.gain.mean((2, 3))[..., None]
        linear = (plain.matrix + mixed + change.by_raw / usual_gain)[..., :3]
        styled = picture + change(raw, shown)
        middle = styled.mean((2, 3))[..., None] / usual_gain - _times(linear, raw.mean((2, 3))[..., None])
        matrix = torch.cat([linear, middle], 2)
        return Prediction(matrix, gain, styled - gain * transform(raw, matrix))


def describe(thumbnail: Tensor, prediction: Prediction, least_light: float = _LEAST_LIGHT) -> Scene:
    size = int(thumbnail.shape[-1])
    trust = torch.ones_like(thumbnail[:, :1]) if prediction.trust is None else resize(prediction.trust.sigmoid(), size)

    def average(images: Tensor) -> Tensor:
        return (F.adaptive_avg_pool2d(images * (trust + 1e-3), 1) / F.adaptive_avg_pool2d(trust + 1e-3, 1)).flatten(2)

    raw_mean = average(thumbnail)
    deviation = (average((thumbnail - raw_mean[..., None]) ** 2) + 1e-6).sqrt()
    exposure = (least_light / (raw_mean.amax(1, keepdim=True) + 0.005)).clamp(min=1)
    raw_mean, deviation = raw_mean * exposure, deviation * exposure
    light, contrast = raw_mean.mean(1, keepdim=True), deviation.mean(1, keepdim=True)
    water = torch.cat([light / 2, raw_mean - light, 3 * contrast, deviation - contrast], 1).flatten(1)
    return Scene(exposure, water, raw_mean, average(prediction.apply(thumbnail).clamp(0, 1)))


def likeness(waters: Tensor, others: Tensor) -> Tensor:
    """Of each with each."""
    squares = ((waters[:, None] - others) ** 2).sum(2)
    near, far = (share * (-squares / (2 * reach**2)).exp() for reach, share in _REACHES)
    return _EVERYWHERE + near + far


def _times(matrix: Tensor, column: Tensor) -> Tensor:
    """Not a matrix product, which half precision would round."""
    return (matrix * column.transpose(1, 2)).sum(2, keepdim=True)
