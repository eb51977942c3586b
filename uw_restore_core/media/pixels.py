"""ROS image messages to RGB arrays and back, for the node and the bag tool alike.

Messages are read by field name, so rclpy's and rosbags' both fit and ROS need not be installed.
"""

import io
import re
import struct
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import check_size
from uw_restore_core.media.packets import format_of
from uw_restore_core.media.quirks import AS_TAGGED, LUMA_SHARES, Colours, Quirks
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_core.planes import BT601, Pixels, Planes, decoding


class FrameError(RestoreError):
    """One message cannot be decoded; the next may be fine."""


# OpenCV names a mosaic by its second row, so ROS's rggb is OpenCV's BG.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
_CHANNELS_AND_CONVERSION: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER.items()},
}
_INTERLEAVED = {f"{layout}{bits}": (layout, bits) for layout in _CHANNELS_AND_CONVERSION for bits in (8, 16)}
_UNLABELLED = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8"}
_YUV_422 = {
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
}
_YUV_420 = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_CAMERA_ENCODINGS = {*_INTERLEAVED, *_UNLABELLED, *_YUV_422, *_YUV_420, "nv24"}
_DEPTH_ENCODINGS = {"16uc1", "32fc1", "64fc1"}
_SUPPORTED = (
    "rgb, bgr, rgba, bgra, mono and bayer_{rggb,bggr,gbrg,grbg} in 8 or 16 bits, "
    "yuv422 (uyvy), yuv422_yuy2 (yuyv), nv12, nv21, nv24, 8UC1, 8UC3 and 8UC4"
)

_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_PNG_START, _TIFF_STARTS = b"\x89PNG", (b"II*\0", b"MM\0*")


def is_camera_encoding(encoding: str) -> bool:
    """Whether `decode_image` reads this `Image.encoding`."""
    return encoding.strip().lower() in _CAMERA_ENCODINGS


def is_depth_format(format: str) -> bool:
    """Whether this `CompressedImage.format` describes distances rather than a picture."""
    return any(word == "compresseddepth" or word in _DEPTH_ENCODINGS for word in _words(format))


def decode_message(message: Any, quirks: Quirks | None = None) -> np.ndarray:
    """Decode any message that holds a whole picture. Only an `Image` has a step."""
    return decode_image(message, quirks) if hasattr(message, "step") else decode_compressed(message, quirks)


