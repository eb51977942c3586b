"""MCAP storage.

Records are framed here and parsed by the mcap package, whose own readers give up a whole chunk that is cut off, and
all that follows a corrupt one.
"""

import io
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap import records as mcap_records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC, CompressionType, Writer

from uw_restore_tools.bags.compression import decompress, unzstd
from uw_restore_tools.bags.records import ORIGIN_NAME, DamageError, Extra, Index, Message, Record, StorageFile, Topic
from uw_restore_tools.bags.salvage import (
    CUT_HEADER,
    LONGEST_RECORD,
    Bytes,
    FileBytes,
    Layout,
    Span,
    StreamBytes,
    agreeing,
    walk,
    written_size,
)

_FRAME = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_CHUNK = struct.Struct("<QQQII")
_FOOTER = struct.Struct("<BQQQI8s")  # with its frame, and the magic that follows it
_LONGEST_CHUNK_HEADER = _FRAME.size + _CHUNK.size + len("zstd") + 8
_FIRST_PRIVATE_OPCODE = 0x80
_QOS, _DIGEST = "offered_qos_profiles", "topic_type_hash"
_ROSBAG2_METADATA = "rosbag2"
_PARSE_ERRORS = (McapError, struct.error, ValueError, OverflowError)
_PARSED: dict[int, Any] = {
    Opcode.HEADER: mcap_records.Header,
    Opcode.SCHEMA: mcap_records.Schema,
    Opcode.CHANNEL: mcap_records.Channel,
    Opcode.ATTACHMENT: mcap_records.Attachment,
    Opcode.METADATA: mcap_records.Metadata,
    Opcode.STATISTICS: mcap_records.Statistics,
}
_DAY = 86_400 * 10**9


