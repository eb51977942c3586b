"""What takes long to compile, on disk. A file is one line of JSON, then the compiled bytes."""

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Literal

from uw_restore_core.atomic import atomic_path

FORMAT_VERSION = 1

Kind = Literal["engine", "kernel"]

log = logging.getLogger("uw_restore")


def cache_folder(kind: Kind = "engine") -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "uw_restore", f"{kind}s")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class CacheEntry:
    """``key`` is everything that the bytes depend on. A change in any of it names another file."""

    def __init__(self, kind: Kind, **key: str | int) -> None:
        self._kind, self._key = kind, key
        self.path = cache_folder(kind) / f"{digest(json.dumps([FORMAT_VERSION, key]).encode())[:24]}.cache"

    def read(self) -> bytes | None:
        """The bytes, if they are whole: TensorRT and CUDA can crash on damaged ones."""
        try:
            header, _, content = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        if header != self._header(content):
            log.warning("The cached %s %s is damaged, so it is rebuilt.", self._kind, self.path)
            return None
        return content

    def write(self, content: bytes) -> None:
        try:
            with atomic_path(self.path) as temporary:
                temporary.write_bytes(self._header(content) + b"\n" + content)
        except OSError as error:  # A robot with a read-only disk must still dive.
            remedy = "Set XDG_CACHE_HOME to a writable folder."
            log.warning("The %s cannot be cached (%s), so every start builds it. %s", self._kind, error, remedy)

    def _header(self, content: bytes) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **self._key, "sha256": digest(content)}).encode()
