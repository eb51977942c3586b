"""Scenes of inspection work that no cleaner trains on, and how truly a cleaner shows them."""

from typing import NamedTuple

import cv2
import numpy as np

HEIGHT, WIDTH, FRAMES = 128, 192, 10
_Y, _X = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32) - np.float32([HEIGHT / 2, WIDTH / 2])[:, None, None]
_CANVAS = 640


def _stroke(distance, width):
    return np.exp(-0.5 * (distance / width) ** 2)


def _nearest(at, pitch):
    return (at + pitch / 2) % pitch - pitch / 2


def _drawn(canvas):
    canvas = cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), 0.5)
    canvas /= canvas.max()
    return lambda x, y, whole: cv2.remap(canvas, x + _CANVAS / 2, y + _CANVAS / 2, cv2.INTER_CUBIC)


# Each gives the cover at the places x and y. Unless `whole`, a periodic pattern lacks its element at the origin.
def net(random, pitch, width):
    def cover(x, y, whole):
        twine = np.maximum(_stroke(_nearest(x, pitch), width), _stroke(_nearest(y, pitch), width))
        return twine * (whole | (np.maximum(abs(x), abs(y)) > pitch - 2 * width))

    return cover


def grating(random, pitch, width):
    return lambda x, y, whole: _stroke(_nearest(x, pitch), width) * (whole | (abs(x) > pitch / 2) | (abs(y) > 20))


def chain(random, pitch, width):
    pitch += 10

    def cover(x, y, whole):
        along = _nearest(x, 2 * pitch)
        link = _stroke(np.hypot(np.maximum(abs(along) - 0.4 * pitch, 0), y) - 0.3 * pitch, width)
        edge_on = _stroke(np.hypot(np.maximum(abs(_nearest(x + pitch, 2 * pitch)) - 0.65 * pitch, 0), y), width)
        return np.maximum(link * (whole | (abs(x) > pitch)), edge_on)

    return cover


def rivets(random, pitch, width):
    pitch += 4
    return lambda x, y, whole: (
        _stroke(np.hypot(_nearest(x, pitch), _nearest(y, pitch)), 1 + width) * (whole | (np.hypot(x, y) > pitch / 2))
    )


def text(random, pitch, width):
    canvas = np.zeros((_CANVAS, _CANVAS), np.uint8)
    for row in range(30, _CANVAS, round(2.5 * pitch + 16)):
        words = "".join(random.choice(list("ABEGKMRSWX23568 "), 60))
        cv2.putText(canvas, words, (0, row), cv2.FONT_HERSHEY_DUPLEX, 0.4 + pitch / 24, 255, round(1.4 * width), 16)
    return _drawn(canvas)


def cracks(random, pitch, width):
    canvas = np.zeros((_CANVAS, _CANVAS), np.uint8)
    steps = random.normal(0, 7, (5, 1, 2)) + random.normal(0, 3, (5, 40, 2))
    paths = steps.cumsum(1) - steps[:, :20].sum(1, keepdims=True) + _CANVAS / 2 + random.normal(0, 25, (5, 1, 2))
    return _drawn(cv2.polylines(canvas, list(paths.astype(np.int32)), False, 255, round(1.4 * width), cv2.LINE_AA))


KINDS = (net, grating, chain, rivets, text, cracks)


class Scene(NamedTuple):
    about: str
    frames: list
    truth: np.ndarray
    """The last frame's grey, without noise."""
    missing: np.ndarray
    """What the missing element would add to that."""
    like_flakes: bool


def draw(seed):
    """Half of the patterns pass at about their own pitch, where the flow locks one element off."""
    random = np.random.default_rng(seed)
    kind, pitch, width = KINDS[seed % len(KINDS)], random.uniform(7, 22), random.uniform(0.7, 1.4)
    cover, angle = kind(random, pitch, width), random.uniform(0, np.pi) * (random.random() < 0.7)
    period = {chain: 2 * pitch + 20, rivets: pitch + 4}.get(kind, pitch)
    in_step = kind not in (text, cracks) and random.random() < 0.5
    speed = random.normal((period, 0), 0.3) if in_step else random.normal(0, 1, 2) * 12 ** random.random()
    noise = 8 ** random.random()
    contrast = noise * 3 * 5 ** random.random() ** 2 * random.choice([-1, 1])
    water = random.uniform(20, 120) * np.float32([0.6, 1, 1.1]) + 3 * noise + 2 * max(-contrast, 0)
    x, y = np.cos(angle) * _X + np.sin(angle) * _Y, np.cos(angle) * _Y - np.sin(angle) * _X

    def seen(step, whole=False):
        return contrast * cover(*(np.float32(at + step * by) for at, by in zip((x, y), speed, strict=True)), whole)

    clip = (water + (seen(step) + random.normal(0, noise, x.shape))[..., None] for step in range(1 - FRAMES, 1))
    frames = [frame.round().clip(0, 255).astype(np.uint8) for frame in clip]
    about = f"{kind.__name__} {seed}: pitch {pitch:.0f}, speed {np.hypot(*speed):.1f}, {contrast:.0f} in {noise:.1f}"
    return Scene(about, frames, seen(0), seen(0, whole=True) - seen(0), kind is rivets and contrast > 0)


def kept_and_invented(scene, shown):
    """The shares of the pattern's contrast, and of the missing element, that a grey picture shows.

    Noise alone can show a fifth of a faint element. What the raw frame shows of it is not the cleaner's invention.
    """
    pattern = scene.truth - scene.truth.mean()

    def shows(picture):
        error = picture - scene.truth
        return ((error - np.median(error)) * scene.missing).sum() / max(np.square(scene.missing).sum(), 1e-9)

    kept = ((shown - shown.mean()) * pattern).sum() / np.square(pattern).sum()
    return float(kept), float(shows(shown) - max(shows(scene.frames[-1].mean(2)), 0))
