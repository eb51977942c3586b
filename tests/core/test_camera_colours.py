"""Colour bars as real camera drivers code them come out in their true colours, and each assumption is said once."""

from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.packets import codec_of_message
from uw_restore_core.media.pixels import FrameError, decode_message
from uw_restore_core.media.quirks import AS_TAGGED, Colours, Quirks
from uw_restore_core.media.video_codec import TopicConverter, VideoDecoder

BARS = np.array([[20, 120, 160], [40, 170, 90], [200, 60, 40], [12, 12, 12], [240, 240, 240]], np.uint8)
WEIGHTS = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722), "bt2020": (0.2627, 0.678, 0.0593)}
MATRICES = pytest.mark.parametrize("matrix", WEIGHTS)
RANGES = pytest.mark.parametrize("range", ["limited", "full"])


def bars(width=160, height=64):
    return np.tile(BARS.repeat(width // len(BARS), axis=0), (height, 1, 1))


def error_in(rgb, expected=BARS):
    width = rgb.shape[1] // len(BARS)
    return np.abs(rgb[8:24].reshape(16, len(BARS), width, 3)[:, :, 8:-8].mean((0, 2)) - expected).max()


def yuv(rgb, matrix="bt601", range="limited"):
    red, _, blue = WEIGHTS[matrix]
    luma = rgb @ np.array(WEIGHTS[matrix]) / 255
    black, span, chroma_span = (0, 255, 255) if range == "full" else (16, 219, 224)
    u, v = ((rgb[..., at] / 255 - luma) / (2 - 2 * weight) * chroma_span + 128 for at, weight in ((2, blue), (0, red)))
    return [plane.round().astype(np.uint8) for plane in (luma * span + black, u, v)]


def through_video(planes, label="h264", colours=AS_TAGGED, encoder="libx264", tags=""):
    """The last of three frames, and what was said."""
    luma, u, v = planes
    context = av.CodecContext.create(encoder, "w")
    (context.height, context.width), context.pix_fmt, context.time_base = luma.shape, "yuv420p", Fraction(1, 30)
    context.options = {
        "tune": "zerolatency",
        "preset": "ultrafast",
        "crf": "4",
        "x264-params": tags,
        "x265-params": "log-level=none",
    }
    i420 = np.concatenate([luma.ravel(), u[::2, ::2].ravel(), v[::2, ::2].ravel()]).reshape(-1, luma.shape[1])
    said, decoder = [], None
    to_rgb = TopicConverter(Quirks(said.append, colours))
    for number in 0, 1, 2:
        frame = av.VideoFrame.from_ndarray(i420, "yuv420p")
        frame.pts = number
        message = SimpleNamespace(format=label, data=bytes(context.encode(frame)[0]))
        decoder = decoder or VideoDecoder(codec_of_message(message))
        (decoded,) = decoder.decode(message.data, message)
        rgb = to_rgb(decoded.picture, decoded.header)
    return rgb, said


def image(encoding, data, step, width=160, height=64):
    return SimpleNamespace(encoding=encoding, data=data, step=step, width=width, height=height, is_bigendian=0)


@pytest.mark.parametrize("size", [(160, 64), (1280, 720)])
def test_untagged_video_is_bt601_at_every_size(size):
    rgb, (said,) = through_video(yuv(bars(*size)))
    assert error_in(rgb) <= 3 and "BT.601 in limited range is assumed" in said


@pytest.mark.parametrize("range", ["limited", "full"])
def test_tags_are_heeded_in_silence(range):
    rgb, said = through_video(
        yuv(bars(), "bt709", range), tags=f"colormatrix=bt709:fullrange={'on' if range == 'full' else 'off'}"
    )
    assert error_in(rgb) <= 3 and not said


@MATRICES
@RANGES
@pytest.mark.parametrize("tags", ["", "colormatrix=bt709:fullrange=on", "colormatrix=smpte170m:fullrange=off"])
def test_an_override_beats_missing_and_wrong_tags(matrix, range, tags):
    rgb, said = through_video(yuv(bars(), matrix, range), colours=Colours(matrix, range), tags=tags)
    assert error_in(rgb) <= 3 and not said


def test_the_range_alone_can_be_overridden():
    assert error_in(through_video(yuv(bars(1280, 720), range="full"), colours=Colours(range="full"))[0]) <= 3


@pytest.mark.parametrize("encoder", ["libx264", "libx265"])
@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_mosaic_in_the_luma_plane(order, encoder):
    mosaic = np.empty((64, 160), np.uint8)
    for (down, across), colour in zip(np.ndindex(2, 2), order, strict=True):
        mosaic[down::2, across::2] = bars()[down::2, across::2, "rgb".index(colour)]
    rgb, said = through_video(
        [mosaic, 0 * mosaic, 0 * mosaic], f"{encoder};yuv420p;bayer_{order}8;bgr8", encoder=encoder
    )
    assert error_in(rgb) <= 3 and not said


@pytest.mark.parametrize(("label", "sentences"), [("h264;yuv420p;mono8;mono8", 0), ("h264", 1)])
def test_grey_in_the_luma_plane(label, sentences):
    grey = bars()[..., 1]
    rgb, said = through_video([grey, 0 * grey, 0 * grey], label)
    assert error_in(rgb, BARS[:, 1:2]) <= 1 and len(said) == sentences


def test_a_bayer_camera_whose_driver_converts_before_encoding():
    assert error_in(through_video(yuv(bars()), "h264;yuv420p;bgr8;bayer_rggb8")[0]) <= 3


def test_h265_under_the_label_of_h264():
    rgb, said = through_video(yuv(bars()), "libx264", Colours("bt601"), "libx265")
    assert error_in(rgb) <= 3 and said == ["Packets labelled 'libx264' hold H.265, and are decoded as that."]


@MATRICES
@RANGES
@pytest.mark.parametrize("encoding", ["uyvy", "yuyv", "nv12", "nv21", "nv24"])
def test_the_override_holds_for_raw_yuv(encoding, matrix, range):
    y, u, v = yuv(bars(), matrix, range)
    pairs = np.dstack([u[:, ::2], v[:, ::2]])
    parts = {
        "uyvy": [np.dstack([pairs.reshape(y.shape), y])],
        "yuyv": [np.dstack([y, pairs.reshape(y.shape)])],
        "nv12": [y, pairs[::2]],
        "nv21": [y, pairs[::2, :, ::-1]],
        "nv24": [y, np.dstack([u, v])],
    }[encoding]
    message = image(encoding, b"".join(part.tobytes() for part in parts), parts[0][0].size)
    assert error_in(decode_message(message, Quirks(colours=Colours(matrix, range)))) <= 2


@pytest.mark.parametrize("encoding", ["yuv422", "rgb8", "mjpeg"])
@pytest.mark.parametrize("length", [0, 160 * 64 * 3], ids=["as it is", "padded"])
def test_jpeg_in_a_raw_image(encoding, length):
    jpeg, said = cv2.imencode(".jpg", bars()[..., ::-1])[1].tobytes(), []
    quirks = Quirks(said.append)
    for _ in 0, 1:
        assert error_in(decode_message(image(encoding, jpeg.ljust(length, b"\0"), 320), quirks)) <= 3
    assert len(said) == 1 and "JPEG" in said[0]
    with pytest.raises(FrameError, match="cut short"):
        decode_message(image(encoding, jpeg[:-200].ljust(length, b"\0"), 320))


def test_raw_pixels_that_begin_as_a_jpeg_does():
    rgb = bars()
    rgb[0, 0] = 0xFF, 0xD8, 0xFF
    assert np.array_equal(decode_message(image("rgb8", rgb.tobytes(), 480)), rgb)


def test_an_unknown_override_lists_the_choices():
    with pytest.raises(RestoreError, match="Choose from auto, limited, full"):
        Colours(range="pc")
