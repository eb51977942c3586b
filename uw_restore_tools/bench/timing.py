"""Time one subject at one size in a fresh process, so that its start-up and memory are its own."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.reef import render_scene
from uw_restore_core.operating_system import peak_memory
from uw_restore_tools.bench.subjects import SUBJECTS, Subject

SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160)}
DISTINCT_FRAMES = 8
FEWEST_FRAMES = 5
_WARM_UP_SHARE = 0.1

Item = TypeVar("Item")


@dataclass(frozen=True)
class Timing:
    name: str
    backend: str
    width: int
    height: int
    frames: int
    median_ms: float
    p99_ms: float | None
    stages_ms: dict[str, float]
    peak_memory_mb: float | None
    """The process's resident memory, less the test frames."""
    startup_s: float | None
    """From starting Python to the first finished frame."""
    noise_db: float | None = None
    """See ``denoisers.noise_score``."""


def time_subject(subject: Sequence[str], frames: Sequence[Array], seconds: float) -> Timing:
    """``subject`` is a name in ``SUBJECTS`` and its arguments."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "frames.npy"), frames)
        command = [sys.executable, "-m", __name__, folder, str(seconds), str(time.time()), *subject]
        status = subprocess.run(command).returncode
        result = Path(folder, "result.json")
        if not result.exists():
            raise RestoreError(
                f"Timing {' '.join(subject)} ended with status {status}; it may have run out of memory. "
                "Try a smaller --size."
            )
        fields = json.loads(result.read_text())
    if "error" in fields:
        raise RestoreError(fields["error"])
    return Timing(**fields)


def rendered_frames() -> list[Array]:
    return [render_scene(*SIZES["1080p"], time=number / 30) for number in range(DISTINCT_FRAMES)]


def resized(frames: Sequence[Array], width: int, height: int) -> list[Array]:
    return [
        cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA if width < rgb.shape[1] else cv2.INTER_CUBIC)
        for rgb in frames
    ]


def there_and_back(frames: Sequence[Item]) -> Iterator[Item]:
    """For ever. A jump back to the first frame would read as a cut."""
    return itertools.cycle([*frames, *frames[-2:0:-1]])


def measure(subject: Subject, frames: Sequence[Array], seconds: float, started: float) -> Timing:
    """In this process. Start-up is counted from ``started``, a ``time.time()``."""
    feed = there_and_back([subject.prepare(rgb) for rgb in frames])
    subject.run(next(feed))
    startup = time.time() - started

    warm = time.perf_counter() + _WARM_UP_SHARE * seconds
    while time.perf_counter() < warm:
        subject.run(next(feed))
    totals: list[float] = []
    stages: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(totals) < FEWEST_FRAMES or time.perf_counter() < deadline:
        rgb, start = next(feed), time.perf_counter()
        subject.run(rgb)
        totals.append(time.perf_counter() - start)
        stages.append(list(subject.stage_seconds.values()))

    return Timing(
        subject.name,
        subject.backend,
        width=frames[0].shape[1],
        height=frames[0].shape[0],
        frames=len(totals),
        median_ms=1000 * float(np.median(totals)),
        p99_ms=1000 * float(np.percentile(totals, 99)),
        stages_ms=dict(zip(subject.stage_seconds, (1000 * np.median(stages, axis=0)).tolist(), strict=True)),
        peak_memory_mb=(peak_memory() - sum(rgb.nbytes for rgb in frames)) / 1e6,
        startup_s=startup,
    )


def _main(folder: str, seconds: str, started: str, factory: str, *arguments: str) -> None:
    try:
        before = time.time()
        frames = np.load(Path(folder, "frames.npy"))
        loading = time.time() - before
        result = asdict(measure(SUBJECTS[factory](*arguments), frames, float(seconds), float(started) + loading))
    except RestoreError as error:
        result = {"error": str(error)}
    except KeyboardInterrupt:
        return
    Path(folder, "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    _main(*sys.argv[1:])