class McapFile(StorageFile, Layout):
    storage, suffix = "mcap", ".mcap"
    mark, mark_offsets = re.compile(rb"[\x02-\x06\x09\x0c\x0f](?=.{3}[\0-\x7f]\0{4})", re.DOTALL), (0,)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.profile = "ros2"
        self._schemas: dict[int, mcap_records.Schema] = {}
        self._topics: dict[int, Topic] = {}
        self._statistics: mcap_records.Statistics | None = None
        self._counts: Counter[int] = Counter()  # messages by channel
        self._kinds: Counter[int] = Counter()  # other records by opcode
        self._declared: set[int] = set()  # the channels met so far
        self._last_time: int | None = None

    def index(self) -> Index | None:
        self.damage, self._statistics = [], None
        if self.is_zstd or self.size < _FOOTER.size:
            return None
        with self.path.open("rb") as file:
            data, footer = FileBytes(file, self.size), self.size - _FOOTER.size
            opcode, _, start, _, crc, magic = _FOOTER.unpack(data[footer : self.size])
            if (opcode, magic) != (Opcode.FOOTER, MCAP0_MAGIC):
                return None
            if start > footer or (crc and _checksum(data, start or footer, self.size - 12) != crc):
                self.damage.append("its summary is corrupt")
                return None
            self._kinds.clear()
            for span in walk(data, start or footer, self, self.damage):
                if span.kind in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.STATISTICS):
                    self._parse(span, data)
        # Both the channels and their counts are optional in a summary.
        counts: dict[int, int] = self._statistics.channel_message_counts if self._statistics else {}
        if self.damage or not counts or not self._topics.keys() >= counts.keys():
            return None
        return [(topic, bool(counts.get(key))) for key, topic in self._topics.items()]

    def records(self) -> Iterator[Record]:
        # The summary repeats the channels, which saves later messages if the chunk that declared them is lost.
        self.index()
        self._counts, self._kinds, self._declared, self._last_time = Counter(), Counter(), set(), None
        yield from list(self._topics.values())
        with self.path.open("rb") as file:
            data = StreamBytes(unzstd(file, self.damage)) if self.is_zstd else FileBytes(file, written_size(file))
            for record in self._read_file(data):
                self.fraction_read = file.tell() / self.size
                yield record
        self._check_counts()

    def records_from(self, share: float) -> Iterator[Record]:
        if not self._topics:
            self.index()
        self._declared.update(self._topics)
        yield from list(self._topics.values())
        with self.path.open("rb") as file:
            yield from self._read_file(FileBytes(file, self.size), int(share * self.size))

    def span_at(self, data: Bytes, at: int) -> Span | None:
        head = data[at : at + _LONGEST_CHUNK_HEADER]
        if len(head) < _FRAME.size:
            return Span(CUT_HEADER, at, at, at + _FRAME.size) if head else None
        opcode, length = _FRAME.unpack_from(head)
        body = at + _FRAME.size
        if opcode == Opcode.MESSAGE:
            return Span(opcode, at, body, body + length) if _MESSAGE.size <= length < LONGEST_RECORD else None
        if chunk := _chunk_at(head, at):
            return chunk
        if opcode == Opcode.FOOTER:
            return Span(opcode, at, body, at + _FOOTER.size, sure=True) if length == 20 else None
        if opcode == Opcode.CHUNK:
            return Span(CUT_HEADER, at, at, at + _LONGEST_CHUNK_HEADER) if len(head) < _LONGEST_CHUNK_HEADER else None
        known = Opcode.HEADER <= opcode <= Opcode.DATA_END and length >= 4
        if (known and length < LONGEST_RECORD) or (opcode >= _FIRST_PRIVATE_OPCODE and 0 < length < LONGEST_RECORD):
            return Span(opcode, at, body, body + length)
        return None

    def may_resume_at(self, data: Bytes, span: Span) -> bool:
        # Packed data has records in it that look whole, but one wrong byte spreads through them.
        if self.is_zstd:
            return span.sure
        if span.kind != Opcode.MESSAGE:
            return True
        head = data[span.body : span.body + _MESSAGE.size]
        if self.chunk_compression or len(head) < _MESSAGE.size:
            return False
        channel, _, time, _ = _MESSAGE.unpack(head)
        if self._statistics:
            in_time = self._statistics.message_start_time <= time <= self._statistics.message_end_time
        else:
            in_time = self._last_time is None or abs(time - self._last_time) < _DAY
        return channel in self._topics and in_time

    def _read_file(self, data: Bytes, start: int = 0) -> Iterator[Record]:
        if data[0 : len(MCAP0_MAGIC)] != MCAP0_MAGIC:
            self.damage.append("it does not begin as MCAP does")
        has_chunks = False
        for span in walk(data, max(start, len(MCAP0_MAGIC)), self, self.damage):
            if isinstance(data, StreamBytes):
                data.forget_before(span.start)
            if span.is_chunk:
                has_chunks = True
                try:
                    yield from self._read_chunk(span, data)
                except DamageError as error:
                    self.damage.append(f"the chunk at byte {span.start:,} is damaged ({error})")
            elif span.kind == Opcode.FOOTER:
                if data[span.end - len(MCAP0_MAGIC) : span.end + 1] != MCAP0_MAGIC:
                    self.damage.append(f"it does not end at its footer, at byte {span.start:,}")
                return
            elif span.kind == Opcode.DATA_END:
                crc = 0 if self.is_zstd or self.damage else int.from_bytes(data[span.body : span.body + 4], "little")
                if crc and crc != _checksum(data, 0, span.start):
                    self.damage.append("its checksum is wrong, so some message may be altered")
            elif span.kind in (Opcode.SCHEMA, Opcode.CHANNEL) and has_chunks and self.damage and self.is_zstd:
                continue  # The summary of a packed file cannot be checked, and repeats the damage before it.
            elif record := self._parse(span, data):
                yield record
        if not any("cut off" in fault for fault in self.damage):
            self.damage.append("it is cut off")

    def _read_chunk(self, chunk: Span, data: Bytes) -> Iterator[Record]:
        size, crc, compression, intact = chunk.header
        if not intact:
            self.damage.append(f"the header of the chunk at byte {chunk.start:,} is corrupt")
        contents = decompress(data[chunk.body : chunk.end], compression, size if chunk.whole else None)
        checked = bool(crc) and len(contents) == size
        if (checked and zlib.crc32(contents) != crc) or (self.is_zstd and not checked and not intact):
            raise DamageError("its checksum is wrong")
        self.chunk_compression = self.chunk_compression or compression
        holes: list[str] = []
        spans = list(walk(contents, 0, self, holes, may_be_cut=not chunk.whole))
        if holes and chunk.whole:
            if compression:  # One wrong byte spreads through what is unpacked after it.
                raise DamageError("its records are corrupt")
            self.damage.append(f"part of the chunk at byte {chunk.start:,} is corrupt")
        messages = {}
        for span in spans:
            if span.kind not in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE) and span.kind < _FIRST_PRIVATE_OPCODE:
                self.damage.append(f"a record in the chunk at byte {chunk.start:,} is corrupt")
            elif isinstance(record := self._parse(span, contents), Message):
                messages[span.start] = (_MESSAGE.unpack_from(contents, span.body)[0], record)
            elif record:
                yield record
        kept = agreeing(messages, [] if checked else self._indexes_after(chunk, data))
        if len(kept) < len(messages):
            self.damage.append(f"the chunk at byte {chunk.start:,} disagrees with its index")
        yield from kept

    def _indexes_after(self, span: Span, data: Bytes) -> Iterator[tuple[int, dict[int, int]]]:
        following = self.span_at(data, span.end)
        while following and following.kind == Opcode.MESSAGE_INDEX:
            span, following = following, self.span_at(data, following.end)
            body = data[span.body : span.end] if following else b""
            if len(body) % 16 == 6:
                times = {offset: time for time, offset in struct.iter_unpack("<QQ", body[6:])}
                yield int.from_bytes(body[:2], "little"), times

    def _parse(self, span: Span, data: Bytes) -> Record | None:
        if span.kind == Opcode.MESSAGE:
            payload = span.body + _MESSAGE.size
            channel, sequence, self._last_time, publish_time = _MESSAGE.unpack(data[span.body : payload])
            if channel not in self._declared and not self.damage:  # One flipped bit makes a channel a message.
                self.damage.append("a message comes before the description of its topic")
                return None
            self._counts[channel] += 1
            if channel not in self._topics:
                return None
            return Message(self._topics[channel], self._last_time, data[payload : span.end], publish_time, sequence)
        self._kinds[span.kind] += 1
        if span.kind >= _FIRST_PRIVATE_OPCODE:
            self.left_out.add("its recorder's private records")
        if span.kind not in _PARSED:
            return None
        body = data[span.body : span.end]
        try:
            return self._take(_PARSED[span.kind].read(ReadDataStream(_Exact(body))), body)
        except (*_PARSE_ERRORS, DamageError):
            self.damage.append(f"a {_PARSED[span.kind].__name__.lower()} record is corrupt")
            return None

    def _take(self, record: Any, body: bytes) -> Record | None:
        if isinstance(record, mcap_records.Header):
            self.profile = record.profile
        elif isinstance(record, mcap_records.Statistics):
            self._statistics = record
        elif isinstance(record, mcap_records.Channel):
            self._declared.add(record.id)
            if record.schema_id and record.schema_id not in self._schemas:
                if not self._kinds[Opcode.HEADER] and not self.damage:
                    return None  # A summary may repeat the channels without their schemas.
                self.damage.append(f"the type of {record.topic} is lost")
            return self._add_channel(record)
        elif isinstance(record, mcap_records.Schema):
            if self._schemas.setdefault(record.id, record) != record:
                raise DamageError
            return Extra(record)
        elif isinstance(record, mcap_records.Attachment):
            if int.from_bytes(body[-4:], "little") not in (0, zlib.crc32(body[:-4])):
                raise DamageError
            return Extra(record)
        elif record.name not in (_ROSBAG2_METADATA, ORIGIN_NAME):  # Those describe the input, and are written anew.
            return Extra(record)
        return None

    def _check_counts(self) -> None:
        if orphans := sum(count for channel, count in self._counts.items() if channel not in self._topics):
            self.damage.append(f"{orphans} messages belong to topics whose description is lost")
        if (declared := self._statistics) is None:
            return
        missing = max(
            sum((Counter(declared.channel_message_counts) - self._counts).values()),
            declared.message_count - sum(self._counts.values()),
        )
        if missing:
            self.damage.append(f"{missing} of the {declared.message_count} messages that it counts are missing")
        elif 0 < declared.message_count < sum(self._counts.values()):
            self.damage.append(f"it holds more messages than the {declared.message_count} that it counts")
        if (
            self._kinds[Opcode.ATTACHMENT] < declared.attachment_count
            or self._kinds[Opcode.METADATA] < declared.metadata_count
        ):
            self.damage.append("an attachment or a metadata record is missing")

    def _add_channel(self, channel: mcap_records.Channel) -> Topic:
        schema = self._schemas.get(channel.schema_id)
        details = dict(channel.metadata)
        topic = Topic(
            name=channel.topic,
            type=schema.name if schema else "",
            serialization=channel.message_encoding,
            definition=schema.data if schema else b"",
            definition_encoding=schema.encoding if schema else "",
            digest=details.pop(_DIGEST, ""),
            qos=details.pop(_QOS, ""),
            details=tuple(details.items()),
        )
        if self._topics.setdefault(channel.id, topic) != topic:
            raise DamageError
        return topic


