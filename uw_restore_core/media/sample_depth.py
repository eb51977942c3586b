"""How many bits of a 16-bit word a camera fills. Neither a ROS message nor most files say."""

import cv2
import numpy as np

from uw_restore_core.frames import Array

_SENSOR_DEPTHS = (10, 12, 14, 16)


def bits_needed(samples: Array) -> int:
    """The least of 10, 12, 14 and 16 bits that holds these uint16 samples, or 0 if they are all black."""
    brightest = int(samples.max())
    if brightest == 0:
        return 0
    # A dark 8-bit picture that was widened to 16 bits has only multiples of 257.
    if brightest >= 1 << 14 or (brightest % 257 == 0 and not (samples % 257).any()):
        return 16
    return next(bits for bits in _SENSOR_DEPTHS if brightest < 1 << bits)


def to_full_range(samples: Array, bits: int) -> Array:
    """uint16 samples of this depth, stretched so that the sensor's white is 65535."""
    if bits in (0, 16):
        return samples
    table = np.rint(np.minimum(np.arange(65536) / ((1 << bits) - 1), 1) * 65535).astype(np.uint16)
    return table[samples]


def to_8_bits(samples: Array, bits: int = 16) -> Array:
    return samples if samples.dtype == np.uint8 else cv2.convertScaleAbs(samples, alpha=255 / ((1 << bits) - 1))


def describe_assumption(bits: int) -> str:
    return (
        f"No sample is above {(1 << bits) - 1}, so the 16-bit words are assumed to hold {bits} bits, "
        "and are scaled to match."
    )
