"""Walking a file of length-prefixed records, MCAP or ROS 1, without trusting any length in it.

A record counts only if another begins where it ends. Where that fails, the walk searches forward for the next run of
sound records. It never steps back, so it always ends.
"""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

from uw_restore_tools.bags.records import Message
from uw_restore_tools.files.random_access import read_at

LONGEST_RECORD = 2**31
CUT_HEADER = -1  # the kind of a record whose own header is cut off

_BLOCK = 2**20
_SHORTEST_ZEROED_TAIL = 64  # Many messages end in a few zeros of their own.
_RUN_TO_RESUME = 3


class Bytes(Protocol):
    """``bytes``, or a file that is sliced like them. A slice past the end comes back short."""

    def __getitem__(self, part: slice, /) -> bytes: ...


class FileBytes:
    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def __getitem__(self, part: slice, /) -> bytes:
        if part.start >= (stop := min(part.stop, self._size)):
            return b""
        self._file.seek(part.start)
        return self._file.read(stop - part.start)


class StreamBytes:
    """Pieces that can be read only once, such as those of a packed file."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held, self._start = pieces, bytearray(), 0

    def __getitem__(self, part: slice, /) -> bytes:
        while self._start + len(self._held) < part.stop and (piece := next(self._pieces, b"")):
            self._held += piece
        return bytes(memoryview(self._held)[part.start - self._start : part.stop - self._start])

    def forget_before(self, position: int) -> None:
        del self._held[: position - self._start]
        self._start = position


def written_size(file: BinaryIO) -> int:
    """The file's size less the zeros that a power cut leaves where data had not reached the disk."""
    size = end = os.fstat(file.fileno()).st_size
    while end:
        start = max(end - _BLOCK // 16, 0)
        end = start + len(read_at(file, end - start, start).rstrip(b"\0"))
        if end > start:
            break
    return end if size - end >= _SHORTEST_ZEROED_TAIL else size


@dataclass(slots=True)
class Span:
    """Where a record lies."""

    kind: int
    start: int
    body: int
    end: int
    header: Any = None
    is_chunk: bool = False
    sure: bool = False  # Its header gives its length twice, so it needs no record after it.
    whole: bool = True


class Layout(ABC):
    """How one format frames its records."""

    mark: re.Pattern[bytes]  # matches in or at every record that is worth resuming at
    mark_offsets: Sequence[int]  # how far before a match such a record may start

    @abstractmethod
    def span_at(self, data: Bytes, at: int) -> Span | None:
        """The record whose header is here, or None if these bytes cannot be one."""

    @abstractmethod
    def may_resume_at(self, data: Bytes, span: Span) -> bool:
        """Whether a record found by searching could be real, and not part of a payload."""


def walk(data: Bytes, at: int, layout: Layout, damage: list[str], may_be_cut: bool = True) -> Iterator[Span]:
    """Yield the sound records from ``at`` on, and the chunks that are not ``whole``. Holes are added to ``damage``."""
    span = layout.span_at(data, at)
    while span or data[at : at + 1]:
        if span:
            following = layout.span_at(data, span.end)
            if following and following.kind == CUT_HEADER and not may_be_cut:
                following = None
            if following or _ends_at(data, span.end) or (span.sure and data[span.end - 1 : span.end]):
                yield span
                at, span = span.end, following
                continue
            if span.is_chunk:
                span.whole = False
                yield span
        resumed = None if span and span.sure else _search(data, at + 1, layout)
        if resumed is None:
            damage.append(f"it is cut off or corrupt from byte {at:,}")
            return
        damage.append(f"bytes {at:,} to {resumed.start:,} are corrupt")
        at, span = resumed.start, resumed


def agreeing(messages: dict[int, tuple[Any, Message]], indexes: Iterable[tuple[Any, dict[int, int]]]) -> list[Message]:
    """A chunk's messages, less those whose channel or time its index contradicts.

    Args:
        messages: The channel and the message at each offset.
        indexes: For each channel, the time at each offset.
    """
    wrong: set[int] = set()
    for channel, times in indexes:
        listed = {offset: messages[offset] for offset, time in times.items() if time and offset in messages}
        wrong.update(offset for offset, (_, message) in listed.items() if message.time != times[offset])
        strangers = [offset for offset, (own, _) in listed.items() if own != channel]
        if len(strangers) == 1:  # If there are more, it is the index's channel that is wrong.
            wrong.update(strangers)
    return [message for offset, (_, message) in messages.items() if offset not in wrong]


def _ends_at(data: Bytes, end: int) -> bool:
    return len(data[end - 1 : end + 1]) == 1


def _search(data: Bytes, first: int, layout: Layout) -> Span | None:
    at = first
    while block := data[at : at + _BLOCK + 16]:
        for match in layout.mark.finditer(block):
            for start in (at + match.start() - offset for offset in layout.mark_offsets):
                span = layout.span_at(data, start) if start >= first else None
                if span and span.kind != CUT_HEADER and layout.may_resume_at(data, span) and _runs(data, span, layout):
                    return span
        at += _BLOCK
    return None


def _runs(data: Bytes, span: Span, layout: Layout) -> bool:
    for _ in range(_RUN_TO_RESUME - 1):
        if span.is_chunk or span.sure or _ends_at(data, span.end):
            return True
        if (following := layout.span_at(data, span.end)) is None:
            return False
        span = following
    return True
