"""Reading a photo with its depth, transparency and metadata."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.media.sample_depth import bits_needed, to_full_range
from uw_restore_tools.photos import jpeg_segments, tiff, tiff_samples, xmp
from uw_restore_tools.photos.formats import DAMAGE_ERRORS, PNG_HEADER_END, PNG_ORIGIN, PNG_XMP, heif, open_picture
from uw_restore_tools.photos.photo import Photo

_GREY_MODES = {"1", "L", "LA", "I;16", "I;16B", "I;16L"}
_PNG_BIT_DEPTH = 24
_PNG_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_SRGB_PRIMARIES, _HDR_CURVES = (1, 2), (16, 18)


def read_photo(path: Path, depth_of: Callable[[Array], int] = bits_needed) -> Photo:
    """``depth_of`` says how many bits of a photo's 16-bit words are taken to be filled."""
    try:
        stored = path.read_bytes()
        photo = _read_tiff(stored) if tiff.is_tiff(stored) else _read_other(stored)
    except Image.DecompressionBombError:
        raise RestoreError("The image is over the limit of 100 megapixels. Scale it down first.") from None
    except UnidentifiedImageError:
        raise RestoreError("This is not a picture, or not of a kind that is read. Copy or convert it again.") from None
    except DAMAGE_ERRORS as error:
        raise RestoreError(f"The picture cannot be read ({error}). Copy it from the camera again.") from None
    photo.metadata = {key: value for key, value in photo.metadata.items() if value}
    if photo.has_16_bit_words and 0 < (bits := depth_of(photo.rgb)) < 16:
        photo.rgb, photo.assumed_bits = to_full_range(photo.rgb, bits), bits
        if photo.alpha is not None and photo.alpha.max() == (1 << bits) - 1:
            photo.alpha = to_full_range(photo.alpha, bits)
    return photo


def time_taken(path: Path) -> object:
    """The camera's EXIF time, or None."""
    try:
        if tiff.is_tiff(stored := path.read_bytes()):
            tags, _ = tiff.read_tags(stored, tiff.read_directories(stored)[0])
            return tags[ExifTags.IFD.Exif][1].get(ExifTags.Base.DateTimeOriginal)
        with open_picture(io.BytesIO(stored)) as image:
            return image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    except (Image.DecompressionBombError, *DAMAGE_ERRORS):
        return None


def _read_tiff(stored: bytes) -> Photo:
    directory, *further = tiff.read_directories(stored)
    _check_single(1 + len(further))
    if tiff_samples.is_unusual(directory):
        colour, alpha, spare = tiff_samples.decode(stored, directory)
        grey = colour.shape[2] == 1
        photo = Photo(colour.repeat(3, axis=2) if grey else np.ascontiguousarray(colour), alpha, grey)
        photo.left_out = [f"{spare} further channels"] if spare else []
        photo.has_16_bit_words = 16 in directory[ExifTags.Base.BitsPerSample]
    else:
        with Image.open(io.BytesIO(tiff.without_orientation(stored)), formats=["TIFF"]) as image:
            check_size(*image.size)
            photo = _decode(image)
    photo.orientation = directory.get(ExifTags.Base.Orientation, 1)
    photo.tiff_tags, photo.metadata = tiff.read_tags(stored, directory)
    return photo


def _read_other(stored: bytes) -> Photo:
    image: Any = open_picture(io.BytesIO(stored))
    check_size(*image.size)
    if image.format != "MPO":  # A camera's JPEG may carry previews as further frames.
        _check_single(getattr(image, "n_frames", 1))
    if _is_deep(image, stored):
        photo = _decode_16_bits(stored)
    elif image.format == "HEIF" and image.info["bit_depth"] > 8:
        photo = _from_samples(np.asarray(heif().open_heif(stored, convert_hdr_to_8bit=False)))
    else:
        photo = _decode(image)
    photo.orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    photo.metadata = {key: image.info.get(key) for key in ("exif", "xmp", "icc_profile", "dpi")}
    if image.mode in ("CMYK", "LAB"):
        del photo.metadata["icc_profile"]  # It describes channels that the output does not have.
    if image.format == "PNG":
        photo.text = {key: value for key, value in image.text.items() if key not in (PNG_XMP, PNG_ORIGIN)}
        photo.png_chunks = _png_chunks(stored)
    elif image.format == "HEIF":
        photo.left_out = _heif_extras(image.info)
    elif image.format in ("JPEG", "MPO"):
        if jpeg_segments.runs_into_zeros(stored):
            raise ValueError("it ends in zeros")
        photo.metadata["comment"] = image.info.get("comment")
        photo.metadata["iptc"] = image.info.get("photoshop", {}).get(0x0404)
        photo.segments, photo.left_out = jpeg_segments.to_copy(image.applist)
        if jpeg_segments.has_appendix(stored):
            is_hdr = xmp.declares_gain_map(stored)
            photo.left_out.append("HDR gain map" if is_hdr else "appended previews, clip or other data")
    if packet := photo.metadata["xmp"]:
        photo.metadata["xmp"] = xmp.without_appendices(packet)
        photo.left_out += [] if photo.metadata["xmp"] else ["malformed XMP"]
    return photo


def _check_single(pictures: int) -> None:
    if pictures > 1:
        raise RestoreError(f"The file holds {pictures} pictures. Split it into one file for each.")


def _decode(image: Image.Image) -> Photo:
    image.load()  # Left to NumPy 1.21, a decoding error would be swallowed.
    mode = "RGBA" if image.has_transparency_data else "RGB"
    photo = _from_samples(np.asarray(image if image.mode == mode else image.convert(mode)))
    photo.grey = image.mode in _GREY_MODES
    return photo


def _is_deep(image: Any, stored: bytes) -> bool:
    if image.format == "PNG":
        return stored[_PNG_BIT_DEPTH] == 16
    if image.format not in ("PPM", "JPEG2000"):
        return False
    samples = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_UNCHANGED)  # Pillow does not tell.
    return image.mode in ("I", "F") or (samples is not None and samples.dtype != np.uint8)


def _decode_16_bits(stored: bytes) -> Photo:
    """Pillow cuts 16-bit colour to 8 bits."""
    samples = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16:
        raise ValueError("its samples are damaged, or neither 8 nor 16 bits")
    photo = _from_samples(samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]])
    photo.has_16_bit_words = True
    return photo


def _from_samples(samples: Array) -> Photo:
    if samples.ndim == 2:
        return Photo(samples[..., None].repeat(3, axis=2), grey=True)
    return Photo(np.ascontiguousarray(samples[..., :3]), samples[..., 3].copy() if samples.shape[2] == 4 else None)


def _png_chunks(stored: bytes) -> list[tuple[bytes, bytes]]:
    chunks, at = [], PNG_HEADER_END
    while (kind := stored[at + 4 : at + 8]) not in (b"IDAT", b""):
        end = at + 8 + int.from_bytes(stored[at : at + 4], "big")
        chunks += [(kind, stored[at + 8 : end])] if kind in _PNG_KEPT_CHUNKS else []
        at = end + 4
    return chunks


def _heif_extras(info: dict[str, Any]) -> list[str]:
    colours = {} if info.get("icc_profile") else info.get("nclx_profile") or {}
    present = {
        "depth map": info.get("depth_images"),
        "gain map or mattes": info.get("aux"),
        "wide-gamut colour tag": colours.get("color_primaries", 1) not in _SRGB_PRIMARIES,
        "HDR tag": colours.get("transfer_characteristics") in _HDR_CURVES,
    }
    return [name for name, is_there in present.items() if is_there]
