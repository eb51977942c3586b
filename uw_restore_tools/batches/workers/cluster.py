"""A run's jobs as tasks of a Dask scheduler. This side only connects: it listens on nothing."""

import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from uw_restore_core import __version__
from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.attempt import lost_worker
from uw_restore_tools.batches.job import Job, Listener, Outcome, Status
from uw_restore_tools.batches.workers.briefing import Briefing
from uw_restore_tools.batches.workers.cluster_side import View, view_of
from uw_restore_tools.console import say

_CONNECT_SECONDS, _ROLL_CALL_SECONDS = 10, 1.0


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise RestoreError("--cluster needs Dask. Run `pip install '.[cluster]'` in the checkout.") from None
    if not address.strip():  # Dask would start a cluster of its own, with a dashboard open to the network.
        raise RestoreError("--cluster is empty. Give the scheduler's address, such as tcp://127.0.0.1:8786.")
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs a lost scheduler as a traceback.
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise RestoreError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask scheduler` printed."
        ) from None


class ClusterWorkers:
    """``most`` limits the jobs under way; 0 takes every worker. Workers may come and go."""

    def __init__(self, client: Any, briefing: Briefing, most: int) -> None:
        self._client, self._briefing, self._most = client, pickle.dumps(briefing), most
        self._run = f"uw-restore-{uuid.uuid4().hex[:12]}"
        self._call = _remote_call()
        self._threads: dict[str, int] = {}
        self._seen: set[str] = set()
        self._refused: set[str] = set()
        self._counted = -_ROLL_CALL_SECONDS
        self._is_waiting = False

    def run(self, jobs: Sequence[Job], listener: Listener, alone: bool) -> Generator[tuple[Job, Outcome], None, None]:
        waiting: deque[tuple[Job, bool]] = deque((job, True) for job in jobs)  # and whether to check the worker's view
        pending: dict[str, tuple[Any, Job, View | None]] = {}
        ended: SimpleQueue[Any] = SimpleQueue()

        def hear(event: tuple[float, tuple[str, bytes]]) -> None:
            key, news = event[1]
            if entry := pending.get(key):
                listener(entry[1], pickle.loads(news))

        try:
            self._client.subscribe_topic(self._run, hear)
            while waiting or pending:
                fit = self._fit_workers()
                # Few wait at a worker, as all of those share the blame if it dies.
                room = 1 if alone else min(self._most or len(jobs), 2 * sum(fit.values()))
                while fit and waiting and len(pending) < room:
                    job, is_checked = waiting.popleft()
                    view = view_of(job.source) if is_checked else None
                    future = self._submit(job, view, list(fit))
                    pending[future.key] = future, job, view
                    future.add_done_callback(ended.put)
                with suppress(Empty):
                    future, job, view = pending.pop(ended.get(timeout=_ROLL_CALL_SECONDS).key)
                    address, outcome = self._result(future)
                    if outcome.status is not Status.REFUSED:
                        yield job, outcome
                    elif view is not None and view != view_of(job.source):  # It is still being copied.
                        waiting.appendleft((job, False))
                    else:
                        self._refuse(address, outcome.problem)
                        waiting.appendleft((job, True))
        except OSError as error:
            raise self._lost_scheduler(error) from None
        finally:
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel([future for future, _, _ in pending.values()])
                    self._client.run(self._call, __version__, "end_run", self._run, on_error="ignore")
                    self._client.unsubscribe_topic(self._run)

    def _submit(self, job: Job, view: View | None, workers: list[str]) -> Any:
        key = f"{self._run}-{uuid.uuid4().hex}"
        arguments = "do_job", self._run, key, self._briefing, pickle.dumps((job, view))
        # Each task checks its worker itself, so it may go to one that joins later.
        places = {"workers": workers, "allow_other_workers": True} if self._refused else {}
        return self._client.submit(self._call, __version__, *arguments, key=key, **places)

    def _result(self, future: Any) -> tuple[str, Outcome]:
        from distributed import KilledWorker

        try:
            address, answer = future.result()
        except KilledWorker:
            return "", lost_worker("died")
        except Exception as error:
            raise self._lost_scheduler(error) from None
        finally:
            future.release()
        return address, Outcome(Status.REFUSED, answer) if isinstance(answer, str) else pickle.loads(answer)

    def _fit_workers(self) -> dict[str, int]:
        if time.monotonic() - self._counted >= _ROLL_CALL_SECONDS:
            if self._client.status != "running":
                raise self._lost_scheduler(ConnectionError("the connection closed"))
            self._threads, self._counted = self._client.nthreads(), time.monotonic()
            self._seen.update(self._threads)
        fit = {address: count for address, count in self._threads.items() if address not in self._refused}
        # One that has left unrefused may come back, as after a crash or a job's requeuing.
        if self._seen and self._seen <= self._refused:
            raise RestoreError("Every worker of the cluster was refused. Mend them as said above, and run again.")
        if not fit and not self._is_waiting:
            say("Waiting for a worker to join the cluster.", stderr=True)
        self._is_waiting = not fit
        return fit

    def _refuse(self, address: str, reason: str) -> None:
        if address not in self._refused:
            self._refused.add(address)
            self._counted = -_ROLL_CALL_SECONDS
            name = self._client.scheduler_info(n_workers=-1)["workers"].get(address, {}).get("name", address)
            called = address if name == address else f"{name} at {address}"
            say(f"The worker {called} is refused. {reason}", stderr=True)

    def _lost_scheduler(self, error: Exception) -> RestoreError:
        return RestoreError(f"The Dask cluster failed ({error!r}). Check the scheduler's log, and run again to go on.")


def _remote_call() -> Callable[..., tuple[str, object]]:
    """A nested function travels as its code, so it runs where uw_restore is another version, or absent."""

    def call(version: str, function: str, *arguments: object, dask_worker: Any = None) -> tuple[str, object]:
        from distributed import get_worker

        worker = dask_worker or get_worker()
        try:
            import uw_restore_core

            if uw_restore_core.__version__ != version:
                return worker.address, f"It has uw_restore {uw_restore_core.__version__}. Install {version} there."
            from uw_restore_tools.batches.workers import cluster_side
        except ImportError as error:
            return worker.address, f"It cannot load uw_restore ({error}). Install {version} there."
        return worker.address, getattr(cluster_side, function)(worker, *arguments)

    return call
