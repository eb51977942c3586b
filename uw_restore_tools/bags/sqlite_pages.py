"""Rows read straight from the pages of a damaged sqlite3 bag.

SQLite reaches rows through a tree, so one lost page can hide many rows that are still in the file. Here every page is
looked at once instead. The layout is that of https://www.sqlite.org/fileformat.html.
"""

import os
import struct
from array import array
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from uw_restore_tools.bags.salvage import written_size
from uw_restore_tools.files.random_access import read_at

_FILE_HEADER = 100
_SECTOR = 512
_TABLE_BRANCH, _TABLE_LEAF = 5, 13
PAGE_SIZES = [2**power for power in range(9, 17)]
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_MOST_COLUMNS = 64
_NO_PAGE = 2**32 - 1
_ZEROS = bytes(16)


@dataclass
class Cell:
    """One row on a leaf page."""

    row_id: int
    types: list[int]  # SQLite's serial types
    local: bytes  # the values, as far as they are on this page
    spilled: int  # how many more bytes are on overflow pages
    first_overflow: int

    @property
    def is_message(self) -> bool:
        """Only the messages table has rows of the form (row id, integer, integer, blob)."""
        if len(self.types) != 4:
            return False
        key, topic, time, data = self.types
        return key == 0 and topic in _INTEGER_SIZES and time in _INTEGER_SIZES and data >= 12 and data % 2 == 0

    @property
    def is_text(self) -> bool:
        """As are the rows of topics and of message definitions."""
        return len(self.types) > 3 and self.types[0] == 0 and all(kind >= 13 and kind % 2 for kind in self.types[1:])


def page_size_of(header: bytes) -> int:
    size = int.from_bytes(header[16:18], "big")
    return 65536 if size == 1 else size if size in PAGE_SIZES else 4096


def is_cut_off(file: BinaryIO) -> bool:
    header, size = read_at(file, _FILE_HEADER, 0), os.fstat(file.fileno()).st_size
    return size < page_size_of(header) * max(int.from_bytes(header[28:32], "big"), 1) or size % _SECTOR != 0


def ends_in_zeroed_sectors(file: BinaryIO) -> bool:
    """SQLite cannot see this in the last page of a long message. Real zeros rarely start just where a sector does."""
    written = written_size(file)
    return written < os.fstat(file.fileno()).st_size and written % _SECTOR == 0


def has_malformed_rows(file: BinaryIO, root: int) -> bool:
    """For a table whose tree is sound. SQLite does not check that a row's values add up to its length."""
    header, waiting = read_at(file, _FILE_HEADER, 0), [root]
    size = page_size_of(header)
    while waiting:
        page = read_at(file, size - header[20], (waiting.pop() - 1) * size)
        is_branch = page[0] == _TABLE_BRANCH
        starts = struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 12 if is_branch else 8)
        if is_branch:
            waiting += [int.from_bytes(page[at : at + 4], "big") for at in (8, *reversed(starts))]
        elif not all(_cell_at(page, start) for start in starts):
            return True
    return False


