"""What `bag` and `stills` settle once, before their recordings are shared out."""

from collections.abc import Sequence
from pathlib import Path

from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.origin import digest_of
from uw_restore_tools.batches.reruns import Outputs, colour_settings
from uw_restore_tools.footage.opening import open_footage
from uw_restore_tools.locks.survey import footage_lock, refuse_new_lock


def footage_settings(topics: Sequence[str], colours: Colours) -> dict[str, object]:
    """For a result's record: which cameras were read, and how."""
    chosen = digest_of(repr(sorted({name.strip("/") for name in topics})).encode()) if topics else None
    return {"topic": chosen} | colour_settings(colours)


def batch_lock(
    path: Path, outputs: Outputs, output: Path, restorer: Restorer, topics: Sequence[str], colours: Colours
) -> Lock:
    """The lock stored in ``path``, which is first fitted to all the inputs if it is absent."""
    if outputs.kept:
        refuse_new_lock(path, output)
    recordings = [open_footage(job.source, topics, colours, lambda _: None) for job in outputs.jobs]
    return footage_lock(path, recordings, restorer)
