"""Keeps live video flowing whatever the back end does: the newest frame is restored, or else passed on raw."""

import threading
import time
from contextlib import AbstractContextManager
from typing import Generic, NamedTuple, Protocol, TypeVar

from uw_restore_core.errors import RestoreError
from uw_restore_core.restorer import Restorer

PATIENCE_SECONDS = 1.5
"""How long frames wait for the back end before raw ones flow. An ordinary start is quicker, and shows no raw flash."""
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 10.0

Work = TypeVar("Work", contravariant=True)
Raw = TypeVar("Raw")
Result = TypeVar("Result")


class Steps(Protocol[Work, Raw, Result]):
    """What is done to an instant. ``open``, ``restore`` and ``served`` run on the back end's thread alone."""

    def open(self) -> Restorer:
        """Make the restorer, at the start and after each failure."""

    def gives_way(self, waiting: Work, newer: Work) -> bool:
        """Which of two to skip."""

    def skip(self, instant: Work) -> None:
        """Is told of each that will not be delivered."""

    def at_work(self) -> AbstractContextManager[None]:
        """Surrounds the back end's work on one instant."""

    def pixels(self, instant: Work) -> Raw | None:
        """Its frames as RGB or planes, or None to drop it. It must not raise."""

    def restore(self, raw: Raw) -> Result:
        """Whatever this raises counts as a failure of the back end."""

    def deliver(self, raw: Raw, result: Result | None) -> None:
        """Pass on the result, or the raw pixels if it is None. Calls come in order, singly; it must not raise."""

    def served(self, raw: Raw, seconds: float) -> None:
        """Is told what a restored instant took, from its pixels to its delivery."""


class Trouble(NamedTuple):
    failed: bool
    text: str


class Supervisor(Generic[Work, Raw, Result]):
    """One thread makes, uses and closes the ``Restorer``, since a CUDA context belongs to one thread.

    Attributes:
        start_failure: Why the first ``Restorer`` could not be made. Later failures are retried for ever.
        failures: How often the back end failed, or failed to reload.
    """

    def __init__(self, steps: Steps[Work, Raw, Result]) -> None:
        self.start_failure: Exception | None = None
        self.failures = 0
        self._steps = steps
        self._changed = threading.Condition()
        self._waiting: tuple[int, Work] | None = None
        self._submitted = 0
        self._busy_since: float | None = None
        self._idle = False
        self._failure: str | None = None
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._first_backend = self._backend = ""
        self._delivering = threading.Lock()
        self._newest_delivered = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="restore", daemon=True)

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

    def submit(self, instant: Work, bypass: bool = False) -> None:
        """Take the place of any instant still waiting; or deliver this one raw, on the caller's thread."""
        with self._changed:
            is_raw = bypass or self._failure is not None or self._overdue()
            if self._waiting is not None:
                if not (is_raw or self._steps.gives_way(self._waiting[1], instant)):
                    self._steps.skip(instant)
                    return
                self._steps.skip(self._waiting[1])
            number = self._submitted = self._submitted + 1
            self._waiting = None if is_raw else (number, instant)
            self._changed.notify_all()
        if is_raw and (raw := self._steps.pixels(instant)) is not None:
            self._deliver(number, instant, raw, None)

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
                with self._steps.at_work():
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

    def _serve(self, number: int, instant: Work) -> None:
        began = time.monotonic()
        if (raw := self._steps.pixels(instant)) is None:
            return
        try:
            result = self._steps.restore(raw)
        except Exception as error:
            self._failure = reason(error)
            self._deliver(number, instant, raw, None)
            raise
        self._busy_since, self._retry_seconds = None, FIRST_RETRY_SECONDS
        self._deliver(number, instant, raw, result)
        self._steps.served(raw, time.monotonic() - began)

    def _deliver(self, number: int, instant: Work, raw: Raw, result: Result | None) -> None:
        with self._delivering:
            if number < self._newest_delivered:  # Raw frames went ahead of it.
                self._steps.skip(instant)
                return
            self._newest_delivered = number
            self._steps.deliver(raw, result)


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, RestoreError) else f"{type(error).__name__}: {error}"
