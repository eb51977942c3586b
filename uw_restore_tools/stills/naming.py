"""What a still is called, and what its row of the table says."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from datetime import datetime

from uw_restore_tools.batches.origin import digest_of
from uw_restore_tools.footage import Shot
from uw_restore_tools.stills.choosing import Still

Row = tuple[str, str, str, int, float, str, str, float, str]

_COLUMNS = ("still", "source", "camera", "frame", "seconds", "utc", "stamp_ns", "sharpness", "camera_time")
_LONGEST_PART = 90  # bytes: two of them, a number and a time fit in a file's name


def plain(name: str) -> str:
    """As part of a file's name that any system, shell or photogrammetry program takes."""
    part = re.sub(r"\0+", "_", "".join(each if _is_plain(each) else "\0" for each in name)).strip("_.-") or "_"
    if len(part.encode()) <= _LONGEST_PART:
        return part
    return f"{part.encode()[: _LONGEST_PART - 9].decode(errors='ignore')}_{digest_of(part.encode())[:8]}"


def is_plain(name: str) -> bool:
    return name[:1] not in ("", ".", "-") and all(map(_is_plain, name))


def still_name(recording: str, camera: str, frame: Shot) -> str:
    """The number comes first, so that names are unique and in order even where the clock steps back."""
    if frame.utc:
        time = re.sub("[-:]", "", _iso(frame.utc))
    else:
        minutes, milliseconds = divmod(round(frame.seconds * 1000), 60_000)
        time = f"{minutes // 60:02}h{minutes % 60:02}m{milliseconds / 1000:06.3f}s"
    return "_".join(filter(None, (recording, camera, f"{frame.number:07}", time)))


def frame_in(name: str) -> str:
    """A still's name without its time, which a later release may know better."""
    return name.rpartition("_")[0]


def row_of(name: str, source: str, still: Still) -> Row:
    frame = still.shot
    # A spreadsheet takes a cell that starts with anything else for a formula or a number. These stay the same paths.
    source = source if source[0].isalpha() else f"./{source}"
    camera = frame.camera if not frame.camera or frame.camera[0] == "/" else f"/{frame.camera}"
    utc, stamp = _iso(frame.utc) if frame.utc else "", "" if frame.stamp is None else str(frame.stamp)
    local = _iso(frame.time) if frame.time and not frame.utc else ""
    return name, source, camera, frame.number, round(frame.seconds, 3), utc, stamp, round(still.sharpness, 3), local


def table_of(rows: Collection[Row]) -> bytes:
    """The last column is there only for a camera whose time zone is unknown."""
    lines: list[tuple[object, ...]] = [_COLUMNS, *sorted(rows)]
    end = None if any(row[-1] for row in rows) else -1
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(line[:end] for line in lines)
    # Excel reads UTF-8 only after a byte order mark, which other programs are better off without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def _is_plain(character: str) -> bool:
    """Many scripts write vowels as combining marks, and macOS stores accents so."""
    return character in "_.-" or unicodedata.category(character)[0] in "LNM"


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
