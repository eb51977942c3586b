"""A still's EXIF: its time, for a navigation log, and its camera, for photogrammetry."""

import math
from typing import Any

from PIL import ExifTags, Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import IFDRational

from uw_restore_tools.footage import Shot
from uw_restore_tools.footage.capture.facts import FULL_FRAME_DIAGONAL
from uw_restore_tools.locks.turning import turn_note

_CENTIMETRES = 3
_LONGEST_FOCAL, _LONGEST_TEXT = 2**16 - 1, 200


def exif_of(shot: Shot, width: int, height: int) -> bytes:
    """A time of day is given only in UTC: a program would match any other to the navigation log all the same."""
    exif, device = Image.Exif(), shot.device
    place = f"Frame {shot.number}, {shot.seconds:.3f} s into its recording"
    exif[Base.ImageDescription] = place + turn_note(shot.orientation)
    exif.update({tag: _ascii(text) for tag, text in ((Base.Make, device.make), (Base.Model, device.model)) if text})
    details = _focal_length(shot, width, height) | ({Base.LensModel: _ascii(device.lens)} if device.lens else {})
    if shot.utc:
        milliseconds = f"{shot.utc.microsecond // 1000:03}"
        details |= {
            Base.DateTimeOriginal: f"{shot.utc:%Y:%m:%d %H:%M:%S}",
            Base.SubsecTimeOriginal: milliseconds,
            Base.SubsecTime: milliseconds,  # the one that OpenDroneMap reads
            Base.OffsetTimeOriginal: "+00:00",
        }
    if details:
        exif[ExifTags.IFD.Exif] = details
    return exif.tobytes()


def _focal_length(shot: Shot, width: int, height: int) -> dict[int, Any]:
    """A calibration knows no sensor's size, so it is given for one with the diagonal of 35 mm film.

    It gets no 35 mm equivalent: programs prefer that tag, which is a whole number, and differ by 10% in reading it.
    """
    if 1 <= shot.device.focal_35mm <= _LONGEST_FOCAL:
        return {Base.FocalLengthIn35mmFilm: round(shot.device.focal_35mm)}
    pixels_a_centimetre = max(round(10 * math.hypot(width, height) / FULL_FRAME_DIAGONAL), 1)
    if not 1 <= (focal := 10 * shot.device.focal_pixels / pixels_a_centimetre) <= _LONGEST_FOCAL:
        return {}
    return {  # As short fractions: COLMAP 3.8 does not read those that Pillow makes of floats.
        Base.FocalLength: IFDRational(round(1000 * focal), 1000),
        Base.FocalPlaneXResolution: IFDRational(pixels_a_centimetre),
        Base.FocalPlaneYResolution: IFDRational(pixels_a_centimetre),
        Base.FocalPlaneResolutionUnit: _CENTIMETRES,
        Base.ExifImageWidth: width,
        Base.ExifImageHeight: height,
    }


def _ascii(text: str) -> str:
    """EXIF holds no other text. Escapes keep two names apart."""
    return text[:_LONGEST_TEXT].encode("ascii", "backslashreplace").decode()
