"""Finding a bag's colour cameras, and naming their restored topics."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.calibration import info_topics, without_transport
from uw_restore_core.media.packets import codec_of_message, format_of
from uw_restore_core.media.pixels import FrameError, holds_picture_file, is_camera_encoding, is_depth_format
from uw_restore_tools.bags.messages import SERIALIZATIONS, parse, stamp, to_rgb
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    COMPRESSED_VIDEO,
    FFMPEG_PACKET,
    IMAGE,
    PICTURES,
    Message,
    Topic,
)

_COLOUR, _GREY, _VIDEO = _RESTORABLE = "colour", "grey", "video"
_TRANSPORTS = {IMAGE: "", COMPRESSED_IMAGE: "/compressed", FFMPEG_PACKET: "/ffmpeg", COMPRESSED_VIDEO: "/foxglove"}
_TRANSPORT_ENDING = re.compile(r"/(compressed|ffmpeg|foxglove)$")
_OTHER_PICTURES = re.compile(r"(Image|Video|VideoFrame|FFMPEGPacket|H26[45]\w*)$|^theora_")
_EMPTY = "it has no messages"
_TRIES = 30  # undecodable messages before a topic is given up
# Sonar fans and false-colour depth are often plain bgr8, so only their names tell them from a camera.
_NOT_A_CAMERA = re.compile(
    r"sonar|sidescan|multibeam|oculus|blueview|didson|tritech|ping360|disparity|thermal"
    r"|(?<![a-z])(aris|fls|sss|mbes|mask|segmentation|restored)(?![a-z])"
    r"|depth(?!ai|.*(?<![a-z])(colou?r|rgb)/)"
)


@dataclass
class Camera:
    name: str
    info_name: str = ""  # empty if the bag has no CameraInfo for it
    restored_name: str = ""
    restored_info_name: str = ""

    @property
    def base(self) -> str:
        """The raw topic's name, of which a compressed one is a transport."""
        return _TRANSPORT_ENDING.sub("", self.name)

    @property
    def namespace(self) -> str:
        """With its closing slash."""
        return self.base[: self.base.rfind("/") + 1]

    def may_be(self, other: "Camera") -> bool:
        """Whether the names are those of one camera's two transports, as `/cam/image_raw` and `/cam/h264` are."""
        first, second = sorted((without_transport(each.name) for each in (self, other)), key=len)
        return first == second or (first + "/" == second[: second.rfind("/") + 1])


@dataclass
class Contents:
    topics: dict[str, Topic] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)  # per image topic: one of _RESTORABLE, or why not
    first_infos: dict[str, Message] = field(default_factory=dict)
    stamp_leads: dict[str, int] = field(default_factory=dict)  # per image topic: a stamp less its recorded time
    damage: list[str] = field(default_factory=list)  # as far as the bag was read


def look_through(bag: Bag) -> Contents:
    """Read only until each image and CameraInfo topic has been seen; a file without an index is read to its end."""
    contents = Contents()
    tries: Counter[str] = Counter()
    settled: set[str] = set()
    for file in bag.files:
        index = bag.index(file)
        contents.topics.update({topic.name: topic for topic, _ in index or []})
        wanted = {topic.name for topic, has_messages in index or [] if has_messages and _is_of_interest(topic)}
        if index is not None and wanted <= settled:
            continue
        with closing(bag.records(file)) as records:
            for record in records:
                if isinstance(record, Topic):
                    contents.topics[record.name] = record
                if not isinstance(record, Message) or record.topic.name in settled or not _is_of_interest(record.topic):
                    continue
                name = record.topic.name
                tries[name] += 1
                if _examine(record, contents) or tries[name] >= _TRIES:
                    settled.add(name)
                if index is not None and wanted <= settled:
                    break
    contents.damage = bag.damage()
    if not contents.topics and contents.damage:
        faults = "; ".join(contents.damage)
        raise RestoreError(f"Nothing in the bag can be read ({faults}). Copy it from the vehicle again.")
    for name, topic in contents.topics.items():
        if topic.kind in PICTURES and _is_of_interest(topic):
            contents.verdicts.setdefault(name, _EMPTY)
        elif _OTHER_PICTURES.search(topic.kind):
            contents.verdicts.setdefault(name, f"{topic.type} in {topic.serialization} is not a kind that is read")
    return contents


