"""Threads that let decoding and encoding overlap with restoring, which stays on the caller's thread.

The queues are short, so memory does not grow with the input's length.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")

_END: Any = object()


@contextmanager
def _worker() -> Iterator[ThreadPoolExecutor]:
    """One thread that has stopped when the block ends, so that the files it used can then be closed or removed."""
    pool = ThreadPoolExecutor(1)
    try:
        # The pool never waits for a thread whose start was interrupted, so it starts on a task that touches nothing.
        pool.submit(lambda: None)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def read_ahead(items: Iterator[Item], depth: int = 3) -> Iterator[Iterator[Item]]:
    """Yield the same items, produced up to ``depth`` ahead on another thread."""

    def drain(pool: ThreadPoolExecutor) -> Iterator[Item]:
        pending = deque(pool.submit(next, items, _END) for _ in range(depth))
        while (item := pending.popleft().result()) is not _END:
            pending.append(pool.submit(next, items, _END))
            yield item

    try:
        with _worker() as pool:
            yield drain(pool)
    finally:
        if close := getattr(items, "close", None):
            close()


@contextmanager
def write_behind(write: Callable[[Item], None], depth: int = 3) -> Iterator[Callable[[Item], None]]:
    """Yield a function that hands items to ``write`` in order on another thread. Its errors are raised here."""
    pending: deque[Future[None]] = deque()

    def submit(item: Item) -> None:
        if len(pending) >= depth:
            pending.popleft().result()
        pending.append(pool.submit(write, item))

    with _worker() as pool:
        yield submit
        for future in pending:
            future.result()
