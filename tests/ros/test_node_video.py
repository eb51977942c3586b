"""H.264 and H.265 topics over real DDS."""

import array
import itertools
import os

import cv2
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CompressedImage

from uw_restore_core import Restorer
from uw_restore_core.media.pixels import decode_image
from uw_restore_core.media.reef import render_scene
from uw_restore_core.media.video_codec import VideoEncoder, codec_of

SCENES = [render_scene(160, 120) for _ in range(2)]
SCENES[1][90:] //= 3  # Too small a change for the encoder to take for a cut.


def message_type(package, name):
    return getattr(pytest.importorskip(f"{package}.msg", reason=f"{package} is not installed; it is not on PyPI"), name)


def packets(kind, format):
    """Two scenes in turn. Each message's seconds are its number."""
    encoder = VideoEncoder(codec_of(format), key_interval=10)
    for number in itertools.count():
        message = kind(data=array.array("B", encoder.encode(SCENES[number % 2]).data))
        setattr(message, "format" if hasattr(message, "format") else "encoding", format)
        labelled = getattr(message, "header", message)
        labelled.frame_id = "optical"
        (message.timestamp if labelled is message else labelled.stamp).sec = number
        yield message


@pytest.mark.parametrize(
    ("package", "name", "format", "topic", "transport"),
    [
        ("sensor_msgs", "CompressedImage", "h264", "camera/image_raw", "raw"),
        ("sensor_msgs", "CompressedImage", "H.265", "camera/image_raw/compressed", "compressed"),
        ("foxglove_msgs", "CompressedVideo", "h264", "camera/image_raw", "raw"),
        ("foxglove_msgs", "CompressedVideo", "h265", "camera/image_raw/foxglove", "foxglove"),
        ("ffmpeg_image_transport_msgs", "FFMPEGPacket", "libx264", "camera/image_raw/ffmpeg", "ffmpeg"),
    ],
)
def test_video_is_restored_from_mid_stream_and_through_a_loss(bench, package, name, format, topic, transport):
    kind, received = message_type(package, name), bench.listen()
    node = bench.start({"image_transport": transport, "smoothing": 0})
    bench.wait(lambda: bench.node.count_subscribers(f"{bench.namespace}/{topic}"))
    camera, stream, expected = bench.publisher(topic, kind), packets(kind, format), [Restorer()(s) for s in SCENES]

    def is_restored(output):
        own, other = (cv2.absdiff(decode_image(output), expected[(output.header.stamp.sec + n) % 2]) for n in (0, 1))
        return output.header.frame_id == "optical" and own.mean() < min(10, other.mean())

    def film_until(condition, lose=None):
        def publish():
            number = getattr(message := next(stream), "timestamp", None) or message.header.stamp
            if number.sec % 10 != lose:
                camera.publish(message)

        return bench.wait(condition, publish)

    next(stream)
    film_until(lambda: sum(map(is_restored, received[-12:])) == 12)
    before = int(film_until(lambda: (s := bench.status()) and s.figures.get("video_breaks")))
    film_until(lambda: int(bench.status().figures["video_breaks"]) > before + 1, lose=5)
    received.clear()
    film_until(lambda: sum(map(is_restored, received[-12:])) == 12)
    assert node.stop() == 0 and "Traceback" not in node.log


def test_a_burst_loses_no_packet_on_a_topic_that_was_expected_to_be_raw(bench):
    received = bench.listen()
    bench.start({"bypass": True})
    bench.wait(lambda: bench.node.count_subscribers(f"{bench.namespace}/camera/image_raw"))
    camera, stream = bench.publisher(kind=CompressedImage, depth=60), packets(CompressedImage, "h264")
    bench.wait(lambda: (s := bench.status()) and s.figures["input_reliability"] == "reliable")
    bench.wait(lambda: received, lambda: camera.publish(next(stream)))
    burst = list(itertools.islice(stream, 9))
    for message in burst:
        camera.publish(message)
    bench.wait(lambda: received[-1].header == burst[-1].header, seconds=30)


@pytest.fixture
def without_foxglove(tmp_path):
    (tmp_path / "foxglove_msgs.py").write_text("raise ImportError")
    search_path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    return {**os.environ, "PYTHONPATH": search_path, "ROS_DISTRO": os.environ.get("ROS_DISTRO", "jazzy")}


def test_a_missing_package_that_is_asked_for_is_named_at_start_up(bench, without_foxglove):
    node = bench.start({"image_transport": "foxglove"}, env=without_foxglove)
    assert node.process.wait(40) == 1 and "Traceback" not in node.log
    assert f"apt install ros-{without_foxglove['ROS_DISTRO']}-foxglove-msgs" in node.log


def test_a_missing_package_is_named_when_such_a_camera_appears(bench, without_foxglove):
    bench.publisher(kind=message_type("foxglove_msgs", "CompressedVideo"))
    bench.listen()
    bench.start(env=without_foxglove)
    bench.wait(lambda: (s := bench.status("-foxglove-msgs")) and s.level == DiagnosticStatus.ERROR)
