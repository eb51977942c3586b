"""The one live loop, which the node and the relay both run.

`receive` runs on the caller's thread, `_decode` on the decoding thread, and `pixels`, `restore` and `deliver` on the
back end's. While frames pass raw, the decoding thread calls `pixels` and `deliver` itself. Every packet is decoded.
After that a frame that has to wait gives way to a newer one, so delay cannot build up.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from uw_restore_core.errors import MaskError
from uw_restore_core.frames import Array
from uw_restore_core.live.backlog import MOST_UNDECODED, UNDECODED_SECONDS, Backlog
from uw_restore_core.live.controls import Controls
from uw_restore_core.live.health import Condition, Health, Level, Meter
from uw_restore_core.live.lock_file import LockFile
from uw_restore_core.live.source import Arrival, Source
from uw_restore_core.live.supervisor import Supervisor, reason
from uw_restore_core.lock import Lock
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_core.planes import Pixels
from uw_restore_core.restorer import Restorer
from uw_restore_core.stream import Stream

# The cleaner is blamed once this share of frames is skipped while it takes this share of the camera's time.
_NOTABLE_SKIPPING, _NOTABLE_CLEANING = 0.1, 0.2
_LONGEST_FREEZE_SECONDS = 0.25  # Where every frame is late, some must still be shown.


@dataclass(frozen=True)
class Setup:
    """What is fixed while the loop runs."""

    model: str = "auto"
    backend: str = "auto"
    mask: str | os.PathLike[str] | None = None
    uniform: bool = False
    """Apply one global matrix, which other cameras can share."""
    borrow: Callable[[Arrival], Array | None] | None = None
    """Gives another camera's matrix for a frame, to apply in place of our own."""


class Result(NamedTuple):
    rgb: Pixels
    matrix: Array | None
    """The global matrix that was applied, if there was one."""
    counter: str


