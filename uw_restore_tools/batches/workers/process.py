"""A worker in a process of its own, so that a crash or a lack of memory costs only the job in hand.

It takes jobs on its standard input and answers on its standard output. When the input closes, as it also does if the
run is killed, it removes what is unfinished and ends. It listens on no socket.
"""

import _thread
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import IO, Any, cast

from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import limit_cores
from uw_restore_tools.batches.attempt import lost_worker
from uw_restore_tools.batches.job import Job, Outcome, Status
from uw_restore_tools.batches.workers.briefing import Briefing

_GRACE = 5.0  # seconds
# Ctrl-C reaches every process of a terminal, and is for the run alone to act on.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"from {__name__} import serve; serve()"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerProcess:
    """Starts at its first job, and again after it has died. ``stop`` may come from any thread."""

    def __init__(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._is_stopped = False

    def attempt(self, job: Job, cores: int, listener: Callable[[Outcome], None]) -> Outcome:
        with self._lock:
            if self._is_stopped:
                return lost_worker("was stopped")
            is_new = self._process is None
            process = self._process = self._process or _start()
        try:
            _send(cast(IO[bytes], process.stdin), (self._briefing if is_new else None, job, cores))
            while (outcome := pickle.load(cast(IO[bytes], process.stdout))).status is Status.UNFINISHED:
                listener(outcome)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            code = self._end()
            return lost_worker(f"was killed by signal {-code}" if code < 0 else f"ended with status {code}")
        if outcome.status in (Status.LOST, Status.REFUSED):
            self._end()
        return cast(Outcome, outcome)

    def stop(self) -> None:
        """Returns at once."""
        with self._lock, suppress(OSError):
            self._is_stopped = True
            if self._process:
                cast(IO[bytes], self._process.stdin).close()

    def close(self) -> None:
        self.stop()
        self._end()

    def _end(self) -> int:
        with self._lock:
            process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(OSError):
            cast(IO[bytes], process.stdin).close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(2 * _GRACE)
        process.kill()
        cast(IO[bytes], process.stdout).close()
        return process.wait()


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | _ONE_THREAD)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints stays out of the answers.
    logging.getLogger("uw_restore").addHandler(logging.NullHandler())  # The run has said what it uses.
    sys.excepthook = _end_quietly
    signal.signal(signal.SIGTERM, _interrupt_once)
    orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_take_orders, args=(orders,), daemon=True).start()

    def answer(outcome: Outcome) -> None:
        with suppress(BrokenPipeError):  # The end of the orders follows.
            _send(answers, outcome)

    for news, job, cores in iter(orders.get, None):
        limit_cores(cores)
        if news:
            briefing: Briefing = news
            try:
                restorer = briefing.open_restorer()
            except (RestoreError, OSError) as error:
                answer(Outcome(Status.REFUSED, str(error)))
                break
        answer(briefing.work.attempt(job, restorer, answer))
    os._exit(0)  # Nothing is left to save, and the other thread may still be reading.


def _interrupt_once(*_: object) -> None:
    """A scheduler signals every process, and the run then stops its workers too. The tidying must outlast that."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _end_quietly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """The interrupt may land on any line."""
    if kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, trace)
    os._exit(1)


def _take_orders(orders: "queue.SimpleQueue[Any]") -> None:
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                orders.put(pickle.load(sys.stdin.buffer))
    finally:
        _thread.interrupt_main(signal.SIGTERM)
        orders.put(None)
        time.sleep(_GRACE)  # One step on a large photo cannot be interrupted.
        os._exit(1)
