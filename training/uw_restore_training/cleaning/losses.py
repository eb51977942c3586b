"""What a cleaner should make of a frame, and how far it is from that."""

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_training.cleaning.playback import Frames
from uw_restore_training.networks.cleaner import Planes, binomial, stretch
from uw_restore_training.recipe import Cleaning

# A tile's mean squared contrast where a thin rope of six levels crosses it. Fainter things count less.
_FAINTEST = 1.5
# Snow that is let through scatters the measure both ways, so a cut at zero would count only its losses.
_OVERSHOOT = 0.1
# The mean levels that snow adds, from where it begins to hide a faint rope to where it does.
_THIN_CLOUD, _THICK_CLOUD = 3.5, 7.0
_FLAKE_OVER_CLOUD = 4.0
_UNSEEN = 9.0  # A squared error too small to count as harm.
_WORST_PATCHES = 8


def wanted(frames: Frames, caution: float) -> Planes:
    """The truth, with the mottle of a thick cloud left in open water. Its veil and its brighter flakes still go.

    There the flow follows the snow, so the past cannot tell a faint rope from mottle. To erase one is to erase both.
    """
    luma, chroma = frames.truth
    level = frames.flakes.mean((1, 2, 3), keepdim=True)
    cloud = binomial(torch.minimum(frames.flakes, _FLAKE_OVER_CLOUD * level))
    mottle = cloud - stretch(F.avg_pool2d(cloud, 32), cloud)
    texture = F.avg_pool2d(luma, 2).diff(dim=-1).abs() * (frames.precious[..., 1:] + frames.precious[..., :-1] == 0)
    openness = (-F.adaptive_avg_pool2d(texture, 4).square() / 0.5).exp()
    return luma + mottle * stretch(caution * _thickness(frames) * openness, luma), chroma


def decibels(picture: Planes, target: Planes, frames: Frames, settings: Cleaning) -> Tensor:
    """Error over whole frames, and over tiles, because restoring stretches flat places most."""
    luma, chroma = ((plane - good).square().sum(1, keepdim=True) for plane, good in zip(picture, target, strict=True))
    weighted = (F.avg_pool2d(luma, 2) + chroma) * (1 + settings.precious * frames.precious)
    tiles = F.avg_pool2d(weighted, 16).flatten(1) + settings.floor
    bels = torch.lerp(tiles.mean(1).log10(), tiles.log10().mean(1), settings.tiles)
    return 10 * (bels * (2 - frames.snow.flatten())).mean()  # Without desnow, this term has the whole job.


def harm(picture: Planes, now: Planes, target: Planes) -> Tensor:
    """Decibels by which small patches come out worse than they went in, as where something of the past shows."""
    after, before = (F.avg_pool2d((planes[0] - target[0]).square(), 16) + _UNSEEN for planes in (picture, now))
    excess = 10 * (after / before).log10().clamp(min=0).flatten(1)
    return (excess.mean(1) + excess.topk(_WORST_PATCHES).values.mean(1)).mean() / 2


def contrast_lost(luma: Tensor, frames: Frames) -> Tensor:
    """The share of their contrast that precious things lose while snow is removed, by tile.

    The least error comes from erasing whatever is in doubt, and a faint rope in snow always is. This term counts
    such a rope as much as a bright one.
    """
    truth = F.avg_pool2d(frames.truth[0], 2)
    contrast = _local(truth)
    pattern = frames.precious * contrast
    lost = F.avg_pool2d((truth - F.avg_pool2d(luma, 2)) * _local(pattern), 32)
    return (frames.snow * (lost / (F.avg_pool2d(pattern * contrast, 32) + _FAINTEST)).clamp(min=-_OVERSHOOT)).mean()


def _thickness(frames: Frames) -> Tensor:
    level = frames.flakes.mean((1, 2, 3), keepdim=True) / frames.snow.clamp(min=0.01)
    return ((level - _THIN_CLOUD) / (_THICK_CLOUD - _THIN_CLOUD)).clamp(0, 1)


def _local(plane: Tensor) -> Tensor:
    """The difference from the surroundings."""
    across = F.avg_pool2d(plane, (1, 13), 1, (0, 6), count_include_pad=False)
    return plane - F.avg_pool2d(across, (13, 1), 1, (6, 0), count_include_pad=False)
