"""What every back end's cleaning has in common: its steps, its sizes, and the coarse flow that aligns the past."""

from typing import Protocol

import cv2
import numpy as np

from uw_restore_core.frames import Array
from uw_restore_core.planes import Frame
from uw_restore_core.rendering.grade import Grade

PADDING = 32
"""The cleaner works on sides that are multiples of this."""
_SMALLEST_FLOW = 32


class Cleaning(Protocol):
    """Cleans frames of one size, and remembers the last result. Each frame takes these steps in order."""

    def split(self, frame: Frame) -> Array:
        """Take the frame in, padded. Returns the means of luma and the two chromas over 8x8 pixels: 3xhxw float32."""

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        """Align the past, and run the stem. ``bases`` are those means over 32x32; without flow there is no past."""

    def run_body(self) -> None: ...

    def blend(self) -> None:
        """Run the head, which makes the cleaned frame."""

    def correct(self, frame: Frame, grade: Grade, denoise: float) -> Frame:
        """The cleaned frame, with the noise that is to stay, corrected as a new frame of the same kind."""

    def close(self) -> None: ...


def padded_size(width: int, height: int) -> tuple[int, int]:
    return width + -width % PADDING, height + -height % PADDING


def bases_of(eighths: Array) -> Array:
    size = eighths.shape[2] // 4, eighths.shape[1] // 4
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in eighths])


class FlowFinder:
    def __init__(self) -> None:
        self._finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)  # type: ignore[attr-defined]
        self._finder.setFinestScale(0)
        self._before: Array | None = None

    def __call__(self, luma: Array, continues: bool) -> Array | None:
        """From eighth-size luma, 2xhxw: how many full-size pixels right and down each place was in the last frame."""
        # Detail over its own size, so that flow is found in murk and under uneven lamps alike.
        detail = luma - cv2.blur(luma, (9, 9))
        view = np.clip(128 + 40 * detail / (cv2.blur(np.abs(detail), (9, 9)) + 0.5), 0, 255).astype(np.uint8)
        height, width = view.shape
        if min(height, width) < _SMALLEST_FLOW:  # OpenCV's DIS reads outside a picture of a few patches.
            missing = max(_SMALLEST_FLOW - height, 0), max(_SMALLEST_FLOW - width, 0)
            view = cv2.copyMakeBorder(view, 0, missing[0], 0, missing[1], cv2.BORDER_REFLECT)
        before, self._before = self._before, view
        if before is None or not continues:
            return None
        return np.stack(cv2.split(self._finder.calc(view, before, None)[:height, :width])) * np.float32(8)
