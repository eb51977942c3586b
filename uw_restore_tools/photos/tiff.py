"""TIFF, where metadata and pixel layout share one directory of tags.

No library at hand writes 16-bit colour together with the EXIF and GPS directories, so the file is assembled here.
"""

import functools
import io
import itertools
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, TiffTags

from uw_restore_core.frames import Array
from uw_restore_tools.photos.surround import MASK_PAGE, METADATA_TAG, NODATA_TAG

Tags = dict[int, tuple[int | None, Any]]  # number: (stored type if known, value)

_Tag = ExifTags.Base
# Tags that describe how the source's pixels are stored, or that point into the source file.
_LAYOUT = {*range(254, 267), 273, *range(277, 282), 284, 288, 289, 292, 293, 301, *range(317, 348), *range(512, 533)}
PHOTOSHOP_LAYERS = 37724
PLACING = (33550, 33922, 34264, 34735, 34736, 34737)  # GeoTIFF's
_TIFF_ONLY = (*PLACING, NODATA_TAG, METADATA_TAG, _Tag.ImageResources, PHOTOSHOP_LAYERS)
_DEFLATE, _HORIZONTAL_DIFFERENCES, _UNASSOCIATED_ALPHA = 8, 2, 2
_CMYK, _LAB = 5, 8
_REDUCED = 1  # in NewSubfileType
_STRIP_BYTES, _MOST_OVERVIEWS = 2**20, 16
_INCHES = {2: 1.0, 3: 2.54}  # in each resolution unit
_BLOCKS = {"xmp": _Tag.XMLPacket, "icc_profile": _Tag.InterColorProfile, "iptc": TiffImagePlugin.IPTC_NAA_CHUNK}


def is_tiff(stored: bytes) -> bool:
    return stored[:4] in TiffImagePlugin.PREFIXES


def read_directories(stored: bytes) -> list[Any]:
    """The directory of tags of each picture, mask and overview."""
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
        directories.append(directory)
        position = directory.next
    return directories


def sort_further(directories: list[Any]) -> tuple[int, bool, list[float]]:
    """How many whole pictures there are, whether there is a mask, and how many times smaller each overview is."""
    first, *further = directories
    kinds = [each.get(_Tag.NewSubfileType, 0) & (_REDUCED | MASK_PAGE) for each in further]
    widths = [each[_Tag.ImageWidth] for each, kind in zip(further, kinds, strict=True) if kind == _REDUCED]
    factors = {first[_Tag.ImageWidth] / each for each in widths if 0 < 2 * each - 1 <= first[_Tag.ImageWidth]}
    return 1 + kinds.count(0), MASK_PAGE in kinds, sorted(factors)[:_MOST_OVERVIEWS]


def read_directory(file: BinaryIO, header: bytes, position: int = 0) -> Any:
    """The first by default, of a file that need not be read whole. ``header`` is its first 16 bytes."""
    directory = TiffImagePlugin.ImageFileDirectory_v2(header[: 16 if _is_big(header) else 8])
    file.seek(position or directory.next)
    directory.next = 0
    directory.load(file)
    return directory


def read_exif(stored: bytes, directory: Any) -> Image.Exif:
    exif = Image.Exif()
    exif.bigtiff, exif.endian = _is_big(stored), "<" if stored.startswith(b"II") else ">"
    exif.load_from_fp(io.BytesIO(stored), directory.offset)
    return exif


def read_tags(stored: bytes, directory: Any) -> tuple[Tags, dict[str, Any]]:
    """The metadata tags (GeoTIFF's included), and the same in the form that other formats take."""
    tags = _metadata_tags(read_exif(stored, directory), directory.tagtype)
    if directory.get(_Tag.PhotometricInterpretation) in (_CMYK, _LAB):
        tags.pop(_Tag.InterColorProfile, None)  # It describes channels that the output does not have.
    metadata: dict[str, Any] = {}
    for key, number in _BLOCKS.items():
        if number in tags:
            metadata[key] = _stored_bytes(stored, number)
            tags[number] = (TiffTags.BYTE if key == "xmp" else TiffTags.UNDEFINED, metadata[key])
    if rest := {number: entry for number, entry in tags.items() if number not in (*_BLOCKS.values(), *_TIFF_ONLY)}:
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
    return with_blocks(_metadata_tags(exif, {}), metadata)