class Pages:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        header = read_at(self._file, _FILE_HEADER, 0)
        self._size = page_size_of(header)
        self._usable = self._size - int.from_bytes(header[20:21], "big")  # Some builds reserve each page's end.
        self._count = os.fstat(file.fileno()).st_size // self._size
        self._links = array("I", [_NO_PAGE])  # each page's first word: for an overflow page, the next one
        self._claims = bytearray(self._count + 1)  # how many rows take each page for their own
        self._message_leaves: list[tuple[int, int]] = []
        self._text_cells: list[Cell] = []
        self._survey(self._free_pages(int.from_bytes(header[32:36], "big")))

    def text_rows(self) -> list[list[Any]]:
        return [row for cell in self._text_cells if (row := self._row(cell))]

    def messages(self) -> Iterator[tuple[float, list[Any]]]:
        """The fraction done, and the id, topic id, time and data of each whole message, in recorded order."""
        for fraction, cell in self._message_cells():
            if row := self._row(cell):
                yield fraction, row

    def _survey(self, free: set[int]) -> None:
        for number in range(1, self._count + 1):
            link = read_at(self._file, 4, (number - 1) * self._size)
            self._links.append(int.from_bytes(link, "big"))
            if link[0] == _TABLE_LEAF and number not in free:  # A free page may still hold rows that were deleted.
                cells = self._cells(number)
                self._text_cells += [cell for cell in cells if cell.is_text]
                if ids := [cell.row_id for cell in cells if cell.is_message]:
                    self._message_leaves.append((sorted(ids)[len(ids) // 2], number))
        self._message_leaves.sort()
        for _, cell in self._message_cells():
            for number in self._chain(cell) or ():
                self._claims[number] = min(self._claims[number] + 1, 2)

    def _message_cells(self) -> Iterator[tuple[float, Cell]]:
        # A page that was being split when the power went leaves its rows in two places.
        recent: deque[set[tuple[int, bytes]]] = deque(maxlen=4)
        for position, (_, number) in enumerate(self._message_leaves):
            recent.append(set())
            for cell in self._cells(number):
                key = (cell.row_id, cell.local[:32])
                if cell.is_message and not any(key in keys for keys in recent):
                    recent[-1].add(key)
                    yield position / len(self._message_leaves), cell

    def _page(self, number: int) -> bytes:
        return read_at(self._file, self._usable, (number - 1) * self._size)

    def _cells(self, number: int) -> list[Cell]:
        page = self._page(number)
        return cells_of(page, self._runs_into_zeros(number, page))

    def _runs_into_zeros(self, number: int, page: bytes) -> bool:
        return page.endswith(b"\0") and (
            page.endswith(_ZEROS) if number == self._count else self._page(number + 1).startswith(_ZEROS)
        )

    def _free_pages(self, trunk: int) -> set[int]:
        free: set[int] = set()
        while 1 < trunk <= self._count and trunk not in free:
            page = self._page(trunk)
            following, count = struct.unpack_from(">II", page)
            if following > self._count or count > self._usable // 4 - 2:
                break
            free.update([trunk, *struct.unpack_from(f">{count}I", page, 8)])
            trunk = following
        return free

    def _chain(self, cell: Cell) -> list[int] | None:
        """The row's overflow pages, if they end just where the row does."""
        chain, number, length = [], cell.first_overflow, -(-cell.spilled // (self._usable - 4))
        if length > self._count:
            return None
        for _ in range(length):
            if not 1 < number <= self._count:
                return None
            chain.append(number)
            number = self._links[number]
        return None if number else chain

    def _row(self, cell: Cell) -> list[Any] | None:
        chain = self._chain(cell)
        if chain is None or any(self._claims[number] > 1 for number in chain):
            return None
        pages = [self._page(number) for number in chain]
        if pages and self._ends_in_a_hole(cell, chain[-1], pages[-1]):
            return None
        stored, at = b"".join([cell.local, *(page[4:] for page in pages)]), 0
        row: list[Any] = [cell.row_id]
        for kind in cell.types[1:]:
            value = stored[at : at + _value_size(kind)]
            row.append(value if kind >= 12 else int.from_bytes(value, "big", signed=True) if value else kind - 8)
            at += len(value)
        return row

    def _ends_in_a_hole(self, cell: Cell, number: int, page: bytes) -> bool:
        used = 4 + (cell.spilled - 1) % (self._usable - 4) + 1
        written = len(page.rstrip(b"\0"))
        return written < used and (written % _SECTOR == 0 or self._runs_into_zeros(number, page))


def cells_of(page: bytes, runs_into_zeros: bool = False) -> list[Cell]:
    """The sound rows of a table's leaf page."""
    count = min(int.from_bytes(page[3:5], "big"), len(page) // 6)
    if page[0] != _TABLE_LEAF:
        return []
    starts = [at for at in struct.unpack_from(f">{count}H", page, 8) if 8 < at < len(page)]
    found = {start: parsed for start in starts if (parsed := _cell_at(page, start))}
    cells, ordered = {}, sorted(found)
    for start, following in zip(ordered, [*ordered[1:], len(page)], strict=False):
        cell, end = found[start]
        # Zeros that wiped out the next row may have begun in this one.
        in_a_hole = page[end - 1] == 0 and (runs_into_zeros if end == len(page) else not any(page[end : end + 3]))
        if end <= following and not in_a_hole:
            cells[start] = cell
    return [cells[start] for start in starts if start in cells]


def _cell_at(page: bytes, at: int) -> tuple[Cell, int] | None:
    """The row, and where it ends."""
    usable = len(page)
    try:
        size, at = _varint(page, at)
        row_id, record = _varint(page, at)
        header_size, at = _varint(page, record)
        types: list[int] = []
        while at < record + header_size and len(types) < _MOST_COLUMNS:
            kind, at = _varint(page, at)
            types.append(kind)
    except IndexError:
        return None
    local = size
    if size > usable - 35:
        least = (usable - 12) * 32 // 255 - 23
        local = least + (size - least) % (usable - 4)
        local = local if local <= usable - 35 else least
    end = record + local + (4 if local < size else 0)
    if not types or at != record + header_size or header_size + sum(map(_value_size, types)) != size or end > usable:
        return None
    first_overflow = int.from_bytes(page[record + local : end], "big")
    return Cell(row_id, types, page[at : record + local], size - local, first_overflow), end


def _value_size(kind: int) -> int:
    return (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_SIZES.get(kind, 0)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for offset in range(8):
        value = value << 7 | data[at + offset] & 0x7F
        if data[at + offset] < 0x80:
            return value, at + offset + 1
    return value << 8 | data[at + 8], at + 9