def choose_cameras(contents: Contents, requested: Sequence[str]) -> tuple[list[Camera], dict[str, str]]:
    """The cameras to restore, and why each other image topic is left alone."""
    if requested:
        names = [name for asked in requested for name in _resolve(asked, contents)]
        return [_camera(name, contents) for name in sorted(set(names))], {}
    verdicts = {
        name: "its name suggests that it is not a camera's own picture"
        if verdict in _RESTORABLE and _NOT_A_CAMERA.search(name.lower())
        else verdict
        for name, verdict in sorted(contents.verdicts.items())
    }
    # Beside a colour camera, a grey topic is its image_mono or an instrument. On its own, it is the camera.
    wanted = _COLOUR if _COLOUR in verdicts.values() else _GREY
    left = {
        name: "it is grey" if why == _GREY else why for name, why in verdicts.items() if why not in (wanted, _VIDEO)
    }
    if len(left) == len(verdicts):
        found = "; ".join(f"{name}: {why}" for name, why in left.items())
        if contents.damage:
            raise RestoreError(
                f"The bag is damaged ({'; '.join(contents.damage)}), and what is left has no camera's picture"
                f"{f' ({found})' if found else ''}. Copy it from the vehicle again."
            )
        remedy = f"Its image topics are {found}" if found else "It has no Image, CompressedImage or video messages"
        if any(verdict in _RESTORABLE for verdict in contents.verdicts.values()):
            remedy = f"Choose one with --topic ({found})"
        raise RestoreError(f"No camera was found in the bag. {remedy}.")
    return [_camera(name, contents) for name in verdicts if name not in left], left


def name_outputs(cameras: Sequence[Camera], contents: Contents) -> None:
    """``restored/`` goes in the camera's namespace, as with the node; if that is taken, below the topic itself."""
    stills = [camera for camera in cameras if contents.verdicts[camera.name] != _VIDEO]
    taken = set(contents.topics)
    # Video gives way, so that adding such a topic to a vehicle does not rename its other results.
    for camera in stills + [camera for camera in cameras if camera not in stills]:
        transport = _TRANSPORTS.get(contents.topics[camera.name].kind, "")
        rivals = stills if camera in stills else cameras
        shared = any(other.namespace == camera.namespace and other.base != camera.base for other in rivals)
        for prefix in [f"{camera.base}/"] if shared else [camera.namespace, f"{camera.base}/"]:
            image, info = f"{prefix}restored/image{transport}", f"{prefix}restored/camera_info"
            if image not in taken and info not in contents.topics:
                taken.add(image)
                camera.restored_name, camera.restored_info_name = image, info
                break
        else:
            raise RestoreError(f"The bag already has {image}. Start from the original bag, or pass --replace.")


def check_shared_calibrations(cameras: Sequence[Camera], contents: Contents) -> None:
    """Shrinking in place scales a CameraInfo topic, which must then describe no picture that keeps its size."""
    names = {camera.name for camera in cameras}
    for other in (_camera(name, contents) for name, why in contents.verdicts.items() if why != _EMPTY):
        if other.name not in names and other.info_name and other.info_name in {each.info_name for each in cameras}:
            raise RestoreError(
                f"--replace with --max-height would make {other.info_name} wrong for {other.name}, which keeps its "
                "size. Leave out --replace, or name that topic with --topic too."
            )


def _camera(name: str, contents: Contents) -> Camera:
    return Camera(name, next((each for each in info_topics(name) if each in contents.first_infos), ""))


def _is_of_interest(topic: Topic) -> bool:
    return topic.kind in (*PICTURES, CAMERA_INFO) and topic.serialization in SERIALIZATIONS


def _examine(message: Message, contents: Contents) -> bool:
    """Note what this message says about its topic, and return whether that is final."""
    topic = message.topic
    try:
        fields = parse(message)
        if topic.kind == CAMERA_INFO:
            contents.first_infos[topic.name] = message
        else:
            contents.stamp_leads[topic.name] = stamp(fields) - message.time
            contents.verdicts[topic.name] = _verdict(fields, topic)
    except FrameError as error:
        if topic.kind != CAMERA_INFO:
            contents.verdicts[topic.name] = f"it cannot be decoded ({str(error).rstrip('.')})"
        return False
    return True


def _verdict(fields: Any, topic: Topic) -> str:
    if topic.kind == IMAGE and not holds_picture_file(fields):
        if not is_camera_encoding(fields.encoding):
            return f"{fields.encoding!r} is not a camera's encoding"
        return _GREY if fields.encoding.strip().lower() in ("mono8", "mono16", "8uc1") else _COLOUR
    if is_depth_format(format_of(fields)):
        return "it is a depth image"
    if codec_of_message(fields):
        return _VIDEO
    to_rgb(fields, topic)
    # By the header and not the pixels, since a dive may start in the dark.
    one_channel = Image.open(io.BytesIO(fields.data)).mode in ("L", "I", "I;16", "I;16B")
    return _GREY if one_channel and "bayer" not in format_of(fields).lower() else _COLOUR


def _resolve(asked: str, contents: Contents) -> list[str]:
    """A topic as people type it: with or without the leading slash, and without its transport."""
    for spelling in (asked.strip("/") + transport for transport in _TRANSPORTS.values()):
        if names := [name for name in contents.verdicts if name.strip("/") == spelling]:
            if (verdict := contents.verdicts[names[0]]) == _EMPTY:
                continue
            if verdict not in _RESTORABLE:
                raise RestoreError(f"{names[0]} cannot be restored: {verdict}. Choose a camera's topic.")
            return names
    available = ", ".join(sorted(name for name, why in contents.verdicts.items() if why != _EMPTY)) or "none"
    damage = f" It is damaged: {'; '.join(contents.damage)}." if contents.damage else ""
    raise RestoreError(f"The bag has no images on {asked}. Its image topics are: {available}.{damage}")
