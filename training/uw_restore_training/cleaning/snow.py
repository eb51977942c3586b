"""Marine snow: layers of drifting flakes, and the cloud of silt that a thruster raises."""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_training.cleaning.dice import FRAMES, SIDE, TIMES, Dice, blurred_clip, mixed
from uw_restore_training.cleaning.themes import Theme

_REACH = 20
_CANVAS = SIDE + 2 * _REACH
_SPAN = 2 * SIDE
# The least and greatest radius of each layer, and its share of the flakes.
_LAYERS = ((0.4, 0.9, 1.0), (0.7, 1.6, 0.8), (1.2, 2.8, 0.45), (2.2, 5, 0.2), (3.5, 8, 0.07))
_LINE = np.arange(-_REACH, _REACH + 1, dtype=np.float32)
_OFFSETS = np.stack(np.meshgrid(_LINE, _LINE), -1)


def snow(dice: Dice, theme: Theme) -> Array:
    """The levels that it adds, as frames x side x side x 1."""
    dense, near_lamp = dice.chance(theme.dense), theme.near_lamp
    drift = dice.heading() * (dice.log_uniform(1.5, 8 if theme.in_step else 25) if dense else dice.log_uniform(0.3, 14))
    disorder = dice.uniform(0.1, 0.6) if theme.in_step else 1
    crowd = dice.log_uniform(1000, 5000 if near_lamp else 9000) / disorder**0.5 if dense else dice.log_uniform(20, 3000)
    interlaced, total = dice.chance(0.25), np.zeros((FRAMES, SIDE, SIDE), np.float32)
    for least, greatest, share in _LAYERS:
        if dice.chance(0.85):
            radius = dice.log_uniform(least, greatest)
            velocity = drift * radius**0.5 * dice.uniform(0.5, 1.5) + dice.heading() * dice.log_uniform(0.1, 4)
            velocity = mixed(drift, velocity, disorder)
            count = int(crowd * share * dice.log_uniform(0.15, 1))
            shape = _shape(dice, radius, velocity) * (1 if near_lamp else min(1, 2.5 / radius))
            total += _layer(dice, count, velocity, disorder, shape, interlaced)
    total *= dice.log_uniform(50 if near_lamp else 25, 220) if dense else dice.log_uniform(8, 300)
    if dense and dice.chance(1 if near_lamp else 0.7):
        total += _silt(dice) * disorder**0.5
    return total[..., None] * np.exp(dice.field(2) * dice.uniform(0, 0.4))


def _layer(dice: Dice, count: int, velocity: Array, disorder: float, shape: Array, interlaced: bool) -> Array:
    scatter = 0.3 + float(np.hypot(*velocity)) * dice.uniform(0, 0.5)
    own = velocity * np.exp(dice.uniform(-0.5, 0.5, (count, 1))) + dice.noise(count, 2) * scatter
    own = mixed(velocity, own, disorder)
    starts = dice.uniform(0, _SPAN, (count, 2))
    light = np.exp(dice.uniform(-2.5, 0, count)) * (1 + 0.15 * dice.noise(FRAMES, count)).clip(0)

    def seen(time: float, brightness: Array) -> Array:
        canvas = _splat((starts + own * time) % _SPAN, brightness)
        return cv2.filter2D(canvas, -1, shape, borderType=cv2.BORDER_CONSTANT)[_REACH:-_REACH, _REACH:-_REACH]

    frames = np.stack(list(map(seen, TIMES, light)))
    if interlaced:  # The odd rows are taken a moment later, which turns a flake into a comb.
        delay = min(0.5, 6 / float(np.hypot(*velocity)))
        frames[:, 1::2] = np.stack(list(map(seen, TIMES + delay, light)))[:, 1::2]
    return frames.clip(0)


def _splat(places: Array, light: Array) -> Array:
    inside = (places < _CANVAS - 1).all(1)
    cells, fractions = np.divmod(places[inside], 1)
    first, (right, down) = (cells[:, 1] * _CANVAS + cells[:, 0]).astype(int), fractions.T
    indices = first + np.array([[0], [1], [_CANVAS], [_CANVAS + 1]])
    weights = np.stack([(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]) * light[inside]
    return np.bincount(indices.ravel(), weights.ravel(), _CANVAS**2).reshape(_CANVAS, _CANVAS).astype(np.float32)


def _shape(dice: Dice, radius: float, velocity: Array) -> Array:
    """A soft or hard-edged, stretched and lumpy blob, smeared along its path while the shutter is open."""
    smear = velocity * min(dice.random(), 18 / float(np.hypot(*velocity))) * dice.chance(0.7)
    places = _OFFSETS - np.linspace(-0.5, 0.5, 19)[:, None, None, None] * smear
    distance = np.linalg.norm(places @ (np.eye(2) + dice.noise(2, 2) * 0.17), axis=-1) / (1.3 * radius)
    shape = np.exp(-(distance ** (2 + dice.chance(0.4) * dice.uniform(0, 6)))).sum(0)
    shape *= (1 + dice.field(12, len(_LINE))[..., 0] * dice.uniform(0, 0.35)).clip(0.05)
    shape /= shape.max()
    margin = int(np.argmax((shape > 0.004).any(0) | (shape > 0.004).any(1)))  # A smaller kernel is quicker.
    shape = shape[margin : len(shape) - margin, margin : len(shape) - margin]
    return (shape * dice.log_uniform(0.35, 1)).astype(np.float32)


def _silt(dice: Dice) -> Array:
    """Specks too many and too quick to follow. They only ever add light, and come in gusts."""
    cloud = np.zeros((FRAMES, SIDE, SIDE), np.float32)
    for sigma in (dice.uniform(0.4, 1), dice.uniform(1, 3.5)):
        grain = blurred_clip(dice.noise(FRAMES, SIDE, SIDE), sigma)
        cloud += grain * (dice.uniform(0.4, 1) / grain.std())
    gusts = np.exp(dice.noise(FRAMES, 1, 1) * dice.uniform(0, 0.35))
    return (cloud + dice.uniform(-0.5, 1.3)).clip(0) * gusts * dice.log_uniform(2, 14)
