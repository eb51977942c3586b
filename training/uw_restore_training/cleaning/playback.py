"""Clips played as streams. Each lane keeps its place and its past, so a batch is one step of unrelated clips.

All of it happens on the training device, in shapes that never change, so that a CUDA graph can hold a step.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from uw_restore_core.rendering.plain_alignment import aligned
from uw_restore_core.rendering.plain_bounds import allowance, bounded, weighed
from uw_restore_core.rendering.plain_filters import Filtered, filtered
from uw_restore_core.rendering.plain_measures import measures
from uw_restore_training.cleaning.dice import FRAMES, SIDE
from uw_restore_training.cleaning.store import LEVEL, ClipStore
from uw_restore_training.cleaning.tensor_grids import pooled
from uw_restore_training.cleaning.themes import THEMES
from uw_restore_training.recipe import MOST_OF_A_THEME, Clips

_LANES_PER_SAMPLE = 12
_MISSED_CUTS, _DROPS = 0.6, 0.005
_LONG, _LONGEST, _FROZEN, _BRIEF = 0.04, 100, 0.005, 0.3


class Frames(NamedTuple):
    """Each tensor is batch x rows x columns, and a list is luma and the two half-size chromas."""

    now: list[Tensor]
    past: list[Tensor]
    """Aligned."""
    truth: list[Tensor]
    variance: Tensor
    noise: list[Tensor]
    has_history: Tensor
    snow: Tensor
    flakes: Tensor
    """The luma of the snow that ``truth`` is without."""
    precious: Tensor
    """At half size."""

    def measures(self) -> Tensor:
        return torch.stack(measures(self.now, self.past, self.variance, self.has_history, self.snow), 1)

    def filtered(self, answer: Tensor) -> Filtered:
        return filtered(self.now, self.past, answer.unbind(1), self.variance, self.has_history, self.snow)

    def bounded(self, picture: list[Tensor]) -> list[Tensor]:
        """The network may learn to stay inside what is allowed, but not to have more allowed."""
        removal = weighed(self.now, picture, self.noise[0], self.snow)
        removal = removal._replace(flakes=removal.flakes.detach())
        allowed = allowance(pooled(removal.level.detach(), 4), pooled(removal.flakes, 4), *self.noise)
        return bounded(self.now, picture, removal, allowed)


class Plays(NamedTuple):
    """Where some lanes stand. The fields are whole numbers, so that a checkpoint holds them as one tensor."""

    clip: Tensor
    orientation: Tensor
    frame: Tensor
    direction: Tensor
    frames_left: Tensor
    snow_percent: Tensor
    as_stills: Tensor
    has_history: Tensor


class Playback:
    def __init__(self, store: ClipStore, clips: Clips, batch_size: int, device: torch.device) -> None:
        self._batch_size, lanes = batch_size, _LANES_PER_SAMPLE * batch_size
        numbers = [theme * MOST_OF_A_THEME + each for theme, (_, count) in enumerate(clips) for each in range(count)]
        self._clips = store.load(numbers, device)
        with device:
            self._numbers = torch.tensor(numbers)
            self._themes = torch.tensor([(theme.stills, *theme.desnow_percent) for theme in THEMES.values()])
            self._plays = torch.zeros(lanes, len(Plays._fields), dtype=torch.long)
            self._luma = torch.zeros(lanes, 1, SIDE, SIDE)
            self._chroma = torch.zeros(lanes, 2, SIDE // 2, SIDE // 2)
            self._variance = torch.ones(lanes, 1, SIDE // 4, SIDE // 4)

    def state(self) -> dict[str, Tensor]:
        return {"plays": self._plays, "luma": self._luma, "chroma": self._chroma, "variance": self._variance}

    def next(self) -> Frames:
        self._lanes = torch.rand(len(self._plays), device=self._plays.device).topk(self._batch_size).indices
        old = Plays(*self._plays[self._lanes].T)
        going_on, new = (torch.stack([part.long() for part in plays]) for plays in (_next_frames(old), self._new(old)))
        stacked = torch.where(old.frames_left > 0, going_on, new)
        self._plays[self._lanes] = stacked.T
        return self._frames(Plays(*stacked))

    def remember(self, cleaned: Filtered) -> None:
        """The results for the last batch."""
        luma, *chroma = (plane.detach() for plane in cleaned.mixed)
        self._luma[self._lanes], self._chroma[self._lanes] = luma[:, None], torch.stack(chroma, 1)
        self._variance[self._lanes] = cleaned.variance.detach()[:, None]

    def _new(self, old: Plays) -> Plays:
        """One may begin with the history of the clip before, as after a cut that nothing noticed."""
        draws = iter(torch.rand(10, self._batch_size, device=self._plays.device))
        clip = self._numbers[(next(draws) * len(self._numbers)).long().clamp(max=len(self._numbers) - 1)]
        stills, least_snow, most_snow = self._themes[clip // MOST_OF_A_THEME].T
        as_stills, frozen, forwards = next(draws) < stills, next(draws) < _FROZEN, next(draws) < 2 / 3
        share = next(draws)
        short = torch.where(next(draws) < _BRIEF, 3 * share, FRAMES - 1)
        return Plays(
            clip=clip,
            orientation=8 * next(draws),
            frame=~forwards * (FRAMES - 1),
            direction=~frozen * (2 * forwards - 1),
            frames_left=torch.where(frozen | (next(draws) < _LONG), FRAMES + share * (_LONGEST - FRAMES), short),
            snow_percent=torch.lerp(least_snow, most_snow, next(draws)).clamp(0, 100),
            as_stills=as_stills,
            has_history=(old.direction != 0) & ~as_stills & (next(draws) < _MISSED_CUTS),
        )

    def _frames(self, plays: Plays) -> Frames:
        place, backwards = torch.searchsorted(self._numbers, plays.clip), (plays.direction < 0).long()
        luma, halves = (_turned(self._clips[name][place, plays.frame], plays) / LEVEL for name in ("luma", "halves"))
        now, snowy, clean = ([luma[:, i], halves[:, 2 * i], halves[:, 2 * i + 1]] for i in range(3))
        snow, moves = plays.snow_percent[:, None, None] / 100, plays.direction[:, None, None].abs()
        # Frozen snow cannot be told from the scene, so it stays.
        truth = [torch.lerp(*both, snow * moves) for both in zip(snowy, clean, strict=True)]

        # Without a past, the noise is as it was found in the clip's first frame.
        frame = torch.where(plays.has_history > 0, plays.frame, backwards * (FRAMES - 1))
        right, down, light, *noise = _turned(self._clips["conditions"][place, frame, backwards], plays).unbind(1)
        mirrored, upturned, transposed = (plays.orientation[:, None, None] & bit > 0 for bit in (1, 2, 4))
        right, down = right * (1 - 2 * mirrored) * moves, down * (1 - 2 * upturned) * moves
        right, down = torch.where(transposed, down, right), torch.where(transposed, right, down)
        light = 1 + (light - 1) * moves
        past = aligned([self._luma[self._lanes, 0], *self._chroma[self._lanes].unbind(1)], right, down, light)

        has_history = plays.has_history[:, None, None] > 0
        past = [torch.where(has_history, *both) for both in zip(past, now, strict=True)]
        variance = torch.where(has_history, self._variance[self._lanes, 0], 1)
        return Frames(now, past, truth, variance, noise, has_history.float(), snow, snowy[0] - truth[0], halves[:, 6])


def _next_frames(plays: Plays) -> Plays:
    """A long play turns round at each end of its clip. Now and then, frames are lost."""
    lost, anywhere = torch.rand(2, len(plays.frame), device=plays.frame.device)
    ahead = plays.frame + plays.direction
    direction = torch.where((ahead >= 0) & (ahead < FRAMES), plays.direction, -plays.direction)
    frame = torch.where((direction != 0) & (lost < _DROPS), (FRAMES * anywhere).long(), plays.frame + direction)
    return plays._replace(
        frame=frame, direction=direction, frames_left=plays.frames_left - 1, has_history=1 - plays.as_stills
    )


def _turned(planes: Tensor, plays: Plays) -> Tensor:
    orientation = plays.orientation[:, None, None, None]
    planes = torch.where(orientation & 1 > 0, planes.flip(-1), planes)
    planes = torch.where(orientation & 2 > 0, planes.flip(-2), planes)
    return torch.where(orientation & 4 > 0, planes.mT, planes).contiguous()
