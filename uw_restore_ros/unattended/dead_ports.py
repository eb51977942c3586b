"""Keeps a node off the shared-memory ports of its earlier lives, in this launch or in one that was killed.

If a process is killed between two messages, Fast DDS's senders never notice, and write to its dead port for ever. A new
process that takes the same port number then hears nothing from them. One that finds the port locked takes the next.
"""

import fcntl
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

_PORT_LOCK = re.compile(r"/fast(rtps|dds)_port\d+_el$")
_MOST_PORTS = 48  # Fast DDS tries a hundred.
_SHARED = fcntl.LOCK_SH | fcntl.LOCK_NB  # Each node of a launch holds the same ports, until it has its own.


class DeadPorts:
    def __init__(self, folder: Path = Path("/dev/shm")) -> None:
        """Holds those that are dead already, for the node's first life."""
        self._living: list[str] = []
        self._dead = _abandoned_locks(folder)
        self._held = ExitStack()
        self.hold(killed=False)

    def note(self, pid: int) -> None:
        """Look while the node lives."""
        with suppress(OSError):  # It has closed a file meanwhile, or ended.
            files = [os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()]
            self._living = list(filter(_PORT_LOCK.search, files)) or self._living

    def hold(self, killed: bool) -> None:
        """From the node's end until its next life has ports of its own."""
        self.release()
        # A port that its senders have given up is deleted, and is safe again.
        locks = dict.fromkeys(self._dead + self._living * killed)
        self._dead = [path for path in locks if Path(path.removesuffix("_el")).exists()][-_MOST_PORTS:]
        self._living = []
        for path in self._dead:
            with suppress(OSError):  # Another process has the port by now.
                fcntl.flock(self._held.enter_context(Path(path).open("ab")), _SHARED)  # noqa: SIM115

    def release(self) -> None:
        self._held.close()


def _abandoned_locks(folder: Path) -> list[str]:
    """The oldest first."""
    made = {}
    for path in filter(_PORT_LOCK.search, map(str, folder.glob("fast*"))):
        with suppress(OSError), Path(path).open("rb") as file:  # Its owner lives, or has just ended.
            fcntl.flock(file, _SHARED)
            made[path] = os.fstat(file.fileno()).st_mtime
    return sorted(made, key=made.__getitem__)
