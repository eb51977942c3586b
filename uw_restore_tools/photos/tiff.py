"""TIFF, where metadata and pixel layout share one directory of tags.

No library at hand writes 16-bit colour together with the EXIF and GPS directories, so the file is assembled here.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, TiffTags

from uw_restore_core.frames import Array

Tags = dict[int, tuple[int | None, Any]]  # number: (stored type if known, value)

_Tag = ExifTags.Base
# Tags that describe how the source's pixels are stored, or that point into the source file.
_LAYOUT = {*range(254, 267), 273, *range(277, 282), 284, 288, 289, 292, 293, 301, *range(317, 348), *range(512, 533)}
_DEFLATE, _HORIZONTAL_DIFFERENCES, _UNASSOCIATED_ALPHA = 8, 2, 2
_CMYK, _LAB = 5, 8
_REDUCED_OR_MASK = 0b101
_INCHES = {2: 1.0, 3: 2.54}  # in each resolution unit
_BLOCKS = {"xmp": _Tag.XMLPacket, "icc_profile": _Tag.InterColorProfile, "iptc": TiffImagePlugin.IPTC_NAA_CHUNK}


def is_tiff(stored: bytes) -> bool:
    return stored[:4] in TiffImagePlugin.PREFIXES


def read_directories(stored: bytes) -> list[Any]:
    """The first directory of tags, and those of further pictures, not counting thumbnails and overviews."""
    header, file = stored[: 16 if _is_big(stored) else 8], io.BytesIO(stored)
    directories: list[Any] = []
    seen = set()
    position = TiffImagePlugin.ImageFileDirectory_v2(header).next
    while position and position not in seen:
        seen.add(position)
        directory = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(position)
        directory.next = -1
        directory.load(file)  # If that fails, Pillow only warns, and leaves `next` as it was.
        if _Tag.ImageWidth not in directory or directory.next < 0:
            raise ValueError("its directory of tags is cut off or corrupt")
        if not directories or not directory.get(_Tag.NewSubfileType, 0) & _REDUCED_OR_MASK:
            directories.append(directory)
        position = directory.next
    return directories


def first_directory(file: BinaryIO, header: bytes) -> Any:
    """Of a file that need not be read whole. ``header`` is its first 16 bytes."""
    directory = TiffImagePlugin.ImageFileDirectory_v2(header[: 16 if _is_big(header) else 8])
    file.seek(directory.next)
    directory.load(file)
    return directory


def read_tags(stored: bytes, directory: Any) -> tuple[Tags, dict[str, Any]]:
    """The metadata tags (GeoTIFF's included), and the same in the form that other formats take."""
    exif = Image.Exif()
    exif.bigtiff, exif.endian = _is_big(stored), "<" if stored.startswith(b"II") else ">"
    exif.load_from_fp(io.BytesIO(stored), directory.offset)
    tags = _metadata_tags(exif, directory.tagtype)
    if directory.get(_Tag.PhotometricInterpretation) in (_CMYK, _LAB):
        tags.pop(_Tag.InterColorProfile, None)  # It describes channels that the output does not have.
    metadata: dict[str, Any] = {}
    for key, number in _BLOCKS.items():
        if number in tags:
            metadata[key] = _stored_bytes(stored, number)
            tags[number] = (TiffTags.BYTE if key == "xmp" else TiffTags.UNDEFINED, metadata[key])
    if rest := {number: entry for number, entry in tags.items() if number not in _BLOCKS.values()}:
        metadata["exif"] = b"Exif\0\0" + _directory(rest)
    if directory.get(_Tag.ResolutionUnit, 2) in _INCHES and _Tag.XResolution in tags and _Tag.YResolution in tags:
        scale = _INCHES[directory.get(_Tag.ResolutionUnit, 2)]
        dpi = [float(tags[number][1]) * scale for number in (_Tag.XResolution, _Tag.YResolution)]
        metadata["dpi"] = tuple(dpi) if all(0 < each < 2**16 for each in dpi) else None
    return tags, metadata


def tags_from(metadata: dict[str, Any]) -> Tags:
    """The tags that hold another format's metadata."""
    exif = Image.Exif()
    exif.load(metadata.get("exif", b""))
    tags = _metadata_tags(exif, {})
    for key, number in _BLOCKS.items():
        if key in metadata:
            tags[number] = (TiffTags.BYTE if key == "xmp" else TiffTags.UNDEFINED, metadata[key])
    return tags


def without_orientation(stored: bytes) -> bytes:
    """The file with its orientation reset, since Pillow turns a TIFF's pixels as it decodes them."""
    for number, kind, _, at in _entries(stored):
        if number == _Tag.Orientation:
            upright = struct.pack(_order(stored) + ("I" if kind == TiffTags.LONG else "H"), 1)
            return stored[:at] + upright + stored[at + len(upright) :]
    return stored


def encode(samples: Array, tags: Tags) -> bytes:
    """A losslessly compressed TIFF of grey or RGB samples, with or without alpha."""
    height, width, channels = np.atleast_3d(samples).shape
    differences = samples.astype(samples.dtype.newbyteorder("<"))
    differences[:, 1:] -= samples[:, :-1]
    strip = zlib.compress(differences.tobytes(), 1)
    layout: dict[Any, Any] = {
        _Tag.BitsPerSample: (8 * samples.itemsize,) * channels,
        _Tag.Compression: _DEFLATE,
        _Tag.Predictor: _HORIZONTAL_DIFFERENCES,
        _Tag.PhotometricInterpretation: 2 if channels > 2 else 1,
        _Tag.SamplesPerPixel: channels,
    }
    if channels in (2, 4):
        layout[_Tag.ExtraSamples] = _UNASSOCIATED_ALPHA
    layout |= {
        _Tag.ImageWidth: width,
        _Tag.ImageLength: height,
        _Tag.RowsPerStrip: height,
        _Tag.StripOffsets: 0,  # Pillow counts this from the end of the directory.
        _Tag.StripByteCounts: len(strip),
    }
    return _directory({**tags, **{number: (None, value) for number, value in layout.items()}}) + strip


def _order(stored: bytes) -> str:
    return "<" if stored.startswith(b"II") else ">"


def _is_big(stored: bytes) -> bool:
    return 43 in stored[2:4]


def _entries(stored: bytes) -> Iterator[tuple[int, int, int, int]]:
    """The number, type, count and position of the value field of each tag in the first directory."""
    order = _order(stored)
    pointer_at, pointer, counter, entry_size = (8, "Q", "Q", 20) if _is_big(stored) else (4, "I", "H", 12)
    (directory,) = struct.unpack_from(order + pointer, stored, pointer_at)
    (count,) = struct.unpack_from(order + counter, stored, directory)
    first = directory + struct.calcsize(order + counter)
    for entry in range(first, first + count * entry_size, entry_size):
        number, kind, values = struct.unpack_from(f"{order}HH{pointer}", stored, entry)
        yield number, kind, values, entry + 4 + pointer_at


def _stored_bytes(stored: bytes, tag: int) -> bytes:
    """A block of another standard, as it is. Programs declare these as bytes, as text or even as integers."""
    kind, count, at = next(entry[1:] for entry in _entries(stored) if entry[0] == tag)
    size, pointer = count * (4 if kind == TiffTags.LONG else 1), "Q" if _is_big(stored) else "I"
    if size > struct.calcsize(pointer):
        (at,) = struct.unpack_from(_order(stored) + pointer, stored, at)
    return stored[at : at + size]


def _metadata_tags(exif: Image.Exif, types: dict[int, int]) -> Tags:
    tags: Tags = {number: (types.get(number), value) for number, value in exif.items() if number not in _LAYOUT}
    for pointer in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
        if pointer in tags:
            nested = dict(exif.get_ifd(pointer))
            nested.pop(ExifTags.IFD.Interop, None)
            tags[pointer] = (None, nested)
    return tags


def _directory(tags: Tags) -> bytes:
    directory = TiffImagePlugin.ImageFileDirectory_v2()
    for number, (kind, value) in tags.items():
        if kind is not None:
            directory.tagtype[number] = kind
        directory[number] = value
    encoded = io.BytesIO()
    directory.save(encoded)
    return encoded.getvalue()
