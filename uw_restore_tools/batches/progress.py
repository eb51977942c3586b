"""One bar for all the workers, their notes, and the closing summary."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from uw_restore_tools.batches.job import Job, Outcome, Status
from uw_restore_tools.console import EXIT_FAILED, EXIT_SALVAGED, say
from uw_restore_tools.files.kinds import is_photo

_LOG_INTERVAL = 30.0
_MOST_REPEATS = 3


class Tally:
    def __init__(self, jobs: Sequence[Job]) -> None:
        self._unfinished = {job: Outcome() for job in jobs if not job.is_done}
        self._ended = Counter({Status.SKIPPED: len(jobs) - len(self._unfinished)})
        self._total = max(sum(job.size for job in self._unfinished), 1)
        self._done_bytes, self._frames = 0.0, 0
        self._notes_said: dict[Job, int] = {}
        self._photo_notes: Counter[str] = Counter()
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
        return EXIT_FAILED if self._ended[Status.FAILED] else EXIT_SALVAGED if self._ended[Status.SALVAGED] else 0

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Show progress, and end with the summary."""
        opening = "Stopped early; no unfinished output was kept. "
        try:
            with self._bar:
                yield
            opening = ""
        finally:
            for text, count in self._photo_notes.items():
                if count > _MOST_REPEATS:
                    say(f"{count - _MOST_REPEATS} more photos: {text}", stderr=True)
            say(opening + self.summary())

    def hear(self, job: Job, outcome: Outcome) -> None:
        """News of a job, or its end. A retry takes the bar back, and says no note twice."""
        with self._lock:
            if (before := self._unfinished.get(job)) is None:
                return
            for text in outcome.notes[self._notes_said.get(job, 0) :]:
                self._note(job, text)
            self._notes_said[job] = max(len(outcome.notes), self._notes_said.get(job, 0))
            self._frames += outcome.frames - before.frames
            if outcome.status is Status.UNFINISHED:
                self._unfinished[job] = outcome
                self._move(job.size * (outcome.fraction - before.fraction))
                return
            del self._unfinished[job], self._notes_said[job]
            self._ended[outcome.status] += 1
            self._move(job.size * (1 - before.fraction))
            if outcome.problem:
                say(f"{job.source}: {outcome.problem}", stderr=True)

    def summary(self) -> str:
        seconds = max(time.monotonic() - self._started, 1e-6)
        counts = [
            f"{self._ended[each]} {each.value}" for each in Status if self._ended[each] or each is Status.RESTORED
        ]
        return f"{', '.join(counts)}; {self._frames} frames in {seconds:.1f} s ({self._frames / seconds:.1f} frames/s)."

    def _note(self, job: Job, text: str) -> None:
        self._photo_notes[text] += is_photo(job.source)
        if self._photo_notes[text] <= _MOST_REPEATS:
            say(f"{job.source}: {text}", stderr=True)

    def _move(self, by_bytes: float) -> None:
        self._done_bytes += by_bytes
        now, done = time.monotonic(), self._done_bytes
        rate = self._frames / max(now - self._started, 1e-6)
        self._bar.update(self._task, completed=done, rate=rate)
        if self._bar.disable and done >= 1 and now - self._logged > _LOG_INTERVAL:
            self._logged = now
            left = timedelta(seconds=round((now - self._started) * (self._total - done) / done))
            say(f"{done / self._total:.0%}, {rate:.1f} frames/s, {left} left", stderr=True)
