"""A photo at another size, with the tags that count in pixels kept true."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, TiffTags

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_tools.photos import tiff, xmp
from uw_restore_tools.photos.photo import Photo

_Tag = ExifTags.Base
# For each tag, the axis that it follows.
_SIZES = {_Tag.ImageWidth: 0, _Tag.ImageLength: 1, _Tag.ExifImageWidth: 0, _Tag.ExifImageHeight: 1}
_DENSITIES = {_Tag.FocalPlaneXResolution: 0, _Tag.FocalPlaneYResolution: 1}
_PLAIN_NUMBERS = {TiffTags.SHORT: "H", TiffTags.LONG: "I", TiffTags.FLOAT: "f", TiffTags.DOUBLE: "d"}
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, _RATIONAL_POLYNOMIALS = 33550, 33922, 34264, 34735, 50844
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2

Size = tuple[int, int]
Scale = tuple[float, float]


def with_pixels(photo: Photo, rgb: Array) -> Photo:
    """``rgb`` shows the same view, at any size."""
    (height, width), size = photo.rgb.shape[:2], (rgb.shape[1], rgb.shape[0])
    if size == (width, height):
        return replace(photo, rgb=rgb)
    scale = size[0] / width, size[1] / height
    metadata, tags = dict(photo.metadata), _scaled_tags(photo.tiff_tags, size, scale)
    if "exif" in metadata:
        metadata["exif"] = _scaled_exif(metadata["exif"], size, scale)
    if "xmp" in metadata:
        metadata["xmp"] = xmp.scaled(metadata["xmp"], scale)
        if _Tag.XMLPacket in tags:
            tags[_Tag.XMLPacket] = TiffTags.BYTE, metadata["xmp"]
    alpha = None if photo.alpha is None else cv2.resize(photo.alpha, size, interpolation=cv2.INTER_AREA)
    return replace(photo, rgb=rgb, alpha=alpha, metadata=metadata, tiff_tags=tags)


def _scaled_exif(exif: bytes, size: Size, scale: Scale) -> bytes:
    """Changed in place, since a maker's note points to its parts by their positions."""
    start = 6 if exif.startswith(b"Exif") else 0
    stored = bytearray(exif[start:])
    order = "<" if stored.startswith(b"II") else ">"
    try:
        for number, kind, at in list(_entries(stored, order, struct.unpack_from(f"{order}I", stored, 4)[0])):
            if number in _SIZES and kind in (TiffTags.SHORT, TiffTags.LONG):
                struct.pack_into(order + _PLAIN_NUMBERS[kind], stored, at, size[_SIZES[number]])
            elif number in _DENSITIES and kind == TiffTags.RATIONAL:
                (at,) = struct.unpack_from(f"{order}I", stored, at)
                pixels, length = struct.unpack_from(f"{order}II", stored, at)
                room = 2**31 // max(pixels, length, 1) or 1
                scaled = round(pixels * room * scale[_DENSITIES[number]]), length * room
                struct.pack_into(f"{order}II", stored, at, *scaled)
            elif number in _DENSITIES and kind in _PLAIN_NUMBERS:  # Against the standard, as Pillow writes them.
                at = struct.unpack_from(f"{order}I", stored, at)[0] if kind == TiffTags.DOUBLE else at
                (density,) = struct.unpack_from(form := order + _PLAIN_NUMBERS[kind], stored, at)
                struct.pack_into(form, stored, at, type(density)(density * scale[_DENSITIES[number]]))
    except struct.error:
        raise RestoreError("Its EXIF is damaged, and cannot follow a new size. Leave out --max-height.") from None
    return exif[:start] + stored


def _entries(stored: bytearray, order: str, directory: int, nested: bool = False) -> Iterator[tuple[int, int, int]]:
    """Each tag's number, type and the position of its value field, in this directory and the EXIF one below it."""
    for index in range(struct.unpack_from(f"{order}H", stored, directory)[0]):
        at = directory + 2 + 12 * index
        number, kind, _, value = struct.unpack_from(f"{order}HHII", stored, at)
        yield number, kind, at + 8
        if number == ExifTags.IFD.Exif and not nested:
            yield from _entries(stored, order, value, nested=True)


def _scaled_tags(tags: tiff.Tags, size: Size, scale: Scale) -> tiff.Tags:
    def scaled(number: int, value: Any) -> Any:
        if number == ExifTags.IFD.Exif:
            return {key: scaled(key, each) for key, each in value.items()}
        if number in _DENSITIES:
            return float(value) * scale[_DENSITIES[number]]
        if number in (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION):
            return tuple(map(float, _same_place(number, np.array(value, float), scale, _pixel_is_point(tags)).ravel()))
        return size[_SIZES[number]] if number in _SIZES else value

    if _RATIONAL_POLYNOMIALS in tags:
        raise RestoreError("It is placed by a sensor model, which cannot follow a new size. Leave out --max-height.")
    return {number: (kind, scaled(number, value)) for number, (kind, value) in tags.items()}


def _same_place(number: int, values: Array, scale: Scale, pixel_is_point: bool) -> Array:
    """A GeoTIFF tag for the new pixels, which cover the same ground."""
    to_new = np.diag([*scale, 1.0, 1.0])
    to_new[:2, 3] = (np.array(scale) - 1) / 2 * pixel_is_point  # Whole numbers then mean the centres of pixels.
    if number == _TRANSFORMATION:
        return values.reshape(4, 4) @ np.linalg.inv(to_new)
    if number == _PIXEL_SCALE:
        values[:2] /= scale
        return values
    points = values.reshape(-1, 6)
    points[:, :2] = points[:, :2] * scale + to_new[:2, 3]
    return points


def _pixel_is_point(tags: tiff.Tags) -> bool:
    keys = tags.get(_GEO_KEYS, (None, ()))[1]
    return (_RASTER_TYPE, _PIXEL_IS_POINT) in zip(keys[4::4], keys[7::4], strict=False)
