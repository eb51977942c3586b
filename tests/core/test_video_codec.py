import array
import functools
import random
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from uw_restore_core.errors import RestoreError
from uw_restore_core.media import nal_units
from uw_restore_core.media.packets import H264, H265, codec_of, codec_of_message, format_of, restored_format
from uw_restore_core.media.video_codec import (
    RgbConverter,
    VideoDecoder,
    VideoEncoder,
)

CODECS = pytest.mark.parametrize("codec", [H264, H265])
B_FRAMES = pytest.mark.parametrize("b_frames", [0, 2])


def scene(index, width=160, height=96):
    coarse = np.random.default_rng(0).integers(40, 220, (6, 20, 3), dtype=np.uint8)
    return np.ascontiguousarray(cv2.resize(coarse, (640, height))[:, 5 * index : 5 * index + width])


@functools.cache
def camera(codec, b_frames=0, count=30, width=160, extra=""):
    """(frame's index, packet) in the order sent, with a key frame every ten."""
    name = "264" if codec == H264 else "265"
    context = av.CodecContext.create(f"libx{name}", "w")
    context.width, context.height, context.pix_fmt, context.time_base = width, 96, "yuv420p", Fraction(1, 30)
    quiet = ":log-level=none" if codec == H265 else ""
    parameters = f"keyint=10:scenecut=0:b-adapt=0:open-gop=0:crf=14:bframes={b_frames}{quiet}{extra}"
    context.options = {f"x{name}-params": parameters}
    packets = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(scene(index, width), format="rgb24")
        frame.pts = index
        packets += context.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + context.encode(None)]


def play(decoder, packets):
    return [frame for index, data in packets for frame in decoder.decode(data, index)] + decoder.flush()


def assert_true_to_their_headers(frames):
    for frame in frames:
        rgb = RgbConverter()(frame.picture)
        assert np.abs(rgb.astype(int) - scene(frame.header, rgb.shape[1])).mean() < 4, frame.header


@pytest.mark.parametrize(
    ("codec", "formats"),
    [
        (H264, ["h264", "H264", " H.264 ", "libx264", "libx264rgb", "h264_nvenc", "h264;yuv420p;bgr8;rgb8", "avc"]),
        (H264, ["video/h264", "bgr8; h264 compressed", "libopenh264"]),
        (H265, ["h265", "H.265", "hevc", "hevc_nvenc", "libx265", "hevc;nv12;bgr8;bayer_rggb8"]),
        (None, ["", "jpeg", "rgb8; jpeg compressed bgr8", "16UC1; compressedDepth png", "vp9", "av1", "libavcodec"]),
    ],
)
def test_formats_are_recognised_as_drivers_spell_them(codec, formats):
    assert {format: codec_of(format) for format in formats} == dict.fromkeys(formats, codec)


def test_each_kind_of_message_names_its_format():
    assert format_of(SimpleNamespace(format="h264")) == "h264"
    assert format_of(SimpleNamespace(encoding="libx265")) == "libx265"


@pytest.mark.parametrize(
    ("fields", "codec", "label"),
    [
        ({"format": "H264"}, H264, "H264"),
        ({"format": "bgr8; h264 compressed"}, H264, "bgr8; h264 compressed"),
        ({"encoding": "hevc;nv12;bgr8;bayer_rggb8"}, H265, "hevc;yuv420p;bgr8;bgr8"),
        ({"encoding": "h264;yuv420p;mono8"}, H264, "h264;yuv420p;bgr8"),
        ({"encoding": "libx264"}, H265, "hevc"),
        ({"format": "h264", "timestamp": 0}, H265, "h265"),
        ({"format": "jpeg"}, H264, "h264"),
    ],
)
def test_restored_packets_get_a_true_label(fields, codec, label):
    assert restored_format(SimpleNamespace(**fields), codec) == label


@CODECS
@pytest.mark.parametrize("label", ["libx264", "hevc", "jpeg", ""])
def test_the_packets_decide_the_codec(codec, label):
    current = None
    for number, (_, data) in enumerate(camera(codec, 2)[3:]):
        current = codec_of_message(SimpleNamespace(format=label, data=array.array("B", data)), current)
        assert current == codec or (number < 7 and current is not None)
    jpeg = cv2.imencode(".jpg", scene(0))[1].ravel()
    assert codec_of_message(SimpleNamespace(format=label, data=jpeg), codec) is None
    assert codec_of_message(SimpleNamespace(encoding=label, step=3, data=data)) is None


@CODECS
@B_FRAMES
def test_every_frame_comes_in_order_with_its_own_header(codec, b_frames):
    decoder, packets = VideoDecoder(codec), camera(codec, b_frames)
    assert (packets != sorted(packets)) == bool(b_frames)
    frames = play(decoder, packets)
    assert [frame.header for frame in frames] == list(range(30))
    assert [frame.header for frame in frames if frame.key] == [0, 10, 20]
    assert_true_to_their_headers(frames)
    assert (decoder.missed, decoder.breaks) == (0, 0)


@pytest.mark.parametrize("extra", [":keyint=40", ":slices=3", ":cqm=jvt", ":interlaced=1", ":open-gop=1"])
def test_no_loss_is_imagined(extra):
    decoder = VideoDecoder(H264)
    assert len(play(decoder, camera(H264, 2, 50, extra=extra))) == 50
    assert (decoder.missed, decoder.breaks) == (0, 0)


