"""Turn several cameras' stamped frames into instants. With no thread or clock, a bag matches as a node does."""

from collections import deque
from dataclasses import dataclass, field
from statistics import median_low
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")

_REACH = 0.55
"""Of a frame's period. A little over half, so that jitter does not part cameras that are half a period apart."""
_PERIODS_KEPT = 15


class _Waiting(NamedTuple):
    stamp: int
    since: float
    item: object


@dataclass
class _Camera:
    waiting: deque[_Waiting] = field(default_factory=deque)
    periods: deque[int] = field(default_factory=lambda: deque(maxlen=_PERIODS_KEPT))
    last_stamp: int | None = None
    silent: bool = False

    @property
    def period(self) -> int | None:
        return median_low(self.periods) if self.periods else None


class Matcher(Generic[Item]):
    """Every item comes out once, in its camera's order, beside the nearest of each other camera or beside None.

    Args:
        patience: Seconds for which a frame waits for its partners. A camera that lets them pass counts as silent.
    """

    def __init__(self, cameras: int, patience: float = 0.25) -> None:
        self._cameras = [_Camera() for _ in range(cameras)]
        self._patience = patience
        self._last_instant: int | None = None

    @property
    def silent(self) -> list[int]:
        """The cameras that are not waited for, until they send a frame in time again."""
        return [index for index, camera in enumerate(self._cameras) if camera.silent]

    def add(self, camera: int, stamp: int, item: Item, now: float) -> list[list[Item | None]]:
        """The instants that are now complete, oldest first. ``stamp`` is in nanoseconds, and ``now`` in seconds."""
        sender, instants = self._cameras[camera], []
        if sender.last_stamp is not None and stamp < sender.last_stamp:  # A bag that loops, or a clock that was set.
            instants = self.flush()
            self._last_instant = None
            for each in self._cameras:
                each.last_stamp = None
        if sender.last_stamp is not None and stamp > sender.last_stamp:
            sender.periods.append(stamp - sender.last_stamp)
        sender.last_stamp = stamp
        sender.waiting.append(_Waiting(stamp, now, item))
        # One that always lags by more than the patience would hold up the others for nothing.
        if self._last_instant is None or self._last_instant - stamp < self._patience * 1e9 / 2:
            sender.silent = False
        return instants + self.due(now)

    def due(self, now: float) -> list[list[Item | None]]:
        """The instants that are complete, or have waited long enough."""
        instants = []
        while waiting := [camera for camera in self._cameras if camera.waiting]:
            first = min(waiting, key=lambda camera: camera.waiting[0].stamp)
            if awaited := [camera for camera in self._cameras if self._is_awaited(camera, first)]:
                if now - min(camera.waiting[0].since for camera in waiting) < self._patience:
                    break
                for camera in awaited:
                    camera.silent = not camera.waiting
            instants.append(self._take(first))
        return instants

    def flush(self) -> list[list[Item | None]]:
        """All that still waits."""
        instants = []
        while waiting := [camera for camera in self._cameras if camera.waiting]:
            instants.append(self._take(min(waiting, key=lambda camera: camera.waiting[0].stamp)))
        return instants

    def _is_awaited(self, camera: _Camera, first: _Camera) -> bool:
        """Whether it has yet to show if it has a partner for the earliest frame."""
        stamp = first.waiting[0].stamp
        if camera.waiting:  # Until a period is known, only an equal stamp is surely the nearest.
            return camera.waiting[0].stamp != stamp and not (first.period or first.silent)
        if camera.silent:
            return False
        if camera.last_stamp is None or not camera.period or not first.period:
            return True
        if camera.last_stamp > stamp:
            return False
        quickest = min(camera.periods)
        is_slower = len(camera.periods) > 1 and quickest > (1 + _REACH) * first.period
        return not is_slower or camera.last_stamp + quickest - stamp <= _REACH * first.period

    def _take(self, first: _Camera) -> list[Item | None]:
        stamp = first.waiting[0].stamp
        period = first.period or 0
        if len(first.waiting) > 1:
            period = min(period, first.waiting[1].stamp - stamp)
        self._last_instant = stamp if self._last_instant is None else max(stamp, self._last_instant)
        return [
            camera.waiting.popleft().item  # type: ignore[misc]
            if camera.waiting and camera.waiting[0].stamp - stamp <= _REACH * period
            else None
            for camera in self._cameras
        ]
