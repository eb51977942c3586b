"""When a photo, a video or a bag was recorded.

Cameras reuse file names, and `dives/*` makes the last dive the output. A result keeps its source's time of recording,
so an output from another time is not its result, even if it has no record of its origin.
"""

from contextlib import closing, suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.job import Job
from uw_restore_tools.files.kinds import is_photo, is_video


def refuse_other_recording(job: Job) -> None:
    # Each kind of video container writes its times in its own way.
    if is_video(job.target) and job.target.suffix.lower() != job.source.suffix.lower():
        return
    taken = _recorded_at(job.target)
    if taken is not None and _recorded_at(job.source) not in (taken, None):
        raise RestoreError(
            f"{job.target} was recorded at another time than {job.source}, so it is not its result. "
            "The last argument is the output: name a new one."
        )


def _recorded_at(path: Path) -> object:
    """None if the file does not say, or cannot be read."""
    with suppress(RestoreError, OSError):
        return _photo_time(path) if is_photo(path) else _video_time(path) if is_video(path) else _bag_time(path)
    return None


def _photo_time(path: Path) -> object:
    from uw_restore_tools.photos.reader import time_taken

    return time_taken(path)


def _video_time(path: Path) -> object:
    from uw_restore_tools.videos.reader import open_video

    with open_video(path) as video:
        return video.container.metadata.get("creation_time")


def _bag_time(path: Path) -> int | None:
    from uw_restore_tools.bags.reader import Bag
    from uw_restore_tools.bags.records import Message

    bag = Bag(path)
    with closing(bag.records(bag.files[0])) as records:
        return next((record.time for record in records if isinstance(record, Message)), None)
