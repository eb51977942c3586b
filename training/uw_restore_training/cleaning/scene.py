"""What the camera moves past: ground made from a photo, open water, and large things with their own motion."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_training.cleaning.dice import FRAMES, SIDE, TIMES, Dice, blurred, blurred_clip, mixed, sigmoid
from uw_restore_training.cleaning.themes import Theme

PHOTO_SIDE = 512
_GROUND_SIDE = 384
_LINE = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_PLACES = np.stack(np.meshgrid(_LINE, _LINE), -1)
_ACROSS = np.stack([-_PLACES[..., 1], _PLACES[..., 0]], -1)


def moving_scene(dice: Dice, photos: Sequence[Array], theme: Theme, open_water: bool) -> tuple[Array, Array, Array]:
    """Colours from 0 to 1, how much of them the water lets through, and each frame's shift in pixels."""
    speed = dice.log_uniform(*theme.speed) * dice.chance(0.85)
    shake = dice.noise(FRAMES, 2).cumsum(0) * (speed * dice.uniform(0, 0.2))
    velocity = dice.heading() * speed
    if open_water:
        scene, visible = np.zeros((FRAMES, SIDE, SIDE, 3), np.float32), np.zeros((FRAMES, SIDE, SIDE, 1), np.float32)
    else:
        near = sigmoid(dice.field(4, _GROUND_SIDE) * (6 * dice.random() ** 2) + dice.uniform(*theme.nearness))
        spin, zoom = dice.noise(2) * (0.0006 * min(speed, 8))
        drift = velocity * (1 + dice.field(3) * dice.uniform(0, 0.25)) + spin * _ACROSS + zoom * _PLACES
        if dice.chance(0.25):  # Weed and soft coral sway.
            drift += dice.field(int(dice.integers(4, 12)), channels=2) * dice.log_uniform(0.05, 0.5)
        grid = _PLACES + TIMES[:, None, None, None] * drift + shake[:, None, None]
        origin = dice.uniform(0.35, 0.65, 2).astype(np.float32) * _GROUND_SIDE
        seen = _look(np.dstack([_ground(dice, photos, theme), near]), grid * dice.uniform(*theme.scale) + origin)
        scene, visible = seen[..., :3], seen[..., 3:].clip(0, 1)
        if theme.shimmer:
            detail = scene - blurred_clip(scene, dice.uniform(0.7, 1.5))
            scene = scene + detail * dice.noise(FRAMES, SIDE, SIDE, 1) * dice.uniform(0, theme.shimmer)
    if dice.chance(theme.passer_by):
        body, cover = _passer_by(dice, photos)
        scene, visible = mixed(scene, body, cover), np.maximum(visible, cover)
    softness = dice.log_uniform(0.3, 2) * dice.chance(theme.out_of_focus)
    return blurred_clip(scene, softness), visible, -(TIMES[:, None] * velocity + shake)


