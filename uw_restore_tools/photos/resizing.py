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
from uw_restore_tools.photos import colour_spaces, sidecars, tiff, xmp
from uw_restore_tools.photos.photo import Photo

_Tag = ExifTags.Base
# For each tag, the axis that it follows.
_SIZES: dict[int, int] = {_Tag.ImageWidth: 0, _Tag.ImageLength: 1, _Tag.ExifImageWidth: 0, _Tag.ExifImageHeight: 1}
_DENSITIES: dict[int, int] = {_Tag.FocalPlaneXResolution: 0, _Tag.FocalPlaneYResolution: 1}
_PLAIN_NUMBERS = {TiffTags.SHORT: "H", TiffTags.LONG: "I", TiffTags.FLOAT: "f", TiffTags.DOUBLE: "d"}
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, _RATIONAL_POLYNOMIALS = 33550, 33922, 34264, 34735, 50844
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2

Size = tuple[int, int]
Scale = tuple[float, float]


def with_pixels(photo: Photo, rgb: Array) -> Photo:
    """``rgb`` shows the same view, at any size. What is not the scene is put back into it."""
    if rgb.shape != photo.rgb.shape:
        photo = _resized(photo, (rgb.shape[1], rgb.shape[0]))
    if (hidden := photo.hidden()) is not None:
        np.copyto(rgb, photo.rgb, where=hidden[..., None])
    if photo.in_own_space is None or not colour_spaces.holds_srgb(profile := photo.metadata["icc_profile"]):
        return replace(photo, rgb=rgb)
    # What was passed through keeps the colours that sRGB lacks. A lone pixel is the same only by chance.
    same = cv2.morphologyEx((rgb == photo.rgb).all(axis=2).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    in_own_space = colour_spaces.from_srgb(rgb, profile)
    np.copyto(in_own_space, photo.in_own_space, where=same.view(bool)[..., None])
    return replace(photo, rgb=rgb, in_own_space=in_own_space)


def _resized(photo: Photo, size: Size) -> Photo:
    def picked(image: Array) -> Array:
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)

    scale = size[0] / photo.rgb.shape[1], size[1] / photo.rgb.shape[0]
    metadata = dict(photo.metadata)
    if "exif" in metadata:
        metadata["exif"] = _scaled_exif(metadata["exif"], size, scale)
    if "xmp" in metadata:
        metadata["xmp"] = xmp.scaled(metadata["xmp"], scale)
    return replace(
        photo,
        rgb=picked(photo.rgb),
        in_own_space=None if photo.in_own_space is None else picked(photo.in_own_space),
        alpha=None if photo.alpha is None else cv2.resize(photo.alpha, size, interpolation=cv2.INTER_AREA),
        outside=None if photo.outside is None else picked(photo.outside.view(np.uint8)).view(bool),
        metadata=metadata,
        tiff_tags=_scaled_tags(photo.tiff_tags, size, scale),
        sidecars=sidecars.scaled(photo.sidecars, scale),
    )


def _scaled_exif(exif: bytes, size: Size, scale: Scale) -> bytes:
    """Changed in place, since a maker's note points to its parts by their positions."""
    start = 6 if exif.startswith(b"Exif") else 0
    stored = bytearray(exif[start:])
    order = tiff.byte_order(stored)
    try:
        for number, kind, _, at in list(_entries(stored, order)):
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


def _entries(stored: bytearray, order: str) -> Iterator[tuple[int, int, int, int]]:
    """Those of the first directory, and of the EXIF one below it."""
    for entry in tiff.entries(stored):
        yield entry
        if entry[0] == ExifTags.IFD.Exif:
            yield from tiff.entries(stored, struct.unpack_from(f"{order}I", stored, entry[3])[0])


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
