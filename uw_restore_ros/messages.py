"""Arrays to rclpy messages, without cv_bridge.

Pixels never go through the `data` setter: Humble's would check every byte in Python.
"""

from typing import Any

import numpy as np
from sensor_msgs.msg import CompressedImage, Image

from uw_restore_core.media.pixels import encode_compressed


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
