"""The queue between live threads, which gives up old items rather than add delay."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

MOST_UNDECODED, UNDECODED_SECONDS = 60, 0.5
"""How far a video decoder may fall behind before it gives up, and waits for the next key frame."""

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """Items in order, for one reader. Past ``most`` items or ``seconds`` of waiting, all but the newest are discarded.

    Attributes:
        discarded: How many items the reader never got.
    """

    def __init__(self, most: int, seconds: float = math.inf) -> None:
        self.discarded = 0
        self._most, self._seconds = most, seconds
        self._items: deque[tuple[float, Item]] = deque()
        self._changed = threading.Condition()
        self._closed = False

    def put(self, item: Item, alone: bool = False) -> None:
        """``alone`` discards whatever is waiting, for an item that needs nothing before it."""
        now = time.monotonic()
        with self._changed:
            if self._items and (alone or len(self._items) >= self._most or now - self._items[0][0] > self._seconds):
                self.discarded += len(self._items)
                self._items.clear()
            self._items.append((now, item))
            self._changed.notify()

    def __len__(self) -> int:
        return len(self._items)

    def close(self) -> None:
        """End the reader's loop, once it has had what is waiting."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[tuple[Item, bool]]:
        """Each item, and whether any were discarded just before it."""
        known = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item, after_gap, known = self._items.popleft()[1], self.discarded > known, self.discarded
            yield item, after_gap
