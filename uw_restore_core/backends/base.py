"""What a back end does. Frames arrive checked and contiguous, as uint8 or uint16."""

from typing import Protocol

from uw_restore_core.backends.model import Model
from uw_restore_core.frames import Array
from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering.renderer import Renderer


class Backend(Protocol):
    name: str
    model: Model
    usual_cleaner: str

    def estimate(self, thumbnail: Array) -> Correction:
        """Run the network on an SxSx3 float32 thumbnail."""

    def apply(self, rgb: Array, correction: Correction) -> Array:
        """Correct the frame into a new array. The maps may be of any size."""

    def renderer(self) -> Renderer:
        """A new one, for one stream."""

    def close(self) -> None: ...
