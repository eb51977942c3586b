"""A run's --lock, settled once before its inputs are shared out."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.reruns import Outputs
from uw_restore_tools.footage import open_footage
from uw_restore_tools.locks.grey_card import Box
from uw_restore_tools.locks.survey import footage_lock, refuse_new_lock, survey_lock


def batch_lock(
    path: Path,
    outputs: Outputs,
    output: Path,
    restorer: Restorer,
    colours: Colours,
    topics: Sequence[str] = (),
    photos: Sequence[Path] = (),
    card: Box | None = None,
) -> Lock:
    """The lock stored in ``path``. If it is absent, it is first fitted to ``photos``, or else to all the inputs."""
    if outputs.kept:
        refuse_new_lock(path, output)
    if photos or card:
        return survey_lock(path, photos, restorer, card)
    recordings = []
    for job in outputs.jobs:
        with suppress(RestoreError):  # A bad input fails in its turn.
            recordings.append(open_footage(job.source, topics, colours, lambda _: None))
    return footage_lock(path, recordings, restorer)
