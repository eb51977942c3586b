"""The panel's picture: small, made only when a browser asks, and never on a thread that the video needs."""

import math

import cv2
import numpy as np

from uw_restore_tools.relay.output import Pair
from uw_restore_tools.relay.pictures import resized

_WIDEST, _QUALITY = 800, 80


def preview_jpeg(pair: Pair, split: float) -> bytes:
    """Raw to the left of ``split``, from 0 to 1, and restored to its right. The page stretches it to its true shape."""
    height, width = pair.raw.shape[:2]
    step = math.ceil(width / _WIDEST)
    width, height = (2 * max(side // step // 2, 1) for side in (width, height))
    # Picking pixels is the cheapest way, and leaves the noise that `denoise` is judged by.
    raw, restored = (resized(each, width, height, cv2.INTER_NEAREST) for each in (pair.raw, pair.restored))
    edge = round(split * width)
    bgr = cv2.cvtColor(np.concatenate([raw[:, :edge], restored[:, edge:]], axis=1), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()
