"""The TIFF layouts that Pillow and OpenCV refuse or misread: 9 to 16 bits, packed or not, planes, premultiplied alpha.

Pillow still does the decompressing: each strip or tile is handed to it as a picture of plain bytes.
"""

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS, Array, check_size
from uw_restore_core.media.sample_depth import to_full_range
from uw_restore_tools.photos.tiff import assemble

_Tag = ExifTags.Base
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_UNCOMPRESSED = 1
_LOSSLESS = {_UNCOMPRESSED, 5, 8, 32773, 32946, 34925, 50000}  # LZW, Deflate, PackBits, Deflate again, LZMA, zstd
_PREMULTIPLIED, _SEPARATE_PLANES, _HORIZONTAL_DIFFERENCES = 1, 2, 2
_MOST_CHANNELS = 8


def is_unusual(tags: Mapping[int, Any]) -> bool:
    """Whether ``decode`` is to read this TIFF, rather than Pillow."""
    bits, formats = set(_values(tags, _Tag.BitsPerSample, 1)), set(_values(tags, _Tag.SampleFormat, 1))
    if max(bits) > 16 or formats - {1, 4}:
        raise RestoreError("The picture holds signed, 32-bit or floating-point samples. Convert it to 8 or 16 bits.")
    plain = (
        len(bits) == 1
        and tags.get(_Tag.PhotometricInterpretation, _BLACK_IS_ZERO) in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
        and tags.get(_Tag.Compression, _UNCOMPRESSED) in _LOSSLESS
        and tags.get(_Tag.FillOrder, 1) == 1
    )
    if max(bits) > 8 and not plain:
        raise RestoreError("A TIFF of more than 8 bits must be grey or RGB, and lossless. Convert it first.")
    awkward = tags.get(_Tag.PlanarConfiguration) == _SEPARATE_PLANES or _Tag.ExtraSamples in tags
    return plain and (max(bits) > 8 or (bits == {8} and awkward))


