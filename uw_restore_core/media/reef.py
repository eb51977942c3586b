"""A rendered sea floor, so that the demo, the benchmarks and the tests need no data."""

import functools

import cv2
import numpy as np

from uw_restore_core.frames import Array

_ATTENUATION = np.array([0.42, 0.16, 0.15], np.float32)
"""Per metre, for red, green and blue."""
_WATER = np.array([0.05, 0.43, 0.52], np.float32)
_WORLD_WIDTH, _WORLD_HEIGHT = 1920, 720
_CORALS = [
    (0.9, 0.35, 0.25),
    (0.95, 0.75, 0.25),
    (0.65, 0.35, 0.7),
    (0.35, 0.55, 0.25),
    (0.3, 0.25, 0.2),
    (0.9, 0.6, 0.55),
]


def render_scene(width: int, height: int, seed: int = 0, time: float = 0.0) -> Array:
    """A reef through several metres of water, HxWx3 uint8 RGB. The camera sways with ``time``, in seconds."""
    view_width = _WORLD_WIDTH * 2 // 3
    left = round((_WORLD_WIDTH - view_width) * (1 + np.sin(time / 3)) / 2)
    return cv2.resize(_render_world(seed)[:, left : left + view_width], (width, height), interpolation=cv2.INTER_LINEAR)


@functools.lru_cache(maxsize=4)
def _render_world(seed: int) -> Array:
    random = np.random.default_rng(seed)
    size = (_WORLD_WIDTH, _WORLD_HEIGHT)

    def noise(cell: int) -> Array:
        cells = random.standard_normal((_WORLD_HEIGHT // cell, _WORLD_WIDTH // cell), np.float32)
        return cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC)

    def distance(row: Array) -> Array:
        return 2.0 + 7.0 * (1 - row / _WORLD_HEIGHT) ** 2

    colour = np.full((_WORLD_HEIGHT, _WORLD_WIDTH, 3), (0.8, 0.74, 0.6), np.float32)
    metres = np.repeat(distance(np.arange(_WORLD_HEIGHT, dtype=np.float32))[:, None], _WORLD_WIDTH, axis=1)
    for row in np.sort(random.uniform(60, _WORLD_HEIGHT, 70)):
        column, away = random.uniform(0, _WORLD_WIDTH), float(distance(row))
        reach, tint = random.uniform(90, 220) / away, np.array(_CORALS[random.integers(len(_CORALS))])
        shadow = (round(1.5 * reach), round(0.4 * reach))
        cv2.ellipse(colour, (round(column), round(row)), shadow, 0, 0, 360, (0.2, 0.18, 0.15), -1)
        for height in np.sort(random.uniform(0, 1, 60)):
            centre = (
                round(column + random.uniform(-1.2, 1.2) * reach * (1 - height**2) ** 0.5),
                round(row - height * reach),
            )
            radius = round(reach * random.uniform(0.1, 0.22))
            cv2.circle(colour, centre, radius, (tint * (0.15 + 0.6 * height + random.uniform(0, 0.35))).tolist(), -1)
            cv2.circle(metres, centre, radius, (away,), -1)
    colour *= (1 + 0.07 * noise(60) + 0.06 * noise(12) + 0.06 * noise(3))[..., None]
    transmission = np.exp(-metres[..., None] * _ATTENUATION)
    seen = cv2.GaussianBlur(colour * transmission + _WATER * (1 - transmission), (3, 3), 0.7)
    return (np.clip(seen, 0, 1) * 255).round().astype(np.uint8)
