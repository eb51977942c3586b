"""Highlights, black water, lamps, lasers and passing animals, on stills. docs/evidence/picture.md gives the methods."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_training.cleaning.camera import as_bytes

Show = Callable[[Array], Array]
Scores = dict[str, float]

WIDEST = 1280
_SIZE = (640, 360)
_BURNT, _KEPT_BY_CAMERA = 250, 225
_POOL_LEVEL = 60
_LIGHT_AT = (130, 400)
_LAMP, _LASERS = (2, 3, 3), {"green": (1, (0.02, 3, 0.1)), "red": (0, (3, 0.02, 0.02))}
_MOST_TINT, _VISIBLE_LEAD, _KEPT_LEAD = 15, 80, 40
_GAMMA = 2.2
_ANIMALS = (150, 140, 135), (35, 30, 30)


def burn(stills: Sequence[Array], show: Show) -> Scores:
    return {"burn_percent": max(100 * _burnt(still, show(still)).mean() for still in stills)}


def night(stills: Sequence[Array], show: Show) -> Scores:
    rows, columns = np.mgrid[: _SIZE[1], : _SIZE[0]]
    lamp = np.clip(1.6 - np.hypot((columns - 360) / 150, (rows - 360) / 75), 0, 1) ** 2
    results = []
    for still in map(_small, stills[::2]):
        frame = as_bytes(still * lamp[..., None] * (_POOL_LEVEL / still.mean((0, 1)).max()))
        shown = show(frame)
        results.append((grey_levels(shown)[lamp == 0].mean(), 100 * _burnt(frame, shown)[lamp > 0.5].mean()))
    return dict(zip(("night_black_levels", "night_burn_percent"), np.mean(results, axis=0), strict=True))


def lights(stills: Sequence[Array], show: Show) -> Scores:
    small = list(map(_small, stills))
    kept = {"white": [np.ptp(show(_with_light(still, 25, _LAMP))[_LIGHT_AT]) <= _MOST_TINT for still in small]}
    for name, (channel, beam) in _LASERS.items():
        visible = [frame for still in small if _lead(frame := _with_light(still, 3, beam), channel) >= _VISIBLE_LEAD]
        kept[name] = [_lead(show(frame), channel) >= _KEPT_LEAD for frame in visible]
    return {f"{name}_light_share": float(np.mean(each)) for name, each in kept.items() if each}


def contrast(stills: Sequence[Array], show: Show) -> Scores:
    def of(rgb: Array) -> float:
        small = shrunk_to(grey_levels(rgb), 480)
        return float((cv2.GaussianBlur(small, (0, 0), 1.5) - cv2.GaussianBlur(small, (0, 0), 10)).std())

    return {"contrast_ratio": float(np.median([of(show(still)) / of(still) for still in stills]))}


def passer_by(stills: Sequence[Array], new_stream: Callable[[], Callable[[Array, None], Array]]) -> Scores:
    moved = []
    for number, still in enumerate(stills[::4]):
        still, stream = cv2.resize(still, (320, 180), interpolation=cv2.INTER_AREA), new_stream()
        settled = [stream(still, None) for _ in range(30)][-1]
        crossing = (
            cv2.ellipse(still.copy(), (int(x), 60), (120, 50), 0, 0, 360, _ANIMALS[number % 2], -1)
            for x in np.linspace(-120, 440, 60)
        )
        moved.append(max(cv2.absdiff(stream(frame, None), settled)[135:].mean() for frame in crossing))
    return {"passer_by_levels": float(np.mean(moved))}


def shrunk_to(picture: Array, width: int) -> Array:
    scale = width / picture.shape[1]
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _burnt(raw: Array, shown: Array) -> Array:
    raw_peak, peak = (np.maximum.reduce(cv2.split(each)) for each in (raw, shown))
    return (peak >= _BURNT) & (raw_peak < _KEPT_BY_CAMERA)


def _with_light(still: Array, spread: float, colour: tuple[float, float, float]) -> Array:
    """Light adds before the camera's curve, and then clips."""
    rows, columns = np.ogrid[: still.shape[0], : still.shape[1]]
    glow = np.exp(-((rows - _LIGHT_AT[0]) ** 2 + (columns - _LIGHT_AT[1]) ** 2) / (2 * spread**2))
    box = np.ix_(glow.max(axis=1) > 1e-7, glow.max(axis=0) > 1e-7)
    lit = still.copy()
    lit[box] = as_bytes(255 * ((still[box] / 255) ** _GAMMA + glow[box][..., None] * colour) ** (1 / _GAMMA))
    return lit


def _lead(frame: Array, channel: int) -> int:
    colour = frame[_LIGHT_AT].astype(int)
    return int(colour[channel] - np.delete(colour, channel).max())


def _small(still: Array) -> Array:
    return cv2.resize(still, _SIZE, interpolation=cv2.INTER_AREA)


def grey_levels(rgb: Array) -> Array:
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)