@CODECS
@B_FRAMES
def test_joining_in_mid_stream_waits_for_the_key_frame(codec, b_frames):
    decoder, packets = VideoDecoder(codec), camera(codec, b_frames)
    assert [decoder.decode(data, index) for index, data in packets[3:10]] == [[]] * 7
    assert [frame.header for frame in play(decoder, packets[10:])] == list(range(10, 30))
    assert (decoder.missed, decoder.breaks) == (7, 0)


@CODECS
@B_FRAMES
@pytest.mark.parametrize("lost", range(1, 19))
def test_a_lost_packet_costs_the_picture_until_the_next_key_frame_at_most(codec, b_frames, lost):
    decoder, packets = VideoDecoder(codec), camera(codec, b_frames)
    frames = play(decoder, packets[:lost] + packets[lost + 1 :])
    next_key = lost // 10 * 10 + 10
    assert {index for index, _ in packets[:lost] + packets[next_key:]} <= {frame.header for frame in frames}
    assert_true_to_their_headers(frames)
    assert decoder.missed == 29 - len(frames)
    assert decoder.breaks == (decoder.missed > 0)


@CODECS
def test_a_concealing_decoder_goes_on_and_marks_the_damage(codec):
    decoder, packets = VideoDecoder(codec, conceal=True), camera(codec)
    frames = play(decoder, packets[:4] + packets[5:])
    assert [frame.header for frame in frames if frame.damaged] == [5, 6, 7, 8, 9]
    assert (len(frames), decoder.breaks) == (29, 1)


def test_a_stream_without_key_frames_heals_at_its_recovery_points():
    decoder, packets = VideoDecoder(H264), camera(H264, count=50, extra=":intra-refresh=1")
    frames = play(decoder, packets[:4] + packets[5:])
    assert {frame.header for frame in frames} >= set(range(30, 50))
    assert decoder.breaks == 1


@CODECS
def test_a_restart_at_another_size(codec):
    frames = play(VideoDecoder(codec), camera(codec, 2)[:14] + camera(codec, width=128))
    assert [frame.picture.width for frame in frames] == [160] * 14 + [128] * 30
    assert_true_to_their_headers(frames)


@CODECS
def test_parameter_sets_in_a_message_of_their_own(codec):
    (_, first), *rest = camera(codec)
    *parameters, picture = nal_units.split(first)
    decoder = VideoDecoder(codec)
    frames = play(
        decoder, [(None, nal_units.join(parameters)), (0, array.array("B", nal_units.join([picture]))), *rest]
    )
    assert ([frame.header for frame in frames], decoder.missed) == (list(range(30)), 0)


@CODECS
@pytest.mark.parametrize("seed", range(20))
def test_rubbish_never_raises_and_the_picture_comes_back(codec, seed):
    chance = random.Random(seed)

    def spoil(data):
        at = chance.randrange(len(data))
        noise = chance.randbytes(chance.randrange(40))
        return chance.choice([b"", noise, data[:at], data[:at] + noise + data[at:], data[:5] + noise, data])

    packets = camera(codec, 2)
    frames = play(VideoDecoder(codec), [(index, spoil(data)) for index, data in packets[:20]] + packets[20:])
    assert [frame.header for frame in frames[-10:]] == list(range(20, 30))
    assert_true_to_their_headers(frames[-10:])


@CODECS
def test_the_encoder_gives_each_frame_its_packet_and_any_key_frame_starts_a_reader(codec):
    encoder = VideoEncoder(codec, key_interval=8)
    packets = [encoder.encode(scene(index), key=index == 3) for index in range(14)]
    assert [packet.number for packet in packets if packet.key] == [0, 3, 11]
    reader = av.CodecContext.create(codec, "r")
    reader.thread_count = 1
    for packet in packets[3:]:
        (picture,) = reader.decode(av.Packet(packet.data))
        assert np.abs(picture.to_ndarray(format="rgb24").astype(int) - scene(packet.number)).mean() < 4


@CODECS
def test_the_encoder_follows_the_size_even_an_odd_one(codec):
    encoder, sizes = VideoEncoder(codec), [(160, 96), (128, 64), (129, 65)]
    frames = play(VideoDecoder(codec), [(0, encoder.encode(scene(0, *size)).data) for size in sizes])
    assert [(frame.picture.width, frame.picture.height) for frame in frames] == sizes


def test_a_size_that_cannot_be_encoded_is_named():
    with pytest.raises(RestoreError, match="2x2"):
        VideoEncoder(H265).encode(scene(0, 2, 2))


def test_hd_colours_survive_by_their_tags():
    red = np.full((720, 1280, 3), (200, 40, 60), np.uint8)
    (frame,) = VideoDecoder(H264).decode(VideoEncoder(H264).encode(red).data, None)
    assert np.abs(RgbConverter()(frame.picture).astype(int) - red).max() <= 3
    frame.picture.colorspace = 2  # untagged
    assert np.abs(RgbConverter()(frame.picture).astype(int) - red).max() > 8, "Players take it for BT.709"
