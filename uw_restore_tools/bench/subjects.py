"""What the benchmark times. Each subject takes an 8-bit frame and returns one of the same size."""

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from uw_restore_core.backends import find_tensorrt
from uw_restore_core.backends.runtime import cpu_session, session_options
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.look import SETTINGS
from uw_restore_core.operating_system import usable_cores
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.mask import Mask
from uw_restore_core.planes import Pixels, Planes
from uw_restore_core.restorer import Restorer

CLASSICAL, FLOOR = "grey world + CLAHE", "floor: one matrix"

_FLOOR_MATRIX = np.array([[1.6, 0.1, 0, 8], [0, 1.0, 0, 0], [0, 0.05, 0.8, -4]], np.float32)
_PEER_CONTRACT = "A peer takes one 1x3xHxW float32 RGB image in 0..1, and returns another first."


@dataclass
class Subject:
    name: str
    backend: str
    run: Callable[[Any], object]
    stage_seconds: dict[str, float] = field(default_factory=dict)
    """What each stage of the last frame took, in order."""
    prepare: Callable[[Array], Pixels] = np.asarray
    """What a frame is made into beforehand."""


def backends_that_run() -> list[str]:
    with contextlib.suppress(RestoreError):
        find_tensorrt()
        return ["tensorrt", "onnxruntime"]
    return ["onnxruntime"]


def stream_of(restorer: Restorer, variant: str = "", masked: bool = False) -> Subject:
    """The stream that the node and the file tools use. A ``variant`` is "lock", or "yuv" for a decoder's planes."""
    backend, stream = restorer.backend, restorer.stream()
    stream.locked = variant == "lock"
    marks: dict[str, float] = {}
    stages: dict[str, float] = {}

    def estimate(thumbnail: Array) -> Correction:
        marks["shrink"] = time.perf_counter()
        correction = type(backend).estimate(backend, thumbnail)
        marks["network"] = time.perf_counter()
        return correction

    def run(frame: Any) -> object:
        marks.clear()
        start = time.perf_counter()
        restored = stream(frame)
        marks["steady"] = time.perf_counter() - sum(stream.stage_seconds.values())
        stages.clear()
        stages.update(zip(marks, np.diff([start, *marks.values()]), strict=True), **stream.stage_seconds)
        return restored

    backend.estimate = estimate  # type: ignore[method-assign]
    changed = {name: value for name, value in asdict(restorer.look).items() if value != SETTINGS[name].default}
    parts = [f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}" for name, value in changed.items()]
    name = " + ".join(filter(None, [Path(restorer.model_name).name, *parts, "mask" * masked, variant]))
    return Subject(name, backend.name, run, stages, as_planes if variant == "yuv" else np.asarray)


def as_planes(rgb: Array) -> Planes:
    height, width = (max(side // 2, 1) for side in rgb.shape[:2])
    luma, chroma = np.empty((2 * height, 2 * width), np.uint8), np.empty((height, width), np.uint8)
    return Planes(luma, chroma, chroma).encoded(cv2.resize(rgb, luma.shape[::-1]))


def restorer(model: str, backend: str, look: str = "{}", variant: str = "", mask: str = "", *size: str) -> Subject:
    """A mask is stretched to the ``size``, a width and a height."""
    shown = None
    if mask:
        with Image.open(mask) as image:
            hidden = Mask(mask).hidden(*image.size)
        shown = 1 - cv2.resize(hidden, [int(side) for side in size], interpolation=cv2.INTER_NEAREST)
    return stream_of(Restorer(model, backend, mask=shown, **json.loads(look)), variant, masked=bool(mask))


def grey_world_clahe() -> Subject:
    """The classical filter: equalise the channel means, then the local contrast of lightness."""
    clahe = cv2.createCLAHE(clipLimit=2.0, tileGridSize=(8, 8))

    def run(rgb: Array) -> Array:
        means = np.maximum(cv2.mean(rgb)[:3], 1)
        lab = cv2.cvtColor(cv2.transform(rgb, np.diag(means.mean() / means)), cv2.COLOR_RGB2LAB)
        cv2.insertChannel(clahe.apply(cv2.extractChannel(lab, 0)), lab, 0)
        return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)

    return Subject(CLASSICAL, "opencv", run)


def floor() -> Subject:
    """The least that any colour correction can cost."""
    return Subject(FLOOR, "opencv", lambda rgb: cv2.transform(rgb, _FLOOR_MATRIX))


def peer(path: str) -> Subject:
    """Another network, with our threads. One of a fixed size is given a resized frame, and its name says so."""
    options = session_options(usable_cores())
    options.log_severity_level = 4
    try:
        session = cpu_session(path, options)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise RestoreError(f"Peer {path} is not an ONNX file that ONNX Runtime can load. {_PEER_CONTRACT}") from error
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type != "tensor(float)":
        raise RestoreError(f"Peer {path} takes {[(each.type, each.shape) for each in inputs]}. {_PEER_CONTRACT}")
    fixed_size = tuple(inputs[0].shape[:1:-1]) if all(isinstance(side, int) for side in inputs[0].shape[2:]) else None

    def run(rgb: Array) -> Array:
        size = rgb.shape[1::-1]
        try:
            output = session.run(None, {inputs[0].name: cv2.dnn.blobFromImage(rgb, 1 / 255, fixed_size or size)})[0]
        except Exception as error:
            raise RestoreError(f"Peer {path} failed at {size[0]}x{size[1]} ({error}). {_PEER_CONTRACT}") from error
        if output.ndim != 4 or output.shape[:2] != (1, 3):
            raise RestoreError(f"Peer {path} returns the shape {output.shape}. {_PEER_CONTRACT}")
        restored = cv2.merge([cv2.convertScaleAbs(plane, alpha=255) for plane in np.maximum(output[0], 0)])
        return restored if restored.shape == rgb.shape else cv2.resize(restored, size)

    suffix = f" (resized to {fixed_size[0]}x{fixed_size[1]})" if fixed_size else ""
    return Subject(Path(path).stem + suffix, "onnxruntime", run)


SUBJECTS: dict[str, Callable[..., Subject]] = {
    factory.__name__: factory for factory in (restorer, grey_world_clahe, floor, peer)
}
