"""What a cleaner should make of a frame, and how far it is from that."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_training.cleaning.playback import Frames
from uw_restore_training.cleaning.tensor_grids import pooled, stretched
from uw_restore_training.recipe import Cleaning

# A tile's mean squared contrast where a thin rope of six levels crosses it. Fainter things count less.
_FAINTEST = 1.5
_EXAGGERATION = 0.3  # What contrast gained costs, beside contrast lost. Free, it would be used to outline things.
# The mean levels that snow adds, from where it begins to hide a faint rope to where it does.
_THIN_CLOUD, _THICK_CLOUD = 3.5, 7.0
_FLAKE_OVER_CLOUD = 4.0
_FEW_FLAKES, _LIKE_GRAVEL = 0.7, 2.0  # Likewise, where one frame can no longer tell snow from a speckled sea floor.
_UNSEEN = 9.0  # A squared error too small to count as harm.
_WORST_PATCHES = 8
_HARM_TO_A_STILL = 8.0  # One frame cannot tell a flake from a shell, so where in doubt it leaves both.


class Judge:
    """The terms of the loss for one batch."""

    def __init__(self, frames: Frames, settings: Cleaning) -> None:
        self._frames, self._settings = frames, settings
        self.target = _wanted(frames, settings.caution)
        self._weights = 1 + settings.precious * frames.precious
        self._error_before = pooled((frames.now[0] - self.target[0]).square(), 16) + _UNSEEN
        self._truth = pooled(frames.truth[0], 2)
        contrast = _local(self._truth)
        pattern = frames.precious * contrast
        self._pattern, self._energy = _local(pattern), pooled(pattern * contrast, 32) + _FAINTEST

    def __call__(self, picture: list[Tensor]) -> dict[str, Tensor]:
        luma, blue, red = ((plane - good).square() for plane, good in zip(picture, self.target, strict=True))
        luma = pooled(luma, 2)
        return {
            "decibels": self._decibels(luma + blue + red),
            "contrast": self._settings.contrast * self._contrast_lost(picture[0]),
            "harm": self._settings.harm * self._harm(luma),
        }

    def _decibels(self, error: Tensor) -> Tensor:
        """Error over whole frames, and over tiles, because restoring stretches flat places most."""
        tiles = pooled(error * self._weights, 16).flatten(1) + self._settings.floor
        bels = torch.lerp(tiles.mean(1).log10(), tiles.log10().mean(1), self._settings.tiles)
        return 10 * (bels * (2 - self._frames.snow.flatten())).mean()  # Without desnow, this term has the whole job.

    def _harm(self, error: Tensor) -> Tensor:
        """Decibels by which small patches come out worse than they went in, as where something of the past shows."""
        excess = 10 * ((pooled(error, 8) + _UNSEEN) / self._error_before).log10().clamp(min=0).flatten(1)
        weights = _HARM_TO_A_STILL ** (1 - self._frames.has_history.flatten())
        return (weights * (excess.mean(1) + excess.topk(_WORST_PATCHES).values.mean(1))).mean() / 2

    def _contrast_lost(self, luma: Tensor) -> Tensor:
        """The share of their contrast that precious things lose while snow is removed, by tile.

        The least error comes from erasing whatever is in doubt, and a faint rope in snow always is. This term counts
        such a rope as much as a bright one.
        """
        lost = pooled((self._truth - pooled(luma, 2)) * self._pattern, 32)
        share = lost / self._energy
        return (self._frames.snow * torch.maximum(share, -_EXAGGERATION * share)).mean()


def _wanted(frames: Frames, caution: float) -> list[Tensor]:
    """The truth, with the mottle of a thick cloud left in open water. Its veil and its brighter flakes still go.

    There the flow follows the snow, so the past cannot tell a faint rope from mottle. To erase one is to erase both.
    For the same reason, a still keeps all but sparse snow.
    """
    luma, *chroma = frames.truth
    level = frames.flakes.mean((1, 2), keepdim=True)
    full_level = level / frames.snow.clamp(min=0.01)
    thickness = ((full_level - _THIN_CLOUD) / (_THICK_CLOUD - _THIN_CLOUD)).clamp(0, 1) * frames.has_history
    stays = ((full_level - _FEW_FLAKES) / (_LIKE_GRAVEL - _FEW_FLAKES)).clamp(0, 1) * (1 - frames.has_history)
    cloud = pooled(torch.minimum(frames.flakes, _FLAKE_OVER_CLOUD * level), 2)
    mottle = cloud - stretched(pooled(cloud, 16), 16)
    texture = pooled(luma, 2).diff(dim=-1).abs() * (frames.precious[..., 1:] + frames.precious[..., :-1] == 0)
    openness = (-pooled(F.pad(texture, (0, 1)), 24).square() / 0.5).exp()
    left = stretched(mottle * stretched(caution * thickness * openness, 24), 2) + stays * frames.flakes
    return [luma + left, *chroma]


def _local(plane: Tensor) -> Tensor:
    """The difference from the surroundings."""
    window = _window(plane.shape[-1], plane.device)
    return plane - window @ plane @ window.T


@functools.cache
def _window(side: int, device: torch.device) -> Tensor:
    near = torch.ones(side, side, device=device).triu(-6).tril(6)
    return near / near.sum(1, keepdim=True)
