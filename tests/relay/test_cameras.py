"""From datagrams to pixels, for each kind of camera and each accident."""

import contextlib
import random
import struct
import subprocess
import threading
from fractions import Fraction

import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.live.health import Health
from uw_restore_core.live.source import Arrival
from uw_restore_core.media import nal_units
from uw_restore_core.media.quirks import Colours
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.relay.inputs.file import FileInput
from uw_restore_tools.relay.packet import Packet
from uw_restore_tools.relay.rtp.datagrams import Packetiser
from uw_restore_tools.relay.rtp.receiver import Receiver
from uw_restore_tools.relay.source import CameraSource

SCENE = render_scene(320, 176)
MOVING = [np.roll(SCENE, 3 * number, axis=1) for number in range(60)]


class Port:
    def __init__(self):
        self.receiver, self.health, self.now, self.shown = Receiver(), Health(), 100.0, []
        self.source = CameraSource(self.health, Colours())

    def take(self, datagrams, host=""):
        for datagram in datagrams:
            for packet in self.receiver.feed(datagram, self.now, host):
                self.show(packet)

    def show(self, content):
        self.health.received()
        for frame in self.source.decode(Arrival(content, 0), False):
            self.shown.append(self.source.pixels(frame)[:, :])
            self.aspect = frame.header

    def film(self, frames, rtp=None):
        rtp = rtp or Packetiser()
        for data, seconds in frames:
            self.now += 1 / 30
            self.take(rtp.datagrams(data, seconds))

    def said(self):
        return " ".join([self.receiver.problem(self.now), *(each.text for each in self.source.conditions())]).strip()


def from_gstreamer(deck, elements):
    """What real payloaders make of twelve frames of the scene."""
    if missing := deck.rig.find_missing_gstreamer():
        pytest.skip(missing)
    source = "fdsrc ! rawvideoparse format=rgb width=320 height=176 ! videoconvert"
    command = f"gst-launch-1.0 -q {source} ! {elements} ! rtpstreampay ! fdsink".split()
    stream = subprocess.run(command, input=SCENE.tobytes() * 12, capture_output=True, check=True).stdout
    while stream:
        end = 2 + int.from_bytes(stream[:2], "big")
        yield stream[2:end]
        stream = stream[end:]


@pytest.mark.parametrize(
    "elements",
    [
        "video/x-raw,format=I420,colorimetry=1:4:0:0 ! jpegenc ! rtpjpegpay pt=96",
        "video/x-raw,format=Y42B,colorimetry=1:4:0:0 ! jpegenc ! rtpjpegpay",
        "video/x-raw,format=I420 ! x265enc speed-preset=ultrafast tune=zerolatency log-level=none ! rtph265pay",
        "video/x-raw,format=I420 ! x265enc speed-preset=ultrafast tune=zerolatency log-level=none"
        " ! rtph265pay aggregate-mode=max mtu=300",
        "video/x-raw,format=I420 ! x264enc tune=zerolatency aud=true ! rtph264pay aggregate-mode=zero-latency",
    ],
)
def test_each_codec_is_known_by_its_content(deck, elements):
    port = Port()
    port.take(from_gstreamer(deck, elements))
    assert len(port.shown) == 12 and deck.distance(port.shown[-1], SCENE) < 4 and not port.said()


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ("x264enc tune=zerolatency ! mpegtsmux ! rtpmp2tpay", "sends MPEG-TS"),
        ("x264enc tune=zerolatency ! mpegtsmux ! rtpmp2tpay pt=96", "sends MPEG-TS"),
        ("video/x-raw,format=I420 ! rtpvrawpay", "sends uncompressed video"),
        ("video/x-raw,format=UYVY ! rtpvrawpay", "sends uncompressed video"),
        ("vp8enc deadline=1 ! rtpvp8pay picture-id-mode=15-bit", "not known"),
    ],
)
def test_another_stream_is_named_and_never_shown(deck, elements, cause):
    port = Port()
    port.take(from_gstreamer(deck, elements))
    assert cause in port.said() and not port.shown


