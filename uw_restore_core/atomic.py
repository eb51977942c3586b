"""Outputs that appear whole or not at all. A link is followed, so that an output lands on the disk it points to."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import sync

_UNFINISHED = ".partial-"

Snapshot = tuple[tuple[str, int, int], ...]
NOTHING: Snapshot = ()


def snapshot(path: Path) -> Snapshot:
    """What is at ``path`` now, to compare with later. An empty folder counts as ``NOTHING``."""
    entries = contents_of(path) if path.is_dir() else [path] if path.exists() else []
    found = ((entry.resolve().name, entry.lstat() if entry != path else entry.stat()) for entry in entries)
    return tuple(sorted((name, status.st_size, status.st_mtime_ns) for name, status in found))


@contextmanager
def atomic_path(path: Path, only_over: Snapshot | None = None) -> Iterator[Path]:
    """Yield a hidden sibling file to write, with the same suffix; it becomes ``path`` if the block succeeds.

    With ``only_over``, nothing else is replaced: not what another program puts there while this one works.
    """
    _check_unchanged(path, only_over)
    name, path = _hidden_name() + path.suffix, Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent / name
    try:
        yield temporary
        sync(temporary)  # Else a power cut can leave the new name on an empty file.
        _check_unchanged(path, only_over)
        if only_over == NOTHING:
            path.touch(exist_ok=False)  # Of two runs that end at the same moment, one fails here.
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, only_over: Snapshot | None = None) -> Iterator[Path]:
    """Yield a hidden folder to fill; it replaces ``path`` if the block succeeds. ``only_over`` is as for a file.

    A folder that must stay where it is, such as a mount point or the current one, has its contents swapped instead.
    """
    _check_unchanged(path, only_over)
    path = Path(os.path.realpath(path))
    temporary = _make_staging_folder(path)
    replaced = temporary.with_suffix(".old")
    try:
        yield temporary
        for file in filter(Path.is_file, temporary.rglob("*")):
            sync(file)
        _check_unchanged(path, only_over)
        if temporary.parent == path:
            replaced.mkdir()
            for entry in contents_of(path):
                entry.rename(replaced / entry.name)
            for entry in list(temporary.iterdir()):
                entry.rename(path / entry.name)
        else:
            if path.exists():
                path.rename(replaced)
            temporary.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def contents_of(folder: Path) -> list[Path]:
    """What a folder holds, apart from unfinished outputs and a file system's own lost+found."""
    return [
        entry for entry in folder.iterdir() if not entry.name.startswith(_UNFINISHED) and entry.name != "lost+found"
    ]


def _check_unchanged(path: Path, expected: Snapshot | None) -> None:
    if expected is not None and snapshot(path) not in (expected, NOTHING):
        raise RestoreError(
            f"{path} was written by something else during this run, and is left as it is. Name another output."
        )


def _make_staging_folder(path: Path) -> Path:
    name = _hidden_name()
    if not path.is_dir():
        (path.parent / name).mkdir(parents=True)
        return path.parent / name
    (path / name).mkdir()
    if not path.samefile(os.curdir):
        with suppress(OSError):  # Fails across any kind of mount, and where the parent is not ours.
            return (path / name).rename(path.parent / name)
    return path / name


def _hidden_name() -> str:
    return f"{_UNFINISHED}{uuid.uuid4().hex[:12]}"