def with_blocks(tags: Tags, metadata: dict[str, Any]) -> Tags:
    """With this XMP, profile and IPTC in place of any others."""
    tags = {number: entry for number, entry in tags.items() if number not in _BLOCKS.values()}
    for key, number in _BLOCKS.items():
        if key in metadata:
            tags[number] = (TiffTags.BYTE if key == "xmp" else TiffTags.UNDEFINED, metadata[key])
    return tags


def without_orientation(stored: bytes) -> bytes:
    """The file with its orientation reset, since Pillow turns a TIFF's pixels as it decodes them."""
    for number, kind, _, at in entries(stored):
        if number == _Tag.Orientation:
            upright = struct.pack(byte_order(stored) + ("I" if kind == TiffTags.LONG else "H"), 1)
            return stored[:at] + upright + stored[at + len(upright) :]
    return stored


def write(path: Path, samples: Array, tags: Tags, outside: Array | None, overviews: Sequence[float]) -> None:
    """A losslessly compressed TIFF of grey or RGB samples, with or without alpha, and any mask and overviews."""
    height, width, channels = np.atleast_3d(samples).shape
    rows, strips = max(_STRIP_BYTES // samples[0].nbytes, 1), []
    for top in range(0, height, rows):
        differences = samples[top : top + rows].astype(samples.dtype.newbyteorder("<"))
        differences[:, 1:] -= samples[top : top + rows, :-1]
        strips.append(zlib.compress(differences.tobytes(), 1))
    sizes = tuple(map(len, strips))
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
        _Tag.RowsPerStrip: min(rows, height),
        _Tag.StripOffsets: (0, *itertools.accumulate(sizes[:-1])),  # Pillow counts these from the directory's end.
        _Tag.StripByteCounts: sizes,
    }
    with path.open("wb") as file:
        file.write(_directory({**tags, **{number: (None, value) for number, value in layout.items()}}))
        file.writelines(strips)
    if outside is not None or overviews:
        _append_pages(path, samples, outside, overviews, is_marked=outside is not None or NODATA_TAG in tags)


def _append_pages(
    path: Path, samples: Array, outside: Array | None, overviews: Sequence[float], is_marked: bool
) -> None:
    import tifffile

    height, width, channels = np.atleast_3d(samples).shape
    kind: dict[str, Any] = {"photometric": "rgb" if channels > 2 else "minisblack", "planarconfig": "contig"}
    kind |= {"extrasamples": ["unassalpha"] if channels in (2, 4) else None}
    # An average would blend the surround into the scene.
    method = cv2.INTER_NEAREST if is_marked or channels in (2, 4) else cv2.INTER_AREA
    with tifffile.TiffWriter(path, append="force") as file:
        add = functools.partial(file.write, compression="zlib", metadata=None, software=False)
        for factor in (1, *overviews):
            size, reduced = (max(round(width / factor), 1), max(round(height / factor), 1)), int(factor > 1)
            if reduced:
                add(cv2.resize(samples, size, interpolation=method), subfiletype=reduced, **kind)
            if outside is not None:
                inside = cv2.resize(outside.view(np.uint8), size, interpolation=method) == 0
                add(inside, subfiletype=MASK_PAGE | reduced, photometric="mask")


def byte_order(stored: bytes | bytearray) -> str:
    return "<" if stored.startswith(b"II") else ">"


def _is_big(stored: bytes | bytearray) -> bool:
    return 43 in stored[2:4]


def entries(stored: bytes | bytearray, directory: int = 0) -> Iterator[tuple[int, int, int, int]]:
    """The number, type, count and position of the value field of each tag in a directory, by default the first."""
    order = byte_order(stored)
    pointer_at, pointer, counter, entry_size = (8, "Q", "Q", 20) if _is_big(stored) else (4, "I", "H", 12)
    directory = directory or struct.unpack_from(order + pointer, stored, pointer_at)[0]
    (count,) = struct.unpack_from(order + counter, stored, directory)
    first = directory + struct.calcsize(order + counter)
    for entry in range(first, first + count * entry_size, entry_size):
        number, kind, values = struct.unpack_from(f"{order}HH{pointer}", stored, entry)
        yield number, kind, values, entry + 4 + pointer_at


def _stored_bytes(stored: bytes, tag: int) -> bytes:
    """A block of another standard, as it is. Programs declare these as bytes, as text or even as integers."""
    kind, count, at = next(entry[1:] for entry in entries(stored) if entry[0] == tag)
    size, pointer = count * (4 if kind == TiffTags.LONG else 1), "Q" if _is_big(stored) else "I"
    if size > struct.calcsize(pointer):
        (at,) = struct.unpack_from(byte_order(stored) + pointer, stored, at)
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
