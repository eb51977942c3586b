"""Revisions 2 and 3 of the encoder, for a robot's camera: any exposure, and things in view that are not the scene.

Every statistic is a weighted mean. Extremes, which revision 1 uses, make the colour jump when one speck drifts by.
Revision 3 also sees how far the trusted colours reach, softly, since that says how far they may be stretched.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from uw_restore_training.networks.colour import SceneColour
from uw_restore_training.networks.encoder import CONTEXT, Encoder, Judgement, halving_levels

_WIDTHS = (16, 16, 32, 64)
_MOMENTS, _PALETTE = 19, 48
# The stretch stops where a channel's deviation is this share of the frame's light, or one 8-bit level.
_LEAST_CONTRAST, _ONE_LEVEL = 0.045, 1 / 255
_ORDINARY_LIGHT = 0.28
_SURELY = 3.0
_FURTHEST, _TAIL_SHARPNESS, _TAIL_DISTRUST = 8.0, 3.0, 4.0


def make_encoder(revision: int) -> "Encoder | RobotEncoder":
    return Encoder() if revision == 1 else RobotEncoder(with_tails=revision > 2)


def _average(images: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(images, 1)


class Tails(nn.Module):
    """How far each channel, and a learned mixture of them, reaches above and below its mean, in deviations."""

    OUTPUTS = 16

    def __init__(self) -> None:
        super().__init__()
        self.mixture = nn.Parameter(torch.tensor([0.6, 0.6, -0.2]).view(1, 3, 1, 1))

    def forward(self, standardised: Tensor, trust: Tensor) -> Tensor:
        colours = torch.cat([standardised, (standardised * self.mixture).sum(1, keepdim=True)], 1)
        peaks = torch.tanh(F.max_pool2d(torch.cat([colours, -colours], 1), 2) / _FURTHEST) * _FURTHEST
        votes = peaks * _TAIL_SHARPNESS + (trust + 1e-4).log() * _TAIL_DISTRUST
        highest = votes.amax((2, 3), keepdim=True).detach()
        reach = (_average((votes - highest).exp()).log() + highest) / _TAIL_SHARPNESS
        return torch.cat([reach * 0.7 - 1, 6 / (reach.clamp(min=0) + 1.5) - 2], 1)


class RobotEncoder(nn.Module):
    widths = _WIDTHS

    def __init__(self, with_tails: bool = False) -> None:
        super().__init__()
        self.trust = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 1))
        self.stem = nn.Conv2d(6, _WIDTHS[0], 1)
        self.palette = nn.Conv2d(6, _PALETTE, 1)
        self.levels = halving_levels(_WIDTHS)
        self.tails = Tails() if with_tails else None
        self.context = nn.Sequential(
            nn.Linear(_MOMENTS + _PALETTE + sum(_WIDTHS[1:]) + Tails.OUTPUTS * with_tails, CONTEXT),
            nn.ReLU(),
            nn.Linear(CONTEXT, CONTEXT),
            nn.ReLU(),
        )
        self.air = nn.Linear(CONTEXT, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        assert self.palette.bias is not None
        nn.init.uniform_(self.palette.bias, -1, 1)
        # Untrained, it trusts every place and takes every frame for water.
        for head, belief in ((self.trust[2], _SURELY), (self.air, -_SURELY)):
            assert isinstance(head, nn.Conv2d | nn.Linear) and head.bias is not None
            nn.init.zeros_(head.weight)
            nn.init.constant_(head.bias, belief)

    def judge(self, thumbnail: Tensor) -> Judgement:
        small = F.avg_pool2d(thumbnail, 2)
        centred = small - _average(small)
        spread = _average(centred.abs()).mean(1, keepdim=True)
        trust_logits = self.trust(centred / (4 * spread + 4 * _ONE_LEVEL)).float() * 2
        trust = torch.sigmoid(trust_logits)
        weight = (trust + 1e-3) / (_average(trust) + 1e-3)

        mean = _average(small * weight)
        centred = small - mean
        light = ((mean * mean).mean(1, keepdim=True) + (3 * _ONE_LEVEL) ** 2).sqrt()
        floor = light * light * _LEAST_CONTRAST**2 + _ONE_LEVEL**2
        fine = _average((F.avg_pool2d(thumbnail * thumbnail, 2) - small * small) * weight)
        variance = _average(centred * centred * weight) + fine + floor
        deviation = variance.sqrt()
        standardised = torch.tanh(centred / (4 * deviation)) * 4

        # Dim frames are brought up to an ordinary light. Others keep theirs, which says how clear the water is.
        exposed = torch.tanh((small / (light / _ORDINARY_LIGHT).clamp(max=1) - 0.4) * 1.5) * 2

        rotated = torch.cat([standardised[:, 1:], standardised[:, :1]], 1)
        soft_extremes = _average((torch.cat([standardised, -standardised], 1) * 2).exp() * weight).log()
        moments = [
            (mean / light - 0.9) * 2,
            (deviation / light).log() + 1,
            (fine + floor) / variance * 3 - 1,
            _average(standardised * rotated * weight) * 2 - 1,
            light / (light + 0.2) * 4 - 2.5,
            soft_extremes - 1.5,
        ]
        if self.tails is not None:
            moments.append(self.tails((thumbnail - mean) / deviation, trust))
        colours = torch.cat([exposed, standardised * 0.7], 1)
        # The decoder sees every place as it is. Only what goes on to judge the whole scene is weighted.
        features = [F.relu(self.stem(colours))]
        trusted = features[0] * trust
        for level in self.levels:
            features.append(trusted := level(trusted))
        palette = torch.tanh(self.palette(colours) * 2)
        pooled = [_average(each.float()) for each in (palette * weight * 2, *features[1:])]
        context = self.context(torch.cat([*moments, *pooled], 1).flatten(1))
        colour = SceneColour(mean.flatten(2), deviation.flatten(2))
        return Judgement(features, context, colour, trust_logits, self.air(context).float()[..., None] * 2)
