"""One run at a time for each output. Runs with other outputs may share a folder.

A run lists its outputs in a hidden file above them, and holds that file for as long as it lives.
"""

import os
import random
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from uw_restore_core.atomic import UNFINISHED, remove_unfinished
from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import hold, is_held
from uw_restore_tools.batches.origin import digest_of

_PREFIX = f"{UNFINISHED}run-"
_TRIES, _LONGEST_PAUSE = 6, 0.2


@contextmanager
def claim(targets: Sequence[Path]) -> Iterator[Path | None]:
    """Yield the claim's file, if there is a place for one. What killed runs and workers left unfinished is removed."""
    places = [Path(os.path.realpath(target)) for target in targets]
    wanted = {digest_of(os.fsencode(place)): target for place, target in zip(places, targets, strict=True)}
    above = {folder for parent in {place.parent for place in places} for folder in (parent, *parent.parents)}
    for _ in range(_TRIES):
        with _announced(places, "\n".join(wanted)) as own:
            if (taken := _taken(wanted, above, own)) is None:
                remove_unfinished(places)
                try:
                    yield own
                finally:
                    remove_unfinished(places)
                return
        time.sleep(random.uniform(0, _LONGEST_PAUSE))  # Of two runs that start together, one then goes first.
    raise RestoreError(
        f"Another run of uw_restore is making {taken}. Let it finish, or stop it and run again: "
        "one run takes more workers with --jobs or --cluster."
    )


@contextmanager
def _announced(places: Sequence[Path], text: str) -> Iterator[Path | None]:
    with ExitStack() as stack:
        announced = None
        with suppress(OSError, ValueError):  # Then the outputs cannot be written either, and each says so.
            common = Path(os.path.commonpath({place.parent for place in places}))
            path = next(filter(Path.is_dir, (common, *common.parents))) / f"{_PREFIX}{uuid.uuid4().hex[:12]}"
            stack.callback(_remove, path)  # First, since Ctrl-C may come just as the file is made.
            hold(file := stack.enter_context(path.open("xb", buffering=0)))
            file.write(text.encode())
            os.fsync(file.fileno())  # For the other machines of a shared file system.
            announced = path
        yield announced


def _remove(claim: Path) -> None:
    with suppress(OSError):  # It may never have been made.
        claim.unlink()


def _taken(wanted: dict[str, Path], folders: set[Path], own: Path | None) -> Path | None:
    for folder in folders:
        for other in folder.glob(f"{_PREFIX}*"):
            with suppress(OSError):
                # An empty one may not be held yet. Its run will see this one's.
                if other == own or not (listed := other.read_text(errors="replace").split()):
                    continue
                if not is_held(other):
                    other.unlink()
                elif taken := next((wanted[digest] for digest in listed if digest in wanted), None):
                    return taken
    return None