class _Exact(io.BytesIO):
    """The mcap package takes a short read for a whole field."""

    def read(self, size: int | None = -1, /) -> bytes:
        if len(data := super().read(size)) != size:
            raise DamageError
        return data


def _chunk_at(head: bytes, at: int) -> Span | None:
    """A chunk is known by its opcode, its length and its data's length. Any one of the three may be wrong."""
    if len(head) < _FRAME.size + _CHUNK.size + 8:
        return None
    opcode, length = _FRAME.unpack_from(head)
    _, _, size, crc, name_length = _CHUNK.unpack_from(head, _FRAME.size)
    name_end = _FRAME.size + _CHUNK.size + name_length
    compression = head[name_end - name_length : name_end]
    if compression not in (b"", b"zstd", b"lz4") or len(head) < name_end + 8:
        return None
    stored = int.from_bytes(head[name_end : name_end + 8], "little")
    agree = _FRAME.size + length == name_end + 8 + stored
    is_likely = stored > 0 and (bool(compression) or stored == size)
    if stored >= LONGEST_RECORD or (opcode == Opcode.CHUNK) + agree + is_likely < 2 or not (agree or is_likely):
        return None
    header, body = (size, crc, compression.decode(), agree and opcode == Opcode.CHUNK), at + name_end + 8
    return Span(Opcode.CHUNK, at, body, body + stored, header, is_chunk=True, sure=agree or not compression)


