"""The panel's picture: small, made only when a browser asks, and never on a thread that the video needs."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_tools.relay.output import Pair

_WIDEST, _QUALITY = 800, 80


def preview_jpeg(pair: Pair, split: float) -> bytes:
    """Raw to the left of ``split``, from 0 to 1, and restored to its right. The page stretches it to its true shape."""
    height, width = pair.raw.shape[:2]
    step = min(math.ceil(width / _WIDEST), height)
    edge = round(split * (width // step)) * step
    parts = [_shrunk(part, step) for part in (pair.raw[:, :edge], pair.restored[:, edge:]) if part.shape[1] >= step]
    bgr = cv2.cvtColor(np.concatenate(parts, axis=1), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def _shrunk(rgb: Array, step: int) -> Array:
    # Picking pixels is the cheapest way, and leaves the noise that `denoise` is judged by.
    return cv2.resize(rgb, (rgb.shape[1] // step, rgb.shape[0] // step), interpolation=cv2.INTER_NEAREST)
