"""What a still is called, and what its EXIF and its row of the table say."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import datetime

from PIL import ExifTags, Image

from uw_restore_tools.batches.origin import digest_of
from uw_restore_tools.footage import Frame
from uw_restore_tools.stills.choosing import Still

Row = tuple[str, str, str, int, float, str, str, float]

_COLUMNS = ("still", "source", "camera", "frame", "seconds", "utc", "stamp_ns", "sharpness")
_LONGEST_PART = 90  # bytes: two of them, a number and a time fit in a file's name


def plain(name: str) -> str:
    """As part of a file's name that any system, shell or photogrammetry program takes."""
    part = re.sub(r"[^\w.-]+", "_", name).strip("_.-") or "_"
    if len(part.encode()) <= _LONGEST_PART:
        return part
    return f"{part.encode()[: _LONGEST_PART - 9].decode(errors='ignore')}_{digest_of(part.encode())[:8]}"


def still_name(recording: str, camera: str, frame: Frame) -> str:
    """The number comes first, so that names are unique and in order even where the clock steps back."""
    if frame.utc:
        time = re.sub("[-:]", "", _iso(frame.utc))
    else:
        minutes, milliseconds = divmod(round(frame.seconds * 1000), 60_000)
        time = f"{minutes // 60:02}h{minutes % 60:02}m{milliseconds / 1000:06.3f}s"
    return "_".join(filter(None, (recording, camera, f"{frame.number:07}", time)))


def exif_of(frame: Frame) -> bytes:
    """A time of day is given only if it is known: a program would match a made-up one to the navigation log."""
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = f"Frame {frame.number}, {frame.seconds:.3f} s into its recording"
    if frame.utc:
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: f"{frame.utc:%Y:%m:%d %H:%M:%S}",
            ExifTags.Base.SubsecTimeOriginal: f"{frame.utc.microsecond // 1000:03}",
            ExifTags.Base.OffsetTimeOriginal: "+00:00",
        }
    return exif.tobytes()


def row_of(name: str, source: str, still: Still) -> Row:
    frame = still.frame
    # A spreadsheet takes a cell that starts with anything else for a formula or a number. These stay the same paths.
    source = source if source[0].isalpha() else f"./{source}"
    camera = frame.camera if not frame.camera or frame.camera[0] == "/" else f"/{frame.camera}"
    utc, stamp = _iso(frame.utc) if frame.utc else "", "" if frame.stamp is None else str(frame.stamp)
    return name, source, camera, frame.number, round(frame.seconds, 3), utc, stamp, round(still.sharpness, 3)


def table_of(rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([_COLUMNS, *sorted(rows)])
    # Excel reads UTF-8 only after a byte order mark, which other programs are better off without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def _iso(utc: datetime) -> str:
    return utc.isoformat(timespec="milliseconds").replace("+00:00", "Z")
