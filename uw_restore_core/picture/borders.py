"""Find black bars, and the black beyond a dome or a fisheye's circle.

Darkness alone does not make a border: a lamp's light fades into black water too. A border is black up to a sharp
step, and that step lies on a straight line or on an ellipse.
"""

from typing import NamedTuple

import cv2
import numpy as np

from uw_restore_core.frames import Array

# In 8-bit levels. Video that was left in its limited range has its black at 16.
_BRIGHTEST_BLACK, _BLACK_NOISE, _LEAST_STEP = 22, 2.5, 5
# Compression rings beside a step, by this share of its height.
_RINGING = 0.2
_LINES, _SMALLEST_FRAME = 48, 32
# Shares of the lines that must step at a bar's edge, and of a border that must be black: it may hold text.
_STEPPING_SHARE, _BLACK_SHARE = 0.4, 0.85
# Shares of the frame's longer side: a dome's edge is out of focus, and text is made of thin strokes.
_SOFTEST_EDGE, _WIDEST_STROKE, _FIT_TOLERANCE = 0.03, 0.012, 0.006
_FEWEST_EDGE_POINTS = 16
_LOOK_INTERVAL, _LIGHT_CHANGE, _WORTH_MOVING = 10, 8, 0.005


class Ellipse(NamedTuple):
    """Upright, in pixels."""

    x: float
    y: float
    half_width: float
    half_height: float

    def reach(self, x: Array, y: Array) -> Array:
        """Under 1 inside it."""
        return np.hypot((x - self.x) / self.half_width, (y - self.y) / self.half_height)


