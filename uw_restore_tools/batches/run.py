"""One run over many inputs: its progress bar, what became of each input, and its exit status."""

import errno
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.job import Job as Job

EXIT_FAILED = 1
EXIT_SALVAGED = 3

_LOG_INTERVAL = 30.0


def say(text: str, stderr: bool = False) -> None:
    """Print a line verbatim, whatever brackets or undecodable bytes the file names in it hold."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


class Batch:
    def __init__(self, jobs: Sequence[Job], skipped: int = 0) -> None:
        self._outcomes: Counter[str] = Counter(skipped=skipped)
        self._total = max(sum(job.size for job in jobs), 1)
        self._ended_bytes = 0
        self._frames = 0
        self._started = self._logged = time.monotonic()
        self._lock = threading.Lock()
        console = Console(stderr=True)
        self._bar = Progress(
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[rate]:.1f} frames/s"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("", total=self._total, rate=0.0)

    @property
    def exit_status(self) -> int:
        return EXIT_FAILED if self._outcomes["failed"] else EXIT_SALVAGED if self._outcomes["salvaged"] else 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Show progress, and end with the summary. SIGTERM, a scheduler's way of stopping a job, acts as Ctrl-C."""
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with self._bar:
                yield
        except BaseException:
            say(f"Stopped early; no unfinished output was kept. {self._summary()}")
            raise
        else:
            say(self._summary())
        finally:
            signal.signal(signal.SIGTERM, previous)

    @contextmanager
    def attempt(self, job: Job) -> Iterator[None]:
        """Report a failure of this job and carry on, unless the disk is full and every other would fail too."""
        try:
            yield
        except (RestoreError, OSError) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise RestoreError(
                    f"The disk filled up while writing {job.target}. Free space and run again."
                ) from None
            problem = str(error) if isinstance(error, RestoreError) else f"Cannot produce {job.target}: {error}"
            self.fail(job, problem)

    def fail(self, job: Job, problem: str) -> None:
        self._end(job, "failed")
        self.note(job, problem)

    def advance(self, job: Job, fraction: float, frames: int = 1) -> None:
        """Count restored frames, and move the bar to this fraction of the job."""
        with self._lock:
            self._frames += frames
            now, done = time.monotonic(), self._ended_bytes + job.size * min(fraction, 1.0)
            rate = self._frames / max(now - self._started, 1e-6)
            self._bar.update(self._task, completed=done, rate=rate)
            if self._bar.disable and done and now - self._logged > _LOG_INTERVAL:
                self._logged = now
                left = timedelta(seconds=round((now - self._started) * (self._total - done) / done))
                say(f"{done / self._total:.0%}, {rate:.1f} frames/s, {left} left", stderr=True)

    def note(self, job: Job, text: str) -> None:
        say(f"{job.source}: {text}", stderr=True)

    def finish(self, job: Job, salvaged: bool = False) -> None:
        self._end(job, "salvaged" if salvaged else "restored")

    def _end(self, job: Job, outcome: str) -> None:
        with self._lock:
            self._outcomes[outcome] += 1
            self._ended_bytes += job.size

    def _summary(self) -> str:
        seconds = max(time.monotonic() - self._started, 1e-6)
        wording = {"salvaged": "salvaged in part", "skipped": "skipped as their outputs exist", "failed": "failed"}
        counts = [f"{self._outcomes['restored']} restored"]
        counts += [
            f"{self._outcomes[outcome]} {words}" for outcome, words in wording.items() if self._outcomes[outcome]
        ]
        return f"{', '.join(counts)}; {self._frames} frames in {seconds:.1f} s ({self._frames / seconds:.1f} frames/s)."
