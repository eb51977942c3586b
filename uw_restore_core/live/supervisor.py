"""Keeps live video flowing whatever the back end does: the newest frame is restored, or else passed on raw."""

import threading
import time
from collections import Counter
from typing import Generic, NamedTuple, Protocol, TypeVar

from uw_restore_core.errors import RestoreError
from uw_restore_core.planes import Pixels
from uw_restore_core.restorer import Restorer

PATIENCE_SECONDS = 1.5
"""How long frames wait for the back end before raw ones flow. An ordinary start is quicker, and shows no raw flash."""
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 10.0

Work = TypeVar("Work", contravariant=True)
Result = TypeVar("Result")


class Steps(Protocol[Work, Result]):
    """What is done to a frame. ``open`` and ``restore`` run on the back end's thread alone."""

    def open(self) -> Restorer:
        """Make the restorer, at the start and after each failure."""

    def pixels(self, frame: Work) -> Pixels | None:
        """The frame as RGB or planes, or None to drop it. It must not raise."""

    def restore(self, frame: Work, rgb: Pixels) -> Result | None:
        """None passes the frame on raw. Whatever this raises counts as a failure of the back end."""

    def deliver(self, frame: Work, rgb: Pixels, result: Result | None) -> None:
        """Pass on the result, or the raw pixels if it is None. Calls come in order, singly; it must not raise."""


class Trouble(NamedTuple):
    failed: bool
    text: str


class Supervisor(Generic[Work, Result]):
    """One thread makes, uses and closes the ``Restorer``, since a CUDA context belongs to one thread.

    Attributes:
        start_failure: Why the first ``Restorer`` could not be made. Later failures are retried for ever.
        failures: How often the back end failed, or failed to reload.
    """

    def __init__(self, steps: Steps[Work, Result]) -> None:
        self.start_failure: Exception | None = None
        self.failures = 0
        self._steps = steps
        self._changed = threading.Condition()
        self._waiting: tuple[int, Work] | None = None
        self._counts: Counter[str] = Counter()
        self._busy_since: float | None = None
        self._idle = False
        self._failure: str | None = None
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._first_backend = self._backend = ""
        self._delivering = threading.Lock()
        self._newest_delivered = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="restore", daemon=True)

    @property
    def skipped(self) -> int:
        """Frames that gave way to a newer one."""
        return self._counts["replaced"] + self._counts["overtaken"]

    def start(self) -> None:
        self._busy_since = time.monotonic()
        self._thread.start()

    def stop(self, timeout: float) -> bool:
        """Whether the thread ended in time. An engine build cannot be interrupted."""
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def wait_until_idle(self) -> None:
        """Return once the back end is loaded and has no frame left, or once patience runs out."""
        with self._changed:
            self._changed.wait_for(lambda: self._idle and self._waiting is None, PATIENCE_SECONDS)

    def submit(self, frame: Work, bypass: bool = False) -> None:
        """Replace any frame still waiting; or deliver this one raw, on the caller's thread."""
        with self._changed:
            self._counts["submitted"] += 1
            self._counts["replaced"] += self._waiting is not None
            number = self._counts["submitted"]
            raw = bypass or self._failure is not None or self._overdue()
            self._waiting = None if raw else (number, frame)
            self._changed.notify_all()
        if raw and (rgb := self._steps.pixels(frame)) is not None:
            self._deliver(number, frame, rgb, None)

    def trouble(self) -> Trouble | None:
        """What is amiss with restoration, if anything."""
        backend = self._backend
        if (failure := self._failure) is not None:
            return Trouble(True, f"Passing raw frames while the back end recovers from: {failure}")
        if self._overdue() and not self._first_backend:
            return Trouble(False, "Passing raw frames while the model loads; a first engine takes minutes.")
        if self._overdue():
            return Trouble(False, f"Passing raw frames: {backend} is taking over {PATIENCE_SECONDS} s a frame.")
        if self._first_backend != backend:
            return Trouble(False, f"Running on {backend} since {self._first_backend} failed; restart to retry.")
        return None

    def _overdue(self) -> bool:
        busy_since = self._busy_since
        return busy_since is not None and time.monotonic() - busy_since > PATIENCE_SECONDS

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._open_and_serve()
            except Exception as error:  # Drivers and runtimes raise types of their own.
                if not self._first_backend:
                    self.start_failure = error
                    return
                self._failure = reason(error)
                self.failures += 1
                self._stopping.wait(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)

    def _open_and_serve(self) -> None:
        restorer = self._steps.open()
        try:
            self._busy_since = self._failure = None
            self._first_backend, self._backend = self._first_backend or restorer.backend_name, restorer.backend_name
            while (waiting := self._next_frame()) is not None:
                self._serve(*waiting)
        finally:
            restorer.close()

    def _next_frame(self) -> tuple[int, Work] | None:
        with self._changed:
            self._busy_since, self._idle = None, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._waiting is not None or self._stopping.is_set())
            waiting, self._waiting = self._waiting, None
            self._busy_since, self._idle = time.monotonic(), False
        return None if self._stopping.is_set() else waiting

    def _serve(self, number: int, frame: Work) -> None:
        if (rgb := self._steps.pixels(frame)) is None:
            return
        try:
            result = self._steps.restore(frame, rgb)
        except Exception as error:
            self._failure = reason(error)
            self._deliver(number, frame, rgb, None)
            raise
        self._busy_since, self._retry_seconds = None, FIRST_RETRY_SECONDS
        self._deliver(number, frame, rgb, result)

    def _deliver(self, number: int, frame: Work, rgb: Pixels, result: Result | None) -> None:
        with self._delivering:
            if number < self._newest_delivered:  # Raw frames went ahead of it.
                self._counts["overtaken"] += 1
                return
            self._newest_delivered = number
            self._steps.deliver(frame, rgb, result)


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, RestoreError) else f"{type(error).__name__}: {error}"
