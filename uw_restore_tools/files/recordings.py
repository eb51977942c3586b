"""Recordings on the disk: the files that each consists of, and those that lie in a folder."""

import os
import re
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.files.kinds import is_bag_file

_SYSTEMS_OWN = ("lost+found", "System Volume Information", "$RECYCLE.BIN")  # at the top of a disk, and often unreadable


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts ``_2`` before ``_10``."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def name_of(path: Path) -> str:
    """Also of ``.`` and ``..``."""
    return Path(os.path.abspath(path)).name


def journals_of(path: Path) -> dict[str, Path]:
    """The files that hold a database's newest writes, by ending. They lie beside the real file, not a link to it."""
    candidates = [(end, Path(f"{place}{end}")) for place in (path, path.resolve()) for end in ("-wal", "-journal")]
    return {ending: journal for ending, journal in candidates if journal.is_file() and journal.stat().st_size}


def recording_files(path: Path) -> list[Path]:
    """The files that a photo, a video or a bag consists of."""
    files = [path]
    if path.is_dir():
        files = [file for file in path.iterdir() if is_bag_file(file) and not file.name.startswith(".")]
    journals = [journal for file in files if is_bag_file(file) for journal in journals_of(file).values()]
    return sorted(files, key=natural_order) + sorted(journals)


def require_existing(path: Path) -> None:
    if not path.exists():
        raise RestoreError(f"{path} does not exist. Check the path; inputs come first and the output last.")


def files_under(folder: Path, leave_out: Path | None = None) -> list[Path]:
    """Every file below a folder, but hidden ones such as macOS's ``._`` twins and our own unfinished outputs."""

    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    visited = {leave_out.resolve()} if leave_out else set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SYSTEMS_OWN)
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found, key=natural_order)


def size_of(path: Path) -> int:
    """A broken link counts for nothing here and fails in its turn, like any other bad file."""
    return sum(file.stat().st_size for file in recording_files(path) if file.exists())
