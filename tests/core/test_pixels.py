import array
import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError
from uw_restore_core.media import pixels
from uw_restore_core.media.pixels import (
    FrameError,
    decode_compressed,
    decode_image,
    encode_compressed,
    is_camera_encoding,
    is_depth_format,
)
from uw_restore_core.media.quirks import Colours, Quirks

ORANGE = (200, 120, 40)
ORANGE_YUV = (130, 81, 169)  # BT.601, limited range
CHANNEL_ORDERS = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 1], "bgra": [2, 1, 0, 1], "mono": [0]}
BAYER_PATTERNS = ["rggb", "bggr", "gbrg", "grbg"]


def image(encoding, width, height, rows, padding=0, is_bigendian=0):
    rows = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    data = array.array("B", rows.tobytes())
    return SimpleNamespace(
        encoding=encoding, width=width, height=height, step=rows.shape[1], is_bigendian=is_bigendian, data=data
    )


def compressed(format, samples, extension=".png"):
    return SimpleNamespace(format=format, data=cv2.imencode(extension, samples)[1].ravel())


def flat(colour, width=8, height=6):
    return np.full((height, width, len(colour)), colour, np.uint8)


def mosaic(pattern, colour):
    return np.tile(np.array([colour["rgb".index(letter)] for letter in pattern], np.uint8).reshape(2, 2), (3, 4))


def assert_colour(rgb, colour, tolerance=0):
    assert rgb.shape == (6, 8, 3) and rgb.dtype == np.uint8
    assert np.abs(rgb.astype(int) - colour).max() <= tolerance


@pytest.mark.parametrize("layout", CHANNEL_ORDERS)
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_any_size_padding_and_byte_order_decodes_exactly(layout, dtype):
    random = np.random.default_rng(0)
    top = np.iinfo(dtype).max
    for width, height, padding in [(1, 1, 0), (1, 1, 1), *random.integers((1, 1, 0), (20, 20, 8), (25, 3))]:
        source = random.integers(0, top + 1, (height, width, 3))
        samples = source[..., CHANNEL_ORDERS[layout]].astype(dtype)
        message = image(f"{layout}{8 * samples.itemsize}", width, height, samples, padding, dtype == ">u2")
        expected = np.rint((source[..., [0, 0, 0]] if layout == "mono" else source) * 255 / top)
        rgb = decode_image(message)
        assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous
        np.testing.assert_array_equal(rgb, expected)


