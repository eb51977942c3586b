"""The user's mask: an image in which black marks what is not the scene."""

import logging
import os
from pathlib import Path

import cv2
import numpy as np

from uw_restore_core.errors import MaskError, RestoreError
from uw_restore_core.frames import Array, check_size

_REMEDY = "Give a picture of the camera's shape, with what is not the scene painted black and the rest white."
_SHAPE_TOLERANCE = 0.02
# In levels, with white at 255: how far saving moves flat paint, and the lightest black of a photo and of a drawing.
_SAVING_ERROR, _LIGHTEST_PAINT, _LIGHTEST_INK = 2, 8, 64
_TWO_TONED = 0.9

MaskSource = str | os.PathLike[str] | Array


class Mask:
    def __init__(self, source: MaskSource) -> None:
        if isinstance(source, str | os.PathLike):
            self._name, levels = f"The mask {source}", _read(Path(source).expanduser())
        else:
            self._name, levels = "The mask", source
        if not isinstance(levels, np.ndarray) or levels.ndim not in (2, 3) or levels.dtype.kind not in "buif":
            raise RestoreError("The mask is neither an image's path nor an HxW array of numbers. Pass one of those.")
        if not levels.size or not np.isfinite(levels).all():
            raise RestoreError(f"{self._name} is empty, or holds values that are not finite. {_REMEDY}")
        check_size(levels.shape[1], levels.shape[0])
        self._hidden = _black(_as_bytes(np.atleast_3d(levels)[..., :3]))
        log, share = logging.getLogger("uw_restore"), float(self._hidden.mean())
        if share > 0.99:
            raise RestoreError(f"{self._name} is black nearly all over, which leaves no scene. {_REMEDY}")
        if share > 1 / 2:
            doubt = "If that is more than you painted, the frame has black of its own, or the mask is inverted"
            log.warning("%s hides %.1f%% of the frame. %s. %s", self._name, 100 * share, doubt, _REMEDY)
        elif share:
            log.info("%s hides %.1f%% of the frame, which is left as it is.", self._name, 100 * share)
        else:
            log.warning("%s has no black in it, so it hides nothing. %s", self._name, _REMEDY)

    def hidden(self, width: int, height: int) -> Array:
        """HxW uint8 that is 1 where a frame of this size does not show the scene."""
        own_height, own_width = self._hidden.shape
        rounding = 1 / min(own_width, own_height, width, height)
        if abs(width * own_height / (height * own_width) - 1) > _SHAPE_TOLERANCE + rounding:
            raise MaskError(f"{self._name} is {own_width}x{own_height}, and the frame {width}x{height}. {_REMEDY}")
        return cv2.resize(self._hidden, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _as_bytes(levels: Array) -> Array:
    """With the lightest level as white, since masks also come as 0 and 1, or in 16 bits."""
    scaled = levels.astype(np.float32) * (255 / (float(levels.max()) or 1))
    return scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _black(colours: Array) -> Array:
    """The darker tone of a drawing, or the solid black of a painted frame."""
    # JPEG smears a frame's colour into the paint, but hardly its luma.
    luma = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY) if colours.shape[2] == 3 else colours[..., 0]
    solid = cv2.morphologyEx(luma, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    darkest, light = int(solid.min()), colours.max(axis=2) > 255 // 2
    black = solid <= darkest + _SAVING_ERROR
    if darkest < _LIGHTEST_INK and np.mean(black | (luma > 255 - _LIGHTEST_INK)) > _TWO_TONED:
        return (~light).astype(np.uint8)
    return (black & (darkest <= _LIGHTEST_PAINT)).astype(np.uint8)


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
