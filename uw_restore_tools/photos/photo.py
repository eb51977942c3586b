"""One photo file in and out, with its depth, transparency and metadata.

Pixels stay as stored and the orientation tag stays with them, since a camera calibration refers to the sensor's axes.
"""

import functools
import io
import struct
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_size
from uw_restore_core.media.sample_depth import bits_needed, to_8_bits, to_full_range
from uw_restore_tools.photos import jpeg_segments, tiff, tiff_samples, xmp
from uw_restore_tools.planning import PHOTO_FORMATS

_QUALITY = 95
_PILLOWS_OWN = ("JPEG", "PNG", "WEBP", "BMP")
_GREY_MODES = {"1", "L", "LA", "I;16", "I;16B", "I;16L"}
# The decoders, and Pillow's writer of tags, fail on bad bytes in all these ways.
_DAMAGE_ERRORS = (
    *(OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, ArithmeticError, AttributeError),
    *(RuntimeError, AssertionError, struct.error, cv2.error),
)
_PNG_HEADER_END, _PNG_TRAILER = 33, 12
_PNG_BIT_DEPTH = 24
_PNG_XMP, _PNG_ORIGIN = "XML:com.adobe.xmp", "uw_restore"
_PNG_KEPT_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_SRGB_PRIMARIES, _HDR_CURVES = (1, 2), (16, 18)
# Each kind of metadata: its name, and the formats that hold it.
_HELD_BY = {
    "exif": ("EXIF", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "xmp": ("XMP", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "icc_profile": ("colour profile", ("JPEG", "PNG", "TIFF", "WEBP", "HEIF")),
    "iptc": ("IPTC", ("JPEG", "TIFF")),
    "comment": ("comment", ("JPEG",)),
}
# Per EXIF orientation: whether to mirror left to right, then how many quarter turns anticlockwise.
_UPRIGHT = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}

# check_size() is the limit here; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# A tag with more values than Pillow expects, such as IPTC stored as integers, is read from the file's bytes instead.
warnings.filterwarnings("ignore", "Metadata Warning, tag 33723")


@dataclass
class Photo:
    rgb: Array  # HxWx3, uint8 or uint16, over the type's whole range
    alpha: Array | None = None
    grey: bool = False
    orientation: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)  # _HELD_BY's keys and dpi, as Pillow saves them
    text: dict[str, str] = field(default_factory=dict)  # PNG's
    png_chunks: list[tuple[bytes, bytes]] = field(default_factory=list)
    tiff_tags: tiff.Tags = field(default_factory=dict)
    segments: list[jpeg_segments.Segment] = field(default_factory=list)  # JPEG's
    left_out: list[str] = field(default_factory=list)  # what the file held that no result can
    has_16_bit_words: bool = False  # which a sensor may have filled only in part
    assumed_bits: int = 0  # if it is taken to have done so

    def upright(self) -> Array:
        """The colours as a viewer shows them."""
        mirrored, turns = _UPRIGHT.get(self.orientation, (False, 0))
        return np.ascontiguousarray(np.rot90(self.rgb[:, ::-1] if mirrored else self.rgb, turns))


def read_photo(path: Path, depth_of: Callable[[Array], int] = bits_needed) -> Photo:
    """``depth_of`` says how many bits of a photo's 16-bit words are taken to be filled."""
    try:
        stored = path.read_bytes()
        photo = _read_tiff(stored) if tiff.is_tiff(stored) else _read_other(stored)
    except Image.DecompressionBombError:
        raise RestoreError("The image is over the limit of 100 megapixels. Scale it down first.") from None
    except UnidentifiedImageError:
        raise RestoreError(
            "This is not a JPEG, PNG, TIFF, WebP, BMP or HEIC picture. Copy or convert it again."
        ) from None
    except _DAMAGE_ERRORS as error:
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
        with _open(stored) as image:
            return image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    except (Image.DecompressionBombError, *_DAMAGE_ERRORS):
        return None


def write_photo(photo: Photo, path: Path, origin: str = "") -> list[str]:
    """Write in the format that the name asks for, and return what that format could not hold."""
    kind = PHOTO_FORMATS[path.suffix.lower()]
    lost = []
    planes = [cv2.cvtColor(photo.rgb, cv2.COLOR_RGB2GRAY) if photo.grey else photo.rgb]
    if photo.alpha is not None and kind in ("JPEG", "BMP"):
        lost.append("transparency")
    elif photo.alpha is not None:
        planes.append(photo.alpha)
    samples = planes[0] if len(planes) == 1 else np.dstack(planes)
    if samples.dtype != np.uint8 and kind not in ("PNG", "TIFF"):
        lost.append("16-bit depth")
        samples = to_8_bits(samples)
    metadata = _metadata_for(photo, kind, lost)
    try:
        encoded = _encode(photo, samples, kind, metadata, origin.encode())
    except _DAMAGE_ERRORS as error:
        raise RestoreError(f"The picture cannot be stored as {kind} ({error}). Name a .png output.") from None
    with atomic_path(path) as temporary:
        temporary.write_bytes(encoded)
    return lost


