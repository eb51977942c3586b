"""One camera's way through the live loop: its queue and decoding before restoration, and its output after."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from uw_restore_core.frames import Array
from uw_restore_core.live.backlog import MOST_UNDECODED, UNDECODED_SECONDS, Backlog
from uw_restore_core.live.health import Health
from uw_restore_core.live.lock_file import LockFile
from uw_restore_core.live.source import Arrival, Source
from uw_restore_core.live.supervisor import reason
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_core.planes import Pixels
from uw_restore_core.shrinking import shrunk

_LONGEST_FREEZE_SECONDS = 0.25  # Where every frame is late, some must still be shown.


class Original(NamedTuple):
    pixels: Pixels
    """Shrunk already, if the frame was too tall."""
    camera_size: tuple[int, int]


class Result(NamedTuple):
    pixels: Pixels
    matrix: Array | None
    """The global matrix that was applied, if there was one."""
    counter: str
    camera_size: tuple[int, int]
    """The width and height that the frame came with."""


class Feed:
    """Nothing that a camera sends, and nothing that its output does, ends the loop: an error drops one frame.

    Args:
        show: Is given each frame, its original pixels and its result. Once the frame has left, it tells ``health``.
        lock_file: Where each new lock is written.
    """

    def __init__(
        self,
        source: Source,
        show: Callable[[Arrival, Pixels, Result], None],
        health: Health,
        lock_file: LockFile | None = None,
    ) -> None:
        self.source, self.health, self.lock_file = source, health, lock_file or LockFile(None)
        self.untouched, self.mask_problem = False, ""
        self.received: Backlog[Arrival] = Backlog(MOST_UNDECODED, UNDECODED_SECONDS)
        self._show = show
        self._converting = threading.Lock()
        self._passed_at = time.monotonic()
        self._stamp: int | None = None
        self._stamp_first_seen = 0.0

    @property
    def skipped(self) -> int:
        """Frames that gave way to a newer one."""
        return self.received.discarded + self.health.total("frames_skipped")

    def decoded(self, received: Arrival, after_gap: bool) -> Iterator[Arrival]:
        try:
            frames = self.source.decode(received, after_gap)
        except Exception as error:
            self.health.dropped(reason(error))
            return
        now = time.monotonic()
        is_late = len(self.received) > 0 and now - received.received_at > self.source.late_seconds
        if is_late and now - self._passed_at < _LONGEST_FREEZE_SECONDS:
            # Restoring them would take the time that decoding needs to catch up.
            self.health.count("frames_skipped", len(frames))
        elif frames:
            self._passed_at = now
            yield from frames

    def original(self, frame: Arrival, max_height: int) -> Original | None:
        try:
            with self._converting:
                pixels = self.source.pixels(frame)
            return Original(shrunk(pixels, max_height), (pixels.shape[1], pixels.shape[0]))
        except Exception as error:
            self.health.dropped(reason(error))
            return None

    def seconds(self, frame: Arrival) -> float:
        """Where stamps stand still, arrival times tell the group how much of the scene it has missed."""
        if self._stamp != frame.stamp:
            self._stamp, self._stamp_first_seen = frame.stamp, frame.received_at
        return frame.stamp / 1e9 + (frame.received_at - self._stamp_first_seen)

    def deliver(self, frame: Arrival, original: Original, result: Result | None) -> None:
        raw = Result(original.pixels, IDENTITY_MATRIX, "frames_raw", original.camera_size)
        try:
            self._show(frame, original.pixels, result or raw)
        except Exception as error:
            self.health.dropped(reason(error))
