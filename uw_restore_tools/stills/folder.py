"""The output folder: raw/, restored/, and for each recording a table and a record.

The record is the job's output, by which a rerun decides. Its first line is the origin. Its second lists the files that
were written, each with its digest, so that one may be replaced or removed only while it is as it was written.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from uw_restore_core.atomic import Snapshot, atomic_path, remove_unfinished, unfinished_name
from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.origin import Origin, digest_of, file_digest
from uw_restore_tools.batches.reruns import may_replace
from uw_restore_tools.stills.naming import frame_in, is_plain

RECORD_ENDING = ".stills.txt"
KINDS = RAW, RESTORED = "raw", "restored"

_FORMAT_VERSION = 2  # Version 1 lists names without digests, and has no superseded stills.
_REMEDY = "Name a new output folder, or pass --overwrite to replace it."

Listing = dict[str, dict[str, str]]
"""By each still's name, the digest of its file of each kind, where that is known."""


class StillsFolder:
    """One recording's share of it. Without ``overwrite``, a still or a table that was edited since is kept."""

    def __init__(self, record: Path, overwrite: bool) -> None:
        self.name = record.name.removesuffix(RECORD_ENDING)
        self._record, self._root, self._overwrite = record, record.parent, overwrite
        self._table = self._root / f"{self.name}.csv"
        self._chosen, superseded, self._table_digest = self._read()
        self._written = superseded | self._chosen
        self._names_by_frame = {} if overwrite else {frame_in(name): name for name in self._written}

    def is_whole(self) -> bool:
        return self._table.exists() and all(self.path(kind, name).exists() for name in self._chosen for kind in KINDS)

    def path(self, kind: str, name: str) -> Path:
        return self._root / kind / name

    def middle_still(self) -> str | None:
        return sorted(self._chosen)[len(self._chosen) // 2] if self._chosen else None

    def check_table(self) -> None:
        """Before the work, rather than after it."""
        if self._table.exists() and not self._table_digest and not self._overwrite:
            raise RestoreError(f"{self._table} exists already. {_REMEDY}")

    def claim(self, name: str) -> str:
        """The name to write under. A frame whose earlier still has to stay does not get a second one."""
        earlier = self._names_by_frame.get(frame_in(name), name)
        if earlier != name and self._must_stay(earlier):
            return earlier
        for path in (self.path(kind, name) for kind in KINDS):
            if path.exists() and name not in self._written and not self._overwrite:
                raise RestoreError(f"{path} exists already. {_REMEDY}")
        return name

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder for the stills until they are all there."""
        folder = self._root / unfinished_name(self._record)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(
        self, staged: Path, names: Sequence[str], table: bytes, origin: Origin, only_over: Snapshot | None
    ) -> list[str]:
        """In an order that a rerun can complete, wherever it is cut short. Returns earlier stills that had to stay."""
        for name in names:
            self.claim(name)
        self.check_table()
        left_over = self._written.keys() - set(names)
        superseded = {name: self._written[name] for name in sorted(left_over) if self._must_stay(name)}
        stale = [self.path(kind, name) for name in left_over - superseded.keys() for kind in KINDS]
        chosen: Listing = {name: {} for name in sorted(names)}
        for name, kind in product(chosen, KINDS):
            path, digest = self.path(kind, name), file_digest(staged / kind / name)
            if not self._may_replace(kind, name):
                digest = self._written[name].get(kind, "")
            elif path.exists() and file_digest(path) != digest:
                stale.append(path)
            chosen[name] |= {kind: digest} if digest else {}
        if self._table.exists() and (self._overwrite or digest_of(table) != self._table_digest):
            if not self._overwrite and digest_of(self._table.read_bytes()) != self._table_digest:
                raise RestoreError(f"{self._table} has been edited, and now needs other rows. {_REMEDY}")
            stale.append(self._table)
        listing = {"format_version": _FORMAT_VERSION, "table": digest_of(table), "stills": chosen}
        with atomic_path(self._record, only_over) as temporary:
            temporary.write_text(f"{origin.text()}\n{json.dumps(listing | {'superseded': superseded})}\n")
            for path in stale:
                path.unlink(missing_ok=True)
        parts = [self._table, *(self.path(kind, name) for name in self._written | chosen for kind in KINDS)]
        remove_unfinished([path.resolve() for path in parts])  # COLMAP would take a hidden still for one more.
        for name, kind in product(chosen, KINDS):
            if not self.path(kind, name).exists():
                with atomic_path(self.path(kind, name)) as temporary:  # It may be a link to another disk.
                    shutil.move(staged / kind / name, temporary)
        if not self._table.exists():
            with atomic_path(self._table) as temporary:
                temporary.write_bytes(table)
        return list(superseded)

    def _may_replace(self, kind: str, name: str) -> bool:
        return may_replace(self.path(kind, name), self._written.get(name, {}).get(kind), self._overwrite)

    def _must_stay(self, name: str) -> bool:
        """An edited still keeps its twin of the other kind."""
        return not all(self._may_replace(kind, name) for kind in KINDS)

    def _read(self) -> tuple[Listing, Listing, str]:
        if not self._record.exists():
            return {}, {}, ""
        try:
            stored = json.loads(self._record.read_bytes().splitlines()[1])
            if stored["format_version"] > _FORMAT_VERSION:
                raise RestoreError(f"{self._record} was made by a later uw_restore. Upgrade, or name another output.")
            if stored["format_version"] == 1:
                stored |= {"stills": {name: {} for name in stored["stills"]}, "superseded": {}}
            chosen, superseded = (
                {name: dict(digests) for name, digests in stored[key].items()} for key in ("stills", "superseded")
            )
            if not all(map(is_plain, [*chosen, *superseded])):
                raise ValueError
            return chosen, superseded, str(stored["table"])
        except (ValueError, LookupError, TypeError, AttributeError):
            if self._overwrite:
                return {}, {}, ""
            raise RestoreError(f"{self._record} is not a record of stills. {_REMEDY}") from None
