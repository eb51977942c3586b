"""The live settings and the locks, kept for the node's next life in the same launch."""

import json
import logging
from pathlib import Path
from typing import Any

from uw_restore_core import RestoreError
from uw_restore_core.atomic import atomic_path
from uw_restore_core.lock import Lock
from uw_restore_ros.unattended.heartbeat import STATE_NAME

logger = logging.getLogger("uw_restore")


class Memory:
    """Without a folder it holds nothing.

    Attributes:
        values: The live parameters, as the last life had them. Empty in the first.
        locks: Likewise each camera's lock; None in the first life.
    """

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / STATE_NAME if folder else None
        self.values: dict[str, Any] = {}
        self.locks: list[Lock | None] | None = None
        if self._path is None or not self._path.exists():
            return
        try:
            state = json.loads(self._path.read_bytes())
            self.locks = [Lock.read(self._path.with_name(name)) if name else None for name in state["locks"]]
            self.values = state["parameters"]
            logger.info("Respawned, with the settings and the lock that the node had.")
        except (OSError, ValueError, RestoreError) as error:
            logger.warning("Respawned with the launch's own settings, since the node's last were lost: %s", error)

    def keep(self, values: dict[str, Any], locks: list[Lock | None]) -> None:
        """It writes only what has changed."""
        if self._path is None or (values, locks) == (self.values, self.locks):
            return
        earlier, self.values, self.locks = self.locks or [], values, locks
        names = [f"lock_{camera}.json" if lock else None for camera, lock in enumerate(locks)]
        try:
            for name, lock in zip(names, locks, strict=True):
                if name and lock and lock not in earlier:
                    lock.write(self._path.with_name(name))
            with atomic_path(self._path) as temporary:
                temporary.write_text(json.dumps({"parameters": values, "locks": names}))
        except OSError as error:
            logger.warning(
                "%s cannot be written (%s), so a respawn would lose the settings.", self._path, error.strerror
            )
