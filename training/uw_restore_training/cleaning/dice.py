"""The size of a clip, and the random draws that its synthesis is written in."""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array

SIDE, FRAMES = 192, 16
TIMES = np.arange(FRAMES, dtype=np.float32) - FRAMES / 2


class Dice(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def heading(self) -> Array:
        angle = self.uniform(0, 2 * math.pi)
        return np.array([math.cos(angle), math.sin(angle)], np.float32)

    def noise(self, *shape: int) -> Array:
        return self.standard_normal(shape, np.float32)

    def colour(self, low: float, high: float) -> Array:
        return self.uniform(low, high, 3).astype(np.float32)

    def field(self, cells: int, side: int = SIDE, channels: int = 1) -> Array:
        """side x side x channels of smooth noise, with so many bumps to a side."""
        smooth = cv2.resize(self.noise(cells, cells, channels), (side, side), interpolation=cv2.INTER_CUBIC)
        return smooth.reshape(side, side, channels)


def blurred(picture: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(picture, (0, 0), sigma).reshape(picture.shape)


def blurred_clip(clip: Array, sigma: float) -> Array:
    return np.stack([blurred(frame, sigma) for frame in clip]) if sigma > 0.25 else clip


def sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)


def mixed(below: Array, above: Array | float, share: Array | float) -> Array:
    return below + (above - below) * share
