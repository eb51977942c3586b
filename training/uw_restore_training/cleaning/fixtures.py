"""Thin and small things that hang in the water or lie over the picture. They resemble snow, and must stay.

Each function gives how much of every pixel they cover, as frames x side x side x 1.
"""

import math

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_training.cleaning.dice import FRAMES, SIDE, TIMES, Dice, blurred_clip

_FINER, _FRACTION_BITS = 3, 4
_CHARACTERS = list("0123456789.:- mDEPTHhdg")


def rope(dice: Dice, camera_shift: Array) -> Array:
    """A tether, a mooring line or a loose end: straight or bent, from under one pixel wide to ten."""
    length = dice.log_uniform(40, 160) if dice.chance(0.55) else 400
    along = np.linspace(-0.5, 0.5, 24)
    angles = dice.uniform(0, 2 * math.pi) + np.zeros((FRAMES, 24))
    if dice.chance(0.55):
        angles += dice.normal(0, 1) * along + dice.normal(0, 0.3) * np.sin(along * dice.uniform(3, 12))
    if dice.chance(0.4):
        angles += dice.uniform(0, 0.1) * np.sin(along * 6 + TIMES[:, None] * dice.uniform(0.05, 0.4))
    path = np.stack([np.cos(angles), np.sin(angles)], -1).cumsum(1) * (length / 24)
    path += dice.uniform(0.1, 0.9, 2) * SIDE - path[:, 12:13] + _drift(dice, camera_shift)[:, None]
    cover = _strokes(dice, path[:, None], dice.log_uniform(0.8, 10))
    if dice.chance(0.25):  # Twisted, fouled or unevenly lit.
        cover *= (1 + 0.3 * dice.field(int(dice.integers(3, 8)))).clip(0.3, 1)
    return cover


def net(dice: Dice, camera_shift: Array) -> Array:
    mesh, count = dice.log_uniform(12, 60), int(dice.integers(5, 16))
    line = (np.arange(count) - count / 2) * mesh
    first = dice.heading()
    second = np.array([-first[1], first[0]]) + first * dice.normal(0, 0.3)
    knots = line[:, None, None] * first + line[:, None] * second + dice.normal(0, 0.04 * mesh, (count, count, 2))
    threads = np.concatenate([knots, knots.swapaxes(0, 1)]) + dice.uniform(0.2, 0.8, 2) * SIDE
    return _strokes(dice, threads + _drift(dice, camera_shift)[:, None, None], dice.log_uniform(0.8, 3.5))


def small_animals(dice: Dice, camera_shift: Array) -> Array:
    """Shrimps and fry: a body with legs or fins, which moves slowly against the scene."""
    count, size = int(dice.integers(1, 6)), dice.log_uniform(5, 16)
    bodies, limbs = [], []
    for _ in range(count):
        forward = dice.heading()
        place = dice.uniform(0, SIDE, 2) + camera_shift + TIMES[:, None] * forward * dice.log_uniform(0.05, 1.5)
        bodies.append(place[:, None] + np.array([[-0.6], [0.6]]) * forward * size)
        for _ in range(6):
            root = place + forward * size * dice.uniform(-0.7, 0.7)
            limbs.append(np.stack([root, root + dice.heading() * size * dice.uniform(0.5, 1.1)], 1))
    return np.maximum(_strokes(dice, np.stack(bodies, 1), size * 0.45), _strokes(dice, np.stack(limbs, 1), 1.2))


def fish(dice: Dice, camera_shift: Array) -> Array:
    """Larger than any flake, and as quick. Each comes round again, so that it is often in view."""
    cover = np.zeros((FRAMES, SIDE, SIDE), np.uint8)
    for _ in range(dice.integers(1, 4)):
        forward, length = dice.heading(), dice.log_uniform(14, 40)
        axes, angle = (round(length), round(length * dice.uniform(0.25, 0.6))), math.atan2(*forward[::-1])
        places = dice.uniform(0, SIDE, 2) + camera_shift + TIMES[:, None] * forward * dice.log_uniform(1, 30)
        for frame, place in zip(cover, (places + 30) % (SIDE + 60) - 30, strict=True):
            cv2.ellipse(frame, place.astype(int).tolist(), axes, math.degrees(angle), 0, 360, (255,), -1, cv2.LINE_AA)
    skin = (1 + dice.field(int(dice.integers(6, 40))) * dice.uniform(0, 0.2)).clip(0.4, 1)
    return blurred_clip(cover[..., None] / np.float32(255), dice.log_uniform(0.15, 1.5)) * skin


def text(dice: Dice) -> Array:
    """Burnt-in depth and heading, whose last digits change."""
    canvas = np.zeros((FRAMES, SIDE, SIDE), np.uint8)
    for _ in range(dice.integers(1, 4)):
        words, corner = "".join(dice.choice(_CHARACTERS, dice.integers(5))), dice.integers(0, SIDE - 30, 2).tolist()
        font, scale, weight = int(dice.integers(3)), dice.uniform(0.35, 1.1), int(dice.integers(1, 3))
        period, readings = round(dice.log_uniform(1, FRAMES)), dice.integers(10 ** dice.integers(1, 5), size=FRAMES)
        edges = cv2.LINE_AA if dice.chance(0.5) else cv2.LINE_8
        for number, frame in enumerate(canvas):
            cv2.putText(frame, f"{words}{readings[number // period]}", corner, font, scale, (255,), weight, edges)
    return canvas[..., None] / np.float32(255)


def laser_dots(dice: Dice) -> Array:
    """They stay in the frame while the scene moves, as slow snow does. Only their colour tells them apart."""
    dots = dice.uniform(15, SIDE - 15, (2, 2)) + dice.noise(FRAMES, 1, 2).cumsum(0) * dice.random()
    profiles = np.exp(-((np.arange(SIDE) - dots[..., None]) ** 2) / (2 * dice.log_uniform(1, 5) ** 2))
    return np.einsum("tdy,tdx->tyx", profiles[:, :, 0], profiles[:, :, 1])[..., None].astype(np.float32)


def _drift(dice: Dice, camera_shift: Array) -> Array:
    """Fixed to the scene or to the vehicle, with or without a motion of its own."""
    own = dice.heading() * dice.log_uniform(0.1, 6) * dice.chance(0.7)
    return camera_shift * dice.chance(0.4) + TIMES[:, None] * own


def _strokes(dice: Dice, paths: Array, width: float) -> Array:
    """``paths`` is frames x strokes x points x 2."""
    frames = []
    for strokes in (paths * (_FINER << _FRACTION_BITS)).astype(np.int32):
        canvas = np.zeros((_FINER * SIDE,) * 2, np.uint8)
        cv2.polylines(canvas, list(strokes), False, (255,), round(width * _FINER), cv2.LINE_8, _FRACTION_BITS)
        frames.append(cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    return blurred_clip(np.stack(frames)[..., None] / np.float32(255), dice.log_uniform(0.15, 1.2))
