"""A frame as a video decoder leaves it and an encoder takes it: 8-bit luma, and two half-size planes of chroma."""

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import cv2
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array, check_frame, check_size, shrink

BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
"""Red's and blue's shares of luma."""
_FEW_PIXELS = 256


def colour_matrix(shares: tuple[float, float]) -> Array:
    """From red, green and blue to full-range luma and the two chromas, centred on zero."""
    red, blue = shares
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)], np.float32)


def _coding(full_range: bool) -> Array:
    scales = (1, 1, 1) if full_range else (219 / 255, 224 / 255, 224 / 255)
    return np.c_[np.diag(scales), (0 if full_range else 16, 128, 128)].astype(np.float32)


@functools.cache
def decoding(shares: tuple[float, float], full_range: bool) -> Array:
    coding = _coding(full_range)
    inverse = np.linalg.inv(coding[:, :3] @ colour_matrix(shares))
    return np.c_[inverse, -inverse @ coding[:, 3]]


def has_usual_colours(pixels: "Pixels") -> bool:
    """RGB, or BT.601 in limited range, which is all that OpenCV and ROS's converters know."""
    return not isinstance(pixels, Planes) or (pixels.shares == BT601 and not pixels.full_range)


def _is_span(index: object) -> bool:
    return isinstance(index, slice) and index.step is None


@dataclass(frozen=True, eq=False)
class Planes:
    """It reads as an HxWx3 RGB array does, and converts only the pixels that are asked for."""

    luma: Array
    cb: Array
    cr: Array
    shares: tuple[float, float] = BT601
    full_range: bool = False

    dtype: ClassVar = np.dtype(np.uint8)

    def checked(self) -> "Planes":
        """In the layout that the kernels read. Rows may be padded."""
        height, width = self.luma.shape
        check_size(width, height)
        shapes = [plane.shape for plane in self.planes]
        if shapes[1:] != [(height / 2, width / 2)] * 2 or any(plane.dtype != np.uint8 for plane in self.planes):
            raise RestoreError(f"The planes {shapes} are not 8-bit 4:2:0 with even sides. Convert the frame to RGB.")
        return self.like(*(plane if plane.strides[1] == 1 else plane.copy() for plane in self.planes))

    @property
    def planes(self) -> tuple[Array, Array, Array]:
        return self.luma, self.cb, self.cr

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.luma.shape[0], self.luma.shape[1], 3

    @property
    def coding(self) -> Array:
        """3x4: from full-range luma and centred chroma to the samples."""
        return _coding(self.full_range)

    def like(self, luma: Array, cb: Array, cr: Array) -> "Planes":
        return replace(self, luma=luma, cb=cb, cr=cr)

    def blank(self) -> "Planes":
        """In one block, as I420, which an encoder takes: see ``i420``."""
        block, size = np.empty(self.luma.size * 3 // 2, np.uint8), self.luma.size
        return self.like(block[:size].reshape(self.luma.shape), *block[size:].reshape(2, *self.cb.shape))

    def i420(self) -> Array:
        """The three planes one after another, in rows of the frame's width."""
        block = self.luma.base
        if not (isinstance(block, np.ndarray) and block.shape == (self.luma.size * 3 // 2,) and self.cr.base is block):
            block = np.concatenate([plane.ravel() for plane in self.planes])
        return block.reshape(-1, self.luma.shape[1])

    def to_levels(self, samples: Array) -> Array:
        """An image of luma and chroma samples as float RGB."""
        levels = cv2.transform(samples.astype(np.float32), self._decoding)
        return np.clip(levels, 0, 255, out=levels)

    def levels(self) -> Array:
        """The whole frame as float RGB."""
        chroma = (cv2.resize(plane.astype(np.float32), self.luma.shape[::-1]) for plane in (self.cb, self.cr))
        return self.to_levels(cv2.merge([self.luma.astype(np.float32), *chroma]))

    def encoded(self, rgb: Array) -> "Planes":
        """Another frame, in this one's colour coding."""
        samples = cv2.transform(
            rgb.astype(np.float32), np.c_[self.coding[:, :3] @ colour_matrix(self.shares), self.coding[:, 3]]
        )
        chroma = cv2.resize(samples, self.cb.shape[::-1], interpolation=cv2.INTER_AREA)
        return self.like(*map(cv2.convertScaleAbs, (samples[..., 0], chroma[..., 1], chroma[..., 2])))

    def shrunk(self, size: int) -> Array:
        """As ``frames.shrink``."""
        return self.to_levels(cv2.merge([shrink(plane, size) for plane in self.planes]) * 255) / np.float32(255)

    def cropped(self, rows: slice, columns: slice) -> "Planes":
        """Views of these planes, to the nearest chroma sample outside the box."""
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[0]), columns.indices(self.shape[1])
        top, bottom, left, right = top // 2, -(-bottom // 2), left // 2, -(-right // 2)
        half = np.s_[top:bottom, left:right]
        return self.like(self.luma[2 * top : 2 * bottom, 2 * left : 2 * right], self.cb[half], self.cr[half])

    def __getitem__(self, key: Any) -> Array:
        luma = self.luma[key]
        if luma.size > _FEW_PIXELS and type(key) is tuple and all(_is_span(each) for each in key):
            return self._box(*key)
        rows = np.broadcast_to(np.arange(self.shape[0])[:, None], self.luma.shape)[key]
        columns = np.broadcast_to(np.arange(self.shape[1]), self.luma.shape)[key]
        half = rows >> 1, columns >> 1
        samples = np.stack([luma, self.cb[half], self.cr[half]], axis=-1)
        if not samples.size:
            return samples
        return cv2.convertScaleAbs(self.to_levels(samples.reshape(1, -1, 3))).reshape(samples.shape)

    def _box(self, rows: slice, columns: slice) -> Array:
        """The same pixels, many times faster."""
        (top, bottom, _), (left, right, _) = rows.indices(self.shape[0]), columns.indices(self.shape[1])
        luma, *chroma = self.cropped(rows, columns).planes
        doubled = (cv2.resize(plane, luma.shape[::-1], interpolation=cv2.INTER_NEAREST) for plane in chroma)
        rgb = cv2.transform(cv2.merge([luma, *doubled]), self._decoding)
        return rgb[top % 2 :, left % 2 :][: bottom - top, : right - left]

    @property
    def _decoding(self) -> Array:
        return decoding(self.shares, self.full_range)


Pixels = Array | Planes


def check_pixels(pixels: Pixels) -> Pixels:
    return pixels.checked() if isinstance(pixels, Planes) else check_frame(pixels)


def paste(source: Pixels, target: Pixels, box: tuple[slice, slice], where: Array | None) -> None:
    """Copy a box, or the pixels of it that ``where`` marks. Chroma goes with any pixel that shares it."""
    if isinstance(source, Planes) and isinstance(target, Planes):
        paste(source.luma, target.luma, box, where)
        rows, columns = box
        if where is not None:
            even: Array = cv2.copyMakeBorder(
                where, rows.start % 2, rows.stop % 2, columns.start % 2, columns.stop % 2, 0
            )
            where = even[::2, ::2] | even[::2, 1::2] | even[1::2, ::2] | even[1::2, 1::2]
        half = slice(rows.start // 2, (rows.stop + 1) // 2), slice(columns.start // 2, (columns.stop + 1) // 2)
        paste(source.cb, target.cb, half, where)
        paste(source.cr, target.cr, half, where)
    elif where is None:
        target[box][:] = source[box]
    else:
        cv2.copyTo(source[box], where, target[box])
