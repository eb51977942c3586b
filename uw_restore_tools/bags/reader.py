"""A bag of any kind, as a folder or a bare file, behind one interface."""

from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from mcap.writer import MCAP0_MAGIC

from uw_restore_core.errors import RestoreError
from uw_restore_tools.bags.compression import decompress_message
from uw_restore_tools.bags.mcap_file import McapFile
from uw_restore_tools.bags.metadata import METADATA_NAME, SourceMetadata, humble_qos, read_metadata
from uw_restore_tools.bags.records import ZSTD_MAGIC, DamageError, Index, Message, Record, StorageFile, Topic
from uw_restore_tools.bags.ros1_file import ROS1_MAGIC, Ros1File
from uw_restore_tools.bags.splits import are_one_recording, missing_between, split_of, unpacked_name
from uw_restore_tools.bags.sqlite_file import SqliteFile
from uw_restore_tools.files.kinds import is_bag_file
from uw_restore_tools.files.recordings import natural_order

_MAGICS: dict[bytes, type[StorageFile]] = {ROS1_MAGIC: Ros1File, MCAP0_MAGIC: McapFile, b"SQLite format": SqliteFile}


class Bag:
    def __init__(self, path: Path) -> None:
        self.is_folder = path.is_dir()
        self.metadata = read_metadata(path) if self.is_folder else SourceMetadata()
        self.files = [_open(file) for file in _storage_paths(path, self.metadata)]
        self.storage = self.files[0].storage
        if any(file.storage != self.storage for file in self.files):
            raise RestoreError("The folder mixes MCAP and sqlite3 files. Pass each bag on its own.")
        self.size = sum(file.size for file in self.files)
        self.compresses_messages = False
        self._counts: dict[StorageFile, Counter[str]] = {}
        self._recorded_qos = {topic.name: topic.qos for topic, _ in self.metadata.index}
        self._playable: dict[Topic, Topic] = {}

    def index(self, file: StorageFile) -> Index | None:
        """The topics that this file may hold, if they are known without reading it all."""
        listed = file.index()
        return self.metadata.index if listed is None and file.path.name in self.metadata.files else listed

    def records(self, file: StorageFile, start: float | None = None) -> Generator[Record, None, None]:
        """All of them, or those from about this share of a file that ``can_seek``."""
        counts: Counter[str] = Counter()
        for record in file.records() if start is None else file.records_from(start):
            if isinstance(record, Topic):
                record = self._as_played(record)
            elif isinstance(record, Message):
                record.topic = self._as_played(record.topic)
                # CDR starts with a zero byte, so this cannot be a message's own beginning.
                if record.topic.serialization == "cdr" and record.data.startswith(ZSTD_MAGIC):
                    self.compresses_messages = True
                    try:
                        record.data = decompress_message(record.data)
                    except DamageError:
                        file.damage.append(f"a message on {record.topic.name} cannot be unpacked")
                        continue
                counts[record.topic.name] += 1
            yield record
        self._counts[file] = counts

    def fraction_read(self, file: StorageFile) -> float:
        before = sum(earlier.size for earlier in self.files[: self.files.index(file)])
        return (before + file.size * file.fraction_read) / max(self.size, 1)

    def notices(self) -> list[str]:
        """What a user should hear before the bag is read. None of it means that anything is lost."""
        notices = [f"{file.path.name}: {notice}" for file in self.files for notice in file.notices]
        if self.metadata.unreadable:
            notices.append(f"{METADATA_NAME} is empty or damaged; reading the storage files without it")
        return notices

    def damage(self) -> list[str]:
        """What could not be read, once every file has been."""
        present = {unpacked_name(file.path.name) for file in self.files}
        problems = [f"{name} is missing" for name in self.metadata.files if unpacked_name(name) not in present]
        if not self.metadata.files and (gaps := missing_between(present)):
            problems.append(f"{gaps} files are missing between its first and its last")
        for file in self.files:
            faults = list(dict.fromkeys(file.damage))
            more = f", and {len(faults) - 3} more faults" if len(faults) > 3 else ""
            if faults:
                problems.append(f"{file.path.name}: {', '.join(faults[:3])}{more}")
        if not problems and len(self._counts) == len(self.files):
            read = sum(self._counts.values(), Counter())
            if self.metadata.counts - read or read.total() < self.metadata.message_count:
                problems.append(f"{METADATA_NAME} counts messages that the files do not hold")
        return problems

    def left_out(self) -> list[str]:
        """What is sound but has no place in a result, once every file has been read."""
        return sorted({thing for file in self.files for thing in file.left_out})

    def _as_played(self, topic: Topic) -> Topic:
        """rosbag2 plays with the QoS in metadata.yaml, which people edit, rather than that in the storage file."""
        if topic not in self._playable:
            self._playable[topic] = replace(topic, qos=humble_qos(self._recorded_qos.get(topic.name) or topic.qos))
        return self._playable[topic]


def _storage_paths(path: Path, metadata: SourceMetadata) -> list[Path]:
    if not path.is_dir():
        if path.name == METADATA_NAME:
            raise RestoreError(f"This only describes a bag. Pass its folder, {path.parent}.")
        return [path]
    found = [file for file in path.iterdir() if split_of(file.name) and not file.name.startswith(".")]
    if not found:
        raise RestoreError(f"The folder holds no .mcap or .db3 file. If it holds several bags, pass them all: {path}/*")
    # A file can be there twice: packed by a recorder that lost power, or unpacked by `ros2 bag play`.
    by_name: dict[str, Path] = {}
    for file in sorted(found, key=lambda file: (file.name not in metadata.files, len(file.name))):
        by_name.setdefault(unpacked_name(file.name), file)
    files = sorted(by_name.values(), key=natural_order)
    listed = {unpacked_name(name) for name in metadata.files}
    if not are_one_recording(by_name) and not listed.issuperset(by_name):
        raise RestoreError(f"The folder holds more than one recording. Pass them as separate inputs: {path}/*")
    return files


def _open(path: Path) -> StorageFile:
    with path.open("rb") as file:
        start = file.read(16)
    for magic, kind in _MAGICS.items():
        if start.startswith(magic):
            return kind(path)
    # It is packed, or its start is damaged, or it is the empty last file of a split bag.
    if is_bag_file(path):
        name = unpacked_name(path.name.lower())
        return (SqliteFile if name.endswith(".db3") else McapFile if name.endswith(".mcap") else Ros1File)(path)
    raise RestoreError("This is not an MCAP, sqlite3 or ROS 1 bag. For photos and videos, use `uw-restore enhance`.")