def test_unpadded_rgb8_is_not_copied():
    message = image("rgb8", 8, 6, flat(ORANGE))
    assert np.shares_memory(decode_image(message), np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize("pattern", BAYER_PATTERNS)
@pytest.mark.parametrize("colour", [(255, 0, 0), ORANGE])
def test_a_red_mosaic_stays_red(pattern, colour):
    samples = mosaic(pattern, colour)
    assert_colour(decode_image(image(f"bayer_{pattern}8", 8, 6, samples, padding=3)), colour)
    wide = (samples.astype(int) * 257).astype(">u2")
    assert_colour(decode_image(image(f"bayer_{pattern}16", 8, 6, wide, is_bigendian=1)), colour)
    assert_colour(decode_compressed(compressed(f"bayer_{pattern}8; png compressed ", samples)), colour)


@pytest.mark.parametrize(
    ("encoding", "order"), [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("YUYV", "yuyv")]
)
def test_both_spellings_of_both_yuv422_orders(encoding, order):
    rows = flat([ORANGE_YUV["yuv".index(letter)] for letter in order], width=4)
    assert_colour(decode_image(image(encoding, 8, 6, rows, padding=5)), ORANGE, tolerance=2)


@pytest.mark.parametrize(("encoding", "order", "chroma_rows"), [("nv12", 1, 3), ("nv21", -1, 3), ("nv24", 1, 12)])
def test_planar_yuv(encoding, order, chroma_rows):
    chroma = flat(ORANGE_YUV[1:][::order], 4, chroma_rows).reshape(-1, 8)
    rows = np.vstack([np.full((6, 8), ORANGE_YUV[0], np.uint8), chroma])
    padding = 0 if encoding == "nv24" else 4
    assert_colour(decode_image(image(encoding, 8, 6, rows, padding)), ORANGE, tolerance=2)


def test_8uc3_is_taken_as_bgr_with_one_warning(caplog):
    quirks = Quirks()
    for _ in range(3):
        assert_colour(decode_image(image("8UC3", 8, 6, flat(ORANGE[::-1])), quirks), ORANGE)
    assert caplog.text.count("assuming BGR") == 1


@pytest.mark.parametrize(
    ("change", "explanation"),
    [
        ({"step": 0}, "step of at least 24 but has 0"),
        ({"data": bytes(100)}, "needs 144 bytes but has 100"),
        ({"data": b""}, "needs 144 bytes but has 0"),
        ({"width": 0}, "empty"),
        ({"width": 20000, "height": 20000}, "20000x20000"),
        ({"encoding": "16UC1"}, "'16UC1' is a depth image"),
        ({"encoding": "32FC1"}, "depth image"),
        ({"encoding": "h264"}, "'h264' is not supported.*nv12"),
        ({"encoding": "yuyv", "width": 7}, "even size"),
        ({"encoding": "nv12", "height": 3}, "even size"),
        ({"encoding": "bayer_rggb8", "height": 2}, "at least 3x3"),
    ],
)
def test_a_bad_frame_is_refused_with_the_reason(change, explanation):
    message = image("rgb8", 8, 6, flat(ORANGE))
    vars(message).update(change)
    with pytest.raises(FrameError, match=explanation):
        decode_image(message)


def test_random_fields_give_a_picture_or_a_frame_error():
    random = np.random.default_rng(1)
    encodings, decoded = sorted(pixels._CAMERA_ENCODINGS), 0
    for _ in range(3000):
        width, height, step, size = (int(random.integers(0, top)) for top in (9, 9, 40, 400))
        message = SimpleNamespace(
            encoding=str(random.choice(encodings)), width=width, height=height, step=step, is_bigendian=size % 2
        )
        message.data = random.bytes(size)
        try:
            rgb = decode_image(message)
        except FrameError:
            continue
        decoded += 1
        assert rgb.shape == (height, width, 3) and rgb.dtype == np.uint8
    assert decoded > 500


@pytest.mark.parametrize(
    ("format", "stored", "expected"),
    [
        ("", ORANGE[::-1], ORANGE),
        ("jpg", ORANGE[::-1], ORANGE),
        ("jpeg", ORANGE[::-1], ORANGE),
        ("rgb8", ORANGE[::-1], ORANGE),
        ("rgb8; jpeg compressed ", ORANGE[::-1], ORANGE),
        ("rgb8; jpeg compressed bgr8", ORANGE[::-1], ORANGE),
        ("rgb8; jpeg compressed rgb8", ORANGE, ORANGE),
        ("bgr8; jpeg compressed rgb8", ORANGE, ORANGE),
        ("bayer_rggb8; jpeg compressed bgr8", ORANGE[::-1], ORANGE),
        ("yuv422_yuy2; jpeg compressed mono8", (90,), (90, 90, 90)),
    ],
)
@pytest.mark.parametrize("extension", [".jpg", ".png"])
def test_format_strings_seen_in_the_wild(format, stored, expected, extension):
    assert_colour(decode_compressed(compressed(format, flat(stored), extension)), expected, tolerance=2)


def test_a_16_bit_png_with_alpha_is_scaled():
    samples = flat((*ORANGE[::-1], 255)).astype(np.uint16) * 257
    assert_colour(decode_compressed(compressed("bgra16; png compressed bgra16", samples)), ORANGE)


def test_a_jpeg_padded_by_the_camera_decodes():
    payload = encode_compressed(flat(ORANGE))[1] + bytes(500)
    assert_colour(decode_compressed(SimpleNamespace(format="jpeg", data=payload)), ORANGE, tolerance=2)


@pytest.mark.parametrize("codec", ["jpeg", "png"])
def test_a_payload_cut_anywhere_is_refused(codec):
    format, payload = encode_compressed(np.random.default_rng(2).integers(0, 256, (24, 24, 3), np.uint8), codec)
    for length in range(0, len(payload) - 16, 23):
        with pytest.raises(FrameError, match=f"{length} bytes"):
            decode_compressed(SimpleNamespace(format=format, data=payload[:length]))


def test_a_huge_png_is_refused_from_its_header():
    payload = bytearray(encode_compressed(flat(ORANGE), "png")[1])
    payload[16:24] = struct.pack(">II", 30000, 30000)
    payload[29:33] = struct.pack(">I", zlib.crc32(payload[12:29]))
    with pytest.raises(FrameError, match="30000x30000"):
        decode_compressed(SimpleNamespace(format="png", data=payload))


@pytest.mark.parametrize("format", ["16UC1; compressedDepth png", "32FC1; compressedDepth", "16UC1; png compressed "])
def test_compressed_depth_is_refused(format):
    assert is_depth_format(format)
    with pytest.raises(FrameError, match="depth image"):
        decode_compressed(compressed(format, flat((9,))))


def test_cameras_are_told_from_depth():
    assert is_camera_encoding("8UC3") and is_camera_encoding("bayer_grbg16")
    assert not is_camera_encoding("16UC1") and not is_depth_format("mono16; png compressed ")


@pytest.mark.parametrize(("codec", "tolerance"), [("jpeg", 2), ("png", 0)])
def test_what_is_written_reads_as_bgr(codec, tolerance):
    format, payload = encode_compressed(flat(ORANGE), codec)
    assert format == f"rgb8; {codec} compressed bgr8"
    assert_colour(cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_COLOR), ORANGE[::-1], tolerance)