def decode_pixels(message: Any, quirks: Quirks) -> Pixels:
    """As ``decode_message``, but NV12 and NV21 in their usual colours stay planes."""
    encoding = message.encoding.strip().lower() if hasattr(message, "step") else ""
    if encoding not in _YUV_420 or not quirks.colours.are_usual or holds_picture_file(message):
        return decode_message(message, quirks)
    width, height = int(message.width), int(message.height)
    _check_size(width, height)
    _check_even(message, width, height)
    quirks.mention_untagged(f"{encoding} frame")
    rows = _rows(message, height * 3 // 2, width, quirks)
    chroma = rows[height:].reshape(height // 2, -1, 2)
    cb, cr = (np.ascontiguousarray(chroma[..., index]) for index in ((0, 1) if encoding == "nv12" else (1, 0)))
    return Planes(rows[:height], cb, cr)


def holds_picture_file(message: Any) -> bool:
    """Whether the data is a JPEG or a PNG, whatever its label. Raw pixels may begin as one does, but not go on so."""
    if bytes(message.data[:4]).startswith((_JPEG_START + b"\xff", _PNG_START)):
        with suppress(FrameError):
            return bool(_size_in_header(bytes(message.data), ""))
    return False


def decode_image(message: Any, quirks: Quirks | None = None) -> np.ndarray:
    """Decode a `sensor_msgs/Image` to HxWx3 uint8 RGB, or raise `FrameError`.

    Without the camera's `quirks`, 16-bit samples are taken to span 0 to 65535. Unpadded `rgb8` is returned as a view
    of the message, not a copy.
    """
    encoding = message.encoding.strip().lower()
    if encoding not in _DEPTH_ENCODINGS and holds_picture_file(message):  # as from usb_cam's raw_mjpeg mode
        if quirks:
            quirks.mention("file", f"Frames labelled {message.encoding!r} hold JPEG or PNG, and are decoded as that.")
        return decode_compressed(message, quirks)
    if encoding in _DEPTH_ENCODINGS:
        raise FrameError(f"Encoding {message.encoding!r} is a depth image; use the camera's colour topic.")
    if encoding not in _CAMERA_ENCODINGS:
        raise FrameError(f"Encoding {message.encoding!r} is not supported; set the camera to one of {_SUPPORTED}.")
    width, height = int(message.width), int(message.height)
    _check_size(width, height)

    if encoding in (*_YUV_422, *_YUV_420, "nv24"):
        return _decode_yuv(message, encoding, width, height, quirks)
    if encoding in ("8uc3", "8uc4") and quirks:
        quirks.mention(
            "order", f"Encoding {encoding.upper()} gives no channel order; assuming BGR. Label it bgr8 or rgb8."
        )

    layout, bits = _INTERLEAVED[_UNLABELLED.get(encoding, encoding)]
    channels, _ = _CHANNELS_AND_CONVERSION[layout]
    samples = _rows(message, height, width * channels * bits // 8, quirks)
    if bits == 16:
        samples = samples.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16, copy=False)
    return _to_rgb8(samples.reshape(height, width, channels), layout, quirks)


def decode_compressed(message: Any, quirks: Quirks | None = None) -> np.ndarray:
    """Decode a JPEG, PNG or TIFF `sensor_msgs/CompressedImage` to HxWx3 uint8 RGB, or raise `FrameError`."""
    format = format_of(message)
    if is_depth_format(format):
        raise FrameError(f"Format {format!r} is a depth image; use the camera's colour topic.")
    payload = bytes(message.data)
    _check_size(*_size_in_header(payload, format))
    # Some OpenCV versions fill in the missing part of a JPEG that was cut short, and report nothing.
    if payload.startswith(_JPEG_START) and payload.rfind(_JPEG_END) < payload.rfind(_JPEG_SCAN):
        raise _corrupt(payload, format)
    # IMREAD_UNCHANGED also ignores an EXIF rotation, which would no longer match the CameraInfo.
    try:
        samples = cv2.imdecode(np.frombuffer(payload, np.uint8), cv2.IMREAD_UNCHANGED)
    except cv2.error:
        samples = None
    if samples is None:
        raise _corrupt(payload, format)
    if samples.dtype not in (np.uint8, np.uint16):
        raise FrameError(f"A frame of format {format!r} holds {samples.dtype} samples; publish 8 or 16 bits.")

    # In "rgb8; jpeg compressed bgr8" the first word is the camera's encoding and the last the payload's order.
    words = _words(format) or [""]
    if samples.ndim == 2:
        return one_channel_to_rgb(samples, words[0], quirks)
    # image_transport converts for JPEG and PNG, but stores a TIFF in the camera's own order.
    stored_as = words[0] if words[-2:] == ["tiff", "compressed"] else words[-1]
    order = "rgb" if "compressed" in words and stored_as.startswith("rgb") else "bgr"
    return _to_rgb8(samples, order + "a" if samples.shape[2] == 4 else order, quirks)


def one_channel_to_rgb(samples: np.ndarray, encoding: str, quirks: Quirks | None = None) -> np.ndarray:
    """A mosaic if the encoding names one, else grey."""
    layout, _ = _INTERLEAVED.get(encoding, ("mono", 8))
    return _to_rgb8(samples, layout if layout in _BAYER else "mono", quirks)


def yuv_to_rgb(yuv: np.ndarray, colours: Colours) -> np.ndarray:
    """For HxWx3 uint8. What ``colours`` leaves open is BT.601 and limited range."""
    return cv2.transform(yuv, decoding(LUMA_SHARES.get(colours.matrix, BT601), colours.range == "full"))


def encode_compressed(rgb: np.ndarray, codec: str = "jpeg", quality: int = 95) -> tuple[str, bytes]:
    """Return a `CompressedImage`'s format and data as image_transport writes them. `quality` is JPEG's alone."""
    if codec not in ("jpeg", "png"):
        raise RestoreError(f"Codec {codec!r} is not supported; use jpeg or png.")
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if codec == "jpeg" else []
    encoded, payload = cv2.imencode(f".{codec}", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)
    if not encoded:
        raise FrameError(f"A {rgb.shape[1]}x{rgb.shape[0]} frame cannot be stored as {codec}; use the raw image.")
    return f"rgb8; {codec} compressed bgr8", payload.tobytes()


def _words(format: str) -> list[str]:
    return re.findall(r"\w+", format.lower())


def _check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise FrameError(f"The frame is empty ({width}x{height}); check the camera driver.")
    try:
        check_size(width, height)
    except RestoreError as error:
        raise FrameError(str(error)) from None


def _check_even(message: Any, *lengths: int) -> None:
    if any(length % 2 for length in lengths):
        raise FrameError(
            f"A {message.width}x{message.height} {message.encoding} frame cannot exist, as its pixels share colour "
            "in pairs; set the camera to an even size."
        )


def _rows(message: Any, count: int, row_bytes: int, quirks: Quirks | None) -> np.ndarray:
    """The first `row_bytes` of each row. Padding is cut in bytes because `step` need not be whole pixels."""
    step, data = int(message.step), np.frombuffer(message.data, np.uint8)
    frame = f"A {message.width}x{message.height} {message.encoding} frame"
    if step < row_bytes:
        raise FrameError(f"{frame} needs a step of at least {row_bytes} but has {step}; fix the camera driver.")
    if data.size < step * count:
        raise FrameError(f"{frame} needs {step * count} bytes but has {data.size}; fix the camera driver.")
    if data.size > step * count and quirks:
        quirks.mention(
            "spare bytes",
            f"{frame} with a step of {step} needs {step * count} bytes but has {data.size}. The rest is ignored; "
            "if the picture is sheared, the camera driver gives the wrong step.",
        )
    return np.ascontiguousarray(data[: step * count].reshape(count, step)[:, :row_bytes])


def _to_rgb8(samples: np.ndarray, layout: str, quirks: Quirks | None) -> np.ndarray:
    if layout in _BAYER and min(samples.shape[:2]) < 3:
        raise FrameError(f"A {samples.shape[1]}x{samples.shape[0]} mosaic is too small; it must be at least 3x3.")
    if samples.shape[:2] == (1, 1):  # OpenCV 4.5 mistakes a lone pixel for a scalar.
        return _to_rgb8(samples.repeat(2, axis=0), layout, quirks)[:1]
    _, conversion = _CHANNELS_AND_CONVERSION[layout]
    rgb = samples if conversion is None else cv2.cvtColor(samples, conversion)
    if rgb.dtype == np.uint8 or quirks is None:
        return to_8_bits(rgb)
    return to_8_bits(rgb, quirks.depth_of(rgb if layout.endswith("a") else samples))  # Alpha says nothing of depth.


def _decode_yuv(message: Any, encoding: str, width: int, height: int, quirks: Quirks | None) -> np.ndarray:
    """OpenCV's own conversions are the fastest, but know only BT.601 in limited range, and no NV24."""
    colours = quirks.colours if quirks else AS_TAGGED
    if quirks:
        quirks.mention_untagged(f"{encoding} frame")
    if encoding in _YUV_422:
        _check_even(message, width)
        pairs = _rows(message, height, 2 * width, quirks).reshape(height, width, 2)
        if colours.are_usual:
            return cv2.cvtColor(pairs, _YUV_422[encoding])
        luma_at = int(_YUV_422[encoding] == cv2.COLOR_YUV2RGB_UYVY)
        luma, chroma = pairs[..., luma_at], pairs[..., 1 - luma_at].reshape(height, -1, 2).repeat(2, axis=1)
    elif encoding in _YUV_420:
        _check_even(message, width, height)
        planes = _rows(message, height * 3 // 2, width, quirks)
        if colours.are_usual:
            return cv2.cvtColor(planes, _YUV_420[encoding])
        luma, chroma = planes[:height], planes[height:].reshape(height // 2, -1, 2).repeat(2, axis=1).repeat(2, axis=0)
        chroma = chroma[..., ::-1] if encoding == "nv21" else chroma
    else:
        luma = _rows(message, 3 * height, width, quirks)[:height]
        planes = _rows(message, 3 * height, int(message.step), quirks)
        chroma = planes[height:].reshape(height, -1)[:, : 2 * width].reshape(height, width, 2)
    return yuv_to_rgb(np.dstack([luma, chroma]), colours)


def _size_in_header(payload: bytes, format: str) -> tuple[int, int]:
    """Width and height from the header alone, so that a huge frame is refused before it is allocated."""
    from PIL import JpegImagePlugin, PngImagePlugin, TiffImagePlugin

    is_jpeg = payload.startswith(_JPEG_START)
    is_tiff = payload.startswith(_TIFF_STARTS)
    if not (is_jpeg or is_tiff or payload.startswith(_PNG_START)):
        raise FrameError(
            f"A frame of format {format!r} ({len(payload)} bytes) is neither JPEG nor PNG nor TIFF; "
            "publish one of those, or use the raw image topic."
        )
    header_reader = JpegImagePlugin.JpegImageFile if is_jpeg else PngImagePlugin.PngImageFile
    try:
        return (TiffImagePlugin.TiffImageFile if is_tiff else header_reader)(io.BytesIO(payload)).size
    except (SyntaxError, OSError, ValueError, OverflowError, struct.error):
        raise _corrupt(payload, format) from None


def _corrupt(payload: bytes, format: str) -> FrameError:
    return FrameError(
        f"A frame of format {format!r} ({len(payload)} bytes) is corrupt or cut short; check the camera and its link."
    )
