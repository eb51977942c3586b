"""Tasks that meet with accidents. Workers import them by name."""

import os
import signal
import time
from pathlib import Path

from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import core_share
from uw_restore_tools.batches.execution import run_batch
from uw_restore_tools.batches.job import Job, Running
from uw_restore_tools.batches.reruns import Outputs
from uw_restore_tools.photos.restore import PhotoTask

from .make_photos import save


def by_name(job, restorer, log):
    """The photo's name says what befalls it. Each attempt leaves a line beside the photo."""
    name, diary = job.source.stem, job.source.with_suffix(".txt")
    is_first = not diary.exists()
    with diary.open("a") as file:
        print(os.getpid(), os.getppid(), core_share(), file=file)
    if name == "hungry" or (name == "hungry_once" and is_first):
        raise MemoryError
    if name == "gpu_full_once" and is_first:
        raise RestoreError("CUDA failed with CUDA_ERROR_OUT_OF_MEMORY in cuMemAlloc.")
    if name == "signalled_twice" and is_first:
        try:
            signal.raise_signal(signal.SIGTERM)
        finally:
            signal.raise_signal(signal.SIGTERM)
            job.source.with_suffix(".tidied").touch()
    if name == "bug":
        raise ZeroDivisionError
    if name == "fatal" or (name in ("killed_once", "slow_once") and is_first):
        with atomic_path(job.target) as temporary:
            temporary.write_text("half")
            while name == "slow_once":
                log.advance(0.5, 0)
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGKILL)
    PhotoTask()(job, restorer, log)
    if name == "killed_after" and is_first:
        os.kill(os.getpid(), signal.SIGKILL)


def run_by_name(folder, names, restorer, **running):
    sources = [save(folder / "in" / f"{name}.png") for name in names]
    jobs = [Job(source, folder / "out" / source.name, source.stat().st_size) for source in sources]
    return run_batch(by_name, Outputs(jobs, False, True), lambda _: {"mask": None}, restorer, None, Running(**running))


def attempts(folder, name):
    """For each: its process, that process's parent, and its cores."""
    diary = Path(folder, "in", f"{name}.txt")
    return [tuple(map(int, line.split())) for line in diary.read_text().splitlines()] if diary.exists() else []


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
