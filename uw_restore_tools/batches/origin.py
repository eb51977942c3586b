"""The record that each result carries of what it was made from, and with which settings.

It is one line of text, ``uw_restore origin {JSON}``. Each writer puts it where its format has room, within 128 KiB of
the file's start or end, so that it is found the same way in all of them and travels with the file.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from uw_restore_core import __version__
from uw_restore_core.errors import RestoreError
from uw_restore_tools.files.kinds import is_bag_file
from uw_restore_tools.files.random_access import read_at
from uw_restore_tools.files.recordings import name_of, recording_files

MARK = "uw_restore origin "

# Version 2 lacks left_alone, and the terms and a lock's model in its settings. Version 1 also lacks package_version,
# and model_name in its settings.
_FORMAT_VERSION = 3
_RECORD = re.compile(re.escape(MARK.encode()) + rb'(\{"format_version": [ -~]+)')
_REACH = 2**17
_COUNT_DIGITS = 10
_HASHED_WHOLE, _SAMPLES, _SAMPLE_BYTES = 2**24, 32, 2**16
_MOST_ANCESTORS = 30  # With the rest, they must fit in one SQLite page, and in a ROS 1 bag's header.

Settings = Mapping[str, Any]


@dataclass
class Origin:
    name: str  # the source's
    size: int
    digest: str
    opening: str  # a digest of its first bytes, by which it is known again when a copy of it has been completed
    # Digests of the source, its first file and its path, then the same of whatever it was itself made from.
    ancestors: list[str]
    settings: dict[str, Any]
    salvaged: bool = False
    package_version: str = ""
    left_alone: int = 0  # frames, as unlit or featureless

    @classmethod
    def of(cls, source: Path, settings: Settings) -> "Origin":
        """Take it before reading the source, which may still be growing."""
        files = recording_files(source)
        digests = [file_digest(file) for file in files]
        digest = digest_of(" ".join(digests).encode())
        earlier = origin_of_recording(source)
        ancestors = [digest, digests[0] if digests else digest, place_digest(source)]
        ancestors += earlier.ancestors[-_MOST_ANCESTORS:] if earlier else []
        size = sum(file.stat().st_size for file in files)
        opening = opening_digest(source, size)
        return cls(cls.short_name(source), size, digest, opening, ancestors, dict(settings), False, __version__)

    @staticmethod
    def short_name(path: Path) -> str:
        """Without its folder, since results get published, and short enough for the record to fit everywhere."""
        return name_of(path)[:100]

    @property
    def first_file_digest(self) -> str:
        return self.ancestors[1]

    @property
    def place(self) -> str:
        return self.ancestors[2]

    @property
    def earlier_ancestors(self) -> list[str]:
        """Those of what the source was itself made from."""
        return self.ancestors[3:]

    def text(self) -> str:
        """Of one length however the job ends, so that a writer can make room for it before that is known."""
        padding = self.salvaged + _COUNT_DIGITS - len(str(self.left_alone))
        return MARK + json.dumps({"format_version": _FORMAT_VERSION, **asdict(self)}) + " " * padding


def read_origin(result: Path) -> Origin | None:
    """None for a file that is no result, or is one of the first release's."""
    path = result / "metadata.yaml" if result.is_dir() else result
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(_REACH)
        file.seek(max(path.stat().st_size - _REACH, 0))
        found = _RECORD.search(start) or _RECORD.search(file.read())
    if not found:
        return None
    try:
        stored, _ = json.JSONDecoder().raw_decode(found[1].decode())
        if stored.pop("format_version") > _FORMAT_VERSION:
            raise RestoreError(f"{result} was made by a later uw_restore. Upgrade, or name another output.")
        origin = Origin(**stored)
        return origin if len(origin.ancestors) >= 3 and isinstance(origin.settings, dict) else None
    except (ValueError, TypeError):
        return None


def origin_of_recording(path: Path) -> Origin | None:
    """The same, also for one file of a bag's folder."""
    return read_origin(path) or (read_origin(path.parent) if is_bag_file(path) else None)


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def place_digest(path: Path) -> str:
    """Not the path itself, since results get published."""
    return digest_of(os.fsencode(path.resolve()))


def opening_digest(source: Path, size: int) -> str:
    """Of the first bytes that a source had when it was of this size."""
    for path in recording_files(source)[:1]:
        with path.open("rb") as file:
            return digest_of(file.read(min(size // 8, _SAMPLE_BYTES)))
    return ""


def file_digest(path: Path) -> str:
    """Of all of a small file. Of a large one, of its size and of samples from its first byte to its last."""
    size = path.stat().st_size
    if size <= _HASHED_WHOLE:
        return digest_of(path.read_bytes())
    with path.open("rb") as file:
        starts = (index * (size - _SAMPLE_BYTES) // (_SAMPLES - 1) for index in range(_SAMPLES))
        return digest_of(b"%d" % size + b"".join(read_at(file, _SAMPLE_BYTES, start) for start in starts))
