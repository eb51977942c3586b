"""Reading a photo with its depth, transparency and metadata."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.media.sample_depth import bits_needed, to_full_range
from uw_restore_tools.photos import (
    camera_raw,
    colour_spaces,
    jpeg_segments,
    sidecars,
    surround,
    tiff,
    tiff_samples,
    xmp,
)
from uw_restore_tools.photos.formats import DAMAGE_ERRORS, PNG_HEADER_END, PNG_ORIGIN, PNG_XMP, heif, open_picture
from uw_restore_tools.photos.photo import Photo

_GREY_MODES = {"1", "L", "LA", "I;16", "I;16B", "I;16L"}
_PNG_BIT_DEPTH = 24
_PNG_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_CODE_POINTS = b"colrnclx"  # A box of HEIF and AVIF.


def read_photo(path: Path, depth_of: Callable[[Array], int] = bits_needed) -> Photo:
    """``depth_of`` says how many bits of a photo's 16-bit words are taken to be filled."""
    try:
        stored = path.read_bytes()
        photo = _read_tiff(stored) if tiff.is_tiff(stored) else _read_other(stored)
        del stored  # It can take hundreds of megabytes.
        photo.sidecars = sidecars.read_sidecars(path)
        _find_surround(photo)
    except Image.DecompressionBombError:
        raise RestoreError("The image is over the limit of 100 megapixels. Scale it down first.") from None
    except UnidentifiedImageError:
        raise RestoreError("This is not a picture, or not of a kind that is read. Copy or convert it again.") from None
    except DAMAGE_ERRORS as error:
        raise RestoreError(f"The picture cannot be read ({error}). Copy it from the camera again.") from None
    photo.metadata = {key: value for key, value in photo.metadata.items() if value}
    if photo.has_16_bit_words and 0 < (bits := depth_of(photo.scene())) < 16:
        photo.rgb, photo.assumed_bits = to_full_range(photo.rgb, bits), bits
        if photo.alpha is not None and photo.alpha.max() == (1 << bits) - 1:
            photo.alpha = to_full_range(photo.alpha, bits)
    _bring_into_srgb(photo)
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
    if camera_raw.holds_sensor_data(io.BytesIO(stored), stored[:16]):
        raise RestoreError("This is a camera's RAW file, whose picture is only a preview. Develop it to TIFF first.")
    directories = tiff.read_directories(stored)
    directory, (pictures, has_mask, overviews) = directories[0], tiff.sort_further(directories)
    _check_single(pictures)
    if tiff_samples.is_unusual(directory):
        colour, alpha, spare = tiff_samples.decode(stored, directory)
        grey = colour.shape[2] == 1
        photo = Photo(colour.repeat(3, axis=2) if grey else np.ascontiguousarray(colour), alpha, grey)
        photo.left_out = [f"{spare} further channels"] if spare else []
        photo.has_16_bit_words = 16 in directory[ExifTags.Base.BitsPerSample]
    else:
        with Image.open(io.BytesIO(tiff.without_orientation(stored)), formats=["TIFF"]) as image:
            check_size(*image.size)
            if image.mode == "P" and (index := surround.nodata_colour(directory, b"", 255)):
                image.info["transparency"] = index[0]
            photo = _decode(image)
    photo.orientation, photo.overviews = directory.get(ExifTags.Base.Orientation, 1), overviews
    photo.tiff_tags, metadata = tiff.read_tags(stored, directory)
    photo.metadata = metadata | photo.metadata
    if ExifTags.Base.ColorMap in directory:
        photo.tiff_tags.pop(surround.NODATA_TAG, None)  # It is an index, and has become alpha.
    if photo.tiff_tags.pop(tiff.PHOTOSHOP_LAYERS, None):  # Photoshop would show them in place of the result.
        photo.left_out.append("Photoshop layers")
    if has_mask:
        photo.outside, photo.has_mask = surround.read_mask(stored, photo.rgb.shape, is_sidecar=False), True
    _settle_metadata(photo, tiff.read_exif(stored, directory), None)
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
    kept = ["exif", "xmp", "dpi", *["icc_profile"] * (image.mode not in ("CMYK", "LAB"))]
    photo.metadata = {key: image.info.get(key) for key in kept} | photo.metadata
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
    _settle_metadata(photo, image.getexif(), _code_points(image, stored, photo))
    return photo


