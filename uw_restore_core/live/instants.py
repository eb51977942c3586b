"""Which of a group's frames belong together, and which instants are worth restoring."""

import threading
import time
from collections.abc import Callable, Iterator

from uw_restore_core.live.source import Arrival
from uw_restore_core.matching import Matcher

Instant = list[Arrival | None]
"""One entry for each camera."""

_TICK_SECONDS = 0.05


def cameras_in(instant: Instant) -> set[int]:
    return {camera for camera, frame in enumerate(instant) if frame is not None}


def gives_way(waiting: Instant, newer: Instant) -> bool:
    """An instant never gives way to a part of one, or under load a slower camera would starve."""
    return not cameras_in(newer) < cameras_in(waiting)


class RateLimit:
    """Lets each camera through ``rate`` times a second, by the frames' arrival. 0 is no limit."""

    def __init__(self, rate: float = 0.0) -> None:
        self.rate = rate
        self._due: dict[int, float] = {}

    def admits(self, instant: Instant) -> bool:
        if not (rate := self.rate):
            return True
        now, period = max(frame.received_at for frame in instant if frame), 1 / rate
        # A frame that goes early with a slower camera's is paid for later, but no debt outlasts two periods.
        due = {camera: min(self._due.get(camera, -period), now + 2 * period) for camera in cameras_in(instant)}
        if now < min(due.values()):
            return False
        # Half a period of slack, so that jitter takes nothing from a camera that runs at the limit.
        self._due |= {camera: max(at + period, now + period / 2) for camera, at in due.items()}
        return True


class Instants:
    """Takes each camera's frames on its own thread, and gives one reader the newest instant.

    Frames are matched before any is skipped, so an instant is skipped whole. ``skip`` is told of each.
    """

    def __init__(self, cameras: int, admits: Callable[[Instant], bool], skip: Callable[[Instant], None]) -> None:
        self._matcher: Matcher[Arrival] = Matcher(cameras)
        self._admits, self._skip = admits, skip
        self._changed = threading.Condition()
        self._waiting: Instant | None = None
        self._closed = False
        self._clock, self._read_at = 0.0, time.monotonic()

    @property
    def silent(self) -> list[int]:
        return self._matcher.silent

    def add(self, camera: int, frame: Arrival) -> None:
        with self._changed:
            self._offer(self._matcher.add(camera, frame.stamp, frame, self._now()))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Instant]:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed, _TICK_SECONDS)
                self._offer(self._matcher.due(self._now()))
                instant, self._waiting = self._waiting, None
            if instant:
                yield instant

    def _offer(self, instants: list[Instant]) -> None:
        for instant in filter(self._admits, instants):
            if self._waiting is None or gives_way(self._waiting, instant):
                self._waiting, instant = instant, self._waiting or []
            self._skip(instant)
            self._changed.notify()

    def _now(self) -> float:
        """It leaves out a stall of the whole process, which is no camera's silence."""
        now = time.monotonic()
        self._clock, self._read_at = self._clock + min(now - self._read_at, 2 * _TICK_SECONDS), now
        return self._clock
