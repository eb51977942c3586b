"""What counts as a frame, and how one is shrunk for the network."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uw_restore_core.errors import RestoreError

MAX_PIXELS = 100_000_000

Array = NDArray[Any]


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise RestoreError(f"The image is empty ({width}x{height}). Pass at least one pixel.")
    if width * height > MAX_PIXELS:
        raise RestoreError(
            f"The image is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down first."
        )


def check_frame(rgb: Array) -> Array:
    """Return the frame as a contiguous array, refusing an oversized one before anything is copied."""
    if not isinstance(rgb, np.ndarray):
        raise RestoreError(f"The frame is a {type(rgb).__name__}. Pass an HxWx3 uint8 RGB NumPy array.")
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype not in (np.uint8, np.uint16):
        raise RestoreError(f"The frame is {rgb.dtype} with shape {rgb.shape}. Convert it to HxWx3 uint8 RGB.")
    check_size(rgb.shape[1], rgb.shape[0])
    return np.ascontiguousarray(rgb)


def shrink(rgb: Array, size: int) -> Array:
    """The network's view of a frame: ``size`` x ``size`` x 3, float32 in 0..1.

    Sixteen taps a pixel, whatever the frame's size. A true area average reads the whole frame, and costs more than
    the network.
    """
    if rgb.shape == (1, 1, 3):  # OpenCV 4.5 takes a single pixel for a column of three numbers.
        rgb = rgb.repeat(2, axis=0)
    taps = cv2.resize(rgb, (2 * size, 2 * size), interpolation=cv2.INTER_LINEAR)
    thumbnail = cv2.resize(taps, (size, size), interpolation=cv2.INTER_AREA)
    return np.multiply(thumbnail, np.float32(1 / np.iinfo(rgb.dtype).max), dtype=np.float32)
