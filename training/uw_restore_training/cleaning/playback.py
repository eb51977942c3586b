"""Clips played as streams. Each lane keeps its place and its last result, so a batch is one step of unrelated clips."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from uw_restore_training.cleaning.dice import FRAMES, SIDE, Dice
from uw_restore_training.cleaning.store import ClipStore
from uw_restore_training.cleaning.themes import THEMES
from uw_restore_training.networks.cleaner import Planes, find_flow, planes, unpack
from uw_restore_training.recipe import MOST_OF_A_THEME, Clips

_LANES_PER_SAMPLE = 12
_STILLS, _MISSED_CUTS, _DROPS = 0.05, 0.65, 0.005
_LONG, _LONGEST, _FROZEN, _BRIEF = 0.04, 100, 0.005, 0.3


class Frames(NamedTuple):
    now: Planes
    flow: Tensor
    has_history: Tensor
    snow: Tensor
    truth: Planes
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
    def __init__(self, store: ClipStore, clips: Clips, batch_size: int, device: torch.device) -> None:
        self._store, self._clips, self._batch_size, self._device = store, clips, batch_size, device
        lanes = _LANES_PER_SAMPLE * batch_size
        self._plays = torch.zeros(lanes, len(Play._fields), dtype=torch.long)
        self._views = torch.zeros(lanes, SIDE // 8, SIDE // 8, dtype=torch.uint8)
        self._luma = torch.zeros(lanes, 1, SIDE, SIDE, device=device)
        self._chroma = torch.zeros(lanes, 2, SIDE // 2, SIDE // 2, device=device)
        self._open: dict[int, dict[str, Tensor]] = {}
        self._lanes: list[int] = []

    def state(self) -> dict[str, Tensor]:
        return {"plays": self._plays, "views": self._views, "luma": self._luma, "chroma": self._chroma}

    def choose(self, progress: float) -> Planes:
        """Pick the lanes of the next batches, and give their last results.

        Clips join as the run goes on, so that it does not have to wait for all of them to be made.
        """
        self._dice = Dice(int(torch.randint(2**62, (), device=self._device)))
        self._in_use = [math.ceil(count * min(0.25 + progress, 1)) for _, count in self._clips]
        self._lanes = self._dice.choice(len(self._plays), self._batch_size, replace=False).tolist()
        return self._luma[self._lanes], self._chroma[self._lanes]

    def next(self) -> Frames:
        samples = [self._advance(lane, self._dice) for lane in self._lanes]
        received, to_luma, to_chroma, flakes, precious, flow, has_history, snow = (
            torch.stack(part).to(self._device).float() for part in zip(*samples, strict=True)
        )
        now = planes(received)
        return Frames(now, flow, has_history, snow, (now[0] + to_luma, now[1] + to_chroma), flakes, precious / 255)

    def remember(self, cleaned: Planes) -> None:
        """The results for the last batch."""
        self._luma[self._lanes], self._chroma[self._lanes] = (plane.detach().clamp(-255, 300) for plane in cleaned)

    def _advance(self, lane: int, dice: Dice) -> tuple[Tensor, ...]:
        play = Play(*self._plays[lane].tolist())
        if play.frames_left:
            play = _next_frame(play, dice)
        else:
            play = _new_play(dice, self._in_use, after_another=play.direction != 0)
            self._open.pop(lane, None)
        self._plays[lane] = torch.tensor(play)
        if lane not in self._open:
            self._open[lane] = self._store[play.clip]
        frame = {name: frames[play.frame] for name, frames in self._open[lane].items()}

        snow = play.snow_percent / 100
        # Frozen snow cannot be told from the scene, so it stays.
        flakes = (frame["to_snowy"].float() - frame["to_clean"])[None] * (snow * abs(play.direction))
        to_luma, to_chroma = unpack(frame["to_snowy"] - flakes)
        pictures = frame["received"], to_luma[0], to_chroma[0], unpack(flakes)[0][0], frame["precious"], frame["views"]
        *turned, view = (_turned(picture, play.orientation) for picture in pictures)
        flow = find_flow(view.contiguous().numpy(), self._views[lane].numpy())
        self._views[lane] = view
        return *turned, torch.from_numpy(flow), torch.full((1, 1, 1), play.has_history), torch.full((1, 1, 1), snow)


def _new_play(dice: Dice, clips: list[int], after_another: bool) -> Play:
    """It may begin with the history of the clip before, as after a cut that nothing noticed."""
    as_stills, frozen, direction = dice.chance(_STILLS), dice.chance(_FROZEN), int(dice.choice([1, 1, -1]))
    if frozen or dice.chance(_LONG):
        length = int(dice.integers(FRAMES, _LONGEST))
    else:
        length = int(dice.integers(1, 4)) if dice.chance(_BRIEF) else FRAMES
    theme = dice.choice(len(clips), p=[count / sum(clips) for count in clips])
    return Play(
        clip=theme * MOST_OF_A_THEME + int(dice.integers(clips[theme])),
        orientation=int(dice.integers(8)),
        frame=0 if direction > 0 else FRAMES - 1,
        direction=0 if frozen else direction,
        frames_left=length - 1,
        snow_percent=int(min(max(dice.uniform(*list(THEMES.values())[theme].desnow_percent), 0), 100)),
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


def _turned(picture: Tensor, orientation: int) -> Tensor:
    flipped = picture.flip([axis for axis in (-1, -2) if orientation & -axis])
    return flipped.transpose(-1, -2) if orientation & 4 else flipped
