"""What the relay prints. A full disk, a closed pipe or a paused terminal costs the words, and never the picture."""

import logging
import time
from collections import deque
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from uw_restore_tools.console import say
from uw_restore_tools.relay.pipeline import Status

_LOG_SECONDS = 10.0
_MOST_UNPRINTED = 100
_UNWRITABLE = (OSError, SystemExit)  # Rich exits at a broken pipe.


def tell(text: str) -> None:
    with suppress(*_UNWRITABLE):
        say(text, stderr=True)


class StatusLine(logging.Handler):
    """Redrawn in place on a terminal. In a log, it is written every ten seconds and whenever the state changes.

    While it is open, what other threads log waits here for the thread that shows it.
    """

    def __init__(self) -> None:
        super().__init__()
        console = Console(stderr=True)
        self._live = Live(console=console, auto_refresh=False, transient=True) if console.is_terminal else None
        self._state, self._logged_at = "", 0.0
        self._unprinted: deque[str] = deque(maxlen=_MOST_UNPRINTED)

    def __enter__(self) -> "StatusLine":
        logger = logging.getLogger("uw_restore")
        self._earlier_handlers, logger.handlers = logger.handlers, [self]
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("uw_restore").handlers = self._earlier_handlers
        if self._live:
            with suppress(*_UNWRITABLE):
                self._live.stop()
        self._print_log()

    def emit(self, record: logging.LogRecord) -> None:
        self._unprinted.append(record.getMessage())

    def show(self, status: Status) -> None:
        self._print_log()
        if self._live:
            with suppress(*_UNWRITABLE):
                self._live.start()
                self._live.update(Text(str(status).encode(errors="backslashreplace").decode()), refresh=True)
        elif status.state != self._state or time.monotonic() - self._logged_at > _LOG_SECONDS:
            self._state, self._logged_at = status.state, time.monotonic()
            tell(str(status))

    def _print_log(self) -> None:
        while self._unprinted:
            tell(self._unprinted.popleft())
