"""What a live loop counts, and the problems that it reports."""

import enum
import logging
import math
import re
import threading
import time
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

logger = logging.getLogger("uw_restore")

WINDOW_SECONDS = 3.0
"""Rates and percentiles cover this long, and a camera that is quiet for longer is reported."""

_COUNTERS = ("frames_received", "frames_restored", "frames_untouched", "frames_raw", "frames_dropped")
_MAX_EXPLANATIONS = 100


class Level(enum.IntEnum):
    OK = 0
    WARN = 1
    ERROR = 2


class Condition(NamedTuple):
    level: Level
    text: str


class Meter:
    """The values of the last `WINDOW_SECONDS`, by the monotonic clock: a camera's stamps cannot be relied on."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, float]] = deque(maxlen=2000)

    def add(self, value: float = 0.0) -> None:
        self._entries.append((time.monotonic(), value))

    def values(self) -> list[float]:
        return [value for _, value in self._recent()]

    def quiet_seconds(self) -> float:
        return time.monotonic() - self._entries[-1][0] if self._entries else math.inf

    def rate(self) -> float:
        recent = self._recent()
        # Over a second at least, so that the first few frames' burst does not read as a huge rate.
        return (len(recent) - 1) / max(recent[-1][0] - recent[0][0], 1.0) if recent else 0.0

    def percentile(self, percent: int) -> float:
        return float(np.percentile(self.values() or [0.0], percent))

    def milliseconds(self, percent: int) -> str:
        return f"{1000 * self.percentile(percent):.1f}" if self.values() else "n/a"

    def _recent(self) -> list[tuple[float, float]]:
        oldest = time.monotonic() - WINDOW_SECONDS
        return [entry for entry in self._entries.copy() if entry[0] >= oldest]


class Health:
    """Safe to use from any thread.

    Attributes:
        inputs: An entry for each frame that arrived.
        latencies: Seconds from each frame's arrival to its leaving.
        ages: Seconds from each frame's stamp to its leaving, where the clocks agree.
        cleaning: Seconds that each cleaned frame spent in the cleaner.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter(dict.fromkeys(_COUNTERS, 0))
        self.inputs, self.latencies, self.ages, self.cleaning, self._drops = (Meter() for _ in range(5))
        self._drop_reason = ""
        self._explained: set[str] = set()

    def count(self, counter: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[counter] += amount

    def total(self, counter: str) -> int:
        return self._counts[counter]

    def received(self) -> None:
        self.count("frames_received")
        self.inputs.add()

    def published(self, counter: str, latency: float) -> None:
        self.count(counter)
        self.latencies.add(latency)

    def dropped(self, reason: str) -> None:
        self.count("frames_dropped")
        self._drop_reason = reason
        self._drops.add()
        self.explain_once(f"Dropping frames: {reason}")

    def explain_once(self, text: str) -> None:
        # Byte counts differ from one corrupt frame to the next, but the fault is the same.
        kind = re.sub(r"\b\d+\b", "", text)
        with self._lock:
            if kind in self._explained or len(self._explained) >= _MAX_EXPLANATIONS:
                return
            self._explained.add(kind)
        logger.warning(text)

    @property
    def receiving(self) -> bool:
        return bool(self.inputs.values())

    def drop_condition(self) -> Condition | None:
        if not self._drops.values():
            return None
        level = Level.WARN if self.latencies.values() else Level.ERROR
        return Condition(level, f"Dropping frames: {self._drop_reason}")

    def figures(self) -> dict[str, str]:
        with self._lock:
            counts = {name: str(count) for name, count in self._counts.items()}
        return {
            "input_rate_hz": f"{self.inputs.rate():.1f}",
            "output_rate_hz": f"{self.latencies.rate():.1f}",
            **{f"latency_p{percentile}_ms": self.latencies.milliseconds(percentile) for percentile in (50, 95, 99)},
            "frame_age_p50_ms": self.ages.milliseconds(50),
            "cleaning_p50_ms": self.cleaning.milliseconds(50),
            **counts,
        }
