"""Workers on this machine, and how many of them it can bear."""

import itertools
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from heapq import nlargest
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import available_memory, core_share
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.job import Job, Listener, Outcome, Status
from uw_restore_tools.batches.workers.briefing import Briefing
from uw_restore_tools.batches.workers.process import WorkerProcess
from uw_restore_tools.console import say
from uw_restore_tools.files.kinds import is_photo, is_video
from uw_restore_tools.photos.formats import pixel_count

_RECORDING_WEIGHT = 10  # A byte of video is about this many times the work of a byte of JPEG.
_WORTH_PROCESSES = 20_000_000  # bytes of JPEG: a second or two, which is what starting them costs
_LARGE_PHOTO = 12_000_000  # pixels
_IDLE_WORKER, _RECORDING, _EACH_PIXEL = 200_000_000, 600_000_000, 40  # bytes of memory
_EACH_VIDEO_PIXEL = 110  # for the codecs' frames and the cleaner's: a worker that cleans 4K holds 0.9 GB
_MOST_ON_A_GPU = 4  # Each has a CUDA context and engines of its own.
_PHOTOS_MEASURED, _VIDEOS_MEASURED = 32, 8


def effort(job: Job) -> int:
    return job.size if is_photo(job.source) else job.size * _RECORDING_WEIGHT


class LocalWorkers:
    """``count`` is 0 to suit the machine. A lone job, or a few small ones, are done in this process."""

    def __init__(self, jobs: Sequence[Job], briefing: Briefing, restorer: Restorer, count: int) -> None:
        self._briefing, self._restorer = briefing, restorer
        self._effort = max(sum(map(effort, jobs)), 1)
        pixels = max(map(pixel_count, _largest(jobs, is_photo, _PHOTOS_MEASURED)), default=0)
        is_small = not count and self._effort < _WORTH_PROCESSES and pixels < _LARGE_PHOTO
        self._in_processes = len(jobs) > 1 and not is_small
        has_recordings = not all(is_photo(job.source) for job in jobs)
        frame = max(map(_frame_pixels, _largest(jobs, is_video, _VIDEOS_MEASURED)), default=0)
        needed = max(pixels * _EACH_PIXEL, frame * _EACH_VIDEO_PIXEL, _RECORDING * has_recordings)
        fitting = available_memory() // (_IDLE_WORKER + needed)
        on_gpu = restorer.backend_name != "onnxruntime"
        self.count = count or max(min(core_share(), fitting, _MOST_ON_A_GPU if on_gpu else fitting), 1)
        if on_gpu and not self._in_processes:
            self.count = 1

    def run(self, jobs: Sequence[Job], listener: Listener, alone: bool) -> Generator[tuple[Job, Outcome], None, None]:
        count = 1 if alone else min(self.count, len(jobs))
        if count == 1 and not self._in_processes:  # Here, Ctrl-C interrupts it.
            yield from ((job, self._briefing.work.attempt(job, self._restorer, partial(listener, job))) for job in jobs)
            return
        processes = [WorkerProcess(self._briefing) for _ in range(count)]
        idle: SimpleQueue[WorkerProcess] = SimpleQueue()
        for process in processes:
            idle.put(process)
        stopping, cores, refusals = threading.Event(), core_share(), itertools.count(1)

        def hear(job: Job, outcome: Outcome) -> None:
            if stopping.is_set() and not self._in_processes:
                raise KeyboardInterrupt
            listener(job, outcome)

        def attempt(job: Job) -> tuple[Job, Outcome]:
            if not self._in_processes:
                return job, self._briefing.work.attempt(job, self._restorer, partial(hear, job))
            # One long dive among photos gets cores in proportion, or it would end alone on one.
            share = max(cores // count, round(cores * effort(job) / self._effort), 1)
            # One that cannot start, as when the GPU has no room for another, leaves its files to the rest.
            while (outcome := (process := idle.get()).attempt(job, share, partial(hear, job))).status is Status.REFUSED:
                if (refused := next(refusals)) >= count:
                    raise RestoreError(f"No worker can start. {outcome.problem}")
                if refused == 1:
                    say(f"A worker cannot start, so the others take its files. {outcome.problem}", stderr=True)
            idle.put(process)
            return job, outcome

        pool, waiting = ThreadPoolExecutor(count), iter(jobs)
        pending: set[Future[tuple[Job, Outcome]]] = set()
        try:
            while pending := pending | {pool.submit(attempt, job) for job in islice(waiting, 2 * count - len(pending))}:
                ended, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in ended)
        finally:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for process in processes:
                process.stop()
                idle.put(process)  # A thread may be waiting for one.
            for process in processes:
                process.close()
            pool.shutdown()


def _largest(jobs: Sequence[Job], is_of_kind: Callable[[Path], bool], count: int) -> list[Path]:
    """By their files. A worker that meets a larger picture and dies still gets its retry."""
    return [
        job.source for job in nlargest(count, (job for job in jobs if is_of_kind(job.source)), lambda job: job.size)
    ]


def _frame_pixels(path: Path) -> int:
    from uw_restore_tools.videos.reader import open_video

    with suppress(RestoreError, OSError), open_video(path) as video:  # A bad file fails in its turn.
        return int(video.stream.codec_context.width * video.stream.codec_context.height)
    return 0
