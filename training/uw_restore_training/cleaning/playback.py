"""Clips played as streams. Each lane keeps its place and its past, so a batch is one step of unrelated clips."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from uw_restore_core.frames import Array
from uw_restore_core.rendering.cleaning import bases_of
from uw_restore_core.rendering.flow import BLOCK, FlowFinder
from uw_restore_core.rendering.plain_alignment import aligned, moments, overview
from uw_restore_core.rendering.plain_cleaning import to_planes
from uw_restore_core.rendering.plain_measures import measures
from uw_restore_training.cleaning.dice import FRAMES, SIDE, Dice
from uw_restore_training.cleaning.store import ClipStore
from uw_restore_training.cleaning.themes import THEMES
from uw_restore_training.networks.cleaner import Cleaned, Planes
from uw_restore_training.recipe import MOST_OF_A_THEME, Clips

_LANES_PER_SAMPLE = 12
_MISSED_CUTS, _DROPS = 0.6, 0.005
_LONG, _LONGEST, _FROZEN, _BRIEF = 0.04, 100, 0.005, 0.3


class Frames(NamedTuple):
    now: Planes
    past: Planes
    """Aligned."""
    truth: Planes
    measures: Tensor
    has_history: Tensor
    snow: Tensor
    flakes: Tensor
    """The luma of the snow that ``truth`` is without."""
    precious: Tensor
    """At half size."""


class Play(NamedTuple):
    """Where a lane stands. The fields are whole numbers, so that a checkpoint holds them as one tensor."""

    clip: int
    orientation: int
    frame: int
    direction: int
    frames_left: int
    snow_percent: int
    as_stills: int
    has_history: int


class Playback:
    """It aligns and measures with the runtime's own definitions, on the CPU."""

    def __init__(self, store: ClipStore, clips: Clips, batch_size: int, device: torch.device) -> None:
        self._store, self._clips, self._batch_size, self._device = store, clips, batch_size, device
        lanes = _LANES_PER_SAMPLE * batch_size
        self._plays = torch.zeros(lanes, len(Play._fields), dtype=torch.long)
        self._flow = torch.zeros(lanes, 2, SIDE // BLOCK, SIDE // BLOCK)
        self._luma = torch.zeros(lanes, 1, SIDE, SIDE)
        self._chroma = torch.zeros(lanes, 2, SIDE // 2, SIDE // 2)
        self._variance = torch.ones(lanes, 1, SIDE // 4, SIDE // 4)
        self._find_flow = FlowFinder()
        self._open: dict[int, dict[str, Array]] = {}
        self._lanes: list[int] = []

    def state(self) -> dict[str, Tensor]:
        pictures = {"flow": self._flow, "luma": self._luma, "chroma": self._chroma, "variance": self._variance}
        return {"plays": self._plays, **pictures}

    def next(self, progress: float) -> Frames:
        """Clips join as the run goes on, so that it does not have to wait for all of them to be made."""
        dice = Dice(int(torch.randint(2**62, (), device=self._device)))
        in_use = [math.ceil(count * min(0.25 + progress, 1)) for _, count in self._clips]
        self._lanes = dice.choice(len(self._plays), self._batch_size, replace=False).tolist()
        samples = [self._sample(lane, self._advance(lane, dice, in_use)) for lane in self._lanes]
        parts = (torch.from_numpy(np.array(part, np.float32)).to(self._device) for part in zip(*samples, strict=True))
        luma, chroma, past_luma, past_chroma, true_luma, true_chroma, *rest = parts
        return Frames((luma, chroma), (past_luma, past_chroma), (true_luma, true_chroma), *rest)

    def remember(self, cleaned: Cleaned) -> None:
        """The results for the last batch."""
        self._luma[self._lanes], self._chroma[self._lanes] = (plane.detach().cpu() for plane in cleaned.mixed)
        has_history = self._plays[self._lanes, Play._fields.index("has_history")]
        kept = cleaned.kept.cpu() * has_history[:, None, None, None]
        self._variance[self._lanes] = kept**2 * self._variance[self._lanes] + (1 - kept) ** 2

    def _advance(self, lane: int, dice: Dice, in_use: list[int]) -> Play:
        play = Play(*self._plays[lane].tolist())
        if play.frames_left:
            play = _next_frame(play, dice)
        else:
            play = _new_play(dice, in_use, after_another=play.direction != 0)
            self._open.pop(lane, None)
        self._plays[lane] = torch.tensor(play)
        if lane not in self._open:
            self._open[lane] = {name: frames.numpy() for name, frames in self._store[play.clip].items()}
        return play

    def _sample(self, lane: int, play: Play) -> tuple[Array | list[Array], ...]:
        frame = {name: frames[play.frame] for name, frames in self._open[lane].items()}
        turned = functools.partial(_turned, orientation=play.orientation)
        now = to_planes(cv2.merge([turned(plane) for plane in frame["received"]]))
        snow = play.snow_percent / 100
        to_snowy, to_clean = (torch.from_numpy(frame[name]).float().numpy() for name in ("to_snowy", "to_clean"))
        # Frozen snow cannot be told from the scene, so it stays.
        flakes = (to_snowy - to_clean) * (snow * abs(play.direction))
        truth = [plane + turned(step) for plane, step in zip(now, _unpacked(to_snowy - flakes), strict=True)]

        past, flow = [self._luma[lane, 0].numpy(), *self._chroma[lane].numpy()], self._flow[lane].numpy()
        maps, variance = overview(now, past[0]), self._variance[lane, 0].numpy()
        if play.has_history:
            flow[:] = self._find_flow(maps[3:], flow, functools.partial(moments, now[0], past[0]))
            past = aligned(past, flow)
        else:
            past, flow[:], variance[:] = now, 0, 1
        measured = measures(now, past, bases_of(maps), variance, bool(play.has_history), snow)
        flags = (np.full((1, 1, 1), flag) for flag in (play.has_history, snow))
        maps_of_loss = [turned(_unpacked(flakes)[0])], [turned(frame["precious"][0]) / np.float32(255)]
        return now[:1], now[1:], past[:1], past[1:], truth[:1], truth[1:], measured, *flags, *maps_of_loss


def _new_play(dice: Dice, clips: list[int], after_another: bool) -> Play:
    """It may begin with the history of the clip before, as after a cut that nothing noticed."""
    number = dice.choice(len(clips), p=[count / sum(clips) for count in clips])
    theme = list(THEMES.values())[number]
    as_stills, frozen, direction = dice.chance(theme.stills), dice.chance(_FROZEN), int(dice.choice([1, 1, -1]))
    if frozen or dice.chance(_LONG):
        length = int(dice.integers(FRAMES, _LONGEST))
    else:
        length = int(dice.integers(1, 4)) if dice.chance(_BRIEF) else FRAMES
    return Play(
        clip=number * MOST_OF_A_THEME + int(dice.integers(clips[number])),
        orientation=int(dice.integers(8)),
        frame=0 if direction > 0 else FRAMES - 1,
        direction=0 if frozen else direction,
        frames_left=length - 1,
        snow_percent=int(min(max(dice.uniform(*theme.desnow_percent), 0), 100)),
        as_stills=as_stills,
        has_history=after_another and not as_stills and dice.chance(_MISSED_CUTS),
    )


def _next_frame(play: Play, dice: Dice) -> Play:
    """A long play turns round at each end of its clip. Now and then, frames are lost."""
    direction = play.direction if 0 <= play.frame + play.direction < FRAMES else -play.direction
    frame = int(dice.integers(FRAMES)) if direction and dice.chance(_DROPS) else play.frame + direction
    return play._replace(
        frame=frame, direction=direction, frames_left=play.frames_left - 1, has_history=not play.as_stills
    )


def _turned(plane: Array, orientation: int) -> Array:
    if flips := orientation & 3:
        plane = cv2.flip(plane, (1, 0, -1)[flips - 1])
    return cv2.transpose(plane) if orientation & 4 else plane


def _unpacked(cells: Array) -> list[Array]:
    """The three planes that ``pack`` was given."""
    return [
        np.stack([cv2.merge(list(row)) for row in part.reshape(side, side, *cells.shape[1:])], 1).reshape(
            SIDE // 4 * side, -1
        )
        for part, side in ((cells[:16], 4), (cells[16:20], 2), (cells[20:], 2))
    ]
