"""rosbag2's sqlite3 storage, from Foxy's schema to Jazzy's."""

import errno
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from uw_restore_core.errors import RestoreError
from uw_restore_tools.bags.compression import unzstd
from uw_restore_tools.bags.records import ORIGIN_NAME, Extra, Index, Message, Record, StorageFile, Topic
from uw_restore_tools.bags.sqlite_log import replay_log
from uw_restore_tools.bags.sqlite_pages import Pages, ends_in_zeroed_sectors, has_malformed_rows, is_cut_off
from uw_restore_tools.files.recordings import journals_of

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE schema(schema_version INTEGER PRIMARY KEY, ros_distro TEXT NOT NULL);
CREATE TABLE metadata(id INTEGER PRIMARY KEY, metadata_version INTEGER NOT NULL, metadata TEXT NOT NULL);
CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
    serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL, type_description_hash TEXT NOT NULL);
CREATE TABLE message_definitions(id INTEGER PRIMARY KEY, topic_type TEXT NOT NULL, encoding TEXT NOT NULL,
    encoded_message_definition TEXT NOT NULL, type_description_hash TEXT NOT NULL);
CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL,
    data BLOB NOT NULL);
CREATE INDEX timestamp_idx ON messages (timestamp ASC);
INSERT INTO schema VALUES (4, '');
"""
_TABLES = {"schema", "metadata", "topics", "message_definitions", "messages", ORIGIN_NAME}
_TOPIC_COLUMNS = ("id", "name", "type", "serialization_format", "offered_qos_profiles", "type_description_hash")
_DEFINITION_COLUMNS = ("id", "topic_type", "encoding", "encoded_message_definition", "type_description_hash")
_DEFINITION_ENCODINGS = (b"ros2msg", b"ros2idl", b"unknown", b"")
_MESSAGES = "SELECT id, topic_id, timestamp, CASE typeof(data) WHEN 'blob' THEN data END FROM messages ORDER BY id"
_HOT_JOURNAL = b"\xd9\xd5\x05\xf9"
# Python's sqlite3 decodes SQLite's complaint, which may quote corrupt bytes.
_READ_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)

Row = dict[str, str]


class SqliteFile(StorageFile):
    """A file that passes SQLite's own check is read through SQLite. Any other is read page by page."""

    storage, suffix = "sqlite3", ".db3"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._journals = journals_of(path)
        self._fault: str | None = None  # empty once the file is known to be sound
        if self.is_zstd or self._journals:
            purpose = "unpacking it" if self.is_zstd else "replaying its journal on a copy"
            self.notices.append(f"{purpose} in {gettempdir()}; set TMPDIR if that lacks room")

    def index(self) -> Index | None:
        if self.is_zstd or self._journals or self._find_fault(self.path):
            return None
        with closing(_connect(self.path)) as database:
            used = {row[0] for row in database.execute("SELECT DISTINCT topic_id FROM messages")}
            return [(topic, key in used) for key, topic in _topics(*_descriptions(database)).items()]

    def records(self) -> Iterator[Record]:
        self.damage = []
        with self._readable_path() as path:
            if fault := self._find_fault(path):
                self.damage.append(fault)
            yield from self._carve(path) if self.damage else self._query(path)

    @property
    def can_seek(self) -> bool:
        """Checking all of the file would take as long as reading it, so only its last message is tried."""
        if self.is_zstd or self._journals:
            return False
        with suppress(*_READ_ERRORS, KeyError, ValueError), closing(_connect(self.path)) as database:
            return bool(_topics(*_descriptions(database)) and database.execute(f"{_MESSAGES} DESC").fetchone())
        return False

    def records_from(self, share: float) -> Iterator[Record]:
        with suppress(*_READ_ERRORS), closing(_connect(self.path)) as database:
            first, last = (database.execute(f"SELECT {end}(id) FROM messages").fetchone()[0] for end in ("min", "max"))
            rows = database.execute(_MESSAGES.replace("ORDER", "WHERE id >= ? ORDER"), [first + share * (last - first)])
            yield from self._records(*_descriptions(database), ((share, row) for row in rows))

    def _find_fault(self, path: Path) -> str:
        if self._fault is None:
            self._fault = _fault_of(path)
        return self._fault

    def _query(self, path: Path) -> Iterator[Record]:
        with closing(_connect(path)) as database:
            others = {name for name in _tables(database) - _TABLES if not name.startswith("sqlite_")}
            self.left_out.update(f"its table {name}" for name in others)
            try:
                (count,) = database.execute("SELECT count(*) FROM messages").fetchone()
                rows = ((done / count, row) for done, row in enumerate(database.execute(_MESSAGES), 1))
                yield from self._records(*_descriptions(database), rows)
            except _READ_ERRORS as error:
                self.damage.append(f"reading it stopped early ({error})")

    def _carve(self, path: Path) -> Iterator[Record]:
        with path.open("rb") as file:
            pages = Pages(file)
            rows = pages.text_rows()
            topics = [_named(_TOPIC_COLUMNS, row) for row in rows if b"/" in row[2] and len(row[3]) < 16]
            definitions = [
                _named(_DEFINITION_COLUMNS, row) for row in rows if len(row) == 5 and row[2] in _DEFINITION_ENCODINGS
            ]
            yield from self._records(topics, definitions, pages.messages())

    def _records(self, topic_rows: list[Row], definitions: list[Row], rows: Iterator[Any]) -> Iterator[Record]:
        # A service's definition is filed under another name than its topic's type, so all are carried as they are.
        yield from (Extra(tuple(row.get(column, "") for column in _DEFINITION_COLUMNS[1:])) for row in definitions)
        topics = _topics(topic_rows, definitions)
        yield from topics.values()
        orphans = malformed = 0
        for self.fraction_read, (_, topic_id, time, data) in rows:
            if topic_id not in topics:
                orphans += 1
            elif data is None or not isinstance(time, int):
                malformed += 1
            else:
                yield Message(topics[topic_id], time, data)
        if orphans:
            self.damage.append(f"{orphans} messages belong to topics whose description is lost")
        if malformed:
            self.damage.append(f"{malformed} rows hold something other than a message")

    @contextmanager
    def _readable_path(self) -> Iterator[Path]:
        """SQLite needs a plain file, and replaying a journal writes to it: both take a copy."""
        if not self.is_zstd and not self._journals:
            yield self.path
            return
        with TemporaryDirectory(prefix="uw-restore-") as folder:
            copy = Path(folder, "bag.db3")
            try:
                self._copy_to(copy)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise RestoreError(f"{gettempdir()} has no room for {self.path.name}. Set TMPDIR elsewhere.") from None
            yield copy

    def _copy_to(self, copy: Path) -> None:
        if self.is_zstd:
            with self.path.open("rb") as packed, copy.open("wb") as plain:
                plain.writelines(unzstd(packed, self.damage))
        else:
            shutil.copyfile(self.path, copy)
        if log := self._journals.get("-wal"):
            self.damage += replay_log(log, copy)
        if journal := self._journals.get("-journal"):
            with Path(shutil.copyfile(journal, f"{copy}-journal")).open("rb") as file:
                if file.read(len(_HOT_JOURNAL)) == _HOT_JOURNAL:
                    self.damage.append("its last write was never finished")
            with suppress(*_READ_ERRORS), closing(sqlite3.connect(copy)) as database:
                _tables(database)  # The first read rolls the journal back.


