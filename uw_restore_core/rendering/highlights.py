"""What becomes of bright pixels. Every step keeps the identity, so strength 0 still gives the camera's picture."""

import cv2
import numpy as np

from uw_restore_core.frames import Array

# In 8-bit levels. Nothing up to the knee is touched, and only what the camera had above the ceiling gets above it.
KNEE, CEILING = 224, 249
_CLIPPED = 250
# A clipped channel that leads the others by this much is a coloured light, and by the span more, surely one.
_LEAST_LEAD, _LEAD_SPAN = 45, 30
_NEARLY_CLIPPED, _BROAD_CELLS, _CORE_OVER_AVERAGE = 190, 16, 1.3
LEAST_LEADS = np.full(3, _LEAST_LEAD, np.float32)


def leads_of_lights(thumbnail: Array) -> Array:
    """For each channel, the lead that marks a light. A lamp in green water clips green too, but broadly."""
    cells = cv2.resize(thumbnail, (_BROAD_CELLS, _BROAD_CELLS), interpolation=cv2.INTER_AREA)
    if cells.max() <= _NEARLY_CLIPPED / 255:
        return LEAST_LEADS
    cells = 255 * cells.reshape(-1, 3)
    broad = _ramp(cells, _NEARLY_CLIPPED, KNEE) * _leads(cells)
    return np.maximum(_CORE_OVER_AVERAGE * broad.max(axis=0), LEAST_LEADS)


def roll_off(raw: Array, restored: Array, leads: Array) -> Array:
    """Of Nx3 float levels, before and after the correction."""
    brightest = raw.max(axis=1, keepdims=True)
    restored = _shoulder(restored, np.maximum(brightest, KNEE))

    # A clipped channel was brighter than it says, and a correction that takes it at its word tints the pixel.
    clipped = _ramp(raw, KNEE, _CLIPPED)
    restored += clipped * np.maximum(restored.max(axis=1, keepdims=True) - (brightest - raw) - restored, 0)

    # A lamp or a laser shines in its own colour, which the water's correction would only spoil.
    white = clipped.min(axis=1, keepdims=True)
    coloured = clipped.max(axis=1, keepdims=True) * _ramp(_leads(raw) - leads, 0, _LEAD_SPAN).max(axis=1, keepdims=True)
    return restored + np.maximum(white, coloured) * (raw - restored)


def _shoulder(levels: Array, knee: Array) -> Array:
    """Bend the brightest channel, and draw the others to it: hue stays, and they carry on the detail towards white."""
    top = np.maximum(levels.max(axis=1, keepdims=True), 1)
    over = np.maximum(top - knee, 0)
    rolled = top - over**2 / (over + np.maximum(CEILING - knee, 1e-3))
    return rolled - (top - np.maximum(levels, 0)) * (rolled / top) ** 2


def _leads(levels: Array) -> Array:
    return levels - np.maximum(levels[:, [1, 0, 0]], levels[:, [2, 2, 1]])


def _ramp(levels: Array, low: float, high: float) -> Array:
    return np.clip((levels - low) / (high - low), 0, 1)
