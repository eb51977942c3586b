"""Whether a border is really blank. A dark scene beside a lit wall also ends in a step, but has texture or colour."""

import functools

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import brightest
from uw_restore_core.picture.outline import RIM, Borders

# In 8-bit levels. Video that was left in its limited range has its black at 16, and analogue video a little higher.
BRIGHTEST_BLACK = 26
_MOST_TINT, _MOST_TEXTURE, _CEILING_MARGIN = 7.0, 0.8, 4
_CEILING_DEVIATIONS = 7
_PATCHES = 96
# Four pixels in different rows and columns: a - b - c + d cancels any slope, and keeps the noise.
_DOWN, _ACROSS, _TO_NOISE = np.array([0, 1, 2, 3]), np.array([0, 2, 1, 3]), np.array([1, -1, -1, 1], np.float32) / 2
_TO_MEAN = np.full(4, 0.25, np.float32)
# The scene has crossed a bar's edge where the last pixel inside has this share of the light outside.
_CROSSED, _MOST_CROSSED = 0.7, 0.2
_BEYOND_DOME = 1.06
_PARTS = Borders._fields[:5]


def blank_parts(rgb: Array, borders: Borders, slack: float = 1.0) -> Borders:
    """Those of the borders that are blank in this frame, with the ceiling of their noise. It reads a few pixels."""
    names, rows, columns = _samples(borders, *rgb.shape[:2])
    if not names:
        return Borders()
    pixels = np.multiply(rgb[rows, columns], np.float32(255 / np.iinfo(rgb.dtype).max), dtype=np.float32)
    light = brightest(pixels)
    patches = light[:, : 4 * _PATCHES].reshape(-1, _PATCHES, 4)
    inside, outside = light[:, 4 * _PATCHES : 5 * _PATCHES], light[:, 5 * _PATCHES :]
    # Only the darker patches are judged, since a border may hold text.
    levels, noises = np.sort(patches @ _TO_MEAN), np.sort(np.abs(patches @ _TO_NOISE))
    kept: dict[str, object] = {}
    highest = 0
    for part, name in enumerate(names):
        low, black = (float(levels[part, _PATCHES * rank // 100]) for rank in (15, 60))
        noise = cv2.mean(noises[part, : _PATCHES * 3 // 4])[0] / 0.515
        ceiling = round(black + _CEILING_DEVIATIONS * noise + _CEILING_MARGIN)
        colour = cv2.mean(pixels[part, :, None], (light[part] <= ceiling).view(np.uint8)[:, None])[:3]
        crossed = np.count_nonzero(inside[part] > np.maximum(ceiling, _CROSSED * outside[part]))
        rings = name != "dome" and getattr(borders, name) < RIM
        flat = (black - low) / 1.29 <= slack * (_MOST_TEXTURE + 0.75 * noise)  # Those ranks are 1.29 deviations apart.
        plain = rings or (flat and max(colour) - min(colour) <= slack * _MOST_TINT)
        if plain and black <= BRIGHTEST_BLACK + 4 * slack and crossed <= _MOST_CROSSED * _PATCHES:
            kept[name], highest = getattr(borders, name), max(highest, ceiling)
    return Borders(**kept, ceiling=highest)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=8)
def _samples(borders: Borders, height: int, width: int) -> tuple[list[str], Array, Array]:
    """For each part, the rows and columns of its patches, then of pixels just inside its edge, then just outside."""
    along = (np.arange(_PATCHES) + 0.5) / _PATCHES
    inwards = np.arange(_PATCHES) * 0.618 % 1
    names, points = [name for name in _PARTS if getattr(borders, name)], []
    for name in names:
        if name == "dome":
            points.append(_dome_samples(borders, height, width))
            continue
        depth, upright = getattr(borders, name), name in ("left", "right")
        length, breadth = (height, width) if upright else (width, height)
        position = (along * (length - 3)).astype(np.intp)
        patch = (inwards * max(depth - RIM - 3, 0)).astype(np.intp)
        deep = np.r_[np.minimum(patch[:, None] + _DOWN, depth - 1).ravel(), np.repeat([depth - 1, depth + 3], _PATCHES)]
        deep = breadth - 1 - deep if name in ("bottom", "right") else deep
        position = np.r_[(position[:, None] + _ACROSS).ravel(), position, position]
        points.append((position, deep) if upright else (deep, position))
    return names, np.array([rows for rows, _ in points]), np.array([columns for _, columns in points])


def _dome_samples(borders: Borders, height: int, width: int) -> tuple[Array, Array]:
    """Its edge is soft, so the patches stand in for the pixels on either side of it."""
    assert borders.dome is not None
    y = np.linspace(borders.top, height - borders.bottom - 4, 48).astype(np.intp).repeat(48)
    x = np.tile(np.linspace(borders.left, width - borders.right - 4, 48).astype(np.intp), 48)
    reach = borders.dome.reach(x + 2, y + 2)
    beyond = np.flatnonzero(reach >= min(_BEYOND_DOME, (1 + reach.max()) / 2, reach.max()))
    chosen = beyond[np.arange(_PATCHES) * len(beyond) // _PATCHES]
    y, x = y[chosen], x[chosen]
    return np.r_[(y[:, None] + _DOWN).ravel(), y, y], np.r_[(x[:, None] + _ACROSS).ravel(), x, x]
