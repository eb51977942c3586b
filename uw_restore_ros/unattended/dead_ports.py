"""Keeps a respawned node off the shared-memory ports of its earlier lives.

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


class DeadPorts:
    def __init__(self) -> None:
        self._living: list[str] = []
        self._dead: list[str] = []
        self._held = ExitStack()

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
                fcntl.flock(self._held.enter_context(Path(path).open("ab")), fcntl.LOCK_EX | fcntl.LOCK_NB)  # noqa: SIM115

    def release(self) -> None:
        self._held.close()