def jpeg_datagrams(quality, restarts=0):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_RST_INTERVAL, restarts]
    jpeg = cv2.imencode(".jpg", SCENE[..., ::-1], options)[1].tobytes()
    scan, extra = jpeg[jpeg.index(b"\xff\xda") + 14 :], struct.pack("!HH", restarts, 0xFFFF) * bool(restarts)
    return [
        struct.pack("!BBHII", 128, 26 | 128 * (at + 500 >= len(scan)), at // 500, 0, 7)
        + struct.pack("!IBBBB", at, 65 if restarts else 1, quality, 320 // 8, 176 // 8)
        + extra
        + scan[at : at + 500]
        for at in range(0, len(scan), 500)
    ]


@pytest.mark.parametrize(("quality", "restarts"), [(35, 0), (90, 0), (75, 4)])
def test_a_jpeg_that_only_names_its_quality(deck, quality, restarts):
    port = Port()
    port.take(jpeg_datagrams(quality, restarts))
    assert deck.distance(port.shown[0], SCENE) < 3


@pytest.mark.parametrize("seed", range(5))
def test_garbled_jpeg_never_raises_beyond_a_dropped_frame(seed):
    dice = random.Random(seed)
    for _ in range(40):
        datagrams = [bytearray(each) for each in jpeg_datagrams(75)]
        datagrams[0][dice.randrange(12, 24)] = dice.choice([0, 64, 128, 255, dice.randrange(256)])
        del datagrams[0][dice.choice([21, 25, 30, 2000]) :]
        port = Port()
        with contextlib.suppress(RestoreError):
            port.take(map(bytes, datagrams))
        port.now += 1
        port.take(each[:8] + b"next" + each[12:] for each in jpeg_datagrams(75))
        assert port.shown[-1].shape == SCENE.shape


def test_reports_and_sound_beside_the_video_draw_no_warning(encode):
    port = Port()
    report, sound = (
        struct.pack("!BBHI", 128, 200, 6, 9) + bytes(20),
        struct.pack("!BBHII", 128, 136, 1, 0, 9) + b"A" * 160,
    )
    port.take([report, sound])
    port.film(encode(MOVING[:5]))
    port.take([report, sound])
    assert len(port.shown) == 5 and not port.said()


def without_parameter_sets(frames):
    return [(nal_units.join([u for u in nal_units.split(data) if u[0] & 31 not in (7, 8)]), at) for data, at in frames]


def test_parameter_sets_that_were_missed_are_named_and_those_that_came_once_are_enough(encode):
    port, frames, rtp = Port(), encode(MOVING[:30]), Packetiser()
    port.film(without_parameter_sets(frames), rtp)
    assert "SPS and PPS" in port.said() and not port.shown
    port.film(frames[:1], rtp)
    port.source.decoder.restart()
    port.film(without_parameter_sets(frames[10:]), rtp)
    assert len(port.shown) == 21 and not port.said()


@pytest.mark.parametrize("same_sender", [False, True])
@pytest.mark.parametrize("before", ["bframes=2", "bframes=0", "intra-refresh=1"])
def test_a_switch_to_intra_refresh_whose_only_idr_is_lost(deck, encode, same_sender, before):
    port, rtp = Port(), Packetiser()
    port.film(encode(MOVING[:28], settings=before), rtp)
    port.now, earlier = port.now + 0.5, len(port.shown)
    port.film(encode(MOVING, settings="intra-refresh=1")[5:], rtp if same_sender else None)
    assert len(port.shown) - earlier >= 30 and deck.distance(port.shown[-1], MOVING[-1]) < 4


def cameras_shown(first_sends, seconds, first_restarts_at=None):
    """Which of two cameras is shown at each tenth of a second: 1, 2, or 0 for neither."""
    receiver, cameras, shown = Receiver(), {1: Packetiser(), 2: Packetiser()}, []
    for tenth in range(10 * seconds):
        if tenth == first_restarts_at:
            cameras[1] = Packetiser()
        sending = [2] * (tenth > 0) + [1] * first_sends(tenth)
        datagrams = [each for n in sending for each in cameras[n].datagrams(bytes([0, 0, 1, 0x41, n]), tenth / 10)]
        packets = [packet for each in datagrams for packet in receiver.feed(each, tenth / 10)]
        shown.append((packets[-1].data[-1] if packets else 0, receiver.problem(tenth / 10)))
    return shown


@pytest.mark.parametrize("stall", [3, 10, 45])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_second_camera_never_fills_a_stall_or_a_restart(stall, restarts):
    shown = cameras_shown(lambda tenth: not 10 <= tenth < 10 + stall, 8, 10 if restarts else None)
    assert [camera for camera, _ in shown] == [1] * 10 + [0] * stall + [1] * (70 - stall)
    assert "Ignoring a second camera" in shown[-1][1]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_second_camera_stands_in_after_five_seconds_says_so_and_gives_way(restarts):
    shown = cameras_shown(lambda tenth: not 10 <= tenth < 100, 12, 10 if restarts else None)
    assert {camera for camera, _ in shown[62:100]} == {2} and "SECOND CAMERA" in shown[80][1]
    assert {camera for camera, _ in shown[100:]} == {1}


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_the_pixels_aspect_is_read_and_follows_the_camera(encode, codec):
    port = Port()
    for number, aspect in enumerate([Fraction(64, 45), None, Fraction(8, 9)]):
        for data, seconds in encode(MOVING[:2], codec, aspect=aspect):
            port.show(Packet(data, codec, seconds, True, session=number))
        assert port.aspect == pytest.approx(float(aspect or 1))


def test_an_anamorphic_file_reaches_the_viewer_in_square_pixels(deck, encode):
    (deck.folder / "pal.h264").write_bytes(b"".join(data for data, _ in encode(MOVING[:30], aspect=Fraction(3, 2))))
    port, frames = deck.screen()
    assert deck.relay(deck.folder / "pal.h264", port, "--model", "retinex").wait(120) == 0
    deck.wait(lambda: frames)
    assert frames[-1].shape == (176, 480, 3)


def combing(rgb):
    grey = rgb.mean(axis=2)
    return np.abs(grey[1:] - grey[:-1]).mean() / np.abs(grey[2:] - grey[:-2]).mean()


@pytest.mark.parametrize("from_file", [False, True])
def test_interlaced_video_is_deinterlaced_with_no_frame_held_back(deck, encode, from_file):
    woven = [MOVING[4 * number].copy() for number in range(10)]
    for number, rgb in enumerate(woven):
        rgb[1::2] = MOVING[4 * number + 2][1::2]
    port, frames = Port(), encode(woven, settings="tff=1")
    if from_file:
        (deck.folder / "pal.h264").write_bytes(b"".join(data for data, _ in frames))
        for decoded in FileInput(deck.folder / "pal.h264").read(threading.Event(), lambda _: None):
            port.show(decoded)
    else:
        port.film(frames)
    assert len(port.shown) == 10 and max(map(combing, port.shown)) < 0.9 < 1.1 < combing(woven[-1])
    assert min(deck.distance(port.shown[-1], field) for field in (MOVING[36], MOVING[38])) < 4
