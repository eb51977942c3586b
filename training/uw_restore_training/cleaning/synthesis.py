"""One training clip: a scene in water, things that must stay, marine snow, and a camera."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_training.cleaning import camera, fixtures
from uw_restore_training.cleaning.dice import FRAMES, Dice, blurred_clip, mixed
from uw_restore_training.cleaning.scene import moving_scene
from uw_restore_training.cleaning.snow import snow
from uw_restore_training.cleaning.themes import Theme

_LASERS = np.array([[1, 0.1, 0.12], [0.1, 1, 0.3]], np.float32)


class Clip(NamedTuple):
    """Each is frames x side x side x channels, and the pictures are RGB levels."""

    received: Array
    snowy: Array
    """The truth while snow is left alone."""
    clean: Array
    precious: Array
    """From 0 to 1: where ropes, nets, animals, text and laser dots are."""


def synthesise(dice: Dice, photos: Sequence[Array], theme: Theme) -> Clip:
    open_water = dice.chance(theme.open_water)
    scene, visible, camera_shift = moving_scene(dice, photos, theme, open_water)
    hue = np.array([dice.uniform(0.05, 1), dice.uniform(0.6, 1), dice.uniform(0.25, 1)], np.float32)
    hue = mixed(hue, 1, dice.chance(0.35) * dice.uniform(0.5, 1))
    dark = dice.chance(0.5 if open_water else 0.1)
    clean = _in_water(dice, scene, visible * min(dice.log_uniform(*theme.contrast), 1), hue, dark)
    if theme.at_night:
        clean *= min(dice.uniform(15, 70) / float(clean.mean()), 1)

    precious = np.zeros_like(visible)
    hanging = [fixtures.rope] * (int(dice.integers(1, 5)) * dice.chance(theme.ropes[open_water]))
    often = 5 if theme.crowded else 1
    chances = {fixtures.net: 0.09, fixtures.small_animals: 0.09 * often, fixtures.fish: 0.75 * theme.crowded}
    hanging += [kind for kind, chance in chances.items() if dice.chance(chance)]
    for kind in hanging:
        cover = kind(dice, camera_shift)
        is_fish = kind is fixtures.fish
        clean = _hang(dice, clean, cover, hue, theme, dark=0.6 if is_fish else 0.3)
        if is_fish:  # Its wake counts too: the ground that a dark fish uncovers looks like a flake.
            cover = np.max([np.roll(cover, frames, 0) for frames in (-1, 0, 1)], 0)
        precious = np.maximum(precious, cover)
    if dice.chance(0.12 * often**0.5):
        dots = fixtures.laser_dots(dice)
        clean = clean + dots * (_LASERS[dice.integers(2)] * dice.log_uniform(50, 700))
        precious = np.maximum(precious, dots.clip(0, 1))

    truths = [clean]
    if dice.chance(theme.snow[open_water]):
        flakes = snow(dice, theme) * hue ** (dice.uniform(0, 0.8) * dice.chance(0.7))
        truths.append(clean + (flakes if dice.chance(0.5) else flakes * (1 - clean / 280).clip(0)))
    if dice.chance(0.3):  # Cameras sharpen, which puts a dark ring round each flake.
        reach, amount = dice.uniform(0.7, 2), dice.uniform(0.2, 1.4)
        greys = [truth @ np.full((3, 1), amount / 3, np.float32) for truth in truths]
        truths = [truth + (grey - blurred_clip(grey, reach)) for truth, grey in zip(truths, greys, strict=True)]
    if dice.chance(0.1 * often):
        letters, ink = fixtures.text(dice), dice.colour(150, 255)
        truths, precious = [mixed(truth, ink, letters) for truth in truths], np.maximum(precious, letters)

    truths = [truth.clip(0, 255).astype(np.float32, copy=False) for truth in truths]
    flawless = dice.chance(theme.flawless)
    frames = camera.as_bytes(truths[-1]) if flawless else camera.received(dice, truths[-1], theme.at_night)
    return Clip(frames, truths[-1], truths[0], precious)


def _in_water(dice: Dice, scene: Array, contrast: Array, hue: Array, dark: bool) -> Array:
    veil = hue * (dice.log_uniform(0.02, 0.2) if dark else dice.log_uniform(0.15, 0.9))
    veil = veil * np.exp(dice.field(2, channels=3) * dice.uniform(0, 0.08))
    light = 255 * min(dice.log_uniform(0.35, 2.2), 1.2) * np.exp(dice.field(2) * dice.uniform(0, 0.35))
    flicker = 1 + dice.noise(FRAMES, 1, 1, 1).cumsum(0) * (dice.log_uniform(0.0003, 0.02) * dice.chance(0.35))
    return mixed(veil, scene * hue ** dice.uniform(0.2, 1), contrast) * (light * flicker)


def _hang(dice: Dice, picture: Array, cover: Array, hue: Array, theme: Theme, dark: float) -> Array:
    """Brighter than what is behind it or, with the probability ``dark``, darker; by as little as four levels."""
    tint = np.exp(dice.colour(-0.6, 0.6)) if dice.chance(0.25) else hue ** (dice.random() * dice.chance(0.6))
    contrast = tint / tint.mean() * (dice.log_uniform(4, 30) if dice.chance(theme.faint) else dice.log_uniform(20, 150))
    if dice.chance(dark):
        contrast = -np.minimum(contrast, 0.95 * picture[0].mean((0, 1)))
    behind = blurred_clip(picture, 4) if dice.chance(0.4) else picture  # A near rope hides the texture behind it.
    return mixed(picture, behind + contrast, cover)
