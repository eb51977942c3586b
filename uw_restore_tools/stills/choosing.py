"""The sharpest frame of each interval, restored as it would be in the whole video."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from uw_restore_core.frames import Array
from uw_restore_core.stream import Stream
from uw_restore_tools.footage import Frame
from uw_restore_tools.stills.sharpness import sharpness

# Only these are restored before each still: enough for the cleaner, and for the usual steadying of colour.
_LEAD_FRAMES, _LEAD_SMOOTHING = 8, 0.3


class Still(NamedTuple):
    frame: Frame
    restored: Array
    sharpness: float


def choose_stills(frames: Iterable[Frame], every: float, new_stream: Callable[[], Stream]) -> Iterator[Still]:
    """Intervals count from the recording's start, and each camera has its own still in each."""
    cameras: dict[str, _Camera] = {}
    try:
        for frame in frames:
            if frame.camera not in cameras:
                cameras[frame.camera] = _Camera(new_stream)
            yield from cameras[frame.camera].add(frame, interval=(frame.seconds + 1e-6) // every)
        for camera in cameras.values():
            yield from camera.end_interval()
    finally:
        for camera in cameras.values():
            camera.stream.close()


class _Camera:
    def __init__(self, new_stream: Callable[[], Stream]) -> None:
        self._new_stream, self.stream = new_stream, new_stream()
        self._restores_all = self.stream.look.smoothing > _LEAD_SMOOTHING and not self.stream.locked
        self._recent: deque[Frame] = deque(maxlen=1 + _LEAD_FRAMES)
        self._interval = -1.0
        self._best: list[Frame] = []  # the sharpest so far, after those that lead up to it
        self._sharpness = 0.0
        self._restored: Array  # the last best frame that the stream has seen
        self._next_number = 0  # of the frame that the stream expects

    def add(self, frame: Frame, interval: float) -> Iterator[Still]:
        if interval != self._interval:
            yield from self.end_interval()
        self._interval = interval
        self._recent.append(frame)
        score = sharpness(frame.rgb)
        if not self._best or score > self._sharpness:
            self._best, self._sharpness = list(self._recent), score
        if self._restores_all:
            self._restore(frame)

    def end_interval(self) -> Iterator[Still]:
        if not self._best:
            return
        if self._best[0].number > self._next_number:  # What it remembers is not what came just before.
            self.stream.close()
            self.stream = self._new_stream()
        for frame in self._best:
            if frame.number >= self._next_number:
                self._restore(frame)
        still, self._best = Still(self._best[-1], self._restored, self._sharpness), []
        yield still

    def _restore(self, frame: Frame) -> None:
        restored, self._next_number = self.stream(frame.rgb, frame.seconds), frame.number + 1
        if frame is self._best[-1]:
            self._restored = restored
