"""A stream's borders, which must not come and go."""

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.picture.blank import BRIGHTEST_BLACK, blank_parts
from uw_restore_core.picture.borders import find_borders
from uw_restore_core.picture.outline import NO_BORDERS, Borders

# In frames. A search of a dark frame takes milliseconds, so each that finds nothing new doubles the wait.
_SHORTEST_WAIT, _LONGEST_WAIT = 10, 80
_KEEPING_SLACK = 2.0
_WORTH_MOVING = 0.005
_CORNERS = tuple(-side for side in np.divmod(np.arange(4), 2))


class BorderWatch:
    """Borders once found stay for as long as they are blank, since a dark scene hides their edge.

    That is checked on every frame. A border that the scene has entered was the dark side of something that moves, so
    each time, the next one must stand still for longer before it is believed.
    """

    def __init__(self) -> None:
        self._borders = self._candidate = NO_BORDERS
        self._shape: tuple[int, ...] = ()
        self._dark_cornered = False
        self._frames_since_look = self._sightings = self._doubt = 0
        self._wait = _SHORTEST_WAIT

    def known(self, shape: tuple[int, ...]) -> Borders:
        return self._borders if shape == self._shape else NO_BORDERS

    def __call__(self, rgb: Array, cut: bool = False) -> Borders:
        if rgb.shape != self._shape:
            self._shape, self._borders, cut = rgb.shape, NO_BORDERS, True
        if self._borders != NO_BORDERS:
            self._check(rgb)
        if cut:
            self._doubt = 0
        if self._time_to_look(rgb, cut):
            self._consider(find_borders(rgb), at_once=cut or not (self._doubt or self._borders != NO_BORDERS))
        return self._borders

    def _check(self, rgb: Array) -> None:
        known, blank = self._borders, blank_parts(rgb, self._borders, _KEEPING_SLACK)
        if blank._replace(ceiling=known.ceiling) != known:
            self._borders, self._doubt, self._sightings = blank, 2 * self._doubt + 2, 0
            self._wait = _SHORTEST_WAIT
        elif abs(blank.ceiling - known.ceiling) > 3 + known.ceiling / 5:  # The camera's gain has changed its noise.
            self._borders = blank

    def _time_to_look(self, rgb: Array, cut: bool) -> bool:
        corners = rgb[_CORNERS].tolist()
        dark_cornered = sorted(map(max, corners))[1] <= BRIGHTEST_BLACK * (np.iinfo(rgb.dtype).max // 255)
        news = dark_cornered > self._dark_cornered
        self._frames_since_look += 1
        if not (cut or self._frames_since_look >= self._wait or (news and not self._doubt)):
            return False
        self._wait = _SHORTEST_WAIT if cut or news else min(2 * self._wait, _LONGEST_WAIT)
        self._frames_since_look, self._dark_cornered = 0, dark_cornered
        return True

    def _consider(self, found: Borders, at_once: bool) -> None:
        earlier, self._candidate = self._candidate, found
        stands = max(abs(now - then) for now, then in zip(found[:4], earlier[:4], strict=True)) <= 1
        self._sightings = self._sightings + 1 if stands and bool(found.dome) == bool(earlier.dome) else 0
        if found == NO_BORDERS:
            return
        if self._borders == NO_BORDERS or self._share(found) > 1.1 * self._share(self._borders) + _WORTH_MOVING:
            self._wait = _SHORTEST_WAIT
            if at_once or self._sightings > self._doubt:
                self._borders = found

    def _share(self, borders: Borders) -> float:
        height, width = self._shape[:2]
        steps = (np.arange(48) + 0.5) / 48
        return float(borders.cover(steps * width, steps[:, None] * height, width, height).mean())
