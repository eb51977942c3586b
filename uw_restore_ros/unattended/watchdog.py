"""Launch's side: it hears one node's heartbeat, kills it if it hangs, and says whether to start it again.

It needs no ROS. Silence is counted in checks and not by a clock, so a launch that was itself held up kills nothing.
"""

import os
import signal
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_ros.unattended.dead_ports import DeadPorts
from uw_restore_ros.unattended.heartbeat import FOLDER_VARIABLE, LOADING, RUNNING, SOCKET_NAME, STATE_NAME

CHECK_SECONDS = 0.25
_STOPPED_CHECKS, _SILENT_CHECKS, _MOST_SILENT_CHECKS = 6, 16, 256
_SETTLED_CHECKS = 240
_MOST_FAILED_STARTS = 5
_RESPAWN_SECONDS, _RETRY_SECONDS = 0.1, 2.0
_CANNOT_START = 1  # The node's exit status, once it has given its reason.


class Watchdog:
    """One for each node, for as long as the launch lasts.

    Attributes:
        environment: What tells the node of its folder. That has a new name in each launch, and goes with it.
    """

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="uw_restore_")
        self.environment = {FOLDER_VARIABLE: self._folder.name}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            self._socket.bind(str(Path(self._folder.name, SOCKET_NAME)))
        except OSError as error:
            self._socket.close()
            self._folder.cleanup()
            raise RestoreError(f"No socket can be made in {self._folder.name} ({error}); set TMPDIR=/tmp.") from None
        self._socket.setblocking(False)
        self._patience, self._failed_starts, self._has_ever_run = _SILENT_CHECKS, 0, False
        self._ports = DeadPorts()
        self._age = self._silence = self._stopped = 0
        self._last_beat, self._has_run = LOADING, False

    def check(self, pid: int) -> str | None:
        """Call it every ``CHECK_SECONDS`` while the node lives. If it kills the node, it says why."""
        self._age += 1
        self._silence += 1
        self._ports.note(pid)
        if self._listen():
            self._silence = 0
            self._ports.release()
        self._stopped = self._stopped + 1 if _is_stopped(pid) else 0
        if self._age == _SETTLED_CHECKS + self._patience:
            self._patience = _SILENT_CHECKS
        if self._stopped == _STOPPED_CHECKS:
            fault = f"has been stopped for {self._stopped * CHECK_SECONDS:g} s"
        elif self._silence == self._patience and self._last_beat == RUNNING:
            fault = f"has hung for {self._silence * CHECK_SECONDS:g} s"
            # Where a frame really takes this long, the next life is given the time for it.
            self._patience = min(2 * self._patience, _MOST_SILENT_CHECKS)
        else:
            return None
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        return fault

    def respawn_delay(self, status: int) -> float | None:
        """Once the node has ended, with this status: the seconds until it should start again, or None for never."""
        self._listen()
        has_run = self._has_run
        self._has_ever_run |= has_run
        # One that was killed as it loaded has not shown that it cannot start.
        self._failed_starts = 0 if has_run else self._failed_starts + (status != -signal.SIGKILL)
        self._age = self._silence = self._stopped = 0
        self._last_beat, self._has_run = LOADING, False
        # What has run once in this launch is worth a few more tries: its GPU may need a moment.
        if (status == _CANNOT_START and not self._has_ever_run) or self._failed_starts == _MOST_FAILED_STARTS:
            self._ports.release()
            return None
        self._ports.hold(killed=status < 0)
        return _RETRY_SECONDS if self._failed_starts else _RESPAWN_SECONDS

    def forget_before_last_try(self) -> bool:
        """Whether the node's settings were dropped, since they may be what stops it, and any picture beats none."""
        state = Path(self._folder.name, STATE_NAME)
        if not (self._has_ever_run and self._failed_starts == _MOST_FAILED_STARTS - 1 and state.exists()):
            return False
        state.unlink()
        return True

    def close(self) -> None:
        self._ports.release()
        self._socket.close()
        self._folder.cleanup()

    def _listen(self) -> bool:
        heard = False
        with suppress(BlockingIOError):
            while True:
                self._last_beat, heard = self._socket.recv(16), True
                self._has_run |= self._last_beat == RUNNING
        return heard


def _is_stopped(pid: int) -> bool:
    """By a signal. A debugger's stop has another letter."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False
