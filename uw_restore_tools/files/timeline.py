"""Mending a recording's clock, for videos, their sound, and cameras exported from bags.

Vehicles boot in 1970, clocks step, and clips get joined. Uneven spacing and pauses are real, and are kept. A step back,
or a long step forward in which nothing at all was recorded, is the clock's doing, and is closed.
"""

import statistics
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Generic, TypeVar

Item = TypeVar("Item")

NOTABLE_PAUSE = 10.0  # seconds, as is every time here
LONGEST_EMPTY_PAUSE = 60.0

_SHORTEST_STEP, _LONGEST_PAUSE = 1e-4, 3600.0
_LOOK_AHEAD = 2
_WITNESS_STEP = 4.0
_JITTER = 0.25
_LAG_AT_A_JOIN, _LONGEST_OVERLAP = 0.05, 5.0


class Timeline(Generic[Item]):
    """Gives frames rising times from 0. Each comes back two frames late, since those tell a jump from a stray stamp.

    Args:
        period: The spacing to assume until the frames show their own.
        start: The recorded time that becomes 0, if sound begins before the first frame.
        longest_empty_pause: A longer one is a jump, unless the frames are that slow or something else was recorded.
    """

    def __init__(
        self, period: float, start: float | None = None, longest_empty_pause: float = LONGEST_EMPTY_PAUSE
    ) -> None:
        self.offsets: list[float] = []  # from recorded to mended time, for each stretch between jumps
        self.end = 0.0  # the last frame's mended time
        self.spacing = period
        self.has_gaps = False  # Frames seem to be missing somewhere.
        self.longest_empty_pause = longest_empty_pause
        self._start = start
        self._waiting: deque[tuple[float | None, Item]] = deque()
        self._previous = 0.0
        self._steps: deque[float] = deque(maxlen=5)
        self._witnessed: set[int] = set()
        self._jumps: list[str] = []
        self._pauses: list[str] = []
        self._strays = 0

    def witness(self, seconds: float) -> None:
        """Something other than a frame was recorded at this time."""
        self._witnessed.add(int(seconds // _WITNESS_STEP))

    def add(self, seconds: float | None, item: Item) -> Iterator[tuple[float, Item]]:
        self._waiting.append((seconds, item))
        return self._release(_LOOK_AHEAD)

    def flush(self) -> Iterator[tuple[float, Item]]:
        return self._release(0)

    def notes(self) -> list[str]:
        notes = []
        if self._jumps:
            notes.append(f"its clock jumps ({_first_few(self._jumps)}); the frames follow on without a gap")
        if self._pauses:
            notes.append(f"the picture pauses ({_first_few(self._pauses)}), and does so in the result too")
        if self._strays:
            notes.append(f"{self._strays} frames had a repeated or stray time, and are placed between their neighbours")
        return notes

    def _release(self, keep: int) -> Iterator[tuple[float, Item]]:
        while len(self._waiting) > keep:
            seconds, item = self._waiting.popleft()
            self.end = self._place(seconds, [later for later, _ in self._waiting if later is not None])
            yield self.end, item

    def _place(self, seconds: float | None, coming: list[float]) -> float:
        steps_ahead = [] if seconds is None else [after - before for before, after in pairwise([seconds, *coming])]
        if not self._steps and (plausible := [step for step in steps_ahead if _SHORTEST_STEP < step <= _LONGEST_PAUSE]):
            self.spacing = min(plausible)
        if not self.offsets:
            self._previous = seconds or 0.0
            in_reach = self._start is not None and 0 <= self._previous - self._start + 1e-6 <= _LONGEST_PAUSE
            self.offsets.append(-(self._start or 0.0) if in_reach else -self._previous)
            return max(self._previous + self.offsets[0], 0.0)
        if seconds is None:
            self._previous += self.spacing
            return self.end + self.spacing

        step = seconds - self._previous
        across = coming[0] - self._previous if coming else 0.0  # from the frame before to the frame after
        if 0 < across <= 3.5 * self.spacing and not 0 < step < across and abs(step) > 4 * self.spacing:
            self._strays += 1
            seconds = self._previous + across / 2
        elif step > 0 and self._is_real(step, steps_ahead):
            self._note_step(step)
        elif abs(step) > 2 * _JITTER or (step < 0 and self._is_even(steps_ahead)):
            self._jumps.append(f"by {step - self.spacing:+,.1f} s at {self.end + self.spacing:.1f} s")
            self.offsets.append(self.end + self.spacing - seconds)
        else:
            self._strays += 1
        self._previous = seconds
        placed = seconds + self.offsets[-1]
        if placed > self.end + 1e-6:
            return placed
        # Half way to the next frame; or, if that is no later, at half spacing until the clock has caught up.
        following = coming[0] + self.offsets[-1] if coming and coming[0] != seconds else self.end + 2 * self.spacing
        return self.end + min(max((following - self.end) / 2, self.spacing / 2), self.spacing)

    def _is_real(self, step: float, steps_ahead: list[float]) -> bool:
        slowest = max(self.spacing, *list(self._steps)[-1:], min(steps_ahead, default=0.0))
        witnessed = int((self._previous + step / 2) // _WITNESS_STEP) in self._witnessed
        return step <= _LONGEST_PAUSE and (step <= max(self.longest_empty_pause, 10 * slowest) or witnessed)

    def _is_even(self, steps: list[float]) -> bool:
        return all(0.5 * self.spacing < step < 1.5 * self.spacing for step in steps)

    def _note_step(self, step: float) -> None:
        self.has_gaps |= step > 1.6 * self.spacing
        if step > max(NOTABLE_PAUSE, 10 * self.spacing):
            self._pauses.append(f"for {step:,.1f} s at {self.end:.1f} s")
        self._steps.append(max(step, _SHORTEST_STEP))
        self.spacing = statistics.median_low([*self._steps, self.spacing])


class SoundTimeline:
    """Keeps one sound track in step with the frames. Give it a packet once the frames around it have their times."""

    def __init__(self, frames: Timeline) -> None:
        self.dropped = 0.0  # where two clips' sound overlapped
        self.mended = 0
        self._frames = frames
        self._stretch = 0
        self._offset = self._expected = 0.0  # the second as recorded
        self._last: tuple[float, float] | None = None  # the mended time and the length of the last packet
        self._joining = False

    def place(self, seconds: float | None, length: float) -> float | None:
        """The packet's mended time, or None if there is no room for it."""
        seconds = self._expected if seconds is None else seconds
        last, last_length = self._last or (-NOTABLE_PAUSE, 0.0)
        free = last + last_length
        if self._last is None or abs(seconds - self._expected) > _JITTER / 2:
            self._follow(seconds, free)
        self._expected, placed = seconds + length, seconds + self._offset
        if placed <= last + last_length / 2:
            if free - placed > max(_LAG_AT_A_JOIN if self._joining else _JITTER, 1.5 * length):
                self.dropped += length
                return None
            self.mended += not self._joining
            placed = free
        else:
            self._joining = False
        self._last = (placed, length)
        return placed

    def _follow(self, seconds: float, free: float) -> None:
        """Take the jump of the frames that brings this packet soonest after the last. Without one, just carry on."""
        latest = max(self._frames.end, free) + self._frames.longest_empty_pause
        for overlap in (_JITTER, _LONGEST_OVERLAP):
            fitting = [
                (offset, stretch)
                for stretch, offset in enumerate(self._frames.offsets)
                if stretch >= self._stretch + (overlap > _JITTER) and free - overlap <= seconds + offset <= latest
            ]
            if fitting:
                self._offset, stretch = min(fitting) if self._last else fitting[0]
                self._joining, self._stretch = stretch > self._stretch, stretch
                return
        self.mended += 1
        self._offset = max(free, 0.0) - seconds


def _first_few(events: list[str]) -> str:
    return ", ".join(events[:3]) + (f", and {len(events) - 3} more times" if len(events) > 3 else "")
