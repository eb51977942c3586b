"""The only messages that are ever parsed: images, packets of video, and CameraInfo."""

import functools
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from uw_restore_core.frames import Array
from uw_restore_core.media.packets import format_of, restored_format
from uw_restore_core.media.pixels import (
    FrameError,
    decode_message,
    encode_compressed,
    holds_picture_file,
)
from uw_restore_core.media.quirks import Quirks
from uw_restore_core.media.video_codec import EncodedPacket
from uw_restore_tools.bags.records import COMPRESSED_VIDEO, FFMPEG_PACKET, IMAGE, Message, Topic

SERIALIZATIONS = ("cdr", "ros1")

_KEPT_ENCODINGS = {"bgr8": cv2.COLOR_RGB2BGR, "mono8": cv2.COLOR_RGB2GRAY}
_CDR_HEADER = 4
# For bags without definitions, such as Humble's. A bag's own comes first, since ROS 1's FFMPEGPacket differs.
_DEFINITIONS = {
    FFMPEG_PACKET: "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\n"
    "bool is_bigendian\nuint8[] data",
    COMPRESSED_VIDEO: "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format",
}


def parse(message: Message) -> Any:
    return _parse(message)[0]


def serialize(fields: Any, like: Message) -> bytes:
    """In ROS 1, whatever follows the last field of ``like`` is kept: RealSense's SDK reads a number from there."""
    store, name = _typestore(like.topic), _type_name(like.topic)
    if like.topic.serialization == "ros1":
        return b"".join([store.serialize_ros1(fields, name), _parse(like)[1]])
    return bytes(store.serialize_cdr(fields, name))


def to_rgb(fields: Any, topic: Topic, quirks: Quirks | None = None) -> Array:
    """For a message that is no packet of H.264 or H.265."""
    if topic.kind in _DEFINITIONS and not holds_picture_file(fields):
        raise FrameError(f"Video of format {format_of(fields)!r} is not supported; record H.264, H.265 or JPEG.")
    return decode_message(fields, quirks)


def with_pixels(fields: Any, topic: Topic, rgb: Array, in_place: bool) -> Any:
    """The image message with other pixels. One that replaces the original keeps bgr8 or mono8 for its old readers."""
    if topic.kind != IMAGE:
        format, payload = encode_compressed(rgb, "jpeg" if bytes(fields.data[:2]) == b"\xff\xd8" else "png")
        label = {} if topic.kind in _DEFINITIONS else {"format": format}
        return replace(fields, data=np.frombuffer(payload, np.uint8), **label)
    encoding, samples = "rgb8", rgb
    if in_place and fields.encoding in _KEPT_ENCODINGS:
        encoding, samples = fields.encoding, cv2.cvtColor(rgb, _KEPT_ENCODINGS[fields.encoding])
    layout = {"height": rgb.shape[0], "width": rgb.shape[1], "step": samples[0].size, "is_bigendian": 0}
    return replace(fields, encoding=encoding, data=samples.reshape(-1), **layout)


def with_packet(fields: Any, packet: EncodedPacket, codec: str) -> Any:
    """The video message with another packet of the same codec."""
    format = restored_format(fields, codec)
    changes = {"format": format, "encoding": format, "pts": packet.number, "flags": int(packet.key)}
    changes = {name: value for name, value in changes.items() if hasattr(fields, name)}
    return replace(fields, data=np.frombuffer(packet.data, np.uint8), **changes)


def with_header_of(info: Any, image: Any) -> Any:
    """Foxglove's messages have the header's two fields, but no header."""
    if hasattr(image, "header"):
        return replace(info, header=image.header)
    return replace(info, header=replace(info.header, stamp=image.timestamp, frame_id=image.frame_id))


def uncalibrated(info: Any, width: int, height: int) -> Any:
    """A K of zeros is ROS's word for that. Detectors that pair by stamp need a message all the same."""
    zeros = {name: np.zeros_like(getattr(info, name)) for name in "dkrpDKRP" if hasattr(info, name)}
    window = replace(info.roi, x_offset=0, y_offset=0, width=0, height=0)
    return replace(info, width=width, height=height, binning_x=0, binning_y=0, roi=window, **zeros)


def stamp(fields: Any) -> int:
    """The header's time in nanoseconds."""
    time = fields.header.stamp if hasattr(fields, "header") else fields.timestamp
    return int(time.sec) * 10**9 + int(time.nanosec)


def frame_id(fields: Any) -> str:
    return str(getattr(fields, "header", fields).frame_id)


def _parse(message: Message) -> tuple[Any, bytes]:
    """The fields, and the bytes after the last of them, which ROS ignores and rosbags' own methods refuse."""
    topic, data = message.topic, memoryview(message.data)
    store = _typestore(topic)
    try:
        definition = store.get_msgdef(_type_name(topic))
        read = definition.deserialize_ros1
        if topic.serialization != "ros1":
            read = {b"\0\0": definition.deserialize_cdr_be, b"\0\1": definition.deserialize_cdr_le}[bytes(data[:2])]
            data = data[_CDR_HEADER:]
        fields, end = read(data, 0, definition.cls, store)
        if end > len(data):
            raise EOFError
        stamp(fields)
    except Exception:  # The generated parsers fail on bad bytes in many ways, assertions among them.
        raise FrameError(f"A message of {len(message.data)} bytes is not a valid {topic.kind}.") from None
    return fields, bytes(data[end:])


@functools.cache
def _typestore(topic: Topic) -> Any:
    if topic.kind not in _DEFINITIONS:
        return _standard_types(topic.serialization)
    name, text = _type_name(topic), topic.definition.decode(errors="replace")
    try:
        fields = get_types_from_msg(text.split("\n=====")[0], name)[name]
    except TypesysError:
        fields = ([], [])
    if not {field for field, _ in fields[1]} > {"data"}:
        fields = get_types_from_msg(_DEFINITIONS[topic.kind], name)[name]
    store = get_typestore(Stores.EMPTY)
    store.register({**_standard_types(topic.serialization).fielddefs, name: fields})
    return store


@functools.cache
def _standard_types(serialization: str) -> Any:
    return get_typestore(Stores.ROS1_NOETIC if serialization == "ros1" else Stores.ROS2_HUMBLE)


def _type_name(topic: Topic) -> str:
    return topic.kind.replace("/", "/msg/")
