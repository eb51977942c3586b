"""A colour correction: restored = gain * (matrix @ [r, g, b, 1]) + offset, with colours in 0..1."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from uw_restore_core.frames import Array

IDENTITY_MATRIX = np.eye(3, 4, dtype=np.float32)
_AVERAGE = np.full((3, 3), 1 / 3, np.float32)


def saturation_matrix(saturation: float, luma: Array) -> Array:
    return np.asarray(luma + saturation * (np.eye(3) - luma), np.float32)


@dataclass(frozen=True)
class Correction:
    """The layout and the algebra. Each step of the chain says what it wants, and never touches the three parts."""

    matrix: Array
    """3x4 float32."""
    gain: Array
    """hxwx3 float32, stretched bilinearly over the frame."""
    offset: Array
    """The same shape as the gain."""

    @classmethod
    def from_outputs(cls, matrix: Array, gain: Array, offset: Array) -> "Correction":
        """From a model's outputs, which are batched and channel-first."""
        return cls(matrix[0], cv2.merge(list(gain[0])), cv2.merge(list(offset[0])))

    @classmethod
    def from_matrix(cls, matrix: Array, map_size: tuple[int, int] = (1, 1)) -> "Correction":
        gain = np.ones((map_size[1], map_size[0], 3), np.float32)
        return cls(matrix, gain, np.zeros_like(gain))

    @property
    def map_size(self) -> tuple[int, int]:
        """Width and height."""
        return self.gain.shape[1], self.gain.shape[0]

    def is_finite(self) -> bool:
        return math.isfinite(sum(cv2.sumElems(self.gain + self.offset)) + self.matrix.sum())

    def identity(self) -> "Correction":
        return Correction.from_matrix(IDENTITY_MATRIX, self.map_size)

    def towards(self, other: "Correction", share: float) -> "Correction":
        def mix(ours: Array, theirs: Array) -> Array:
            return cv2.addWeighted(ours, 1 - share, theirs, share, 0)

        return Correction(mix(self.matrix, other.matrix), mix(self.gain, other.gain), mix(self.offset, other.offset))

    def weakened(self, strength: float) -> "Correction":
        return self if strength == 1 else self.identity().towards(self, strength)

    def preceded_by(self, exposure: float) -> "Correction":
        """``exposure * colour``, then this correction."""
        return Correction(self.matrix * np.array([exposure] * 3 + [1], np.float32), self.gain, self.offset)

    def followed_by(self, scale: Array, shift: Array) -> "Correction":
        """This correction, then ``scale * colour + shift``. Both are given for each channel, or both as maps."""
        if scale.ndim > 1:
            # Whole multiples of its own cells, so that none of its detail is blurred away.
            width, height = (
                own * -(-other // own) for own, other in zip(self.map_size, scale.shape[1::-1], strict=True)
            )
            first, second = (each.resampled((width, height)) for each in (self, Correction(self.matrix, scale, shift)))
            return Correction(self.matrix, first.gain * second.gain, first.offset * second.gain + second.offset)
        affine = np.zeros((3, 4))
        affine.flat[::5], affine[:, 3] = scale, shift
        return Correction(self.matrix, cv2.transform(self.gain, affine[:, :3]), cv2.transform(self.offset, affine))

    def neutral(self) -> "Correction":
        """What this does to a grey pixel's brightness, done to all channels alike."""
        slope, intercept = self.matrix[:, :3].sum(axis=1), self.matrix[:, 3]
        gain = cv2.transform(self.gain, _AVERAGE * slope)
        return Correction(IDENTITY_MATRIX, gain, cv2.transform(self.gain * intercept + self.offset, _AVERAGE))

    def desaturated(self, saturation: float) -> "Correction":
        mix = saturation_matrix(saturation, _AVERAGE)
        return Correction(mix @ self.matrix, cv2.transform(self.gain, mix), cv2.transform(self.offset, mix))

    def saturated(self, saturation: float, luma: Array) -> "Correction":
        """Exact where the gain has one colour all over the frame."""
        mix, colour = saturation_matrix(saturation, luma), np.array(cv2.mean(self.gain)[:3], np.float32)
        colour[colour == 0] = 1
        gain = cv2.transform(self.gain, mix / colour)
        return Correction(mix @ (self.matrix * colour[:, None]), gain, cv2.transform(self.offset, mix))

    def slope(self) -> Array:
        """3x3: how a small change of raw colour comes out, on average over the frame."""
        return self.matrix[:, :3] * np.array(cv2.mean(self.gain)[:3], np.float32)[:, None]

    def resampled(self, size: tuple[int, int]) -> "Correction":
        if size == self.map_size:
            return self
        if self.map_size == (1, 1):  # OpenCV 4.5 takes a single cell for a column of three numbers.
            return Correction(self.matrix, *(np.tile(part, (size[1], size[0], 1)) for part in (self.gain, self.offset)))
        how = cv2.INTER_AREA if max(size) < min(self.map_size) else cv2.INTER_LINEAR
        return Correction(
            self.matrix, *(cv2.resize(part, size, interpolation=how) for part in (self.gain, self.offset))
        )

    def placed(self, left: float, top: float, right: float, bottom: float) -> "Correction":
        """From a correction of this part of a frame, given in shares of its sides, one for the whole frame."""
        width, height = self.map_size
        across, down = 0.5 / (right - left), 0.5 / (bottom - top)  # Twice the cells, so that none is blurred away.
        shifts = (0.5 - 2 * width * left) * across - 0.5, (0.5 - 2 * height * top) * down - 0.5
        source = np.array([[across, 0, shifts[0]], [0, down, shifts[1]]])
        flags, edge = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        gain, offset = (
            cv2.warpAffine(part, source, (2 * width, 2 * height), flags=flags, borderMode=edge)
            for part in (self.gain, self.offset)
        )
        return Correction(self.matrix, gain, offset)

    def to_map_size(self, thumbnail: Array) -> Array:
        return cv2.resize(thumbnail, self.map_size, interpolation=cv2.INTER_AREA)

    def unclipped(self, small: Array) -> Array:
        """Restore a small float picture, keeping what falls outside 0..1."""
        maps = self.resampled((small.shape[1], small.shape[0]))
        return cv2.transform(small, self.matrix) * maps.gain + maps.offset

    def preview(self, small: Array) -> Array:
        restored = self.unclipped(small)
        return np.minimum(np.maximum(restored, 0, out=restored), 1, out=restored)
