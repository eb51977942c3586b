"""The file that makes live colours and the offline tools' agree."""

import itertools
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

from uw_restore_core import RestoreError
from uw_restore_core.atomic import atomic_path
from uw_restore_core.lock import Lock

logger = logging.getLogger("uw_restore")


class LockFile:
    """Where each new lock is kept, if anywhere.

    Attributes:
        stored: The lock that was last read or written.
        problem: Why the lock in use is not in the file.
    """

    def __init__(self, path: Path | None) -> None:
        self._path, self.problem = path, ""
        self.stored = Lock.read(path) if path and os.path.exists(path) else None
        if self.stored:
            logger.info("Locked to %s; strength, clarity and smoothing have no effect until locked is false.", path)
        if self.stored and self.stored.terms_warning:
            logger.warning("%s is applied. %s", path, self.stored.terms_warning)

    def save(self, lock: Lock | None) -> None:
        """Write a new lock, and keep the file that it replaces: earlier results can be matched only with that."""
        if self._path is None or lock is self.stored:
            return
        self.stored, self.problem = lock, ""
        if lock is None:
            return
        try:
            if _holds(self._path, lock):  # As after a respawn, or where two cameras name one file.
                return
            earlier = f" The earlier one is now {self._copy_aside(self._path)}." if self._path.exists() else ""
            lock.write(self._path)
        except (OSError, RestoreError) as error:
            self.problem = f"Locked, but {self._path} cannot be written ({error}); mend that, then unlock and lock."
            return
        logger.info("Saved the lock in %s.%s", self._path, earlier)

    @staticmethod
    def _copy_aside(path: Path) -> Path:
        names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        with atomic_path(aside) as temporary:
            shutil.copy2(path, temporary)
        return aside


def _holds(path: Path, lock: Lock) -> bool:
    with suppress(RestoreError):
        held = Lock.read(path)
        return np.array_equal(held.matrix, lock.matrix) and np.array_equal(held.flat_field, lock.flat_field)  # type: ignore[arg-type]
    return False
