"""Even out the light and lift faint detail, as far as the frame's noise allows, by changing the small correction."""

import functools

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.cells import LEVEL, NEIGHBOURHOOD, in_each_channel, luminance, tint, to_cells
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels

_NOISE_GRID = 20
# At full clarity, each neighbourhood's light goes this share of the way to the wanted one.
_EVENING, _WANTED_LIGHT = 0.75, 0.47
_WANTED_CONTRAST, _MOST_LIFT = 0.2, 8.0
_ALLOWED_NOISE, _ROUNDING_NOISE = 12 * LEVEL, 0.5 * LEVEL
_COLOUR_EXPONENT = 0.3


def sample_noise(rgb: Pixels) -> Array:
    """A square grid of RGB samples of what changes from pixel to pixel but not along a line, in 0..1."""
    corners = rgb[_noise_taps(*rgb.shape[:2])].astype(np.float32)
    return (corners[0] - corners[1] - corners[2] + corners[3]) * np.float32(0.5 / np.iinfo(rgb.dtype).max)


@functools.lru_cache(maxsize=8)
def _noise_taps(height: int, width: int) -> tuple[Array, Array]:
    gap = 2 if min(height, width) > 2 else 0  # Neighbours share their noise after demosaicing.
    steps = (np.arange(_NOISE_GRID) + 0.5) / _NOISE_GRID
    rows, columns = ((steps * (side - gap)).astype(np.intp) for side in (height, width))
    down, across = gap * np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[..., None, None]
    return rows[:, None] + down, columns + across


def restored_noise(samples: Array, correction: Correction, left: float = 1.0) -> float:
    """The deviation in brightness of the noise that is ``left``, once restored. Rounding counts as noise too."""
    slope = correction.slope().mean(axis=0)
    return float(np.hypot(left * _deviation(samples @ slope), _ROUNDING_NOISE * np.linalg.norm(slope) * 3**0.5))


def noise_left(raw: Array, restored: Array, correction: Correction) -> float:
    """From samples of both frames, the share of the noise that the cleaner left."""
    uncleaned = raw @ correction.matrix[:, :3].T * cv2.resize(correction.gain, raw.shape[:2])
    return min(_deviation(restored.mean(axis=2)) / max(_deviation(uncleaned.mean(axis=2)), 1e-6), 1.0)


def _deviation(samples: Array) -> float:
    # The mean of the smaller three quarters leaves out edges, and does not jump by whole levels as a median does.
    kept = samples.size * 3 // 4
    return float(np.partition(np.abs(samples), kept, axis=None)[:kept].mean()) / 0.515


def clarify(thumbnail: Array, correction: Correction, clarity: float, noise: float) -> Correction:
    small = to_cells(thumbnail)
    picture = correction.unclipped(small)
    colour = _blur(picture)
    light = luminance(colour)

    # Detail finer than a cell is known from the thumbnail.
    fine = cv2.transform(thumbnail, correction.slope().mean(axis=0, keepdims=True))
    within_cells = to_cells(fine * fine) - to_cells(fine) ** 2
    contrast = np.sqrt(_blur((luminance(picture) - light) ** 2 + np.abs(within_cells)) + 1e-8)

    # Where no light comes back there is nothing to reveal, and black water stays black.
    raw = luminance(_blur(small)) ** 2
    lit = raw / (raw + (0.2 * raw.mean() ** 0.5 + 2 * LEVEL) ** 2)

    most = min(max(_ALLOWED_NOISE / (noise + 1e-6), 1), _MOST_LIFT)
    lift = np.clip(_WANTED_CONTRAST / contrast, 1, None)
    lift = (lift**-3 + np.float32(most**-3)) ** (-1 / 3)
    lift = np.maximum(lift, 1) ** (clarity * lit)
    # High contrast means an object, not a lamp. Evening that out would grey it, and draw a halo round it.
    evening = _EVENING * clarity * lit / (1 + (contrast / _WANTED_CONTRAST) ** 4)
    wanted_light = light + evening * (_WANTED_LIGHT - light)

    # Colour noise and a codec's blocks would become blotches, so colour is lifted far less than brightness.
    paler = (
        correction.desaturated(float(lift.mean()) ** (_COLOUR_EXPONENT - 1))
        if cv2.norm(tint(small), cv2.NORM_INF) > LEVEL / 100
        else correction
    )
    wanted = colour + in_each_channel(wanted_light - light)
    scale = in_each_channel(lift)
    return paler.followed_by(scale, wanted - scale * _blur(paler.unclipped(small)))


def _blur(cells: Array) -> Array:
    return cv2.GaussianBlur(cells, (0, 0), NEIGHBOURHOOD, borderType=cv2.BORDER_REFLECT)
