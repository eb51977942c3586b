"""The sharpest whole frame of each interval, restored as it would be in the whole video."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from uw_restore_core.frame import Frame
from uw_restore_core.group import Group
from uw_restore_tools.footage import Instant, Shot
from uw_restore_tools.stills.sharpness import sharpness

# Only these are restored before each still: enough for the cleaner, and for the usual steadying of colour.
_LEAD_FRAMES, _LEAD_SMOOTHING = 8, 0.3
_BLANK = 1e-6  # One camera that sees nothing must not hide how sharp the others are.


class Still(NamedTuple):
    shot: Shot
    restored: Frame
    sharpness: float
    untouched: bool


class Chooser:
    """Intervals count from the recording's start. Cameras that are triggered together have their stills together.

    Attributes:
        smeared: How many frames were passed over as that.
    """

    def __init__(self, every: float, new_group: Callable[[int], Group]) -> None:
        self.smeared = 0
        self._every, self._new_group = every, new_group
        self._with_smears: set[float] = set()
        self._with_stills: set[float] = set()

    @property
    def lost(self) -> int:
        """The intervals in which every frame was smeared."""
        return len(self._with_smears - self._with_stills)

    def stills(self, instants: Iterable[Instant]) -> Iterator[Still]:
        rigs: dict[tuple[str, ...], _Rig] = {}
        try:
            for cameras, shots in instants:
                taken = [shot for shot in shots if shot]
                interval = (taken[0].seconds + 1e-6) // self._every
                if any(shot.smeared for shot in taken):
                    self.smeared += len(taken)
                    self._with_smears.add(interval)
                    continue
                self._with_stills.add(interval)
                if cameras not in rigs:
                    rigs[cameras] = _Rig(len(cameras), self._new_group)
                yield from rigs[cameras].add(shots, interval)
            for rig in rigs.values():
                yield from rig.end_interval()
        finally:
            for rig in rigs.values():
                rig.group.close()


class _Moment(NamedTuple):
    number: int
    shots: list[Shot | None]
    scores: list[float]

    @property
    def rank(self) -> tuple[int, float]:
        """An instant that lacks a camera loses to any that has them all."""
        return len(self.scores), math.prod(score + _BLANK for score in self.scores)


class _Rig:
    def __init__(self, size: int, new_group: Callable[[int], Group]) -> None:
        self._new_group, self.group = new_group, new_group(size)
        self._restores_all = self.group.look.smoothing > _LEAD_SMOOTHING and not self.group.locked
        self._recent: deque[_Moment] = deque(maxlen=1 + _LEAD_FRAMES)
        self._interval = -1.0
        self._best: list[_Moment] = []  # the sharpest so far, after those that lead up to it
        self._stills: list[Still] = []  # of the last best moment that the group has seen
        self._next_number = 0  # of the moment that the group expects

    def add(self, shots: list[Shot | None], interval: float) -> Iterator[Still]:
        if interval != self._interval:
            yield from self.end_interval()
        self._interval = interval
        number = self._recent[-1].number + 1 if self._recent else 0
        moment = _Moment(number, shots, [sharpness(shot.rgb) for shot in shots if shot])
        self._recent.append(moment)
        if not self._best or moment.rank > self._best[-1].rank:
            self._best = list(self._recent)
        if self._restores_all:
            self._restore(moment)

    def end_interval(self) -> Iterator[Still]:
        if not self._best:
            return
        if self._best[0].number > self._next_number:  # What it remembers is not what came just before.
            self.group.close()
            self.group = self._new_group(len(self.group))
        for moment in self._best:
            if moment.number >= self._next_number:
                self._restore(moment)
        self._best = []
        yield from self._stills

    def _restore(self, moment: _Moment) -> None:
        restored, self._next_number = self.group(moment.shots), moment.number + 1
        if moment is self._best[-1]:
            scores = iter(moment.scores)
            self._stills = [
                Still(shot, result, next(scores), untouched)
                for shot, result, untouched in zip(moment.shots, restored, self.group.untouched, strict=True)
                if shot and result
            ]