def _connect(path: Path) -> sqlite3.Connection:
    # A Windows share is //host/share, which SQLite takes as part of the path but not as a URI's host.
    place = re.sub("^file:(//(?=/))?", "", path.absolute().as_uri())
    # Even a read-only connection creates files beside a WAL database; an immutable one does not.
    database = sqlite3.connect(f"file://{place}?immutable=1", uri=True, check_same_thread=False)
    database.text_factory = lambda stored: stored.decode(errors="replace")
    return database


def _fault_of(path: Path) -> str:
    with path.open("rb") as file:
        if is_cut_off(file):
            return "it is cut off"
        if ends_in_zeroed_sectors(file):
            return "it ends in zeros"
    try:
        with closing(_connect(path)) as database:
            if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return "some of its pages are corrupt"
            try:
                _topics(*_descriptions(database))
                database.execute(f"{_MESSAGES} LIMIT 0")
            except (sqlite3.OperationalError, KeyError, ValueError):
                return "its tables are not rosbag2's"
            roots = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'messages' AND rootpage > 1")
            with path.open("rb") as file:
                if any(has_malformed_rows(file, root) for (root,) in roots):
                    return "some of its rows are corrupt"
    except (*_READ_ERRORS, MemoryError):  # SQLite asks for as much memory as a corrupt length says.
        return "some of its pages are corrupt"
    return ""


