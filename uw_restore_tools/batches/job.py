"""One input's share of a run. Jobs share nothing, so any process that sees the files can do one."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

from uw_restore_core.atomic import NOTHING, Snapshot
from uw_restore_core.planes import Pixels
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.thumbnails import glimpse, thumbnail

_NEWS_INTERVAL = 0.5
_TELLING_FRACTION = 0.4  # A dive's first frame shows the deck.


@dataclass(frozen=True)
class Running:
    """The options that say how a run is made, and leave its results as they are."""

    jobs: int = 0  # 0 suits it to the machine
    cluster: str | None = None
    report: Path | None = None


@dataclass(frozen=True)
class Job:
    """A command gives the first three fields, and ``Outputs`` the rest."""

    source: Path
    target: Path
    size: int  # bytes to read: the one measure of work that photos, videos and cut-off bags all have
    only_over: Snapshot | None = field(default=NOTHING, compare=False)  # what it may replace; None for anything
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False)  # for the result's record
    found: Snapshot = field(default=NOTHING, compare=False)  # what was at the target when the run began
    is_done: bool = field(default=False, compare=False)  # by an earlier run

    def has_all_parts(self) -> bool:
        """For a result that consists of more than its target."""
        return True

    def pictures(self) -> tuple[Pixels, Pixels] | None:
        """Raw and restored, for the report on a result that exists already."""
        raw, restored = glimpse(self.source, self.settings.get("start", 0.0)), glimpse(self.target)
        return None if raw is None or restored is None else (raw, restored)


class Status(Enum):
    UNFINISHED = "not finished"
    RESTORED = "restored"
    SALVAGED = "salvaged in part"
    SKIPPED = "skipped as their outputs exist"
    FAILED = "failed"
    # These three never reach the summary.
    LOST = "worth a retry"
    DISK_FULL = "out of space"
    REFUSED = "given to an unfit worker"


@dataclass(frozen=True)
class Outcome:
    """How a job stands, or how it ended."""

    status: Status = Status.UNFINISHED
    problem: str = ""
    fraction: float = 0.0
    frames: int = 0
    left_alone: int = 0
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    thumbnails: tuple[bytes, ...] = ()


class Log:
    """What a task says of its job, from any thread.

    Attributes:
        salvaged: Set it if the result holds only a part of the input.
        left_alone: Add the frames whose colours the guards left as they were.
    """

    def __init__(self, listener: Callable[[Outcome], None] = lambda _: None, thumbnail_side: int = 0) -> None:
        self.salvaged, self.left_alone = False, 0
        self._listener, self._side = listener, thumbnail_side
        self._lock = threading.Lock()
        self._started = self._told = time.monotonic()
        self._fraction, self._frames = 0.0, 0
        self._notes: list[str] = []
        self._thumbnails: tuple[bytes, ...] = ()
        self._has_telling_picture = False

    def advance(self, fraction: float, frames: int = 1) -> None:
        """Count restored frames, and move the bar to this fraction of the job."""
        with self._lock:
            self._fraction, self._frames = min(fraction, 1.0), self._frames + frames
            if time.monotonic() - self._told > _NEWS_INTERVAL:
                self._told = time.monotonic()
                self._listener(self._so_far())

    def note(self, text: str) -> None:
        with self._lock:
            self._notes.append(text)
            self._listener(self._so_far())

    @property
    def wants_picture(self) -> bool:
        is_due = not self._thumbnails or (self._fraction >= _TELLING_FRACTION and not self._has_telling_picture)
        return bool(self._side) and is_due

    def show(self, raw: Pixels, restored: Pixels) -> None:
        """Upright, for the report."""
        if self.wants_picture:
            self._thumbnails = thumbnail(raw, self._side), thumbnail(restored, self._side)
            self._has_telling_picture = self._fraction >= _TELLING_FRACTION

    def ended(self, status: Status, problem: str = "") -> Outcome:
        return replace(self._so_far(), status=status, problem=problem, thumbnails=self._thumbnails)

    def _so_far(self) -> Outcome:
        seconds = time.monotonic() - self._started
        return Outcome(
            Status.UNFINISHED, "", self._fraction, self._frames, self.left_alone, seconds, tuple(self._notes)
        )


Task = Callable[[Job, Restorer, Log], None]
"""It must be picklable. It fails by raising, and never prints."""
Listener = Callable[[Job, Outcome], None]
