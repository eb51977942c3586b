"""The TIFF layouts that Pillow and OpenCV refuse or misread: 9 to 16 bits, packed or not, planes, premultiplied alpha.

tifffile unpacks them. What the samples mean is worked out here.
"""

import io
import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import ExifTags

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS, Array, check_size
from uw_restore_core.media.sample_depth import to_full_range
from uw_restore_tools.photos.surround import NODATA_TAG

_Tag = ExifTags.Base
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_UNCOMPRESSED = 1
_LOSSLESS = {_UNCOMPRESSED, 5, 8, 32773, 32946, 34925, 50000}  # LZW, Deflate, PackBits, Deflate again, LZMA, zstd
_PREMULTIPLIED, _SEPARATE_PLANES = 1, 2
_MOST_CHANNELS = 8
_MOST_SAMPLES = _MOST_CHANNELS * MAX_PIXELS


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
    awkward |= 0 in tags.get(_Tag.TileOffsets, ())
    return plain and (max(bits) > 8 or (bits == {8} and awkward))


def decode(stored: bytes, tags: Mapping[int, Any]) -> tuple[Array, Array | None, int]:
    """HxWx1 or HxWx3 colours and straight alpha, as full-range uint8 or uint16, and how many channels are left over."""
    bits, channels = _values(tags, _Tag.BitsPerSample, 1)[0], _number(tags, _Tag.SamplesPerPixel, 1)
    colours = 3 if tags.get(_Tag.PhotometricInterpretation) == _RGB else 1
    if not colours <= channels <= _MOST_CHANNELS:
        raise ValueError(f"it has {channels} channels")
    import tifffile

    try:
        samples = _samples(stored, tags)
    except tifffile.TiffFileError as error:  # In older releases it is no ValueError.
        raise ValueError(error) from error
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


def _samples(stored: bytes, tags: Mapping[int, Any]) -> Array:
    """HxWxC, whatever the layout."""
    import tifffile

    check_size(_number(tags, _Tag.ImageWidth), _number(tags, _Tag.ImageLength))
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # What matters is raised.
    with tifffile.TiffFile(io.BytesIO(stored)) as file:
        page = file.pages.first
        # Else tifffile fills in what is missing with zeros, and believes any size.
        parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if len(parts) != math.prod(page.chunked) or max(page.size, math.prod(page.chunks)) > _MOST_SAMPLES:
            raise ValueError("its strips or tiles do not add up to its size")
        # GDAL leaves out the tiles of a mosaic that are all nodata or transparent.
        may_be_sparse = page.is_tiled and (NODATA_TAG in tags or _Tag.ExtraSamples in tags)
        parts = [part for part in parts if any(part) or not may_be_sparse]
        if not all(size and 8 <= start <= len(stored) - size for start, size in parts):
            raise ValueError("it is cut off, or a strip or tile is missing")
        planes, _, height, width, _ = page.shaped
        samples = page.asarray(maxworkers=1).reshape(planes, height, width, -1)
    if samples.dtype not in (np.uint8, np.uint16):
        raise ValueError("its tags contradict each other")
    return samples[0] if planes == 1 else np.dstack(list(samples))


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