def _tables(database: sqlite3.Connection) -> set[str]:
    return {str(name) for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _descriptions(database: sqlite3.Connection) -> tuple[list[Row], list[Row]]:
    """The rows of the topics, and of the message definitions, which Humble's bags lack."""

    def rows(table: str) -> list[Row]:
        cursor = database.execute(f"SELECT * FROM {table} ORDER BY id")
        return [_named([column[0] for column in cursor.description], row) for row in cursor]

    return rows("topics"), rows("message_definitions") if "message_definitions" in _tables(database) else []


def _named(columns: Any, values: Any) -> Row:
    return {
        column: value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
        for column, value in zip(columns, values, strict=False)
    }


def _topics(rows: list[Row], definitions: list[Row]) -> dict[int, Topic]:
    by_type = {row["topic_type"]: (row["encoded_message_definition"].encode(), row["encoding"]) for row in definitions}
    return {
        int(row["id"]): Topic(
            row["name"],
            row["type"],
            row["serialization_format"],
            *by_type.get(row["type"], (b"", "")),
            digest=row.get("type_description_hash", ""),
            qos=row.get("offered_qos_profiles", ""),
        )
        for row in rows
    }


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.ENOSPC if "full" in str(error) else errno.EIO, str(error)) from None


class SqliteWriter:
    def __init__(self, path: Path, origin: str) -> None:
        self._ids: dict[tuple[str, str], int] = {}
        self._defined: set[str] = set()
        with _as_os_error():
            self._database = sqlite3.connect(path.absolute(), check_same_thread=False)
            self._database.executescript(_SCHEMA)
            if origin:
                self._database.execute(f"CREATE TABLE {ORIGIN_NAME}(record TEXT NOT NULL)")

    def write(self, record: Record) -> None:
        with _as_os_error():
            if isinstance(record, Message):
                row = (self._topic_id(record.topic), record.time, record.data)
                self._database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", row)
            elif isinstance(record, Topic):
                self._topic_id(record)
            else:
                self._define(*record.record)

    def finish(self, metadata: str, origin: str) -> None:
        with _as_os_error():
            if origin:
                self._database.execute(f"INSERT INTO {ORIGIN_NAME} VALUES (?)", (origin,))
            self._database.execute("INSERT INTO metadata (metadata_version, metadata) VALUES (8, ?)", (metadata,))
            self._database.commit()
        self.close()

    def close(self) -> None:
        self._database.close()

    def _topic_id(self, topic: Topic) -> int:
        key = (topic.name, topic.type)
        if key not in self._ids:
            self._ids[key] = len(self._ids) + 1
            row = (self._ids[key], *key, topic.serialization, topic.qos, topic.digest)
            self._database.execute("INSERT INTO topics VALUES (?, ?, ?, ?, ?, ?)", row)
            if topic.definition:
                self._define(topic.type, topic.definition_encoding, topic.definition.decode(), topic.digest)
        return self._ids[key]

    def _define(self, type: str, encoding: str, definition: str, digest: str) -> None:
        if type not in self._defined:
            self._defined.add(type)
            row = (type, encoding, definition, digest)
            self._database.execute("INSERT INTO message_definitions VALUES (NULL, ?, ?, ?, ?)", row)
