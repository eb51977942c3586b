"""Which codec a message holds, by its label and by its bytes. This needs no PyAV."""

import re
from typing import Any

from uw_restore_core.media import nal_units

H264, H265 = "h264", "hevc"  # FFmpeg's names

_SPELLINGS = {
    H264: re.compile(r"(?<![a-z0-9])((lib|libopen)?[hx][._ -]?264(rgb)?|avc1?)(?![a-z0-9])"),
    H265: re.compile(r"(?<![a-z0-9])((lib)?[hx][._ -]?265|hevc|hvc1|hev1)(?![a-z0-9])"),
}
_PICTURE_FILES = (b"\xff\xd8\xff", b"\x89PNG")
_OPENING_BYTES = 4096  # Parameter sets come before the picture.
_H265_PARAMETER_SETS = (b"\x40\x01", b"\x42\x01")
_H264_PARAMETER_SETS = (b"\x27", b"\x47", b"\x67")  # In H.265, these would belong to layers that do not exist.


def format_of(message: Any) -> str:
    """The string that names the message's codec: ``encoding`` in an ``FFMPEGPacket``, else ``format``."""
    return str(message.format if hasattr(message, "format") else message.encoding)


def codec_of(format: str) -> str | None:
    """``H264``, ``H265``, or None for anything else, such as JPEG or VP9.

    Drivers write the codec (``h264``, ``H.265``), the encoder (``libx264``, ``hevc_nvenc``), or a list
    (``hevc;yuv420p;bgr8;rgb8``).
    """
    return next((codec for codec, spelling in _SPELLINGS.items() if spelling.search(format.lower())), None)


def codec_in(packet: bytes) -> str | None:
    """The codec whose parameter sets an Annex B packet holds, as key frames do. None for other packets."""
    for unit in nal_units.split(packet[:_OPENING_BYTES]) if _is_annex_b(packet) else []:
        if unit.startswith(_H265_PARAMETER_SETS):
            return H265
        if unit.startswith(_H264_PARAMETER_SETS):
            return H264
    return None


def codec_of_message(message: Any, current: str | None = None) -> str | None:
    """The codec of a packet of video, or None for a whole picture.

    The bytes decide, since labels lie: an OAK calls its H.265 ``libx264``. Between key frames they do not tell, so pass
    the codec that the topic has had so far as ``current``.
    """
    opening = bytes(message.data[:_OPENING_BYTES])
    if hasattr(message, "step") or opening.startswith(_PICTURE_FILES):
        return None
    labelled = codec_of(format_of(message))
    if not _is_annex_b(opening):
        return labelled and (current or labelled)  # A corrupt packet is the decoder's to count.
    return codec_in(opening) or current or labelled or H264


def restored_format(message: Any, codec: str) -> str:
    """The label for packets that were encoded anew: the camera's own, less whatever no longer holds."""
    format, is_foxglove = format_of(message), hasattr(message, "timestamp")
    name, *pixel_formats = format.split(";")
    if codec_of(format) != codec:
        name = "h265" if codec == H265 and is_foxglove else codec
    elif len(pixel_formats) < 2:
        return format
    return ";".join([name, *("yuv420p", "bgr8", "bgr8")[: len(pixel_formats)]])


def _is_annex_b(packet: bytes) -> bool:
    """The first bit after a start code is never set, as it is in older kinds of MPEG."""
    return bool(re.match(rb"\0{2,8}\x01[\0-\x7f]", packet))
