"""Memory for large results. malloc hands it back to the system, and fresh pages cost half as much as restoring."""

import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from uw_restore_core.frames import Array

_RECYCLED_BYTES = range(8 << 20, 128 << 20)
_spare: deque[Array] = deque(maxlen=2)


def empty_like(frame: Array) -> Array:
    """Its memory is used again only once the caller has dropped it, and every view of it."""
    if frame.nbytes not in _RECYCLED_BYTES:
        return np.empty(frame.shape, frame.dtype)
    block = _take(frame.nbytes)
    # Through a memoryview, so that views refer to this array and not to the block behind it.
    lent = np.frombuffer(block.data, frame.dtype, frame.size)
    weakref.finalize(lent, _spare.append, block).atexit = False
    return lent.reshape(frame.shape)


def _take(size: int) -> Array:
    with suppress(IndexError):
        while True:
            if size <= (block := _spare.pop()).size <= 2 * size:
                return block
    return np.empty(size, np.uint8)
