"""Between FFmpeg's pictures and the core's pixels, with 4:2:0 planes kept as they are."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange

from uw_restore_core.frames import Array
from uw_restore_core.media.quirks import LUMA_SHARES, Colours
from uw_restore_core.media.video_codec import RgbConverter, TopicConverter, from_i420, to_picture
from uw_restore_core.planes import BT601, BT709, BT2020, Pixels, Planes

_UNSPECIFIED = 2
_TAGGED = {1: BT709, 5: BT601, 6: BT601, 9: BT2020}  # by FFmpeg's AVColorSpace
_ENCODER_TAGS = {BT601: "smpte170m", BT709: "bt709", BT2020: "bt2020nc"}


def from_decoder(picture: av.VideoFrame, to_rgb: RgbConverter) -> Pixels:
    """Views of its planes, in the colours that ``to_rgb`` would take it to have. Any other layout becomes RGB."""
    colours, name, width, height = to_rgb.colours, picture.format.name, picture.width, picture.height
    guess = BT709 if min(width, height) >= 720 else BT601
    shares = LUMA_SHARES.get(colours.matrix) or (_TAGGED | {_UNSPECIFIED: guess}).get(picture.colorspace)
    if name not in ("yuv420p", "yuvj420p") or width % 2 or height % 2 or shares is None:
        return to_rgb(picture)
    tagged_full = name == "yuvj420p" or picture.color_range == ColorRange.JPEG
    luma, cb, cr = (
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]
        for plane in picture.planes
    )
    return Planes(luma, cb, cr, shares, tagged_full if colours.range == "auto" else colours.range == "full")


def from_topic(picture: av.VideoFrame, message: Any, converter: TopicConverter) -> Pixels:
    """The same for a ROS topic."""
    rgb = converter.one_channel(picture, message)
    return from_decoder(picture, converter.converter_for(picture)) if rgb is None else rgb


def for_encoder(frame: Pixels) -> tuple[av.VideoFrame, dict[str, str]]:
    """The picture, and the options that tag its colours. An odd size loses its last row or column."""
    if isinstance(frame, Planes):
        tags = {"colorspace": _ENCODER_TAGS[frame.shares], "color_range": "pc" if frame.full_range else "tv"}
        return from_i420(frame.i420()), tags
    return to_picture(frame[: frame.shape[0] // 2 * 2, : frame.shape[1] // 2 * 2]), {}


def planes_to_rgb(planes: Planes) -> Array:
    """In any colours, several times faster than the planes' own indexing."""
    matrix = next(name for name, shares in LUMA_SHARES.items() if shares == planes.shares)
    return RgbConverter(Colours(matrix, "full" if planes.full_range else "limited"))(for_encoder(planes)[0])
