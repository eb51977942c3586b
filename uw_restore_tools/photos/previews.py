"""The small copies that a photo carries of itself. None may go on showing the raw picture."""

import io
import re
import struct
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from uw_restore_core.frames import Array
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_tools.photos import jpeg_segments, tiff

_Tag = ExifTags.Base
_SIDE, _QUALITIES = 160, (90, 80, 60, 40)
_MOST_LEVELS_OFF = 5  # A result has more detail than the raw picture, so the old room may hold only a blotchy copy.
_JPEG_START = re.compile(b"\xff\xd8\xff")
_PHOTOSHOP_THUMBNAILS = (0x0409, 0x040C)


def exif_with_thumbnail(exif: bytes, rgb: Array) -> bytes:
    """A new thumbnail takes the old one's place if it fits well, and a maker's previews are blanked.

    Nothing moves, since a maker's note points to its parts by their positions.
    """
    start = 6 if exif.startswith(b"Exif") else 0
    stored = bytearray(exif[start:])
    for found in _JPEG_START.finditer(bytes(stored)):
        jpeg = bytes(stored[found.start() :])
        if (end := jpeg_segments.end_of(jpeg)) > 0 and _is_jpeg(jpeg):
            stored[found.start() : found.start() + end + 2] = bytes(end + 2)
    with suppress(struct.error):  # Then no viewer finds a thumbnail either.
        _renew_thumbnail(stored, rgb)
    return exif[:start] + stored


def without_photoshop_thumbnails(resources: bytes) -> bytes:
    """Of Photoshop's image resources, which JPEG and TIFF both carry."""
    kept, at = [], 0
    with suppress(struct.error):
        while resources.startswith(b"8BIM", at):
            kind, name_length = struct.unpack_from(">HB", resources, at + 4)
            size_at = at + 8 + name_length // 2 * 2
            (size,) = struct.unpack_from(">I", resources, size_at)
            end = size_at + 4 + size + size % 2
            kept += [] if kind in _PHOTOSHOP_THUMBNAILS else [resources[at:end]]
            at = end
    return b"".join(kept) + resources[at:]


def _renew_thumbnail(stored: bytearray, rgb: Array) -> None:
    order = tiff.byte_order(stored)
    (first,) = struct.unpack_from(f"{order}I", stored, 4)
    link = first + 2 + 12 * struct.unpack_from(f"{order}H", stored, first)[0]
    (second,) = struct.unpack_from(f"{order}I", stored, link)
    if not second:
        return
    stored[link : link + 4] = bytes(4)
    fields = {number: at for number, kind, _, at in tiff.entries(stored, second) if kind == 4}
    if _Tag.JpegIFOffset not in fields or _Tag.JpegIFByteCount not in fields:
        return
    at, room = (
        struct.unpack_from(f"{order}I", stored, fields[each])[0] for each in (_Tag.JpegIFOffset, _Tag.JpegIFByteCount)
    )
    if at + room > len(stored) or stored[at : at + 3] != bytes(3):  # Only what was found to be a picture is replaced.
        return
    step = max(max(rgb.shape) // (4 * _SIDE), 1)
    small = Image.fromarray(to_8_bits(rgb[::step, ::step].copy()))
    small.thumbnail((_SIDE, _SIDE))
    for quality in _QUALITIES:
        small.save(encoded := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if (size := encoded.tell()) > room:
            continue
        if np.abs(np.asarray(Image.open(encoded), float) - np.asarray(small)).mean() <= _MOST_LEVELS_OFF:
            stored[at : at + size] = encoded.getvalue()
            struct.pack_into(f"{order}I", stored, fields[_Tag.JpegIFByteCount], size)
            struct.pack_into(f"{order}I", stored, link, second)
        return


def _is_jpeg(data: bytes) -> bool:
    from PIL import JpegImagePlugin

    with suppress(SyntaxError, OSError):
        return bool(JpegImagePlugin.JpegImageFile(io.BytesIO(data)))
    return False
