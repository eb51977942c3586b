"""Find black bars, and the black beyond a dome or a fisheye's circle.

Darkness alone does not make a border: a lamp's light fades into black water too. A border is black up to a sharp
step, and that step lies on a straight line or on an ellipse.

A frame is read only by indexing a few rows, columns or points, so it may be one that converts its pixels on demand.
"""

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.blank import BRIGHTEST_BLACK, blank_parts
from uw_restore_core.picture.outline import NO_BORDERS, Borders, Ellipse

# In 8-bit levels.
_BLACK_NOISE, _LEAST_STEP = 2.5, 5
# Compression rings beside a step, by this share of its height.
_RINGING = 0.2
_LINES, _SMALLEST_FRAME = 48, 32
# Shares of the lines that must step at a bar's edge, and of a border that must be black: it may hold text.
_STEPPING_SHARE, _BLACK_SHARE = 0.4, 0.85
# Shares of the frame's longer side: a dome's edge is out of focus, and text is made of thin strokes.
_SOFTEST_EDGE, _WIDEST_STROKE, _FIT_TOLERANCE = 0.03, 0.012, 0.006
_FEWEST_EDGE_POINTS = 16


def find_borders(rgb: Array) -> Borders:
    height, width = rgb.shape[:2]
    if min(height, width) < _SMALLEST_FRAME:
        return NO_BORDERS
    if (black := _black_level(rgb)) > BRIGHTEST_BLACK:
        return NO_BORDERS
    columns = _brightness(rgb[:, _spaced(width)]).T - black
    top, bottom = _bar(columns), _bar(columns[:, ::-1])
    rows = _brightness(rgb[top + _spaced(height - top - bottom)]) - black
    left, right = _bar(rows), _bar(rows[:, ::-1])
    if (left or right) and not (top or bottom):  # Wide side bars leave too few columns that step.
        columns = _brightness(rgb[:, left + _spaced(width - left - right)]).T - black
        top, bottom = _bar(columns), _bar(columns[:, ::-1])
    bars = blank_parts(rgb, Borders(top, bottom, left, right))
    dome = _dome(rgb, bars, black)
    return bars if dome is None else blank_parts(rgb, bars._replace(dome=dome))


def _brightness(pixels: Array) -> Array:
    """The brightest channel, in 8-bit levels."""
    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    return brightest * np.float32(255 / np.iinfo(pixels.dtype).max)


def _black_level(rgb: Array) -> float:
    """Of the second darkest corner: any border has two, and the median of a few pixels sees through noise."""
    rows, columns = (np.array([0, 1, 2, 3, side - 4, side - 3, side - 2, side - 1]) for side in rgb.shape[:2])
    corners = _brightness(rgb[rows[:, None], columns]).reshape(2, 4, 2, 4).swapaxes(1, 2).reshape(4, 16)
    return float(np.sort(np.sort(corners)[:, 8])[1])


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


def _dome(rgb: Array, bars: Borders, black: float) -> Ellipse | None:
    top, left = bars.top, bars.left
    height, width = rgb.shape[0] - top - bars.bottom, rgb.shape[1] - left - bars.right
    if min(height, width) < _SMALLEST_FRAME:
        return None
    corners = _brightness(rgb[top + np.array([[2], [height - 3]]), left + np.array([2, width - 3])])
    if (corners <= black + 3 * _BLACK_NOISE).sum() < 2:
        return None
    # Crowded towards the ends, where a wide dome shows its only corners.
    crowded = (1 - np.cos((np.arange(_LINES) + 0.5) * (np.pi / _LINES))) / 2
    at_x, at_y, side = (crowded * width).astype(np.intp), (crowded * height).astype(np.intp), max(width, height)
    rows = _brightness(rgb[top + at_y])[:, left : left + width] - black
    columns = _brightness(rgb[:, left + at_x])[top : top + height].T - black
    points = np.concatenate([_edge_points(rows, at_y, side), _edge_points(columns, at_x, side)[:, ::-1]])
    dome = _fit_ellipse(points, width, height)
    if dome is None:
        return None
    outside = rows[dome.reach(np.arange(width), at_y[:, None]) > 1]
    dark = outside <= 2 * _BLACK_NOISE + _RINGING / 2 * rows.mean()
    return dome._replace(x=dome.x + left, y=dome.y + top) if outside.size and dark.mean() >= _BLACK_SHARE else None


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
