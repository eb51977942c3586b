"""An Ultralytics detector that downloads nothing, reports to nobody and runs no code from its weights file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array

# Ultralytics' own setting for validation: mAP needs the whole precision-recall curve.
_LOWEST_CONFIDENCE = 0.001


def import_ultralytics() -> Any:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", ULTRALYTICS_SAFE_LOAD="1")
    pillows_open = Image.open
    try:
        import ultralytics
        from ultralytics.data import utils as data_utils
        from ultralytics.nn import tasks
        from ultralytics.utils import callbacks
    except ImportError as error:
        raise RestoreError(
            f"Ultralytics cannot be imported ({error}). Install the extra: pip install '.[yolo]'"
        ) from None
    # Where it is unsupported, Ultralytics quietly unpickles without restriction.
    if not getattr(getattr(tasks, "_SafeLoad", None), "SUPPORTED", False):
        raise RestoreError("This Ultralytics cannot load weights safely. Install ultralytics>=8.4.190 and torch>=2.6.")
    tasks.SAFE_LOAD = True  # The variable above is not read if Ultralytics was imported earlier.
    callbacks.add_integration_callbacks = lambda _instance: None  # Analytics and experiment trackers.
    data_utils.check_font = lambda _font: None  # It fetches a font even when offline.
    Image.open = pillows_open  # Its own answers a damaged picture by asking for a package.
    return ultralytics


class Detector:
    def __init__(self, path: Path, image_size: int | None = None, device: str = "cpu") -> None:
        if not path.is_file() or path.suffix not in (".pt", ".onnx"):
            raise RestoreError(f"{path} is not a .pt or .onnx file. Pass a detector trained with Ultralytics.")
        ultralytics = import_ultralytics()
        self._options = {"conf": _LOWEST_CONFIDENCE, "device": device, "verbose": False}
        if image_size:
            self._options["imgsz"] = image_size
        try:
            self._model = ultralytics.YOLO(str(path.absolute()), task="detect" if path.suffix == ".onnx" else None)
            trial = self._model.predict(np.zeros((64, 64, 3), np.uint8), **self._options)[0]
        except Exception as error:  # Torch, pickle, ONNX Runtime and Ultralytics each have their own.
            raise RestoreError(f"The detector {path} cannot be run: {' '.join(str(error).split())}") from None
        if trial.boxes is None:
            raise RestoreError(f"{path} gives no upright boxes. Pass a detection model.")
        self.names: dict[int, str] = trial.names

    def __call__(self, rgb: Array) -> Array:
        """Rows of class, left, top, right, bottom and confidence; coordinates are fractions of the image."""
        boxes = self._model.predict(np.ascontiguousarray(rgb[..., ::-1]), **self._options)[0].boxes.cpu().numpy()
        return np.column_stack([boxes.cls, boxes.xyxyn, boxes.conf]).astype(float)