class LiveLoop:
    """Restores the newest frame. The controls and the lock are kept here, so they outlive any camera or back end.

    Args:
        show: Is given each frame, its original pixels and its result. Once the frame has left, it tells ``health``.
        lock: Applied from the start, while the controls say locked.
        lock_file: Where each new lock is written.
    """

    def __init__(
        self,
        source: Source,
        show: Callable[[Arrival, Pixels, Result], None],
        health: Health,
        setup: Setup,
        controls: Controls,
        lock: Lock | None = None,
        lock_file: LockFile | None = None,
    ) -> None:
        self.description = {"model": setup.model, "backend": setup.backend, "backend_reason": "loading"}
        self.supervisor: Supervisor[Arrival, Result] = Supervisor(self)
        self._source, self._show, self._health, self._setup = source, show, health, setup
        self._controls, self._lock, self._lock_file = controls, lock, lock_file or LockFile(None)
        self._received: Backlog[Arrival] = Backlog(MOST_UNDECODED, UNDECODED_SECONDS)
        self._decoding = threading.Thread(target=self._decode, name="decode", daemon=True)
        self._converting = threading.Lock()
        self._stream: Stream | None = None
        self._unlocked = threading.Event()
        self._untouched = self._awaiting_lock = False
        self._mask_problem = ""
        self._late = self._skipped_before = 0
        self._skips = Meter()
        self._first_with_stamp: Arrival | None = None

    @property
    def controls(self) -> Controls:
        return self._controls

    @controls.setter
    def controls(self, controls: Controls) -> None:
        self._controls = controls
        if not controls.locked:
            self._unlocked.set()  # The stream must hear of it, even if it is locked again before the next frame.

    @property
    def skipped(self) -> int:
        """Frames that gave way to a newer one."""
        return self._received.discarded + self._late + self.supervisor.skipped

    def start(self) -> None:
        self.supervisor.start()
        self._decoding.start()

    def receive(self, frame: Arrival) -> None:
        self._health.received()
        self._received.put(frame, alone=self._source.stands_alone(frame))

    def finish(self) -> None:
        """Take no more frames, and return once the last has been shown."""
        self._received.close()
        self._decoding.join()
        self.supervisor.wait_until_idle()

    def stop(self, timeout: float) -> bool:
        """Whether both threads ended in time. An engine build cannot be interrupted."""
        self._received.close()
        self._decoding.join(timeout)
        return self.supervisor.stop(timeout) and not self._decoding.is_alive()

    def _decode(self) -> None:
        submitted_at = time.monotonic()
        for received, after_gap in self._received:
            try:
                frames = self._source.decode(received, after_gap)
            except Exception as error:  # Nothing that a camera sends may end the loop.
                self._health.dropped(reason(error))
                continue
            now = time.monotonic()
            is_late = len(self._received) > 0 and now - received.received_at > self._source.late_seconds
            if is_late and now - submitted_at < _LONGEST_FREEZE_SECONDS:
                self._late += len(frames)  # Restoring them would take the time that decoding needs to catch up.
                continue
            for frame in frames:
                submitted_at = now
                self.supervisor.submit(frame, self._controls.bypass)

    def open(self) -> Restorer:
        if self._stream is not None:
            failed, self._stream = self._stream, None
            failed.close()
        setup = self._setup
        restorer = Restorer(setup.model, setup.backend, mask=setup.mask, **asdict(self._controls.look))
        self.description = {
            "model": restorer.model_name,
            "backend": restorer.backend_name,
            "backend_reason": restorer.backend_reason,
        }
        self._stream = restorer.stream()
        self._stream.uniform, self._stream.lock = setup.uniform, self._lock
        return restorer

    def pixels(self, frame: Arrival) -> Pixels | None:
        try:
            with self._converting:
                return self._source.pixels(frame)
        except Exception as error:
            self._health.dropped(reason(error))
            return None

    def restore(self, frame: Arrival, rgb: Pixels) -> Result | None:
        stream = self._steered_stream()
        locked = stream.locked
        borrowed = self._setup.borrow(frame) if self._setup.borrow and stream.lock is None else None
        if borrowed is not None:
            stream.lock = Lock(borrowed)
        try:
            restored, self._mask_problem = stream(rgb, self._seconds(frame)), ""  # type: ignore[type-var]
            self._untouched = stream.untouched if borrowed is None else _changes_nothing(borrowed)
        except MaskError as error:  # Reloading cannot mend it, and the camera may yet change to the mask's shape.
            restored, self._mask_problem = None, f"Passing raw frames. {error}"
        if borrowed is not None and (self._untouched or not locked):
            stream.lock = None
        self._lock, self._awaiting_lock = stream.lock, locked and stream.lock is None
        self._lock_file.save(self._lock)
        if restored is None:
            return None
        self._note_load(stream)
        return Result(restored, stream.matrix, "frames_untouched" if self._untouched else "frames_restored")

    def deliver(self, frame: Arrival, rgb: Pixels, result: Result | None) -> None:
        try:
            self._show(frame, rgb, result or Result(rgb, IDENTITY_MATRIX, "frames_raw"))
        except Exception as error:  # Not the back end's fault, so no reason to reload it.
            self._health.dropped(reason(error))

    def _steered_stream(self) -> Stream:
        stream = self._stream
        assert stream is not None
        if self._unlocked.is_set():
            self._unlocked.clear()
            stream.locked = False
        controls = self._controls
        stream.look, stream.locked = controls.look, controls.locked
        return stream

    def _seconds(self, frame: Arrival) -> float:
        """Where stamps stand still, arrival times tell the stream how much of the scene it has missed."""
        if self._first_with_stamp is None or self._first_with_stamp.stamp != frame.stamp:
            self._first_with_stamp = Arrival(None, frame.stamp, received_at=frame.received_at)
        return frame.stamp / 1e9 + (frame.received_at - self._first_with_stamp.received_at)

    def _note_load(self, stream: Stream) -> None:
        skipped = self.skipped
        self._skips.add(skipped > self._skipped_before)
        self._skipped_before = skipped
        if stream.look.cleans:
            self._health.cleaning.add(stream.cleaning_seconds)

    def _cleaner_is_too_slow(self) -> bool:
        skips, controls = self._skips.values(), self._controls
        skipping = sum(skips) > max(_NOTABLE_SKIPPING * len(skips), 1)
        cleaning_share = self._health.cleaning.percentile(50) * self._health.inputs.rate()
        return controls.look.cleans and not controls.bypass and skipping and cleaning_share > _NOTABLE_CLEANING

    def conditions(self) -> list[Condition]:
        """What is amiss with decoding, restoring or locking."""
        conditions = self._source.conditions()
        if trouble := self.supervisor.trouble():
            conditions.append(Condition(Level.ERROR if trouble.failed else Level.WARN, trouble.text))
        if self._mask_problem:
            conditions.append(Condition(Level.ERROR, self._mask_problem))
        elif self._awaiting_lock and self._controls.locked:
            text = "Waiting for a frame worth locking on; turn the lamps on, and point the camera at the scene."
            conditions.append(Condition(Level.WARN, text))
        if self._cleaner_is_too_slow():
            text = (
                "The cleaner cannot keep up with the camera, so frames are skipped; set denoise and desnow to 0, or "
                "lower the camera's size or rate."
            )
            conditions.append(Condition(Level.WARN, text))
        if problem := self._lock_file.problem:
            conditions.append(Condition(Level.ERROR, problem))
        return conditions

    def activity(self) -> str:
        """What is done to frames while nothing is amiss."""
        if self._controls.bypass:
            return "Passing raw frames: bypass is on."
        if self._untouched:
            return "The picture is unlit or featureless, so it is left alone."
        return "Restoring with a locked correction." if self._controls.locked else "Restoring."

    def figures(self) -> dict[str, str]:
        own = {"frames_skipped": str(self.skipped), "backend_failures": str(self.supervisor.failures)}
        return {**self._health.figures(), **own}


def _changes_nothing(matrix: Array) -> bool:
    return np.allclose(matrix, IDENTITY_MATRIX, atol=0.5 / 255)
