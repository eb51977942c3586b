"""What the three storage formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
IMAGE, COMPRESSED_IMAGE, CAMERA_INFO = "sensor_msgs/Image", "sensor_msgs/CompressedImage", "sensor_msgs/CameraInfo"
FFMPEG_PACKET, COMPRESSED_VIDEO = "ffmpeg_image_transport_msgs/FFMPEGPacket", "foxglove_msgs/CompressedVideo"
PICTURES = (IMAGE, COMPRESSED_IMAGE, FFMPEG_PACKET, COMPRESSED_VIDEO)
ORIGIN_NAME = "uw_restore_origin"  # the MCAP metadata record, or the table, that says what a result was made from


@dataclass(frozen=True)
class Topic:
    """One connection or channel. Definitions are carried, never parsed, so unknown types cost nothing."""

    name: str
    type: str
    serialization: str = "cdr"
    definition: bytes = b""
    definition_encoding: str = ""
    digest: str = ""
    qos: str = ""  # ROS 2: offered_qos_profiles, as YAML
    details: tuple[tuple[str, str], ...] = ()  # ROS 1's callerid and latching, or an MCAP channel's other metadata

    @property
    def kind(self) -> str:
        """The type, spelt alike for ROS 1 and ROS 2."""
        return self.type.replace("/msg/", "/")


@dataclass
class Message:
    topic: Topic
    time: int  # when it was recorded, in nanoseconds
    data: bytes
    publish_time: int | None = None
    sequence: int = 0


@dataclass
class Extra:
    """An MCAP attachment, metadata record or schema, or a row of a database's message definitions."""

    record: Any


# A Topic comes before its messages, and also when it has none.
Record = Topic | Message | Extra
Index = list[tuple[Topic, bool]]  # each topic, and whether it has messages


class StorageFile(ABC):
    """One file of a bag, opened read-only."""

    storage: str
    suffix: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        with path.open("rb") as file:
            self.is_zstd = file.read(4) == ZSTD_MAGIC
        self.chunk_compression = ""
        self.fraction_read = 0.0
        self.damage: list[str] = []
        self.notices: list[str] = []
        self.left_out: set[str] = set()  # what is sound, but is not copied

    @abstractmethod
    def index(self) -> Index | None:
        """The topics, if the file lists them somewhere that is quick to reach."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Everything readable, in stored order. What was not is added to ``damage``."""

    @property
    def can_seek(self) -> bool:
        return not self.is_zstd

    @abstractmethod
    def records_from(self, share: float) -> Iterator[Record]:
        """Those from about this share of the file on, if it ``can_seek``. Read its start first, for the topics."""


class StorageWriter(Protocol):
    def write(self, record: Record) -> None: ...

    def finish(self, metadata: str, origin: str) -> None:
        """Complete the file. ``metadata`` is rosbag2's description of it. ``origin``, if any, goes near its start."""

    def close(self) -> None:
        """Release the file, finished or not."""


class DamageError(Exception):
    """This part of a file cannot be read."""