def _look(picture: Array, grid: Array) -> Array:
    rows = grid.reshape(-1, SIDE, 2).astype(np.float32, copy=False)
    seen = cv2.remap(picture, rows[..., 0], rows[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return seen.reshape(FRAMES, SIDE, SIDE, -1)


def _photo(dice: Dice, photos: Sequence[Array], side: int) -> Array:
    """A photo, turned and shrunk, which makes its detail as dense as a reef's."""
    photo: Array = np.rot90(photos[int(dice.integers(len(photos)))], int(dice.integers(4))).astype(np.float32) / 255
    size = int(dice.log_uniform(0.3, 1) * PHOTO_SIDE)
    photo = cv2.resize(photo, (size, size), interpolation=cv2.INTER_AREA)
    spare = max(side - size, 0)
    photo = cv2.copyMakeBorder(photo, 0, spare, 0, spare, cv2.BORDER_REFLECT)
    top, left = dice.integers(len(photo) - side + 1, size=2)
    return photo[top : top + side, left : left + side]


def _ground(dice: Dice, photos: Sequence[Array], theme: Theme) -> Array:
    side = _GROUND_SIDE
    # Most photos are smoother than a sea floor.
    choice = [_photo(dice, photos, side) for _ in range(dice.integers(*theme.photos_tried))]
    ground = max(choice, key=lambda photo: float(np.sqrt(np.abs(np.diff(photo[::4, :, 1]))).mean()))
    mean = float(ground.mean())
    ground = (ground - mean) * min(max(0.2 / (float(ground.std()) + 0.04), 0.7), 2) + min(max(mean, 0.25), 0.6)
    if dice.chance(0.5):  # Sand and gravel look like noise in one frame. Only their staying put says otherwise.
        sand = sum(dice.field(side // grain, side) * dice.random() for grain in (1, 2, 4, 10))
        patches = sigmoid(dice.field(5, side) * 3 + dice.uniform(0, 4))
        ground = ground * np.exp(sand * patches * dice.log_uniform(0.02, 0.25))
    if dice.chance(0.4):  # Shells and barnacles must survive, however much they look like snow.
        texture = blurred(np.abs(ground - blurred(ground, 3)).mean(2, keepdims=True), 6)
        place = 1.0 if dice.chance(0.25) else np.minimum(texture / 0.02, 1)
        ground = mixed(ground, dice.uniform(0.7, 1.1) + dice.colour(-0.1, 0.1), _shells(dice) * place)
    for marks in (_cracks, _brittle_stars):
        if dice.chance(0.25):
            ground = mixed(ground, dice.random() + dice.colour(-0.08, 0.08), marks(dice) * dice.uniform(0.4, 1))
    return mixed(ground.mean(2, keepdims=True), ground, dice.uniform(0.3, 1.1))


def _shells(dice: Dice) -> Array:
    density, marks = dice.log_uniform(2e-5, 4e-3), np.zeros((_GROUND_SIDE, _GROUND_SIDE, 1), np.float32)
    for sigma in (0.6, 1.0, 1.7, 2.8):
        seeds, count = np.zeros_like(marks), dice.poisson(density * marks.size / sigma**2)
        seeds.flat[dice.integers(marks.size, size=count)] = dice.random(count)
        marks += blurred(seeds, sigma) * (2 * math.pi * sigma**2)
    return np.minimum(marks * dice.uniform(1, 2.5), 1)


def _cracks(dice: Dice) -> Array:
    steps = dice.normal(0, 9, (dice.integers(2, 12), 1, 2))
    paths = dice.uniform(0, _GROUND_SIDE, steps.shape) + (steps + dice.normal(0, 4, (len(steps), 14, 2))).cumsum(1)
    return _drawn(paths, int(dice.integers(1, 6)))


def _brittle_stars(dice: Dice) -> Array:
    count, reach = dice.integers(4, 60), dice.log_uniform(1.5, 6)
    angles = np.arange(5)[:, None] * (2 * math.pi / 5) + dice.normal(0, 0.35, (count, 5, 6)).cumsum(2)
    steps = np.stack([np.cos(angles), np.sin(angles)], -1) * reach * (np.arange(6) > 0)[:, None]
    arms = dice.uniform(0, _GROUND_SIDE, (count, 1, 1, 2)) + steps.cumsum(2)
    return _drawn(arms.reshape(-1, 6, 2), int(dice.integers(1, 5)))


def _drawn(paths: Array, half_pixels: int) -> Array:
    canvas = np.zeros((2 * _GROUND_SIDE,) * 2, np.uint8)
    cv2.polylines(canvas, list((2 * paths).astype(np.int32)), False, (255,), half_pixels, cv2.LINE_AA)
    return cv2.resize(canvas, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)


def _passer_by(dice: Dice, photos: Sequence[Array]) -> tuple[Array, Array]:
    """A fish, a gripper or a plain buoy, and its cover. It comes round again, so that a fast one is often in view."""
    lap = 288
    line = np.arange(lap, dtype=np.float32) - lap / 2
    radius, plain = dice.log_uniform(14, 90), dice.chance(0.35)
    distance = np.hypot(line, line[:, None] * (1 if plain and dice.chance(0.6) else dice.uniform(0.6, 2.5)))[..., None]
    inside = radius - distance + dice.field(14, lap) * (0 if plain else radius * dice.uniform(0, 0.25))
    skin = _photo(dice, photos, lap)
    if plain:
        skin = mixed(skin, dice.random() + dice.colour(-0.3, 0.3) * dice.random(), min(dice.uniform(0.8, 1.3), 1))
    speed = dice.uniform(15, 70) if dice.chance(0.45) else dice.log_uniform(0.2, 15)
    turned = _PLACES + TIMES[:, None, None, None] * (dice.heading() * speed + _ACROSS * dice.normal(0, 0.006))
    body = np.dstack([skin.clip(0, 1), sigmoid(inside * dice.log_uniform(1, 8))])
    seen = _look(body, (turned + dice.uniform(-70, 70, 2).astype(np.float32) + lap / 2) % lap)
    return seen[..., :3], seen[..., 3:].clip(0, 1)
