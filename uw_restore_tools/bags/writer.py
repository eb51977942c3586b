"""Writing a bag of the same kind as its source: storage, splits and compression."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import zstandard

from uw_restore_core.atomic import Snapshot, atomic_folder, atomic_path, contents_of
from uw_restore_core.errors import RestoreError
from uw_restore_core.operating_system import start_write_back
from uw_restore_tools.bags.mcap_file import McapFile, McapWriter
from uw_restore_tools.bags.metadata import METADATA_NAME, ROOT_KEY, Tally, describe, to_yaml
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import Message, Record, StorageFile, StorageWriter
from uw_restore_tools.bags.ros1_file import Ros1Writer
from uw_restore_tools.bags.sqlite_file import SqliteWriter
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.files.kinds import VIDEO, VIDEO_OUTPUTS, is_bag_file, kind_by_ending
from uw_restore_tools.files.recordings import journals_of, name_of

_WRITE_BACK_BYTES = 16 << 20


class BagWriter:
    """Writes into ``destination``: a folder that gets a file for each of the source's, or one bare file."""

    def __init__(self, source: Bag, destination: Path, name: str, origin: Origin | None) -> None:
        self._source, self._destination, self._name, self._origin = source, destination, name, origin
        self._is_folder = destination.is_dir()
        # Only metadata.yaml can tell a player about these two modes, so a bare file has neither.
        packed = any(file.is_zstd for file in source.files)
        self._mode = (
            "" if not self._is_folder else "FILE" if packed else "MESSAGE" if source.compresses_messages else ""
        )
        self._tallies: list[Tally] = []
        self._storage: StorageWriter | None = None
        self._file: StorageFile | None = None
        self._path = destination
        self._unsent = 0

    def write(self, file: StorageFile, record: Record) -> None:
        """Write a record that came from, or was derived from, this file of the source."""
        if self._storage is None or (self._is_folder and file is not self._file):
            self._finish_file()
            self._storage = self._start_file(file)
        self._tallies[-1].add(record)
        if self._mode == "MESSAGE" and isinstance(record, Message):
            record = replace(record, data=zstandard.compress(record.data, 1))
        self._storage.write(record)
        self._unsent += len(record.data) if isinstance(record, Message) else 0
        if self._unsent >= _WRITE_BACK_BYTES and self._mode != "FILE":
            self._unsent = 0
            start_write_back(self._path)

    def finish(self) -> None:
        self._finish_file()
        if self._is_folder:
            description = describe(self._tallies, self._source.storage, self._mode, self._source.metadata)
            comment = f"# {self._origin.text()}\n" if self._origin else ""
            (self._destination / METADATA_NAME).write_text(to_yaml({ROOT_KEY: description}) + comment, "utf-8")

    def close(self) -> None:
        if self._storage:
            with suppress(OSError):  # Flushing to a full disk fails again.
                self._storage.close()

    def _start_file(self, file: StorageFile) -> StorageWriter:
        self._file, name = file, self._name
        if self._is_folder:
            name = f"{self._name}_{len(self._tallies)}{file.suffix}"
            self._path = self._destination / name
        self._tallies.append(Tally(f"{name}.zstd" if self._mode == "FILE" else name))
        compression = max(each.chunk_compression for each in self._source.files)
        if isinstance(file, McapFile):
            return McapWriter(self._path, file.profile, compression, self._origin_in_file())
        if file.storage == "ros1":
            return Ros1Writer(self._path, compression)
        return SqliteWriter(self._path, self._origin_in_file())

    def _origin_in_file(self) -> str:
        return self._origin.text() if self._origin and not self._is_folder else ""

    def _finish_file(self) -> None:
        if self._storage is None:
            return
        mode = self._mode if self._mode == "MESSAGE" else ""
        description = describe(self._tallies[-1:], self._source.storage, mode, self._source.metadata)
        self._storage.finish(to_yaml(description), self._origin_in_file())
        self._storage = None
        if self._mode == "FILE":
            with self._path.open("rb") as plain, Path(f"{self._path}.zstd").open("wb") as packed:
                zstandard.ZstdCompressor(level=1).copy_stream(plain, packed, size=self._path.stat().st_size)
            self._path.unlink()


def _is_bare_file(source: Bag, target: Path) -> bool:
    return source.storage == "ros1" or target.suffix.lower() == source.files[0].suffix


def check_target(source: Bag, target: Path) -> None:
    """Refuse an output name that promises another kind of bag, or whose replacement would destroy something else."""
    suffix = source.files[0].suffix
    if kind_by_ending(target) == VIDEO:
        raise RestoreError(f"A camera cannot be saved as {target}. End the name in {', '.join(VIDEO_OUTPUTS)}.")
    # ROS 2 bag folders are sometimes called dive.bag.
    allowed = (suffix, ".bag" if source.is_folder else suffix)
    if (is_bag_file(target) or source.storage == "ros1") and target.suffix.lower() not in allowed:
        choices = f"a {suffix} file" if source.storage == "ros1" else f"a {suffix} file or a folder"
        raise RestoreError(f"The output is a bag of the same kind, so it cannot be {target}. Name {choices}.")
    if target.is_dir():
        entries = contents_of(target)
        for entry in entries:
            ours = entry.name == METADATA_NAME or (is_bag_file(entry) and entry.name.startswith(f"{name_of(target)}_"))
            if not ours or entry.is_dir():
                raise RestoreError(f"{target} also holds {entry.name}, so it is not replaced. Name a new folder.")
        splits = {entry.name.removesuffix(".zstd") for entry in entries if is_bag_file(entry)}
        if len(splits) > len(source.files):
            raise RestoreError(
                f"{target} holds {len(splits)} files and the input only {len(source.files)}, so replacing it would "
                "delete part of a recording. Name a new folder."
            )
    if journals_of(target):
        raise RestoreError(f"{target} has a journal beside it, which holds part of a recording. Name a new output.")
    if target.exists() and target.is_dir() == _is_bare_file(source, target):
        raise RestoreError(f"{target} is in the way, and is not the same kind of bag. Name a new output.")


@contextmanager
def create_bag(
    source: Bag, target: Path, origin: Origin | None = None, only_over: Snapshot | None = None
) -> Iterator[BagWriter]:
    """Yield a writer whose bag appears at ``target`` only once it is whole."""
    with (atomic_path if _is_bare_file(source, target) else atomic_folder)(target, only_over) as temporary:
        writer = BagWriter(source, temporary, name_of(target), origin)
        try:
            yield writer
            writer.finish()
        finally:
            writer.close()
