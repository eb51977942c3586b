"""Cuts and holes that a container's outermost structure shows, and that FFmpeg steps over without a word."""

import os
from pathlib import Path
from typing import BinaryIO

from uw_restore_tools.files.random_access import read_at

_SYNC = b"\x47"
_TS_PACKETS = {188: 0, 192: 4, 204: 0}  # each size, and the bytes that come before the sync byte
_TS_BLOCK = 4096  # packets
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


def framing_fault(path: Path, format: str) -> str:
    """What is wrong with a file of this FFmpeg format, or nothing."""
    check = {"mpegts": _transport_stream, "mov": _fragments, "matroska": _segment}.get(format.split(",")[0])
    with path.open("rb") as file:
        return check(file, os.fstat(file.fileno()).st_size) if check else ""


def _transport_stream(file: BinaryIO, size: int) -> str:
    start = file.read(4096)
    grids = ((at, step) for at in range(204) for step in _TS_PACKETS if start[at::step][:8] == _SYNC * 8)
    first, step = next(grids, (0, 0))
    if not step:
        return "its first packets are corrupt" if size > 4096 else ""
    file.seek(first)
    while syncs := file.read(step * _TS_BLOCK)[::step]:
        if wrong := syncs.lstrip(_SYNC):
            return f"its packets are corrupt or cut short near byte {max(file.tell() - len(wrong) * step, 0):,}"
    return "its last packet is cut off" if (size - first + _TS_PACKETS[step]) % step else ""


def _fragments(file: BinaryIO, size: int) -> str:
    """An ordinary MP4 has an index that shows every loss, and cameras append what they like to it."""
    at, is_fragmented = 0, False
    while header := read_at(file, 16, at):
        length, kind = int.from_bytes(header[:4], "big"), header[4:8]
        length = int.from_bytes(header[8:], "big") if length == 1 else length or size - at
        if length < 8 or at + length > size or not kind.replace(b" ", b"").isalnum():
            return f"it is cut off or corrupt from byte {at:,}" if is_fragmented else ""
        at, is_fragmented = at + length, is_fragmented or kind == b"moof"
    return ""


def _segment(file: BinaryIO, size: int) -> str:
    start = file.read(256)
    at = start.find(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    if not len(_MATROSKA_SEGMENT) <= at < len(start):
        return ""
    width = 9 - start[at].bit_length()
    unknown = (1 << 7 * width) - 1  # as a file that was streamed says
    length = int.from_bytes(start[at : at + width], "big") & unknown
    return "it is cut off" if length != unknown and at + width + length > size else ""
