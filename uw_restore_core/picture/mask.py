"""The user's mask: an image in which black marks what is not the scene."""

import os
from pathlib import Path

import cv2
import numpy as np

from uw_restore_core.errors import MaskError, RestoreError
from uw_restore_core.frames import Array, check_size

_REMEDY = "Give a picture of the camera's shape, with what is not the scene painted black and the rest white."
_SHAPE_TOLERANCE = 0.02


class Mask:
    def __init__(self, source: str | os.PathLike[str] | Array) -> None:
        if isinstance(source, str | os.PathLike):
            self._name, levels = f"The mask {source}", _read(Path(source).expanduser())
        else:
            self._name, levels = "The mask", source
        if not isinstance(levels, np.ndarray) or levels.ndim not in (2, 3) or levels.dtype.kind not in "buif":
            raise RestoreError("The mask is neither an image's path nor an HxW array of numbers. Pass one of those.")
        if not levels.size or not np.isfinite(levels).all():
            raise RestoreError(f"{self._name} is empty, or holds values that are not finite. {_REMEDY}")
        check_size(levels.shape[1], levels.shape[0])
        self._hidden = _black(levels if levels.ndim == 2 else levels[..., :3].max(axis=2)).astype(np.uint8)
        if self._hidden.mean() > 0.99:
            raise RestoreError(f"{self._name} is black nearly all over, which leaves no scene. {_REMEDY}")

    def hidden(self, width: int, height: int) -> Array:
        """HxW uint8 that is 1 where a frame of this size does not show the scene."""
        own_height, own_width = self._hidden.shape
        rounding = 1 / min(own_width, own_height, width, height)
        if abs(width * own_height / (height * own_width) - 1) > _SHAPE_TOLERANCE + rounding:
            raise MaskError(f"{self._name} is {own_width}x{own_height}, and the frame {width}x{height}. {_REMEDY}")
        return cv2.resize(self._hidden, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _black(levels: Array) -> Array:
    """A two-tone picture is split half way, which undoes smoothing and JPEG. In a painted photo, only paint counts."""
    white = float(levels.max())
    two_tone = np.mean((levels > 0.15 * white) & (levels < 0.85 * white)) < 0.1
    return levels <= white * (0.5 if two_tone else 0.03)


def _read(path: Path) -> Array:
    from PIL import Image

    try:
        with Image.open(path) as image:
            check_size(*image.size)
            if image.mode.startswith(("I", "F")):
                return np.asarray(image)
            layer = image.convert("RGBA")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, RestoreError) as error:
        raise RestoreError(f"The mask {path} cannot be read ({error}). Give a PNG or JPEG file.") from error
    # Paint on a transparent layer is seen as it would be on white paper.
    levels = np.asarray(Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer))
    if np.asarray(layer)[..., 3].min() == 0 and levels[..., :3].max(axis=2).min() > 127:
        raise RestoreError(f"The mask {path} is partly transparent, and has no black in it. {_REMEDY}")
    return levels
