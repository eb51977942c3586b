"""The cleaner's file: its body as an ONNX graph, and its first and last layers as metadata. See docs/model-format.md.

Those two layers are wide and shallow, so the kernels run them as they pack and unpack the frame.
"""

import base64
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uw_restore_core.backends.runtime import cpu_session, inspect_graph, session_options
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.operating_system import usable_cores

FORMAT_VERSION = 1
SHIPPED_CLEANERS = ("cpu", "gpu")
METADATA_KEY = "uw_restore_cleaner"
INPUT_NAME, OUTPUT_NAME = "features", "refined"
STEM_INPUTS, HEAD_OUTPUTS = 32, 31
WIDTHS = range(8, 129, 8)

_REMEDY = f"Use auto, {', '.join(SHIPPED_CLEANERS)}, or a cleaner written by `uw-restore-train`."


@dataclass(frozen=True, repr=False, eq=False)
class Cleaner:
    name: str
    content: bytes
    stem: Array
    """For each feature, a weight for each of the 56 inputs and then a bias."""
    head: Array
    """For each of the 72 outputs, a weight for each feature and then a bias."""

    @property
    def width(self) -> int:
        return len(self.stem)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def cleaner_path(cleaner: str | os.PathLike[str]) -> Path:
    if cleaner in SHIPPED_CLEANERS:
        return Path(__file__).parents[1] / "models" / f"cleaner_{cleaner}.onnx"
    return Path(cleaner).expanduser()


def load_cleaner(cleaner: str | os.PathLike[str]) -> Cleaner:
    """Read a shipped cleaner by its size, or any by path, and check it against the format."""
    if not (path := cleaner_path(cleaner)).is_file():
        raise RestoreError(f"Cleaner '{cleaner}' is neither a shipped size nor a file. {_REMEDY}")
    content = path.read_bytes()
    try:
        metadata, shapes = inspect_graph(content)
    except ValueError as error:
        raise RestoreError(f"Cleaner {path} is not a readable ONNX file; it may be cut short. {_REMEDY}") from error
    if METADATA_KEY not in metadata:
        raise RestoreError(f"Cleaner {path} is an ONNX file, but not a uw_restore cleaner. {_REMEDY}")
    try:
        stored = json.loads(metadata[METADATA_KEY])
        if stored["format"] != FORMAT_VERSION:
            raise RestoreError(
                f"Cleaner {path} has format version {stored['format']}, and this uw_restore reads version "
                f"{FORMAT_VERSION}. Upgrade uw_restore."
            )
        stem = _layer(stored["stem"]).reshape(-1, STEM_INPUTS + 1)
        head = _layer(stored["head"]).reshape(HEAD_OUTPUTS, len(stem) + 1)
        takes = shapes[INPUT_NAME]
        if shapes.keys() != {INPUT_NAME, OUTPUT_NAME} or len(takes) != 4 or takes[1] != len(stem):
            raise ValueError(f"its tensors are {shapes}")
        if len(stem) not in WIDTHS or any(isinstance(side, int) for side in takes[2:]):
            raise ValueError("it must take any size, and a multiple of 8 features up to 128")
    except (ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"Cleaner {path} breaks the cleaner's format ({error}). {_REMEDY}") from error
    return Cleaner(str(cleaner), content, stem, head)


def open_body(cleaner: Cleaner) -> Any:
    return cpu_session(cleaner.content, session_options(usable_cores()))


def run_body(session: Any, features: Array, refined: Array) -> None:
    """Into the caller's array, so that a frame allocates nothing."""
    binding = session.io_binding()
    binding.bind_cpu_input(INPUT_NAME, features)
    binding.bind_output(OUTPUT_NAME, "cpu", 0, np.float32, refined.shape, refined.ctypes.data)
    session.run_with_iobinding(binding)


def _layer(text: str) -> Array:
    weights = np.frombuffer(base64.b64decode(text, validate=True), "<f4")
    if not np.isfinite(weights).all():
        raise ValueError("some weights are not finite")
    return weights
