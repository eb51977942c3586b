"""Doing one job, so that whatever goes wrong with it costs no other."""

import errno
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from uw_restore_core.atomic import snapshot
from uw_restore_core.errors import RestoreError
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.job import Job, Log, Outcome, Status, Task
from uw_restore_tools.batches.origin import Origin, read_origin

# How OpenCV, ONNX Runtime, Python's threads and CUDA say it.
_NO_MEMORY = ("Insufficient memory", "bad_alloc", "Failed to allocate", "can't start new thread", "ERROR_OUT_OF_MEMORY")
_MORE_MEMORY = "Free some memory, or give it a machine with more, and run again."


@dataclass(frozen=True)
class Work:
    """What is done to each job of a run."""

    task: Task
    thumbnail_side: int = 0  # 0 without a report

    def attempt(self, job: Job, restorer: Restorer, listener: Callable[[Outcome], None]) -> Outcome:
        log = Log(listener, self.thumbnail_side)
        try:
            if job.is_done:
                return _recalled(job, log, Status.SKIPPED)
            if _is_from_an_earlier_attempt(job):
                if job.has_all_parts() and job.target.stat().st_size:
                    return _recalled(job, log, Status.RESTORED)
                job = replace(job, only_over=None if job.only_over is None else snapshot(job.target))
            self.task(job, restorer, log)
        except Exception as error:
            return log.ended(*_judged(job, error))
        return log.ended(Status.SALVAGED if log.salvaged else Status.RESTORED)


def lost_worker(how: str) -> Outcome:
    return Outcome(Status.LOST, f"Its worker {how}, which most often means that memory ran out. {_MORE_MEMORY}")


def _is_from_an_earlier_attempt(job: Job) -> bool:
    """A worker may die between publishing a result and saying so, or while the result's name is still empty."""
    if snapshot(job.target) == job.found or not job.target.exists():
        return False
    if job.target.is_file() and not job.target.stat().st_size:
        return True
    made = read_origin(job.target)
    return made is not None and (made.digest, made.settings) == (Origin.of(job.source, {}).digest, job.settings)


def _recalled(job: Job, log: Log, status: Status) -> Outcome:
    with suppress(RestoreError, OSError):
        if made := read_origin(job.target):
            log.left_alone, status = made.left_alone, Status.SALVAGED if made.salvaged else status
        if log.wants_picture and (pictures := job.pictures()):
            log.show(*pictures)
    return log.ended(status)


def _judged(job: Job, error: Exception) -> tuple[Status, str]:
    number = getattr(error, "errno", None)
    if number in (errno.ENOSPC, errno.EDQUOT):
        return Status.DISK_FULL, f"The disk filled up while writing {job.target}. Free space and run again."
    if isinstance(error, MemoryError) or number == errno.ENOMEM or any(words in str(error) for words in _NO_MEMORY):
        return Status.LOST, f"Memory ran out. {_MORE_MEMORY}"
    if isinstance(error, RestoreError):
        return Status.FAILED, str(error)
    if isinstance(error, OSError):
        return Status.FAILED, f"Cannot produce {job.target}: {error}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Status.FAILED, (
        f"uw_restore failed on it ({error!r} at {Path(place.filename).name}:{place.lineno}). "
        "Please report this, with the file."
    )
