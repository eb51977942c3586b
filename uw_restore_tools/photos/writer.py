"""Writing a photo with as much of its depth, transparency and metadata as the format holds."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from uw_restore_core.atomic import NOTHING, Snapshot, atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_tools.files.kinds import PHOTO_FORMATS
from uw_restore_tools.photos import colour_spaces, jpeg_segments, previews, sidecars, surround, tiff, xmp
from uw_restore_tools.photos.formats import DAMAGE_ERRORS, PNG_HEADER_END, PNG_ORIGIN, PNG_XMP, heif
from uw_restore_tools.photos.photo import Photo

_QUALITY = 95
_PNG_TRAILER = 12
_OPAQUE = ("JPEG", "BMP")
# Each kind of metadata: its name, and the formats that hold it.
_HELD_BY = {
    "exif": ("EXIF", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "xmp": ("XMP", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "icc_profile": ("colour profile", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "iptc": ("IPTC", ("JPEG", "TIFF")),
    "comment": ("comment", ("JPEG",)),
}


def write_photo(photo: Photo, path: Path, origin: str = "", only_over: Snapshot | None = None) -> list[str]:
    """Write in the format that the name asks for, and return what that format could not hold."""
    kind = PHOTO_FORMATS[path.suffix.lower()]
    lost: list[str] = []
    photo = _in_space_to_store(photo, kind)
    samples, beside = _samples(photo, kind, lost), dict(photo.sidecars)
    if (outside := _outside_for_mask_file(photo, path)) is not None:
        beside[sidecars.MASK] = surround.mask_file(outside)
    metadata = _metadata_for(photo, kind, lost)
    with atomic_path(path, only_over) as temporary:
        try:
            if kind == "TIFF":
                mask = photo.outside if photo.has_mask else None
                tiff.write(temporary, samples, _tiff_tags(photo, metadata), mask, photo.overviews)
            ending = origin.encode() if kind == "TIFF" else _encode(photo, samples, kind, metadata, origin.encode())
        except DAMAGE_ERRORS as error:
            if isinstance(error, OSError) and error.errno:  # The disk's fault, not the picture's.
                raise
            raise RestoreError(f"The picture cannot be stored as {kind} ({error}). Name a .png output.") from None
        with temporary.open("ab") as file:
            file.write(ending)
        # First, so that no result is ever without them.
        sidecars.write_sidecars(beside, path, may_replace=only_over != NOTHING)
    return lost


def stray_sidecars(photo: Photo, path: Path) -> list[Path]:
    has_mask_file = _outside_for_mask_file(photo, path) is not None
    return sidecars.strays(path, [*photo.sidecars, *[sidecars.MASK] * has_mask_file])


def _outside_for_mask_file(photo: Photo, path: Path) -> Array | None:
    return photo.outside if PHOTO_FORMATS[path.suffix.lower()] in _OPAQUE else None


def _in_space_to_store(photo: Photo, kind: str) -> Photo:
    """Its own, if the format can name it and it has room for the restored colours. Else sRGB."""
    if photo.in_own_space is None:
        return photo
    if kind in _HELD_BY["icc_profile"][1] and colour_spaces.holds_srgb(photo.metadata["icc_profile"]):
        return replace(photo, rgb=photo.in_own_space)
    profile = {"icc_profile": colour_spaces.srgb_profile()} if kind != "BMP" and not photo.grey else {}
    metadata = {key: value for key, value in photo.metadata.items() if key != "icc_profile"} | profile
    return replace(photo, metadata=metadata, png_chunks=[each for each in photo.png_chunks if each[0] == b"tIME"])


def _samples(photo: Photo, kind: str, lost: list[str]) -> Array:
    samples: Array = cv2.cvtColor(photo.rgb, cv2.COLOR_RGB2GRAY) if photo.grey else photo.rgb
    alpha = photo.alpha
    if photo.nodata and photo.outside is not None:
        samples = surround.with_nodata(samples, photo.outside, photo.nodata)
    if alpha is not None and kind in _OPAQUE:
        lost.append("transparency")
        alpha = None
    elif photo.outside is not None and kind not in (*_OPAQUE, "TIFF"):
        alpha = ~photo.outside * (photo.rgb.dtype.type(np.iinfo(photo.rgb.dtype).max) if alpha is None else alpha)
    samples = samples if alpha is None else np.dstack([samples, alpha])
    if samples.dtype != np.uint8 and kind not in ("PNG", "TIFF"):
        lost.append("16-bit depth")
        return to_8_bits(samples)
    return samples


def _tiff_tags(photo: Photo, metadata: dict[str, Any]) -> tiff.Tags:
    tags = tiff.with_blocks(photo.tiff_tags, metadata) if photo.tiff_tags else tiff.tags_from(metadata)
    renewals: dict[int, Any] = {
        surround.METADATA_TAG: (str, sidecars.without_statistics),
        ExifTags.Base.ImageResources: (bytes, previews.without_photoshop_thumbnails),
    }
    for number, (kind, renewed) in renewals.items():
        if number in tags and isinstance(tags[number][1], kind):
            tags[number] = tags[number][0], renewed(tags[number][1])
    return {number: entry for number, entry in tags.items() if entry[1] != b""}


def _metadata_for(photo: Photo, kind: str, lost: list[str]) -> dict[str, Any]:
    metadata = dict(photo.metadata)
    if kind != "JPEG" and "xmp" in metadata and (extension := jpeg_segments.extended_xmp(photo.segments)):
        metadata["xmp"] = xmp.merged(metadata["xmp"], extension)
        if metadata["xmp"] is None:
            lost.append("malformed XMP")
            del metadata["xmp"]
    for key, (name, kinds) in _HELD_BY.items():
        if kind not in kinds and metadata.pop(key, None):
            lost.append(name)
    if kind != "JPEG" and any(map(jpeg_segments.is_makers, photo.segments)):
        lost.append("maker's JPEG segments")
    if kind != "PNG" and photo.text:
        lost.append("PNG text")
    if kind != "TIFF" and photo.tiff_tags.keys() & tiff.PLACING:
        lost.append("place on the map")
    if kind != "TIFF" and "exif" in metadata:
        metadata["exif"] = previews.exif_with_thumbnail(metadata["exif"], photo.rgb)
    return metadata


def _encode(photo: Photo, samples: Array, kind: str, metadata: dict[str, Any], origin: bytes) -> bytes:
    if kind == "PNG":
        png = _encode_png(photo, samples, metadata)
        chunk = b"tEXt" + PNG_ORIGIN.encode() + b"\0" + origin
        framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return png[:-_PNG_TRAILER] + framed + png[-_PNG_TRAILER:] if origin else png
    image = Image.fromarray(samples)
    if kind == "JPEG":
        if not metadata.get("exif", b"Exif").startswith(b"Exif"):
            metadata["exif"] = b"Exif\0\0" + metadata["exif"]  # WebP stores it without the marker that JPEG needs.
        resources = jpeg_segments.photoshop_resources(photo.segments, metadata.pop("iptc", b""))
        resources = previews.without_photoshop_thumbnails(resources)
        segments = jpeg_segments.with_photoshop_resources(photo.segments, resources)
        jpeg = _save(image, kind, quality=_QUALITY, subsampling=0, **metadata)
        return jpeg_segments.insert(jpeg, segments, first=[(jpeg_segments.ORIGIN_SEGMENT, origin)] if origin else [])
    if kind == "WEBP":
        chunks = _save(image, kind, quality=_QUALITY, exact=True, **metadata)[8:]
        chunks += b"uwrs" + struct.pack("<I", len(origin)) + origin + bytes(len(origin) % 2) if origin else b""
        return b"RIFF" + struct.pack("<I", len(chunks)) + chunks
    if kind == "HEIF":
        heif()
        return _save(image, kind, quality=_QUALITY, **metadata) + struct.pack(">I4s", 8 + len(origin), b"free") + origin
    return _save(image, kind, **metadata) + origin


def _encode_png(photo: Photo, samples: Array, metadata: dict[str, Any]) -> bytes:
    extras = PngImagePlugin.PngInfo()
    for kind, contents in photo.png_chunks:
        extras.add(kind, contents)
    for key, value in photo.text.items():
        extras.add_text(key, value)
    if "xmp" in metadata:
        extras.add_itxt(PNG_XMP, metadata["xmp"].decode(errors="replace"))
    options = {"pnginfo": extras, "compress_level": 3, **metadata}
    if samples.dtype == np.uint8 or samples.ndim == 2:
        return _save(Image.fromarray(samples), "PNG", **options)
    # Only OpenCV writes 16-bit colour and only Pillow writes metadata, so its chunks are lifted from a 1x1 picture.
    order = {2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[samples.shape[2]]
    pixels = cv2.imencode(".png", samples[..., order])[1].tobytes()
    carrier = _save(Image.new("RGB", (1, 1)), "PNG", **options)
    chunks = carrier[PNG_HEADER_END : carrier.rindex(b"IDAT") - 4]
    return pixels[:PNG_HEADER_END] + chunks + pixels[PNG_HEADER_END:]


def _save(image: Image.Image, kind: str, **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()
