"""The model file: one FP32 ONNX graph, thumbnail in and correction out. docs/model-format.md gives the format."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from uw_restore_core.backends.runtime import inspect_graph
from uw_restore_core.backends.terms import terms_of
from uw_restore_core.errors import RestoreError

FORMAT_VERSION = 1
_LEAST_LIGHT = 0.25
SHIPPED_MODELS = ("open", "open-aimnet", "retinex", "aimnet")
INPUT_NAME = "thumbnail"
OUTPUT_NAMES = ("matrix", "gain", "offset")
METADATA_PREFIX = "uw_restore."

_REMEDY = f"Use {', '.join(SHIPPED_MODELS)}, or a file written by `uw-restore-train export`."


@dataclass(frozen=True, repr=False)
class Model:
    name: str
    content: bytes
    working_size: int
    map_size: tuple[int, int]
    """Height and width of the gain and offset maps."""
    metadata: Mapping[str, str]

    @property
    def least_light(self) -> float:
        """The mean of its brightest channel that a thumbnail needs, unless the model was made for any exposure."""
        return 0.0 if self.metadata.get("exposure") == "any" else _LEAST_LIGHT

    @property
    def terms(self) -> str:
        """Whether a company may use it: ``commercial``, ``non-commercial`` or ``unknown``."""
        return terms_of(self.metadata)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def default_model(gpu: bool) -> str:
    """What ``auto`` means."""
    return "open-aimnet" if gpu else "open"


def model_path(model: str | os.PathLike[str]) -> Path:
    if model in SHIPPED_MODELS:
        return Path(__file__).parents[1] / "models" / f"{model}.onnx"
    return Path(model).expanduser()


def load_model(model: str | os.PathLike[str]) -> Model:
    """Read a shipped model by name, or any by path, and check it against the contract."""
    if not isinstance(model, str | os.PathLike) or not (path := model_path(model)).is_file():
        raise RestoreError(f"Model '{model}' is neither a shipped model nor a file. {_REMEDY}")
    content = path.read_bytes()
    try:
        properties, shapes = inspect_graph(content)
    except ValueError as error:
        raise RestoreError(f"Model {path} is not a readable ONNX file; it may be cut short. {_REMEDY}") from error

    metadata = {
        key.removeprefix(METADATA_PREFIX): value for key, value in properties.items() if key.startswith(METADATA_PREFIX)
    }
    if "format_version" not in metadata:
        raise RestoreError(f"Model {path} is an ONNX file, but not a uw_restore model. {_REMEDY}")
    if (read := _READERS.get(metadata["format_version"])) is None:
        raise RestoreError(
            f"Model {path} has format version {metadata['format_version']}, and this uw_restore reads version "
            f"{FORMAT_VERSION}. Upgrade uw_restore."
        )
    if (sizes := read(shapes)) is None:
        raise RestoreError(f"Model {path} has the tensors {shapes}, which break the model format. {_REMEDY}")
    return Model(str(model), content, *sizes, metadata)


def _read_version_1(shapes: Mapping[str, list[object]]) -> tuple[int, tuple[int, int]] | None:
    """The working size and the maps' size, if the tensors are those of the format."""
    match shapes:
        case {
            "thumbnail": [1, 3, int(size), int(thumbnail_width)],
            "matrix": [1, 3, 4],
            "gain": [1, 3, int(height), int(width)] as gain,
            "offset": offset,
            **others,
        } if size == thumbnail_width and gain == offset and not others:
            return size, (height, width)
    return None


_READERS = {"1": _read_version_1}
