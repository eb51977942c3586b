"""Shrink frames that are taller than ``max_height``."""

from numbers import Integral

import cv2

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.planes import Pixels, Planes

_MOST_LINEAR = 1.5
"""Up to this ratio, interpolating weighs all pixels nearly alike."""


def check_max_height(max_height: object) -> int:
    if isinstance(max_height, bool) or not isinstance(max_height, Integral) or not (max_height == 0 or max_height >= 2):  # type: ignore[operator]
        raise RestoreError(f"max_height is {max_height!r}. Give a whole number of pixels from 2, or 0 for no limit.")
    return int(max_height)


def shrunk_size(width: int, height: int, max_height: int, even: bool = False) -> tuple[int, int]:
    """A new width is even, as video encoders need. Planes need an ``even`` height too."""
    if not 0 < max_height < height:
        return width, height
    new_height = max_height - max_height % 2 * even
    return min(2 * max(round(width * new_height / height / 2), 1), width), new_height


def shrunk(pixels: Pixels, max_height: int) -> Pixels:
    """The same object, unless it is too tall."""
    height, width = pixels.shape[:2]
    size = shrunk_size(width, height, max_height, even=isinstance(pixels, Planes))
    if size == (width, height):
        return pixels
    if not isinstance(pixels, Planes):
        return _resized(pixels, *size)
    chroma = (_resized(plane, size[0] // 2, size[1] // 2) for plane in (pixels.cb, pixels.cr))
    return pixels.like(_resized(pixels.luma, *size), *chroma)


def _resized(image: Array, width: int, height: int) -> Array:
    """An area average, or close to one. OpenCV's own is quick only where it halves."""
    if len(image) <= _MOST_LINEAR * height:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    if image.shape[:2] != (2 * height, 2 * width):
        if len(image) <= 2 * _MOST_LINEAR * height:
            image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        elif not (image.shape[0] % 2 or image.shape[1] % 2):
            return _resized(_resized(image, image.shape[1] // 2, image.shape[0] // 2), width, height)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
