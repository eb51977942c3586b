"""What every back end's cleaning has in common: its steps and its sizes."""

from typing import Protocol

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.flow import FlowFinder
from uw_restore_core.rendering.grade import Grade

PADDING = 32
"""The cleaner works on sides that are multiples of this."""


class Cleaning(Protocol):
    """Cleans frames of one size, and remembers the last result. Each frame takes these steps in order."""

    def split(self, frame: Pixels) -> Array:
        """Take the frame in, padded. Returns 5xhxw float32: ``plain_alignment.overview``."""

    def compare(self, offsets: Array) -> Array:
        """Match the frame's blocks with the past: see ``flow.Compare``. Only where there is a past."""

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        """Align the past, and run the stem. ``bases`` are the means over 32x32; without flow there is no past."""

    def run_body(self) -> None: ...

    def blend(self) -> None:
        """Run the head, which makes the cleaned frame."""

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        """The cleaned frame, with the noise that is to stay, corrected as a new frame of the same kind."""

    def close(self) -> None: ...


def padded_size(width: int, height: int) -> tuple[int, int]:
    return width + -width % PADDING, height + -height % PADDING


def bases_of(overview: Array) -> Array:
    size = overview.shape[2] // 2, overview.shape[1] // 2
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in overview[:3]])


class Tracker:
    """The flow of one stream's frames."""

    def __init__(self, cleaning: Cleaning) -> None:
        self._cleaning, self._find_flow = cleaning, FlowFinder()
        self._has_past = False
        self._flow: Array | None = None

    def __call__(self, overview: Array, continues: bool) -> Array | None:
        """None where there is no past."""
        follows, self._has_past = self._has_past and continues, True
        self._flow = self._find_flow(overview[3:], self._flow, self._cleaning.compare) if follows else None
        return self._flow
