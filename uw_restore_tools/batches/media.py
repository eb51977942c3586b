"""The task of ``enhance``."""

from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.job import Job, Log, Task
from uw_restore_tools.files.kinds import is_photo


def restore_media(for_photos: Task, for_videos: Task, job: Job, restorer: Restorer, log: Log) -> None:
    (for_photos if is_photo(job.source) else for_videos)(job, restorer, log)
