"""The photo formats that are read, and how a file's bytes show which it is in."""

import functools
import io
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import cv2
from PIL import ExifTags, Image

from uw_restore_tools.photos import camera_raw, jpeg_segments, tiff

# The decoders, and Pillow's writer of tags, fail on bad bytes in all these ways.
DAMAGE_ERRORS = (
    *(OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, ArithmeticError, AttributeError),
    *(RuntimeError, AssertionError, struct.error, cv2.error),
)
PNG_HEADER_END = 33
PNG_XMP, PNG_ORIGIN = "XML:com.adobe.xmp", "uw_restore"

# Not all that Pillow knows: it hands some to other programs, and takes almost any bytes for others.
_READ_BY_PILLOW = ("JPEG", "PNG", "WEBP", "BMP", "PPM", "GIF", "JPEG2000", "AVIF", "HEIF")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_BESIDE_A_MOSAIC = (".msk", ".ovr")
_LONGEST_JPEG_FRAME = 2**24

# check_size() is the limit here; Pillow's warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# A tag with more values than Pillow expects, such as IPTC stored as integers, is read from the file's bytes instead.
warnings.filterwarnings("ignore", "Metadata Warning, tag 33723")


def format_of_photo(path: Path) -> str:
    """Pillow's name for it. Empty for any other file, camera RAW and a moving GIF among them."""
    with suppress(*DAMAGE_ERRORS), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if tiff.is_tiff(header := file.read(16)):
            is_named_otherwise = path.suffix.lower() in (*camera_raw.ENDINGS, *_BESIDE_A_MOSAIC)
            return "" if is_named_otherwise or _is_preview(file, header) else "TIFF"
        with suppress(Image.DecompressionBombError):
            image: Any = open_picture(file)
            return "" if image.format == "GIF" and image.is_animated else image.format
    return ""


def pixel_count(path: Path) -> int:
    """From the header alone; 0 if it cannot be read."""
    with suppress(Image.DecompressionBombError, *DAMAGE_ERRORS), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if tiff.is_tiff(header := file.read(16)):
            directory = tiff.read_directory(file, header)
            return int(directory[ExifTags.Base.ImageWidth] * directory[ExifTags.Base.ImageLength])
        width, height = open_picture(file).size
        return width * height
    return 0


def is_run_of_jpegs(path: Path) -> bool:
    """Whether a second JPEG of the same size follows the first at once, as in a camera's MJPEG stream."""
    with path.open("rb") as file, suppress(*DAMAGE_ERRORS):
        start = file.read(_LONGEST_JPEG_FRAME)
        second = start[jpeg_segments.end_of(start) + 2 :].lstrip(b"\0")
        return open_picture(io.BytesIO(second)).size == open_picture(file).size
    return False


def open_picture(file: BinaryIO) -> Image.Image:
    """For every format but TIFF."""
    file.seek(4)
    if file.read(8).startswith(_HEIF_BRANDS):
        heif()
    Image.init()
    file.seek(0)
    start, openers = file.read(16), {name: Image.OPEN[name][1] for name in _READ_BY_PILLOW if name in Image.OPEN}
    # Asked first, since Ultralytics replaces Image.open with one that meets any other file by installing a package.
    if not (formats := [name for name, accepts in openers.items() if accepts is None or accepts(start)]):
        raise Image.UnidentifiedImageError("cannot identify image file")
    return Image.open(file, formats=formats)


@functools.cache
def heif() -> Any:
    """Loaded on first use, as it brings two video codecs with it."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    return pillow_heif


def _is_preview(file: BinaryIO, header: bytes) -> bool:
    tag, directory = ExifTags.Base, tiff.read_directory(file, header)
    is_reduced = directory.get(tag.NewSubfileType, 0) & 1
    is_marked = header[8:10] == b"CR" or tag.DNGVersion in directory
    return bool(is_reduced or is_marked or camera_raw.holds_sensor_data(file, header))
