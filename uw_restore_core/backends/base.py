"""What a back end does. Frames arrive checked."""

from typing import Protocol

from uw_restore_core.backends.model import Model
from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.cleaning import Cleaning
from uw_restore_core.rendering.grade import Grade

CLEANER_FELL_BACK = "the CPU runs it, since TensorRT failed"


def choose_cleaner(asked: str, backend_name: str) -> str:
    """``auto`` is the larger cleaner where the GPU runs it."""
    return asked if asked != "auto" else "gpu" if backend_name == "tensorrt" else "cpu"


class Backend(Protocol):
    name: str
    model: Model

    def estimate(self, thumbnail: Array) -> Correction:
        """Run the network on an SxSx3 float32 thumbnail."""

    def correct(self, frame: Pixels, grade: Grade) -> Pixels:
        """Into a new frame of the same kind. The maps may be of any size."""

    def load_cleaner(self, cleaner: str) -> str:
        """Have it ready before a frame needs it. Returns how it will run."""

    def cleaner_is_ready(self, cleaner: str) -> bool:
        """Never waits. A load that takes long starts in the background, and its error is raised here."""

    def start_cleaning(self, cleaner: str, width: int, height: int) -> Cleaning:
        """For one stream, which closes it."""

    def close(self) -> None: ...
