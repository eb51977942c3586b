"""Outputs that appear whole or not at all. A link is followed, so that an output lands on the disk it points to."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import sync

UNFINISHED = ".partial-"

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
    name, path = unfinished_name(path) + path.suffix, Path(os.path.realpath(path))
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
    return [entry for entry in folder.iterdir() if not entry.name.startswith(UNFINISHED) and entry.name != "lost+found"]


def unfinished_name(path: Path) -> str:
    """A new hidden name, by which ``remove_unfinished`` knows whose it is."""
    return f"{_unfinished_prefix(os.path.basename(os.path.realpath(path)))}-{uuid.uuid4().hex[:12]}"


def remove_unfinished(outputs: Sequence[Path]) -> None:
    """What killed processes left of these outputs, given by their real paths. Nobody may be writing them."""
    prefixes: dict[Path, set[str]] = {}
    for output in outputs:
        for folder in (output.parent, output) if os.path.isdir(output) else (output.parent,):
            prefixes.setdefault(folder, set()).add(_unfinished_prefix(output.name))
    for folder, wanted in prefixes.items():
        for entry in folder.glob(f"{UNFINISHED}*"):
            if entry.name.rpartition("-")[0] in wanted and entry.suffix != ".old":  # That is the output it replaced.
                with suppress(OSError):
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _check_unchanged(path: Path, expected: Snapshot | None) -> None:
    if expected is not None and snapshot(path) not in (expected, NOTHING):
        raise RestoreError(
            f"{path} was written by something else during this run, and is left as it is. Name another output."
        )


def _make_staging_folder(path: Path) -> Path:
    name = unfinished_name(path)
    if not path.is_dir():
        (path.parent / name).mkdir(parents=True)
        return path.parent / name
    (path / name).mkdir()
    if not path.samefile(os.curdir):
        with suppress(OSError):  # Fails across any kind of mount, and where the parent is not ours.
            return (path / name).rename(path.parent / name)
    return path / name


def _unfinished_prefix(real_name: str) -> str:
    return UNFINISHED + hashlib.sha256(os.fsencode(real_name)).hexdigest()[:12]