def test_an_unknown_codec_is_refused():
    with pytest.raises(RestoreError, match="use jpeg or png"):
        encode_compressed(flat(ORANGE), "webp")


def widened(samples, bits):
    return np.rint(np.asarray(samples) / 255 * (2**bits - 1)).astype("<u2")


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_any_sensor_depth_gives_the_8_bit_picture_and_is_said_once(bits):
    opaque = np.dstack([widened(flat(ORANGE), bits), np.full((6, 8), 65535, "<u2")])
    for decode, message in [
        (decode_image, image("bayer_rggb16", 8, 6, widened(mosaic("rggb", ORANGE), bits))),
        (decode_image, image("rgba16", 8, 6, opaque, padding=2)),
        (decode_compressed, compressed("bgr16; png compressed bgr16", widened(flat(ORANGE[::-1]), bits))),
    ]:
        said = []
        quirks = Quirks(said.append)
        for _ in range(3):
            assert_colour(decode(message, quirks), ORANGE)
        assert [f"hold {bits} bits" in sentence for sentence in said] == [True] * (bits < 16)


def test_the_depth_rises_with_the_brightest_sample_and_never_falls():
    said = []
    quirks = Quirks(said.append)
    levels = [0, 4095, 800, 4095, 40000, 4095]
    shown = [decode_image(image("mono16", 8, 6, np.full((6, 8), level, "<u2")), quirks)[0, 0, 0] for level in levels]
    assert shown == [0, 255, 50, 255, 156, 16]
    assert len(said) == 2 and "12 bits" in said[0] and "all 16 bits" in said[1]


def test_a_dark_picture_widened_from_8_bits_stays_dark():
    assert_colour(decode_image(image("rgb16", 8, 6, widened(flat((3, 9, 14)), 16)), Quirks()), (3, 9, 14))


@pytest.mark.parametrize(("encoding", "rows", "step"), [("bgr8", 6, 24), ("nv12", 9, 8), ("yuyv", 6, 16)])
def test_a_buffer_with_bytes_to_spare_is_reported_once_with_the_numbers(encoding, rows, step):
    said = []
    quirks = Quirks(said.append, Colours("bt601"))
    decode_image(image(encoding, 8, 6, np.zeros((rows, step), np.uint8)), quirks)
    assert not said
    for extra in (1, 2):
        decode_image(image(encoding, 8, 6, np.zeros((rows + extra, step), np.uint8)), quirks)
    assert len(said) == 1 and f"needs {rows * step} bytes but has {(rows + 1) * step}" in said[0]


@pytest.mark.parametrize(
    ("format", "stored"), [("bgr8; tiff compressed ", -1), ("rgb8; tiff compressed ", 1), ("tiff", -1)]
)
def test_a_tiff_is_in_the_cameras_own_order(format, stored):
    assert_colour(decode_compressed(compressed(format, flat(ORANGE[::stored]), ".tiff")), ORANGE)


def test_a_floating_point_tiff_is_refused():
    with pytest.raises(FrameError, match="float32"):
        decode_compressed(compressed("tiff", np.ones((6, 8), np.float32), ".tiff"))
