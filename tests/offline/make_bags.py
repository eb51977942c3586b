"""Inputs are written, and results read, by rosbags and the mcap package rather than by the code under test."""

from collections import defaultdict

import cv2
import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.typesys import Stores, get_typestore
from ruamel.yaml import YAML

from uw_restore_core.media.reef import render_scene

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
DVL = "acme_msgs/msg/Dvl"
SCENE = render_scene(64, 48)
START, PERIOD = 1_700_000_000 * 10**9, 40_000_000
NEVER = QosTime(0, 0)
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    NEVER,
    NEVER,
    QosLiveliness.AUTOMATIC,
    NEVER,
    False,
)


def header(index, store):
    time = store.types["builtin_interfaces/msg/Time"](*divmod(START + index * PERIOD - 5, 10**9))
    return store.types["std_msgs/msg/Header"](*([index] if store is ROS1 else []), time, "optical")


def pack(message, store):
    return bytes((store.serialize_ros1 if store is ROS1 else store.serialize_cdr)(message, message.__msgtype__))


def image(index, samples=SCENE, encoding="rgb8", store=ROS2):
    data = np.frombuffer(samples.tobytes(), np.uint8)
    fields = (*samples.shape[:2], encoding, 0, data.size // len(samples), data)
    return IMAGE, pack(store.types[IMAGE](header(index, store), *fields), store)


def compressed(index, samples=SCENE, format="jpeg", codec=".jpg", store=ROS2):
    data = cv2.imencode(codec, samples[..., ::-1])[1].ravel()
    return COMPRESSED, pack(store.types[COMPRESSED](header(index, store), format, data), store)


def info(index, focal=500.0, store=ROS2):
    region = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    matrices = (np.zeros(5), np.array([focal, 0, 31.5, 0, focal, 23.5, 0, 0, 1]), np.zeros(9), np.zeros(12))
    return INFO, pack(store.types[INFO](header(index, store), 48, 64, "plumb_bob", *matrices, 0, 0, region), store)


def timed(messages):
    """(topic, type, bytes) for each frame's messages become (topic, type, time, bytes)."""
    return [
        (topic, kind, START + index * PERIOD + order, data)
        for index, group in enumerate(messages)
        for order, (topic, (kind, data)) in enumerate(group.items())
    ]


def dive(frames=4, store=ROS2):
    noise = np.random.default_rng(1)
    return timed(
        {
            "/cam/image_raw": image(index, np.roll(SCENE, index, 1), store=store),
            "/cam/camera_info": info(index, store=store),
            "/dvl": (DVL, b"\0\1\0\0" + noise.bytes(37)),
        }
        for index in range(frames)
    )


def write_ros2(path, messages, storage="mcap", mode="NONE", version=8, store=ROS2):
    writer = rosbag2.Writer(path, version=version, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, kind, time, data in [("/silent", DVL, 0, None), *messages]:
            if topic not in connections:
                custom = {
                    "msgdef": "uint8[37] beams",
                    "rihs01": "RIHS01_" + "0" * 64,
                    "offered_qos_profiles": [LATCHED],
                }
                connections[topic] = writer.add_connection(
                    topic, kind, **custom if kind == DVL else {"typestore": store}
                )
            if data is not None:
                writer.write(connections[topic], time, data)
    return path


def write_ros1(path, messages, compression=None, store=ROS1):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connections = {}
        for topic, kind, time, data in messages:
            if topic not in connections:
                custom = {"msgdef": "uint8[41] beams", "md5sum": "f" * 32, "callerid": "/dvl_driver", "latching": 1}
                connections[topic] = writer.add_connection(
                    topic, kind, **custom if kind == DVL else {"typestore": store}
                )
            writer.write(connections[topic], time, data)
    return path


def open_bag(path):
    return rosbag1.Reader(path) if path.suffix == ".bag" else rosbag2.Reader(path)


def read(path):
    with open_bag(path) as reader:
        return [(each.topic, each.msgtype, time, bytes(data)) for each, time, data in reader.messages()]


def originals(path):
    return [message for message in read(path) if "restored" not in message[0]]


def parsed(path):
    by_topic = defaultdict(list)
    for topic, kind, _, data in read(path):
        if kind != DVL:
            by_topic[topic].append(
                ROS1.deserialize_ros1(data, kind) if path.suffix == ".bag" else ROS2.deserialize_cdr(data, kind)
            )
    return dict(by_topic)


def connection(path, topic):
    with open_bag(path) as reader:
        return next(each for each in reader.connections if each.topic == topic)


def metadata(path):
    return YAML(typ="safe").load(path / "metadata.yaml")["rosbag2_bagfile_information"]


def storage_file(folder):
    return next(path for path in folder.iterdir() if path.name != "metadata.yaml")


def cut(path, fraction):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])


def write_split(folder, storage, parts=12):
    folder.mkdir()
    for index in range(parts):
        part = storage_file(write_ros2(folder.parent / f"part{index}", dive(parts)[3 * index : 3 * index + 3], storage))
        part.rename(folder / f"dive_{index}{part.suffix}")
    return folder


def write_mcap(path, messages, **options):
    with path.open("wb") as file:
        writer = McapWriter(file, **options)
        writer.start("ros2")
        writer.add_attachment(1, 2, "calibration.yaml", "text/yaml", b"fx: 500")
        writer.add_metadata("mission", {"site": "reef"})
        channels = {}
        for sequence, (topic, kind, time, data) in enumerate(messages):
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(kind, "", b""))
            writer.add_message(channels[topic], time, data, time - 7, sequence)
        writer.finish()
    return path


def read_mcap(path):
    with path.open("rb") as file:
        return [
            (channel.topic, schema.name, message.log_time, message.data, message.publish_time, message.sequence)
            for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages()
            if "restored" not in channel.topic
        ]
