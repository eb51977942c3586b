"""One camera of a bag as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction

from uw_restore_core.frame import Frame
from uw_restore_tools.bags.frames import Run
from uw_restore_tools.bags.records import Message
from uw_restore_tools.batches.job import Job, Log
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.files.timeline import Timeline
from uw_restore_tools.videos.reader import Picture
from uw_restore_tools.videos.writer import create_video

_CLOCK, _RATE = 90_000, 30


@contextmanager
def video_sink(job: Job, origin: Origin, log: Log) -> Iterator[Callable[[Run], None]]:
    """Yield a function that takes runs whose frame is restored."""
    timeline: Timeline[Frame] = Timeline(1 / _RATE)
    last = -1

    def write_placed(frames: Iterator[tuple[float, Frame]]) -> None:
        nonlocal last
        for seconds, frame in frames:
            last = max(round(seconds * _CLOCK), last + 1)
            writer.write(Picture(frame.pixels, last, duration=round(timeline.spacing * _CLOCK)))

    def write(run: Run) -> None:
        for record in run.records:
            if isinstance(record, Message):
                timeline.witness(record.time / 1e9)
        if run.frame and run.restored:
            # The recorder's clock, since a driver's stamps may be zero.
            write_placed(timeline.add(run.frame.message.time / 1e9, run.restored))

    with create_video(job.target, Fraction(_RATE), Fraction(1, _CLOCK), None, origin, job.only_over) as writer:
        yield write
        write_placed(timeline.flush())
    for note in timeline.notes() + writer.notes():
        log.note(f"{note}.")
