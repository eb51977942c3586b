"""What every back end's cleaning has in common: its steps and its sizes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.flow import FlowFinder, rise_of_light
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.noise import NoiseMeter
from uw_restore_core.rendering.plain_bounds import Allowance, allowance

PADDING = 32
"""The cleaner works on sides that are multiples of this."""

Outcome = TypeVar("Outcome")


class Cleaning(Protocol):
    """Cleans frames of one size, and remembers the last result. Each frame takes these steps in order."""

    def split(self, frame: Pixels) -> Array:
        """Take the frame in, padded. Returns 5xhxw float32: ``plain_alignment.overview``."""

    def compare(self, offsets: Array) -> Array:
        """Match the frame's blocks with the past: see ``flow.Compare``. Only where there is a past."""

    def prepare(self, bases: Array, flow: Array | None, light: Array | float, desnow: float) -> Array:
        """Align the past, and run the stem. Returns the tiles that a ``NoiseMeter`` takes.

        ``bases`` are the means over 32x32. ``light`` scales each block of the past; without flow there is none.
        """

    def run_body(self, meanwhile: Callable[[], Outcome]) -> Outcome:
        """The other cores, or the GPU, begin on it while this thread does ``meanwhile``."""

    def blend(self, noise: Array) -> Array:
        """Run the head and the filters, and weigh what they removed. Returns each block's means of level and flakes."""

    def bound(self, allowed: Allowance) -> None:
        """Put back what may not be removed."""

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        """The cleaned frame, with the noise that is to stay, corrected as a new frame of the same kind."""

    def close(self) -> None: ...


def padded_size(width: int, height: int) -> tuple[int, int]:
    return width + -width % PADDING, height + -height % PADDING


def bases_of(overview: Array) -> Array:
    size = overview.shape[2] // 2, overview.shape[1] // 2
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in overview[:3]])


class Conditions(NamedTuple):
    """What was found of a frame before the network ran."""

    flow: Array | None
    light: Array
    noise: Array


class CleaningStream:
    """Takes one stream's frames through a back end's steps, and does the small work between them."""

    def __init__(self, cleaning: Cleaning, meter: NoiseMeter | None = None) -> None:
        self.cleaning = cleaning
        self._find_flow, self._meter = FlowFinder(), meter or NoiseMeter()
        self._before: Array | None = None
        self._flow: Array | None = None

    def __call__(
        self, frame: Pixels, continues: bool, desnow: float, done: Callable[[str], None] = lambda stage: None
    ) -> Conditions:
        """``done`` is told the name of each stage as it ends."""
        cleaning, before, self._before = self.cleaning, self._before, None  # A frame that fails leaves no past.
        overview = cleaning.split(frame)
        done("planes")
        flow, light = None, np.ones_like(overview[0])
        if continues and before is not None:
            flow = self._find_flow(overview[3:], self._flow, cleaning.compare)
            light = rise_of_light(overview[:4:3], before, flow)
        done("flow")
        tiles = cleaning.prepare(bases_of(overview), flow, light, desnow)
        done("warp")
        noise = cleaning.run_body(meanwhile=lambda: self._meter(tiles, overview[0], flow is not None))
        done("cleaner")
        level, flakes = cleaning.blend(noise[0])
        cleaning.bound(allowance(level, flakes, *noise))
        done("blend")
        self._before, self._flow = overview[:4:3].copy(), flow
        return Conditions(flow, light, noise)
