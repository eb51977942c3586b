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
# Shares of white: paint is no lighter than the first, and JPEG's ringing in it seldom lighter than the second.
_LIGHTEST_PAINT, _PAINT_RINGING = 0.03, 0.08
_MORE_THAN_IS_PAINTED = 0.25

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
        colours = _as_bytes(np.atleast_3d(levels)[..., :3])
        brightest = colours.max(axis=2)
        drawing = _is_drawing(brightest)
        self._hidden = (brightest <= 127 if drawing else _paint(colours, brightest)).astype(np.uint8)
        if self._hidden.mean() > 0.99:
            raise RestoreError(f"{self._name} is black nearly all over, which leaves no scene. {_REMEDY}")
        self._report(drawing)

    def _report(self, drawing: bool) -> None:
        log, share = logging.getLogger("uw_restore"), float(self._hidden.mean())
        if not share:
            log.warning("%s has no black in it, so it hides nothing. %s", self._name, _REMEDY)
        elif share > _MORE_THAN_IS_PAINTED and not drawing:
            doubt = "If that is more than you painted, the frame's own black was taken for paint"
            log.warning("%s hides %.1f%% of the frame. %s. %s", self._name, 100 * share, doubt, _REMEDY)
        else:
            log.info("%s hides %.1f%% of the frame, which is left as it is.", self._name, 100 * share)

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


def _is_drawing(levels: Array) -> bool:
    """Whether it has one dark tone and one light one, apart from the edges between them. A dark photo has more."""
    light = (levels > 127).astype(np.uint8)
    edges = cv2.morphologyEx(light, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8)).astype(bool)
    counts = np.bincount(levels[~edges], minlength=256)
    if counts.sum() < 0.05 * levels.size:  # It is tiny, or all fine pattern.
        return bool(np.mean((levels > 38) & (levels < 217)) < 0.1)
    tone = int(counts[:128].argmax())
    darker, between = counts[: max(tone - 1, 0)].sum(), counts[tone + 4 : 217].sum()
    return bool(darker <= 0.002 * counts.sum() and between <= 0.03 * counts.sum() and tone < 64)


def _paint(colours: Array, brightest: Array) -> Array:
    """In a painted photo: solid patches of its darkest level, and what is far darker than the rest of the photo."""
    # JPEG smears the photo's colour into the paint, but hardly its luma.
    luma = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY) if colours.shape[2] == 3 else brightest
    solid, luma = (cv2.morphologyEx(each, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8)) for each in (brightest, luma))
    if (black := int(solid.min())) > 255 * _LIGHTEST_PAINT:
        return np.zeros_like(solid)
    photo = luma[cv2.erode(solid, np.ones((17, 17), np.uint8)) > black + 1]
    darkest = np.percentile(photo, 3) if photo.size else 0
    return (solid == black) | (luma < min(0.45 * darkest, 255 * _PAINT_RINGING))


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
