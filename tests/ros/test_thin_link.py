"""H.264 from the node. Foxglove's and ffmpeg_image_transport's types are not on PyPI, so they have stand-ins."""

import array
import itertools
from dataclasses import dataclass, field
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from uw_restore_core.live.encoding import LiveEncoder
from uw_restore_core.media import nal_units
from uw_restore_core.media.pixels import decode_image, decode_pixels
from uw_restore_core.media.quirks import Quirks
from uw_restore_core.media.reef import render_scene
from uw_restore_core.media.video_codec import VideoDecoder
from uw_restore_core.planes import BT601, BT709, BT2020, Planes
from uw_restore_ros.cameras import video
from uw_restore_ros.messages import as_rgb

SCENE = render_scene(97, 65)
IDR, SPS, PPS = 5, 7, 8


@dataclass(slots=True)
class CompressedVideo:
    timestamp: Time
    frame_id: str
    format: str
    data: array.array = field(default_factory=lambda: array.array("B"))


@dataclass(slots=True)
class FFMPEGPacket:
    header: Header
    width: int
    height: int
    encoding: str
    pts: int
    flags: int
    is_bigendian: bool = False
    data: array.array = field(default_factory=lambda: array.array("B"))


class Publisher(list):
    viewers, publish = 0, list.append

    def get_subscription_count(self):
        return self.viewers


@pytest.fixture
def link(monkeypatch):
    kinds = {kind.__name__: kind for kind in (CompressedImage, CompressedVideo, FFMPEGPacket)}
    monkeypatch.setattr(video, "import_message", lambda name: kinds[name.rpartition("/")[2]])
    topics, numbers = {name: Publisher() for name in ("h264", "foxglove", "ffmpeg")}, itertools.count()
    output = video.VideoOutput(lambda kind, name: setattr(topics[name], "msg_type", kind) or topics[name])
    output._open()
    output._encoding.result()

    def film(frames, bitrate=1.0):
        for number in itertools.islice(numbers, frames):
            output.publish(SCENE, Header(stamp=Time(sec=number), frame_id="optical"), number / 30, bitrate)

    return SimpleNamespace(film=film, **topics)


def kinds_in(message):
    return {unit[0] & 31 for unit in nal_units.split(bytes(message.data))}


def test_foxglove_gets_one_whole_frame_a_message_from_the_moment_it_joins(link):
    link.h264.viewers = 1
    link.film(10)
    link.foxglove.viewers = 1
    link.film(65)
    decoder = VideoDecoder("h264")
    for number, message in enumerate(link.foxglove, 10):
        assert (message.timestamp.sec, message.frame_id, message.format) == (number, "optical", "h264")
        assert bytes(message.data[:4]) == nal_units.START_CODE and message.data == link.h264[number].data
        assert IDR not in kinds_in(message) or {SPS, PPS} <= kinds_in(message)
        (frame,) = decoder.decode(message.data, number)
        assert frame.header == number
    assert [each.timestamp.sec for each in link.foxglove if IDR in kinds_in(each)] == [10, 40, 70]
    assert not link.ffmpeg


def test_ffmpeg_image_transport_can_start_at_any_flag_and_find_each_header_by_its_pts(link):
    link.ffmpeg.viewers = 1
    link.film(40)
    link.film(5, bitrate=0.5)
    assert {(each.encoding, each.width, each.height) for each in link.ffmpeg} == {("libx264", 96, 64)}
    assert [each.header.stamp.sec for each in link.ffmpeg if each.flags] == [0, 30, 40]
    assert len({each.pts for each in link.ffmpeg}) == 45
    for packet in link.ffmpeg:
        assert packet.flags == ({IDR, SPS, PPS} <= kinds_in(packet))
    (frame,) = VideoDecoder("h264").decode(link.ffmpeg[30].data, None)
    assert cv2.absdiff(frame.picture.to_ndarray(format="rgb24"), SCENE[:64, :96]).mean() < 4


@pytest.mark.parametrize("rate", [1, 2, 5, 25, 35])
def test_the_bit_rate_and_a_key_frame_each_second_hold_at_any_frame_rate(rate):
    encoder, dice = LiveEncoder(100_000, hardware=False), np.random.default_rng(0)
    noise = (dice.integers(60, 190, (120, 160, 3), np.uint8) for _ in range(10 * rate))
    frames = [each for number, rgb in enumerate(noise) for each in encoder.encode(rgb, number / rate)]
    assert np.diff([each.seconds for each in frames if each.key]).max() < 1.03
    assert 8 * sum(len(each.data) for each in frames[4 * rate :]) / 6 == pytest.approx(100_000, rel=0.2)


@pytest.mark.parametrize("encoding", ["nv12", "nv21"])
def test_a_yuv_camera_stays_planes_and_has_the_same_colours(encoding):
    data = np.random.default_rng(0).integers(70, 180, (36, 40), np.uint8)
    message = SimpleNamespace(width=32, height=24, step=40, encoding=encoding, is_bigendian=0, data=data.tobytes())
    planes = decode_pixels(message, Quirks())
    assert isinstance(planes, Planes)
    assert cv2.absdiff(as_rgb(planes), decode_image(message, Quirks())).max() <= 1


@pytest.mark.parametrize("shares", [BT601, BT709, BT2020])
@pytest.mark.parametrize("full_range", [False, True])
def test_planes_in_any_colours_give_the_rgb_that_they_were_made_from(shares, full_range):
    rgb = np.full((32, 32, 3), (200, 120, 40), np.uint8)
    planes = Planes(rgb[..., 0], rgb[::2, ::2, 0], rgb[::2, ::2, 0], shares, full_range).encoded(rgb)
    assert cv2.absdiff(as_rgb(planes), rgb).max() <= 3


def test_a_second_node_reads_the_firsts_shrunk_video_and_its_calibration(bench):
    camera, calibration = bench.publisher(), bench.publisher("camera/camera_info", CameraInfo)
    sent, packets = bench.listen(), bench.listen("restored/image/h264", CompressedImage)
    received, infos = bench.listen("deck/restored/image"), bench.listen("deck/restored/camera_info", CameraInfo)
    bench.start({"max_height": 60, "bitrate": 1, "max_rate": 10, "smoothing": 0})
    bench.start(
        {"bypass": True}, {"__ns": f"{bench.namespace}/deck", "image": f"{bench.namespace}/restored/image/h264"}
    )
    info = CameraInfo(width=160, height=120)
    info.k[0] = 100

    def arrived():
        calibration.publish(info)
        twins = [(a, b) for a in sent for b in received if a.header == b.header]
        return infos and infos[-1].k[0] == 50 and len(twins) > 3 and twins[-1]

    before, after = map(decode_image, bench.film(camera, arrived))
    assert after.shape == (60, 80, 3) and cv2.absdiff(before, after).mean() < 5 and packets[0].format == "h264"
    bench.film(camera, lambda: (status := bench.status()) and "frames_over_rate" in status.figures)
