"""Colours stay true from the decoder's planes to the viewer, the panel and a snapshot."""

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, Restorer
from uw_restore_core.live.encoding import LiveEncoder
from uw_restore_core.media.pictures import from_decoder
from uw_restore_core.media.quirks import Colours
from uw_restore_core.media.video_codec import H264, RgbConverter, VideoDecoder
from uw_restore_core.planes import Planes
from uw_restore_core.split_view import split_view
from uw_restore_tools.relay.output import Pair
from uw_restore_tools.relay.panel.preview import preview_jpeg
from uw_restore_tools.relay.pictures import with_square_pixels

PATCHES = np.uint8([[(200, 40, 40), (30, 190, 60), (40, 60, 210), (25, 25, 25), (225, 225, 225)]])
TAGS = {"bt601": 6, "bt709": 1, "bt2020": 9}
SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}


def chart(matrix, range, tagged=True, size=(170, 48)):
    """The patches as a decoder gives them, with padded rows."""
    (red, blue), rgb = SHARES[matrix], cv2.resize(PATCHES, size, interpolation=cv2.INTER_NEAREST).astype(float)
    luma = rgb @ (red, 1 - red - blue, blue)
    cb, cr = ((rgb[..., at] - luma)[::2, ::2] / (2 - 2 * share) for at, share in ((2, blue), (0, red)))
    if range == "limited":
        luma, cb, cr = 16 + luma * 219 / 255, cb * 224 / 255, cr * 224 / 255
    picture = av.VideoFrame(*size, "yuv420p")
    for plane, samples in zip(picture.planes, (luma, cb + 128, cr + 128), strict=True):
        plane.update(np.pad(samples.round(), [(0, 0), (0, plane.line_size - plane.width)]).astype(np.uint8).tobytes())
    if tagged:
        picture.colorspace, picture.color_range = TAGS[matrix], 2 if range == "full" else 1
    return picture


def error(rgb, expected=PATCHES):
    centres = rgb[rgb.shape[0] // 2, rgb.shape[1] // 10 :: rgb.shape[1] // 5][:5]
    return np.abs(centres.astype(int) - expected[0]).max()


def as_viewed(encoder, frame):
    (packet,) = encoder.encode(frame, 0.0)
    return RgbConverter()(VideoDecoder(H264).decode(packet.data, None)[0].picture)


@pytest.mark.parametrize("tagged", [True, False])
def test_every_matrix_and_range_by_its_tags_or_the_override(tagged):
    encoder, stream = LiveEncoder(8 * 10**6, hardware=False), Restorer("retinex", "onnxruntime").stream()
    stream.lock = Lock(0.8 * np.eye(4, dtype=np.float32)[[2, 1, 0]])
    swapped = 0.8 * PATCHES[..., ::-1]
    for matrix in TAGS:
        for range in ("limited", "full"):
            raw = from_decoder(
                chart(matrix, range, tagged), RgbConverter(Colours() if tagged else Colours(matrix, range))
            )
            restored = stream(raw)
            assert isinstance(restored, Planes) and error(raw[:, :]) <= 2
            assert error(as_viewed(encoder, restored), swapped) <= 4
            panel = cv2.imdecode(np.frombuffer(preview_jpeg(Pair(raw, restored, 1, 0, True), 1), np.uint8), 1)
            assert error(panel[..., ::-1]) <= 5


@pytest.mark.parametrize(("matrix", "size"), [("bt601", (170, 48)), ("bt709", (1280, 720))])
def test_untagged_video_is_taken_as_players_take_it(matrix, size):
    raw = from_decoder(chart(matrix, "limited", False, size), RgbConverter())
    assert error(as_viewed(LiveEncoder(8 * 10**6, hardware=False), raw)) <= 4


@pytest.mark.parametrize("split", [0, 0.003, 0.5, 1])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p"])
def test_split_and_stretched_frames_of_either_kind(layout, split):
    raw = from_decoder(chart("bt601", "limited").reformat(format=layout), RgbConverter())
    shown = as_viewed(LiveEncoder(8 * 10**6, hardware=False), with_square_pixels(split_view(raw, raw), 2.0))
    assert shown.shape == (48, 340, 3) and error(shown, raw[:, :][:1, 17::34]) <= 4
    assert cv2.imdecode(np.frombuffer(preview_jpeg(Pair(raw, raw, 1, 0, True), split), np.uint8), 1).shape == (
        48,
        170,
        3,
    )