@functools.cache
def _heif() -> Any:
    """Loaded on first use, as it brings two video codecs with it."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    return pillow_heif


def _open(stored: bytes) -> Image.Image:
    is_heif = stored[4:8] == b"ftyp" and _heif()
    return Image.open(io.BytesIO(stored), formats=["HEIF"] if is_heif else _PILLOWS_OWN)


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
    image: Any = _open(stored)
    check_size(*image.size)
    if image.format != "MPO":  # A camera's JPEG may carry previews as further frames.
        _check_single(getattr(image, "n_frames", 1))
    if image.format == "PNG" and stored[_PNG_BIT_DEPTH] == 16:
        photo = _decode_16_bit_png(stored)
    elif image.format == "HEIF" and image.info["bit_depth"] > 8:
        photo = _from_samples(np.asarray(_heif().open_heif(stored, convert_hdr_to_8bit=False)))
    else:
        photo = _decode(image)
    photo.orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    photo.metadata = {key: image.info.get(key) for key in ("exif", "xmp", "icc_profile", "dpi")}
    if image.mode in ("CMYK", "LAB"):
        del photo.metadata["icc_profile"]  # It describes channels that the output does not have.
    if image.format == "PNG":
        photo.text = {key: value for key, value in image.text.items() if key not in (_PNG_XMP, _PNG_ORIGIN)}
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


def _decode_16_bit_png(stored: bytes) -> Photo:
    """Pillow cuts 16-bit colour to 8 bits."""
    samples = cv2.imdecode(np.frombuffer(stored, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16:
        raise ValueError("its 16-bit samples are damaged")
    photo = _from_samples(samples if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]])
    photo.has_16_bit_words = True
    return photo


def _from_samples(samples: Array) -> Photo:
    if samples.ndim == 2:
        return Photo(samples[..., None].repeat(3, axis=2), grey=True)
    return Photo(np.ascontiguousarray(samples[..., :3]), samples[..., 3].copy() if samples.shape[2] == 4 else None)


def _png_chunks(stored: bytes) -> list[tuple[bytes, bytes]]:
    chunks, at = [], _PNG_HEADER_END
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
    return metadata


def _encode(photo: Photo, samples: Array, kind: str, metadata: dict[str, Any], origin: bytes) -> bytes:
    if kind == "TIFF":
        return tiff.encode(samples, photo.tiff_tags or tiff.tags_from(metadata)) + origin
    if kind == "PNG":
        png = _encode_png(photo, samples, metadata)
        chunk = b"tEXt" + _PNG_ORIGIN.encode() + b"\0" + origin
        framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return png[:-_PNG_TRAILER] + framed + png[-_PNG_TRAILER:] if origin else png
    image = Image.fromarray(samples)
    if kind == "JPEG":
        if not metadata.get("exif", b"Exif").startswith(b"Exif"):
            metadata["exif"] = b"Exif\0\0" + metadata["exif"]  # WebP stores it without the marker that JPEG needs.
        segments = jpeg_segments.with_iptc(photo.segments, metadata.pop("iptc", b""))
        jpeg = _save(image, kind, quality=_QUALITY, subsampling=0, **metadata)
        return jpeg_segments.insert(jpeg, segments, first=[(jpeg_segments.ORIGIN_SEGMENT, origin)] if origin else [])
    if kind == "WEBP":
        chunks = _save(image, kind, quality=_QUALITY, exact=True, **metadata)[8:]
        chunks += b"uwrs" + struct.pack("<I", len(origin)) + origin + bytes(len(origin) % 2) if origin else b""
        return b"RIFF" + struct.pack("<I", len(chunks)) + chunks
    if kind == "HEIF":
        _heif()
        return _save(image, kind, quality=_QUALITY, **metadata) + struct.pack(">I4s", 8 + len(origin), b"free") + origin
    return _save(image, kind, **metadata) + origin


def _encode_png(photo: Photo, samples: Array, metadata: dict[str, Any]) -> bytes:
    extras = PngImagePlugin.PngInfo()
    for kind, contents in photo.png_chunks:
        extras.add(kind, contents)
    for key, value in photo.text.items():
        extras.add_text(key, value)
    if "xmp" in metadata:
        extras.add_itxt(_PNG_XMP, metadata["xmp"].decode(errors="replace"))
    options = {"pnginfo": extras, "compress_level": 3, **metadata}
    if samples.dtype == np.uint8 or samples.ndim == 2:
        return _save(Image.fromarray(samples), "PNG", **options)
    # Only OpenCV writes 16-bit colour and only Pillow writes metadata, so its chunks are lifted from a 1x1 picture.
    order = {2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[samples.shape[2]]
    pixels = cv2.imencode(".png", samples[..., order])[1].tobytes()
    carrier = _save(Image.new("RGB", (1, 1)), "PNG", **options)
    chunks = carrier[_PNG_HEADER_END : carrier.rindex(b"IDAT") - 4]
    return pixels[:_PNG_HEADER_END] + chunks + pixels[_PNG_HEADER_END:]


def _save(image: Image.Image, kind: str, **options: Any) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, kind, **options)
    return encoded.getvalue()
