"""Replaying a database's write-ahead log onto a copy of it.

SQLite stops at the first frame whose checksum is wrong and says nothing. Here only that frame is lost, and it is said.
"""

import functools
import struct
from pathlib import Path

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_tools.bags.sqlite_pages import PAGE_SIZES, cells_of, page_size_of
from uw_restore_tools.files.random_access import read_at

_HEADER, _FRAME_HEADER = 32, 24
_BIG_ENDIAN_MAGIC = b"\x37\x7f\x06\x83"


def replay_log(log: Path, copy: Path) -> list[str]:
    """Write the log's pages into ``copy``, and return what was wrong with the log."""
    with log.open("rb") as frames, copy.open("r+b") as database:
        header, damage = frames.read(_HEADER), []
        order, salt, seed = ">" if header.startswith(_BIG_ENDIAN_MAGIC) else "<", header[16:24], header[24:]
        size = int.from_bytes(header[8:12], "big")
        if len(header) < _HEADER or _checksum(header[:24], bytes(8), order) != seed or size not in PAGE_SIZES:
            damage.append("the header of its -wal is corrupt")
            size, salt = page_size_of(database.read(100)), read_at(frames, 8, _HEADER + 8)
        old_pages = copy.stat().st_size // size
        most_pages = old_pages + log.stat().st_size // size
        written: set[int] = set()
        bad = strangers = pages = 0
        committed, follows_ours = True, True
        while frame := frames.read(_FRAME_HEADER + size):
            number, pages_after = struct.unpack_from(">II", frame.ljust(8, b"\0"))
            page, previous, seed = frame[_FRAME_HEADER:], seed, frame[16:24]
            sound = len(page) == size and _checksum(frame[:8] + page, previous, order) == seed
            # A log is reused from its start, so frames with another salt may be left over at its end.
            if frame[8:16] != salt and not (sound and follows_ours):
                bad += follows_ours and (len(page) < size or not any(frame[:16]))
                strangers, follows_ours = strangers + 1, False
                continue
            bad += strangers + (not sound or frame[8:16] != salt)
            strangers, follows_ours = 0, True
            if 0 < number <= most_pages and (sound or (len(page) == size and _describes_topics(number, page))):
                database.seek((number - 1) * size)
                database.write(page)
                written.add(number)
            if sound:
                committed, pages = pages_after > 0, pages_after or pages
        if bad or not committed:
            damage.append(f"{bad} pages of its -wal are corrupt" if bad else "its -wal ends in an unfinished write")
            # Zeros would pass for the last page of a long message.
            for number in set(range(old_pages + 1, max(written, default=0))) - written:
                database.seek((number - 1) * size)
                database.write(b"\xff" * size)
        elif 0 < pages <= most_pages:
            database.truncate(pages * size)
    return damage


def _describes_topics(number: int, page: bytes) -> bool:
    """Such a page is used even if its checksum is wrong, since no message can be read without it."""
    cells = cells_of(page)
    return number > 1 and bool(cells) and all(cell.is_text for cell in cells)


def _checksum(data: bytes, seed: bytes, order: str) -> bytes:
    """SQLite adds each word to the two sums before it, which weights the words by Fibonacci numbers."""
    words = np.concatenate([np.frombuffer(seed, ">u4"), np.frombuffer(data, f"{order}u4")]).astype(np.uint64)
    weights = _fibonacci(len(words))
    sums = (
        int(words[2:] @ weights[last - 2 :: -1][: len(words) - 2])
        + int(words[0]) * int(weights[last - 2])
        + int(words[1]) * int(weights[last - 1])
        for last in (len(words) - 1, len(words))
    )
    return struct.pack(">II", *(total % 2**32 for total in sums))


@functools.cache
def _fibonacci(count: int) -> Array:
    numbers = [0, 1]
    while len(numbers) < count:
        numbers.append((numbers[-1] + numbers[-2]) % 2**32)
    return np.array(numbers, np.uint64)
