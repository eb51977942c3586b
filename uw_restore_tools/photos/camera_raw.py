"""Most RAW formats are TIFFs whose first picture is only a preview. Restoring that would pass it off as the photo."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import ExifTags

from uw_restore_tools.photos import tiff

ENDINGS = {".3fr", ".arw", ".cr2", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".k25", ".kdc", ".mef", ".mos"}
ENDINGS |= {".nef", ".nrw", ".pef", ".raw", ".rwl", ".sr2", ".srf", ".srw"}

_Tag = ExifTags.Base
_MOSAICS = (32803, 34892)  # TIFF's photometric interpretations
_SIGNATURES = (b"CR", b"IIII", b"MMMM")  # Canon's and Phase One's, right after the header
_MOST_DIRECTORIES = 16
_LARGEST_PREVIEW, _SLACK = 2_500_000, 2**18  # pixels; bytes of metadata


def holds_sensor_data(file: BinaryIO, header: bytes) -> bool:
    """By the file's content, since some cameras name their RAW files .TIF. ``header`` is its first 16 bytes."""
    first, *others = _directories(file, header)
    pixels = _pixels(first)
    if any(each.get(_Tag.PhotometricInterpretation) in _MOSAICS for each in (first, *others)):
        return True
    if _Tag.Make not in first:
        return False
    is_marked = header[8:].startswith(_SIGNATURES) and _start_of_pixels(first) != 8
    if is_marked or any(_pixels(each) > pixels for each in others):
        return True
    # Other makers keep the sensor's data where no standard tag points.
    described = sum(8 * _pixels(each) for each in (first, *others)) + _SLACK
    described += len(first.get(_Tag.InterColorProfile, b""))
    is_explained = _Tag.ImageResources in first or len(others) == _MOST_DIRECTORIES - 1  # Layers, or a stack.
    return pixels < _LARGEST_PREVIEW and not is_explained and file.seek(0, io.SEEK_END) > 2 * described


def _directories(file: BinaryIO, header: bytes) -> Iterator[Any]:
    positions = [0]
    for position in positions:
        directory = tiff.read_directory(file, header, position)
        yield directory
        below = directory.get(_Tag.SubIFDs, ())
        further = (*(below if isinstance(below, tuple) else (below,)), directory.next)
        positions += [each for each in further if isinstance(each, int) and each > 0 and each not in positions]
        del positions[_MOST_DIRECTORIES:]


def _pixels(directory: Any) -> int:
    return int(directory.get(_Tag.ImageWidth, 0)) * int(directory.get(_Tag.ImageLength, 0))


def _start_of_pixels(directory: Any) -> int:
    return min(directory.get(_Tag.StripOffsets) or directory.get(_Tag.TileOffsets) or [0])