def decode(stored: bytes, tags: Mapping[int, Any]) -> tuple[Array, Array | None, int]:
    """HxWx1 or HxWx3 colours and straight alpha, as full-range uint8 or uint16, and how many channels are left over."""
    bits, channels = _values(tags, _Tag.BitsPerSample, 1)[0], _number(tags, _Tag.SamplesPerPixel, 1)
    colours = 3 if tags.get(_Tag.PhotometricInterpretation) == _RGB else 1
    if not colours <= channels <= _MOST_CHANNELS:
        raise ValueError(f"it has {channels} channels")
    samples = _samples(stored, tags, bits, channels)
    if bits > 8:
        samples = to_full_range(samples, bits)
    white = np.iinfo(samples.dtype).max
    # Writers that add a fourth channel without saying what it is mean alpha.
    extra = _values(tags, _Tag.ExtraSamples, 2)[0] if channels > colours else 0
    colour, alpha = samples[..., :colours], samples[..., colours].copy() if extra else None
    if tags.get(_Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        colour = white - colour
    if alpha is not None and extra == _PREMULTIPLIED:
        gain = np.float32(white) / np.maximum(alpha, 1)[..., None]
        colour = np.minimum(np.rint(colour * gain), white).astype(samples.dtype)
    return colour, alpha, channels - colours - (alpha is not None)


def _samples(stored: bytes, tags: Mapping[int, Any], bits: int, channels: int) -> Array:
    width, height = _number(tags, _Tag.ImageWidth), _number(tags, _Tag.ImageLength)
    check_size(width, height)
    planes = channels if tags.get(_Tag.PlanarConfiguration) == _SEPARATE_PLANES else 1
    if _Tag.TileWidth in tags:
        part_width, part_height = _number(tags, _Tag.TileWidth), _number(tags, _Tag.TileLength)
        starts, sizes = _values(tags, _Tag.TileOffsets, 0), _values(tags, _Tag.TileByteCounts, 0)
    else:
        part_width, part_height = width, min(_number(tags, _Tag.RowsPerStrip, height), height)
        starts, sizes = _values(tags, _Tag.StripOffsets, 0), _values(tags, _Tag.StripByteCounts, len(stored))
    grid = (planes, math.ceil(height / part_height), math.ceil(width / part_width))
    if not len(starts) == len(sizes) == math.prod(grid) or part_width * part_height > MAX_PIXELS:
        raise ValueError("its strips or tiles do not add up to its size")

    depth = channels // planes
    compression, predictor = _number(tags, _Tag.Compression, _UNCOMPRESSED), _number(tags, _Tag.Predictor, 1)
    predicted = predictor != 1 and compression != _UNCOMPRESSED
    if predicted and (predictor != _HORIZONTAL_DIFFERENCES or bits % 8):
        raise ValueError(f"predictor {predictor} does not go with {bits}-bit samples")
    samples = np.zeros((height, width, channels), np.uint8 if bits == 8 else np.uint16)
    for (plane, down, across), start, size in zip(np.ndindex(grid), starts, sizes, strict=True):
        top, left = down * part_height, across * part_width
        place = samples[top : top + part_height, left : left + part_width, plane : plane + depth]
        if start < 8:
            raise ValueError("a strip or tile is missing")
        rows = _rows(stored[start : start + size], compression, len(place), math.ceil(part_width * depth * bits / 8))
        part = _unpack(rows, part_width * depth, bits, stored[:2] == b"MM").reshape(len(place), part_width, depth)
        place[...] = (part.cumsum(axis=1, dtype=samples.dtype) if predicted else part)[:, : place.shape[1]]
    return samples


def _rows(stored: bytes, compression: int, count: int, row_bytes: int) -> Array:
    if compression == _UNCOMPRESSED:
        if len(stored) < count * row_bytes:
            raise ValueError("it is cut off")
        return np.frombuffer(stored, np.uint8, count * row_bytes).reshape(count, row_bytes)
    # As 32-bit pixels where that fits, or a large photo in one strip would pass Pillow's limit on their number.
    pixel = 4 if row_bytes % 4 == 0 else 1
    layout = {_Tag.BitsPerSample: 8 * pixel, _Tag.SampleFormat: 2 if pixel == 4 else 1, _Tag.Compression: compression}
    wrapped = assemble(stored, row_bytes // pixel, count, {**layout, _Tag.PhotometricInterpretation: 1}, {})
    with Image.open(io.BytesIO(wrapped), formats=["TIFF"]) as image:
        return np.frombuffer(image.tobytes(), np.uint8).reshape(count, row_bytes)


def _unpack(rows: Array, count: int, bits: int, big_endian: bool) -> Array:
    if bits == 8:
        return rows
    if bits == 16:
        return rows.view(">u2" if big_endian else "<u2")
    # Packed samples run from the high bit down, whatever the file's byte order, and touch three bytes at most.
    first, skipped = np.divmod(np.arange(count) * bits, 8)
    padded, words = np.pad(rows, ((0, 0), (0, 2))), np.zeros((len(rows), count), np.uint32)
    for byte in range(3):
        words = words << 8 | padded[:, first + byte]
    return (words >> (24 - bits - skipped).astype(np.uint32) & (1 << bits) - 1).astype(np.uint16)


def _values(tags: Mapping[int, Any], tag: ExifTags.Base, default: int | None) -> tuple[int, ...]:
    stored = tags.get(tag, default)
    values = tuple(stored) if isinstance(stored, tuple | bytes) else (stored,)
    if not values or not all(isinstance(value, int) and value >= 0 for value in values):
        raise ValueError(f"its {tag.name} is missing or corrupt")
    return values


def _number(tags: Mapping[int, Any], tag: ExifTags.Base, default: int | None = None) -> int:
    if not (number := _values(tags, tag, default)[0]):
        raise ValueError(f"its {tag.name} is 0")
    return number
