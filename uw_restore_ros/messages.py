"""Arrays to rclpy messages, without cv_bridge.

Pixels never go through the `data` setter: Humble's would check every byte in Python.
"""

import importlib
from typing import Any

import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage, Image

from uw_restore_core.media.pixels import encode_compressed
from uw_restore_core.planes import Pixels, Planes, has_usual_colours


def as_rgb(pixels: Pixels) -> np.ndarray:
    if not isinstance(pixels, Planes):
        return pixels
    if has_usual_colours(pixels):
        return cv2.cvtColor(pixels.i420(), cv2.COLOR_YUV2RGB_I420)
    from uw_restore_core.media.pictures import planes_to_rgb  # Only video gives such planes, and it has PyAV.

    return planes_to_rgb(pixels)


def image_message(rgb: np.ndarray, header: Any) -> Image:
    """A message for publishing, whose `data` is a view of the array and not a copy. An HxW array is `mono8`."""
    height, width = rgb.shape[:2]
    encoding, channels = ("mono8", 1) if rgb.ndim == 2 else ("rgb8", 3)
    message = Image(header=header, height=height, width=width, encoding=encoding, step=channels * width)
    # The setter would copy. From Humble on, rclpy reads any buffer that it finds in the slot behind it.
    message._data = np.ascontiguousarray(rgb).data.cast("B")
    return message


def compressed_message(rgb: np.ndarray, header: Any, quality: int = 95) -> CompressedImage:
    format, payload = encode_compressed(rgb, "jpeg", quality)
    message = CompressedImage(header=header, format=format)
    message.data.frombytes(payload)
    return message


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def import_message(name: str) -> type | None:
    """None where the package is not installed; only the video types' packages may be absent."""
    package, _, kind = name.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), kind, None)
    except ImportError:
        return None
