"""Gives back the shared memory of killed processes: 35 MB of RAM for each life of a node.

Fast DDS frees it only if another process on this machine was reading it. It knows the dead as we do: a living owner
holds the lock beside its segment, from before the segment is made.
"""

import fcntl
import re
from contextlib import suppress
from pathlib import Path

_SEGMENT = re.compile(r"fast(rtps|dds)_[0-9a-f]{16}")


def free_dead_segments(folder: Path = Path("/dev/shm")) -> None:
    for segment in folder.glob("fast*"):
        if _SEGMENT.fullmatch(segment.name):
            lock = segment.with_name(f"{segment.name}_el")
            with suppress(OSError), lock.open("rb") as file:  # It lives, is another user's, or has gone meanwhile.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                segment.unlink()
                lock.unlink()