def _settle_metadata(photo: Photo, exif: Image.Exif, code_points: tuple[int, int] | None) -> None:
    """However the file names its colour space, the photo gets a profile, which nearly every format can hold."""
    if packet := photo.metadata.get("xmp"):
        photo.metadata["xmp"] = xmp.without_appendices(packet)
        photo.left_out += [] if photo.metadata["xmp"] else ["malformed XMP"]
    chunks, profile = dict(photo.png_chunks), photo.metadata.get("icc_profile")
    photo.has_16_bit_words &= not profile  # An editor has written it, over the whole range.
    if code_points and code_points[1] in colour_spaces.HDR_CURVES and b"cICP" not in chunks:
        photo.left_out.append("HDR tag")
    with suppress(*DAMAGE_ERRORS):  # A viewer takes what it cannot read for sRGB.
        if code_points and (b"cICP" in chunks or not profile):
            profile = colour_spaces.from_code_points(*code_points, photo.grey)
        elif not profile and chunks.keys() & {b"sRGB", b"gAMA", b"cHRM"}:
            profile = colour_spaces.from_png_chunks(chunks, photo.grey)
        if not (profile or photo.grey or b"sRGB" in chunks):
            profile = colour_spaces.from_exif(exif)
    photo.metadata["icc_profile"] = profile


def _code_points(image: Any, stored: bytes, photo: Photo) -> tuple[int, int] | None:
    """The numbers of its primaries and its curve."""
    if colours := image.info.get("nclx_profile"):
        return colours["color_primaries"], colours["transfer_characteristics"]
    if image.format == "AVIF" and (at := stored.find(_CODE_POINTS, 0, 2**16)) > 0:
        return struct.unpack_from(">HH", stored, at + len(_CODE_POINTS))
    chunk = dict(photo.png_chunks).get(b"cICP")
    return (chunk[0], chunk[1]) if chunk else None


def _bring_into_srgb(photo: Photo) -> None:
    if not (profile := photo.metadata.get("icc_profile")):
        return
    with suppress(RuntimeError):
        if photo.grey or not colour_spaces.is_for_grey(profile):
            if not colour_spaces.is_srgb(profile):
                photo.in_own_space, photo.rgb = photo.rgb, colour_spaces.to_srgb(photo.rgb, profile)
            return
    del photo.metadata["icc_profile"]
    photo.left_out.append("colour profile, which is damaged or not for these channels")


def _find_surround(photo: Photo) -> None:
    tags = {number: value for number, (_, value) in photo.tiff_tags.items()}
    aux, white = photo.sidecars.get(sidecars.AUX, b""), np.iinfo(photo.rgb.dtype).max
    photo.nodata = surround.nodata_colour(tags, aux, white)
    if (mask := photo.sidecars.pop(sidecars.MASK, None)) and not photo.has_mask:
        photo.outside, photo.has_mask = surround.read_mask(mask, photo.rgb.shape, is_sidecar=True), True
    if photo.nodata and not photo.has_mask:
        photo.outside = cv2.inRange(photo.rgb, photo.nodata, photo.nodata) > 0


def _check_single(pictures: int) -> None:
    if pictures > 1:
        raise RestoreError(f"The file holds {pictures} pictures. Split it into one file for each.")


def _decode(image: Image.Image) -> Photo:
    image.load()  # Left to NumPy 1.21, a decoding error would be swallowed.
    if image.mode == "CMYK" and (inks := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = colour_spaces.srgb_profile()
            printed = ImageCms.profileToProfile(image, io.BytesIO(inks), io.BytesIO(srgb), outputMode="RGB")
            return Photo(np.asarray(printed), metadata={"icc_profile": srgb})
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
    present = {"depth map": info.get("depth_images"), "gain map or mattes": info.get("aux")}
    return [name for name, is_there in present.items() if is_there]
