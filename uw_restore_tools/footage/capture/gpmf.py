"""GoPro's metadata format, GPMF: a file's settings, and the times of its GPS fixes."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av
from av.stream import Discard

from uw_restore_core.media.ffmpeg import fraction, tags_of
from uw_restore_tools.files.random_access import read_at

Values = dict[str, Any]

_ITEM = struct.Struct(">4scBH")  # key, type, the size of a sample, the count of samples
_NUMBERS = {b"b": "b", b"B": "B", b"s": "h", b"S": "H", b"l": "i", b"L": "I", b"j": "q", b"J": "Q", b"f": "f"}
_GPS9 = struct.Struct(">20xii2xH")  # days since 2000, milliseconds since midnight, and the kind of fix
_YEAR_2000, _LEAST_FIX = 946_684_800, 2
_DEEPEST, _MOST_SETTINGS_BYTES = 4, 2**20


def settings_of(path: Path) -> Values:
    """Those in moov/udta/GPMF, which cameras from the HERO6 on write."""
    with path.open("rb") as file:
        at, end = 0, path.stat().st_size
        for wanted in (b"moov", b"udta", b"GPMF"):
            while True:
                header = read_at(file, 16, at)
                size, start = int.from_bytes(header[:4], "big"), at + 8
                if size == 1:
                    size, start = int.from_bytes(header[8:], "big"), at + 16
                if size < 8 or at + size > end:
                    return {}
                if header[4:8] == wanted:
                    break
                at += size
            at, end = start, at + size
        return _values(read_at(file, min(max(end - at, 0), _MOST_SETTINGS_BYTES), at))


def telemetry(container: Any) -> Iterator[tuple[float, Values]]:
    """Each sample, with its seconds into the video. Nothing else can be read from the container afterwards."""
    tracks = [track for track in container.streams.data if "GoPro MET" in tags_of(track).get("handler_name", "")]
    for stream in container.streams:
        if stream not in tracks[:1]:
            stream.discard = Discard.all  # Else the whole file is read.
    with suppress(av.FFmpegError):
        for packet in container.demux(tracks[0]) if tracks else ():
            if packet.size and packet.pts is not None:
                yield float(packet.pts * fraction(packet.time_base)), _values(bytes(packet))


def gps_time(sample: Values) -> float | None:
    """Seconds since 1970. Without a fix, the receiver's clock may be years out."""
    with suppress(KeyError, TypeError, struct.error):
        days, milliseconds, fix = _GPS9.unpack_from(sample["GPS9"])
        if fix >= _LEAST_FIX:
            return float(_YEAR_2000 + 86_400 * days + milliseconds / 1000)
    with suppress(KeyError, TypeError, ValueError):
        if sample["GPSF"] >= _LEAST_FIX:
            return datetime.strptime(sample["GPSU"], "%y%m%d%H%M%S.%f").replace(tzinfo=timezone.utc).timestamp()
    return None


def _values(data: bytes, depth: int = 0) -> Values:
    """The first of each key, at any depth: text, a number, or else bytes."""
    values: Values = {}
    at = 0
    while at + _ITEM.size <= len(data):
        name, kind, size, count = _ITEM.unpack_from(data, at)
        key, body = name.decode("latin-1"), data[at + _ITEM.size : at + _ITEM.size + size * count]
        at += _ITEM.size + size * count + -(size * count) % 4
        if kind == b"\0":
            values = (_values(body, depth + 1) if body and depth < _DEEPEST else {}) | values
        elif kind in (b"c", b"U"):
            values.setdefault(key, body.partition(b"\0")[0].decode("latin-1").strip())
        elif kind in _NUMBERS and len(body) >= struct.calcsize(layout := f">{_NUMBERS[kind]}"):
            values.setdefault(key, struct.unpack_from(layout, body)[0])
        else:
            values.setdefault(key, body)
    return values