class Borders(NamedTuple):
    """The depth of each bar in pixels, and the ellipse outside which all is black."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0
    dome: Ellipse | None = None

    def crop(self, image: Array) -> Array:
        return image[self.top : image.shape[0] - self.bottom, self.left : image.shape[1] - self.right]

    def cover(self, x: Array, y: Array, width: int, height: int) -> Array:
        """Which of these pixels are border."""
        covered = (x < self.left) | (x >= width - self.right) | (y < self.top) | (y >= height - self.bottom)
        return covered if self.dome is None else covered | (self.dome.reach(x, y) > 1)


NO_BORDERS = Borders()


def find_borders(rgb: Array) -> Borders:
    height, width = rgb.shape[:2]
    if min(height, width) < _SMALLEST_FRAME:
        return NO_BORDERS
    corners = np.sort(_brightness(rgb[:: height - 1, :: width - 1]), axis=None)
    if corners[1] > _BRIGHTEST_BLACK:
        return NO_BORDERS
    black = _black_level(rgb)
    columns = _brightness(rgb.take(_spaced(width), axis=1)).T - black
    top, bottom = _bar(columns), _bar(columns[:, ::-1])
    rows = _brightness(rgb[top + _spaced(height - top - bottom)]) - black
    left, right = _bar(rows), _bar(rows[:, ::-1])
    if (left or right) and not (top or bottom):  # Wide side bars leave too few columns that step.
        columns = _brightness(rgb.take(left + _spaced(width - left - right), axis=1)).T - black
        top, bottom = _bar(columns), _bar(columns[:, ::-1])
    bars = Borders(top, bottom, left, right)
    dome = _dome(bars.crop(rgb), black)
    return bars if dome is None else bars._replace(dome=dome._replace(x=dome.x + left, y=dome.y + top))


class BorderWatch:
    """A stream's borders. Those once found stay for as long as they are black, since a dark scene hides their edge."""

    def __init__(self) -> None:
        self._borders = NO_BORDERS
        self._shape: tuple[int, ...] = ()
        self._mosaic = np.zeros((8, 8, 3), np.uint8)
        self._frames_since_look = 0

    def __call__(self, rgb: Array) -> Borders:
        mosaic = rgb[np.arange(8)[:, None] * rgb.shape[0] // 8, np.arange(8) * rgb.shape[1] // 8]
        if rgb.dtype != np.uint8:
            mosaic = (mosaic >> 8).astype(np.uint8)
        self._frames_since_look += 1
        if rgb.shape != self._shape:
            self._borders = find_borders(rgb)
        elif self._frames_since_look >= _LOOK_INTERVAL or _differ(mosaic, self._mosaic):
            self._borders = self._better(find_borders(rgb), rgb)
        else:
            return self._borders
        self._shape, self._mosaic, self._frames_since_look = rgb.shape, mosaic, 0
        return self._borders

    def _better(self, found: Borders, rgb: Array) -> Borders:
        if self._borders in (NO_BORDERS, found):
            return found
        height, width = rgb.shape[:2]
        x, y = _spaced(width), _spaced(height)[:, None]
        known, new = (borders.cover(x, y, width, height) for borders in (self._borders, found))
        brightness, black = _brightness(rgb[y, x]), _black_level(rgb)
        dark = brightness <= black + 2 * _BLACK_NOISE + _RINGING * (brightness.mean() - black)
        still_black = black <= _BRIGHTEST_BLACK and (dark & known).sum() >= _BLACK_SHARE * known.sum()
        return self._borders if still_black and new.mean() <= known.mean() * 1.1 + _WORTH_MOVING else found


def _differ(mosaic: Array, earlier: Array) -> bool:
    return cv2.norm(mosaic, earlier, cv2.NORM_L1) > _LIGHT_CHANGE * mosaic.size


def _brightness(pixels: Array) -> Array:
    """The brightest channel, in 8-bit levels."""
    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    return brightest * np.float32(255 / np.iinfo(pixels.dtype).max)


def _black_level(rgb: Array) -> float:
    """Of the second darkest corner: any border has two, and the median of a few pixels sees through noise."""
    ends = slice(0, 4), slice(-4, None)
    return float(sorted(np.median(_brightness(rgb[rows, columns])) for rows in ends for columns in ends)[1])


def _spaced(length: int) -> Array:
    return ((np.arange(_LINES) + 0.5) * (length / _LINES)).astype(np.intp)


def _bar(lines: Array) -> int:
    """The depth of a bar at the start of these lines of brightness above black, or 0."""
    gap = 2 + lines.shape[1] // 600
    lines = lines[:, : lines.shape[1] * 9 // 20]
    if np.mean(lines[:, 0] <= 5 * _BLACK_NOISE + _RINGING * lines[:, 2 * gap]) < 0.5:
        return 0
    before, after = np.pad(lines, ((0, 0), (gap, 0)), mode="edge")[:, : -2 * gap], lines[:, gap:]
    stepping = ((before <= _BLACK_NOISE + _RINGING * after) & (after >= _LEAST_STEP)).mean(axis=0)
    light = after.mean(axis=0)
    dark = (before <= 2 * _BLACK_NOISE + _RINGING / 2 * light[stepping.argmax()]).mean(axis=0)
    stepping[np.cumsum(dark) < _BLACK_SHARE * np.arange(1, len(dark) + 1)] = 0
    near = int(stepping.argmax())
    if stepping[near] < _STEPPING_SHARE:
        return 0
    start = max(near - gap, 0)
    return start + 1 + int(np.diff(lines[:, start : near + 2 * gap].mean(axis=0)).argmax())


def _dome(rgb: Array, black: float) -> Ellipse | None:
    height, width = rgb.shape[:2]
    corners = _brightness(rgb[[2, -3]][:, [2, -3]]) if min(height, width) >= _SMALLEST_FRAME else np.empty(0)
    if (corners <= black + 3 * _BLACK_NOISE).sum() < 2:
        return None
    # Crowded towards the ends, where a wide dome shows its only corners.
    crowded = (1 - np.cos((np.arange(_LINES) + 0.5) * (np.pi / _LINES))) / 2
    at_x, at_y, side = (crowded * width).astype(np.intp), (crowded * height).astype(np.intp), max(width, height)
    rows, columns = _brightness(rgb[at_y]) - black, _brightness(rgb.take(at_x, axis=1)).T - black
    points = np.concatenate([_edge_points(rows, at_y, side), _edge_points(columns, at_x, side)[:, ::-1]])
    dome = _fit_ellipse(points, width, height)
    if dome is None:
        return None
    outside = rows[dome.reach(np.arange(width), at_y[:, None]) > 1]
    dark = outside <= 2 * _BLACK_NOISE + _RINGING / 2 * rows.mean()
    return dome if outside.size and dark.mean() >= _BLACK_SHARE else None


def _edge_points(lines: Array, positions: Array, side: int) -> Array:
    """Where each line, from either end, leaves black by a sharp step: (along the line, the line's position)."""
    stroke, soft = 2 * round(_WIDEST_STROKE * side / 2) + 1, max(round(_SOFTEST_EDGE * side), 2)
    lines = cv2.morphologyEx(np.ascontiguousarray(lines), cv2.MORPH_OPEN, np.ones((1, stroke), np.uint8))
    length, each, points = lines.shape[1], np.arange(len(lines)), []
    for backwards, run in enumerate((lines, lines[:, ::-1])):
        lit = (run > 2 * _BLACK_NOISE).argmax(axis=1)
        near, far = (run[each, np.minimum(lit + distance, length - 1)] for distance in (soft, 4 * soft))
        # Light that fades goes on rising further in. Past a border's edge it is already there.
        sharp = (lit > 0) & (near >= 2 * _LEAST_STEP) & (near >= 0.6 * far)
        edge = (run > _BLACK_NOISE + _RINGING * near[:, None]).argmax(axis=1)
        points.append(np.column_stack([length - 1 - edge if backwards else edge, positions])[sharp & (edge > 0)])
    return np.concatenate(points)


def _fit_ellipse(points: Array, width: int, height: int) -> Ellipse | None:
    """Through most of the points, which must lie in more than one corner."""
    centre, side = np.array([width, height]) / 2, max(width, height)
    unit = (points - centre) / side
    terms = np.column_stack([unit**2, unit])
    kept = np.ones(len(points), bool)
    for tolerance in _FIT_TOLERANCE * np.array([8, 4, 2, 1, 1]):
        if kept.sum() < max(_FEWEST_EDGE_POINTS, 0.7 * len(points)):
            return None
        weights = np.linalg.lstsq(terms[kept], np.ones(kept.sum()), rcond=None)[0]
        if weights[:2].min() <= 0:
            return None
        kept = np.abs(terms @ weights - 1) <= tolerance * np.hypot(*(2 * weights[:2] * unit + weights[2:]).T)
    quadrants = np.bincount((unit[kept] > 0) @ np.array([1, 2]), minlength=4)
    if np.sort(quadrants)[-2] < _FEWEST_EDGE_POINTS // 4:
        return None
    middle = -weights[2:] / (2 * weights[:2])
    halves = np.sqrt((1 + weights[:2] @ middle**2) / weights[:2])
    return Ellipse(*(centre + middle * side).tolist(), *(halves * side).tolist())
