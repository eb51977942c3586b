"""What runs in a Dask worker: each of its threads hands jobs to a process of ours, held to one core.

So a file that crashes or exhausts that process takes no other task with it, a long step never makes the worker look
dead to its scheduler, and a job can be stopped in its middle, which a thread of Dask's cannot.
"""

import pickle
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uw_restore_tools.batches.job import Outcome, Status
from uw_restore_tools.batches.origin import opening_digest
from uw_restore_tools.batches.workers.briefing import Briefing
from uw_restore_tools.batches.workers.process import WorkerProcess
from uw_restore_tools.files.recordings import recording_files

View = tuple[object, ...]

_LONGEST_IDLE = 60.0  # seconds, after which the processes of a run that was killed give their memory back


@dataclass
class _Run:
    briefing: Briefing
    refusal: bytes = b""
    idle: list[WorkerProcess] = field(default_factory=list)
    busy: set[WorkerProcess] = field(default_factory=set)
    timer: threading.Timer | None = None


_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def view_of(source: Path) -> View:
    """Enough to tell another file at the same path, and cheap enough for the one machine that hands out all jobs."""
    with suppress(OSError):
        files = [(status.st_size, int(status.st_mtime)) for status in map(Path.stat, recording_files(source))]
        return *files, opening_digest(source, sum(size for size, _ in files))
    return ()


def do_job(worker: Any, name: str, key: str, briefing: bytes, order: bytes) -> bytes:
    job, view = pickle.loads(order)
    with _lock:
        run = _runs[name] = _runs.get(name) or _Run(pickle.loads(briefing))
        if run.refusal:
            return run.refusal
        process = run.idle.pop() if run.idle else WorkerProcess(run.briefing)
        run.busy.add(process)

    def hear(news: Outcome) -> None:
        if getattr(worker.state.tasks.get(key), "state", "") == "cancelled":  # The run was killed.
            process.stop()
        worker.log_event(name, (key, pickle.dumps(news)))

    if view is not None and view_of(run.briefing.folder / job.source) != view:
        outcome = Outcome(Status.REFUSED, f"It does not see this run's {job.source}. Mount it there, at the same path.")
    elif (outcome := process.attempt(job, 1, hear)).status is Status.REFUSED:
        run.refusal = pickle.dumps(outcome)
    with _lock:
        run.busy.discard(process)
        run.idle.append(process)
        if run.timer:
            run.timer.cancel()
        run.timer = threading.Timer(_LONGEST_IDLE, _end_if_idle, (name,))
        run.timer.daemon = True
        run.timer.start()
    return pickle.dumps(outcome)


def end_run(_worker: Any, name: str) -> None:
    with _lock:
        run = _runs.pop(name, None)
        processes = [*run.idle, *run.busy] if run else []
    for process in processes:
        process.stop()
    for process in processes:
        process.close()


def _end_if_idle(name: str) -> None:
    with _lock:
        run = _runs.pop(name) if name in _runs and not _runs[name].busy else None
    for process in run.idle if run else []:
        process.close()
