"""The settings that a result's record holds, and that a rerun or a worker must match."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from uw_restore_core.backends.cleaner_file import cleaner_path
from uw_restore_core.backends.model import model_path
from uw_restore_core.lock import Lock
from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.rendering.renderer import REVISION
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.origin import Origin, digest_of, file_digest


def picture_settings(
    restorer: Restorer, mask: Path | None, lock: Lock | None = None, still: bool = False
) -> dict[str, object]:
    """All that shapes a result's picture. Files count by their contents, wherever they are."""
    settings = restorer.look.in_effect(locked=lock is not None, still=still)
    settings["cleaner"] = file_digest(cleaner_path(restorer.cleaner_name)) if restorer.look.cleans else Look.cleaner
    settings |= {"mask": file_digest(mask.expanduser()) if mask else None, "renderer": REVISION}
    settings |= {"max_height": restorer.max_height} if restorer.max_height else {}
    if lock is None:
        name = Origin.short_name(Path(restorer.model_name))
        digest = file_digest(model_path(restorer.model_name))
        return {"model": digest, "model_name": name, "model_terms": restorer.model_terms, **settings}
    numbers = b"".join(part.tobytes() for part in (lock.matrix, lock.flat_field) if part is not None)
    maker = Origin.short_name(Path(lock.model)) if lock.model else ""
    return {"lock": digest_of(numbers), "lock_model": maker, "lock_terms": lock.terms, **settings}


def colour_settings(colours: Colours) -> dict[str, object]:
    """Only overrides are recorded, so that a record from before there were any still matches."""
    return {f"colour_{name}": value for name, value in asdict(colours).items() if value != "auto"}


def footage_settings(topics: Sequence[str], colours: Colours) -> dict[str, object]:
    """Which of a bag's cameras were read, and how."""
    chosen = digest_of(repr(sorted({name.strip("/") for name in topics})).encode()) if topics else None
    return {"topic": chosen} | colour_settings(colours)
