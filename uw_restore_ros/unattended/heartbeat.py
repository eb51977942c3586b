"""The node's sign of life. It goes by a socket, since a disk that is busy with a bag may hold a write for seconds."""

import os
import socket
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE, SOCKET_NAME, STATE_NAME = "UW_RESTORE_LAUNCH_FOLDER", "heartbeat", "state.json"
RUNNING, LOADING = b"running", b"loading"
"""Loading may hold Python's lock for minutes, so silence after that word is no hang."""


def launch_folder() -> Path | None:
    """The folder that launch keeps for this node, if our launch file started it."""
    return Path(folder) if (folder := os.environ.get(FOLDER_VARIABLE)) else None


class Heartbeat:
    def __init__(self, folder: Path) -> None:
        self._address, self._parent = str(folder / SOCKET_NAME), os.getppid()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._last = LOADING

    @property
    def orphaned(self) -> bool:
        """Launch leaves its nodes running when it gets SIGTERM, and they would publish beside the next launch's."""
        return os.getppid() != self._parent

    def beat(self, loading: bool, stuck: bool) -> None:
        """A loop that is stuck on a frame gives no beat, although the node still answers."""
        word = LOADING if loading else RUNNING
        if loading or not stuck or word != self._last:
            with suppress(OSError):  # Launch is behind with its reading, or gone.
                self._socket.sendto(word, self._address)
                self._last = word