def _checksum(data: Bytes, start: int, end: int) -> int:
    crc = 0
    for at in range(start, end, 2**20):
        crc = zlib.crc32(data[at : min(at + 2**20, end)], crc)
    return crc


class McapWriter:
    def __init__(self, path: Path, profile: str, chunk_compression: str, origin: str) -> None:
        """``origin`` holds the place of the one given to ``finish``, which must be as long."""
        self._path, self._origin = path, origin
        self._file = path.open("wb")
        self._is_ros2 = profile != "ros1"
        self._writer = Writer(self._file, compression=CompressionType[chunk_compression.upper() or "NONE"])
        self._writer.start(profile)
        if origin:
            self._writer.add_metadata(ORIGIN_NAME, {"record": origin})
        self._schemas: dict[tuple[str, str, bytes], int] = {("", "", b""): 0}
        self._channels: dict[Topic, int] = {}

    def write(self, record: Record) -> None:
        if isinstance(record, Message):
            published = record.time if record.publish_time is None else record.publish_time
            self._writer.add_message(self._channel(record.topic), record.time, record.data, published, record.sequence)
        elif isinstance(record, Topic):
            self._channel(record)
        elif isinstance(extra := record.record, mcap_records.Attachment):
            self._writer.add_attachment(extra.create_time, extra.log_time, extra.name, extra.media_type, extra.data)
        elif isinstance(extra, mcap_records.Schema):
            self._schema(extra.name, extra.encoding, extra.data)
        else:
            self._writer.add_metadata(extra.name, extra.metadata)

    def finish(self, metadata: str, origin: str) -> None:
        if self._is_ros2:
            self._writer.add_metadata(_ROSBAG2_METADATA, {"serialized_metadata": metadata})
        self._writer.finish()
        self._file.close()
        if origin != self._origin:
            with self._path.open("r+b") as file:
                file.seek(file.read(2**16).index(self._origin.encode()))
                file.write(origin.encode())

    def close(self) -> None:
        self._file.close()

    def _schema(self, name: str, encoding: str, definition: bytes) -> int:
        if (key := (name, encoding, definition)) not in self._schemas:
            self._schemas[key] = self._writer.register_schema(*key)
        return self._schemas[key]

    def _channel(self, topic: Topic) -> int:
        if (channel := self._channels.get(topic)) is not None:
            return channel
        schema = self._schema(topic.type, topic.definition_encoding, topic.definition)
        details = dict(topic.details)
        if self._is_ros2:
            details[_QOS] = topic.qos
        if topic.digest:
            details[_DIGEST] = topic.digest
        channel = self._writer.register_channel(topic.name, topic.serialization, schema, details)
        self._channels[topic] = channel
        return channel
