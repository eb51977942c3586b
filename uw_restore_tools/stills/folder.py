"""The output folder: raw/, restored/, and for each recording a table and a record.

The record is the job's output, by which a rerun decides. Its first line is the origin. Its second lists the files that
were written, so that those, and no others, may be replaced or removed.
"""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from uw_restore_core.atomic import atomic_path, snapshot
from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.origin import Origin, digest_of

RECORD_ENDING = ".stills.txt"
KINDS = RAW, RESTORED = "raw", "restored"

_FORMAT_VERSION = 1
_REMEDY = "Name a new output folder, or pass --overwrite to replace it."


class StillsFolder:
    """One recording's share of it. Without ``overwrite``, a still or a table that was edited since is kept."""

    def __init__(self, record: Path, overwrite: bool) -> None:
        self.name = record.name.removesuffix(RECORD_ENDING)
        self._record, self._root, self._overwrite = record, record.parent, overwrite
        self._table = self._root / f"{self.name}.csv"
        self._only_over = None if overwrite else snapshot(record)
        self._names, self._table_digest = self._read()

    def is_whole(self) -> bool:
        return self._table.exists() and all(path.exists() for path in self._paths(self._names))

    def check_table(self) -> None:
        """Before the work, rather than after it."""
        if self._table.exists() and not self._table_digest and not self._overwrite:
            raise RestoreError(f"{self._table} exists already. {_REMEDY}")

    def check_still(self, name: str) -> None:
        for path in self._paths([name]):
            if path.exists() and name not in self._names and not self._overwrite:
                raise RestoreError(f"{path} exists already. {_REMEDY}")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder for the stills until they are all there."""
        self._root.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=self._root) as folder:
            yield Path(folder)

    def publish(self, staged: Path, names: Sequence[str], table: bytes, origin: Origin) -> None:
        """In an order that a rerun can complete, wherever it is cut short."""
        for name in names:
            self.check_still(name)
        self.check_table()
        stale = list(self._paths(self._names | set(names) if self._overwrite else self._names - set(names)))
        if self._table.exists() and (self._overwrite or digest_of(table) != self._table_digest):
            if not self._overwrite and digest_of(self._table.read_bytes()) != self._table_digest:
                raise RestoreError(f"{self._table} has been edited, and now needs other rows. {_REMEDY}")
            stale.append(self._table)
        listing = {"format_version": _FORMAT_VERSION, "table": digest_of(table), "stills": sorted(names)}
        with atomic_path(self._record, self._only_over) as temporary:
            temporary.write_text(f"{origin.text()}\n{json.dumps(listing)}\n")
            for path in stale:
                path.unlink(missing_ok=True)
        for path in self._paths(names):
            if not path.exists():
                with atomic_path(path) as temporary:  # It may be a link to another disk.
                    shutil.move(staged / path.relative_to(self._root), temporary)
        if not self._table.exists():
            with atomic_path(self._table) as temporary:
                temporary.write_bytes(table)

    def _paths(self, names: Iterable[str]) -> Iterator[Path]:
        return (self._root / kind / name for name in names for kind in KINDS)

    def _read(self) -> tuple[set[str], str]:
        if not self._record.exists():
            return set(), ""
        try:
            stored = json.loads(self._record.read_bytes().splitlines()[1])
            if stored["format_version"] > _FORMAT_VERSION:
                raise RestoreError(f"{self._record} was made by a later uw_restore. Upgrade, or name another output.")
            if not all(re.fullmatch(r"\w[\w.-]*", name) for name in stored["stills"]):
                raise ValueError
            return set(stored["stills"]), str(stored["table"])
        except (ValueError, LookupError, TypeError):
            if self._overwrite:
                return set(), ""
            raise RestoreError(f"{self._record} is not a record of stills. {_REMEDY}") from None
