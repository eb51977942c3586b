"""ROS 1 bags. They are read without their index, which a recorder writes last and rosbags' reader insists on."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags.rosbag1 import Writer

from uw_restore_tools.bags.compression import decompress
from uw_restore_tools.bags.records import DamageError, Index, Message, Record, StorageFile, Topic
from uw_restore_tools.bags.salvage import (
    CUT_HEADER,
    LONGEST_RECORD,
    Bytes,
    FileBytes,
    Layout,
    Span,
    agreeing,
    walk,
    written_size,
)

ROS1_MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _BAG_HEADER, _CHUNK_INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = range(2, 8)
# The fields that each kind of record must have, with their sizes where those are fixed.
_FIELDS: dict[int, dict[bytes, int | None]] = {
    _MESSAGE: {b"conn": 4, b"time": 8},
    _BAG_HEADER: {b"index_pos": 8, b"conn_count": 4, b"chunk_count": 4},
    _CHUNK_INDEX: {b"conn": 4, b"count": 4},
    _CHUNK: {b"compression": None, b"size": 4},
    _CHUNK_INFO: {b"chunk_pos": 8, b"count": 4},
    _CONNECTION: {b"conn": 4, b"topic": None},
}
_LONGEST_HEADER = 2**12
_OPEN_CHUNK_LIMIT = 2**28
_PADDING_AT = 128  # inside the spaces that fill the bag header up to 4096 bytes


class Ros1File(StorageFile, Layout):
    storage, suffix = "ros1", ".bag"
    mark, mark_offsets = re.compile(rb"\x04\0\0\0op="), range(4, 64)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._topics: dict[bytes, Topic] = {}
        self._declared: Counter[bytes] = Counter()  # messages by connection, as the index counts them
        self._counts: Counter[bytes] = Counter()

    def index(self) -> Index | None:
        self.damage, self._declared = [], Counter()
        with self.path.open("rb") as file:
            data = FileBytes(file, self.size)
            first = self.span_at(data, len(ROS1_MAGIC))
            if data[0 : len(ROS1_MAGIC)] != ROS1_MAGIC or not first or first.kind != _BAG_HEADER:
                self.damage.append("it does not begin as a version 2.0 bag does")
                return None
            position, connections, chunks = (_number(first.header[name]) for name in _FIELDS[_BAG_HEADER])
            if not 0 < position <= self.size:
                self.damage.append("it was never closed" if position == 0 else "its index is lost")
                return None
            found: Counter[int] = Counter()
            for span in walk(data, position, self, []):
                found[span.kind] += 1
                if span.kind == _CONNECTION:
                    self._parse(span, data)
                elif span.kind == _CHUNK_INFO:
                    self._declared.update(dict(struct.iter_unpack("<4sI", data[span.body : span.end])))
                else:
                    break
        if +found != +Counter({_CONNECTION: connections, _CHUNK_INFO: chunks}) or self.damage:
            self.damage.append("its index is damaged")
            return None
        return [(topic, self._declared[key] > 0) for key, topic in self._topics.items()]

    def records(self) -> Iterator[Record]:
        self.index()
        self._counts = Counter()
        yield from self.records_from(0)
        if orphans := sum(count for key, count in self._counts.items() if key not in self._topics):
            self.damage.append(f"{orphans} messages belong to topics whose description is lost")
        if missing := sum((self._declared - self._counts).values()):
            self.damage.append(f"{missing} of the {sum(self._declared.values())} messages that it counts are missing")

    def records_from(self, share: float) -> Iterator[Record]:
        if share and not self._topics:
            self.index()
        yield from list(self._topics.values())
        with self.path.open("rb") as file:
            data = FileBytes(file, written_size(file) if self.damage else self.size)
            for span in walk(data, max(int(share * self.size), len(ROS1_MAGIC)), self, self.damage):
                self.fraction_read = min(span.end / self.size, 1.0)
                if span.is_chunk:
                    try:
                        yield from self._read_chunk(span, data)
                    except DamageError as error:
                        self.damage.append(f"the chunk at byte {span.start:,} is damaged ({error})")
                elif record := self._parse(span, data):
                    yield record

    def span_at(self, data: Bytes, at: int) -> Span | None:
        prefix = data[at : at + 4]
        length = _number(prefix)
        if not prefix or length > _LONGEST_HEADER:
            return None
        head, body = data[at + 4 : at + 8 + length], at + 8 + length
        if len(head) < length + 4:
            return Span(CUT_HEADER, at, at, body)
        header, size = _fields(head[:length]), _number(head[length:])
        kind = _number(header.get(b"op", b""))
        if kind not in _FIELDS or size >= LONGEST_RECORD:
            return None
        for name, field_size in _FIELDS[kind].items():
            if name not in header or field_size not in (None, len(header[name])):
                return None
        if kind in (_CHUNK_INDEX, _CHUNK_INFO):
            sure = size == _number(header[b"count"]) * (12 if kind == _CHUNK_INDEX else 8)
            return Span(kind, at, body, body + size, header, sure=True) if sure else None
        if kind != _CHUNK:
            return Span(kind, at, body, body + size, header)
        if header[b"compression"] == b"none":
            # The chunk that a recorder has open says it is empty. Its records are then met as if outside a chunk.
            size = size if size == _number(header[b"size"]) else 0
            return Span(kind, at, body, body + size, header, is_chunk=True, sure=True)
        return Span(kind, at, body, body + size, header, True) if header[b"compression"] in (b"lz4", b"bz2") else None

    def may_resume_at(self, data: Bytes, span: Span) -> bool:
        return span.kind != _MESSAGE or not self.chunk_compression

    def _read_chunk(self, chunk: Span, data: Bytes) -> Iterator[Record]:
        compression, size = chunk.header[b"compression"].decode(), _number(chunk.header[b"size"])
        if compression != "none":
            self.chunk_compression = compression
        elif chunk.body == chunk.end:
            if size:
                raise DamageError("its size is wrong")
            return
        # A packed chunk marks its own end, so one whose length is in doubt is simply unpacked as far as it goes.
        stored = data[chunk.body : chunk.end if chunk.whole or chunk.sure else chunk.body + _OPEN_CHUNK_LIMIT]
        contents = decompress(stored, compression, size if chunk.whole and size else None)
        holes: list[str] = []
        spans = list(walk(contents, 0, self, holes, may_be_cut=len(contents) != size))
        if holes and len(contents) == size:
            if compression != "none":  # One wrong byte spreads through what is unpacked after it.
                raise DamageError("its records are corrupt")
            self.damage.append(f"part of the chunk at byte {chunk.start:,} is corrupt")
        messages = {}
        for span in spans:
            if isinstance(record := self._parse(span, contents, checked=compression != "none"), Message):
                messages[span.start] = (span.header[b"conn"], record)
            elif record:
                yield record
        kept = agreeing(messages, self._indexes_after(chunk, data))
        if len(kept) < len(messages):
            self.damage.append(f"the chunk at byte {chunk.start:,} disagrees with its index")
        yield from kept

    def _indexes_after(self, span: Span, data: Bytes) -> Iterator[tuple[bytes, dict[int, int]]]:
        following = self.span_at(data, span.end)
        while following and following.kind == _CHUNK_INDEX:
            span, following = following, self.span_at(data, following.end)
            entries = struct.iter_unpack("<8sI", data[span.body : span.end] if following else b"")
            yield span.header[b"conn"], {offset: _nanoseconds(time) for time, offset in entries}

    def _parse(self, span: Span, data: Bytes, checked: bool = False) -> Record | None:
        """A topic is described in a chunk and again in the index. Where they differ, a ``checked`` copy wins."""
        if span.kind not in (_MESSAGE, _CONNECTION):
            return None
        key, body = span.header[b"conn"], data[span.body : span.end]
        if span.kind == _MESSAGE:
            self._counts[key] += 1
            time = _nanoseconds(span.header[b"time"])
            if time >= 2**32 * 10**9:
                self.damage.append("a message's time is corrupt")
                return None
            return Message(self._topics[key], time, body) if key in self._topics else None
        topic = _topic(span.header[b"topic"], _fields(body))
        if topic is None or self._topics.setdefault(key, topic) != topic:
            self.damage.append("the description of a topic is corrupt")
            if topic is None or not checked:
                return None
            self._topics[key] = topic
        return topic


def _topic(name: bytes, fields: dict[bytes, bytes]) -> Topic | None:
    try:
        return Topic(
            name=name.decode(),
            type=fields[b"type"].decode(),
            serialization="ros1",
            definition=fields[b"message_definition"],
            digest=fields[b"md5sum"].decode(),
            details=tuple(
                (key.decode(), fields[key].decode()) for key in (b"callerid", b"latching") if fields.get(key)
            ),
        )
    except (KeyError, ValueError):
        return None


def _number(stored: bytes) -> int:
    return int.from_bytes(stored, "little")


def _nanoseconds(time: bytes) -> int:
    return _number(time[:4]) * 10**9 + _number(time[4:])


def _fields(block: bytes) -> dict[bytes, bytes]:
    """Empty unless the fields fill the block exactly."""
    at, fields = 0, {}
    while at < len(block):
        end = at + 4 + _number(block[at : at + 4])
        name, equals, value = block[at + 4 : end].partition(b"=")
        if not equals or end > len(block):
            return {}
        at, fields[name] = end, value
    return fields


class Ros1Writer:
    def __init__(self, path: Path, chunk_compression: str) -> None:
        self._path = path
        self._writer = Writer(path)
        if chunk_compression:
            self._writer.set_compression(Writer.CompressionFormat[chunk_compression.upper()])
        if chunk_compression == "lz4":
            # ROS 1's own lz4 reader takes only this form of frame, which is not the library's default.
            self._writer.compressor = partial(
                lz4.frame.compress, block_linked=False, content_checksum=True, store_size=False
            )
        self._writer.open()
        self._connections: dict[Topic, Any] = {}
        self._added: dict[tuple[Any, ...], Any] = {}

    def write(self, record: Record) -> None:
        if isinstance(record, Message):
            chunk = self._writer.chunks[-1]
            self._writer.write(self._connection(record.topic), record.time, record.data)
            if chunk is not self._writer.chunks[-1]:
                # rosbags keeps every message's position for the whole bag, but from here on only counts them.
                counted: Any = {key: range(len(positions)) for key, positions in chunk.connections.items()}
                chunk.connections = counted
        elif isinstance(record, Topic):
            self._connection(record)

    def finish(self, metadata: str, origin: str) -> None:
        self._writer.close()
        with self._path.open("r+b") as file:
            file.seek(_PADDING_AT)
            file.write(origin.encode())

    def close(self) -> None:
        if self._writer.bio:
            self._writer.bio.close()

    def _connection(self, topic: Topic) -> Any:
        if topic not in self._connections:
            details = dict(topic.details)
            package, _, name = topic.kind.rpartition("/")
            described = {
                "topic": topic.name,
                "msgtype": f"{package}/msg/{name}",
                "msgdef": topic.definition.decode(errors="replace"),
                "md5sum": topic.digest or "*",
                "callerid": details.get("callerid"),
                "latching": int(details["latching"] != "0") if "latching" in details else None,
            }
            if (key := tuple(described.values())) not in self._added:  # rosbags refuses the same one twice.
                self._added[key] = self._writer.add_connection(**described)  # type: ignore[arg-type]
            self._connections[topic] = self._added[key]
        return self._connections[topic]
