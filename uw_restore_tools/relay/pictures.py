"""What the relay does to a frame for show, with a decoder's 4:2:0 planes kept as they are."""

import cv2

from uw_restore_core.planes import Pixels, Planes


def resized(frame: Pixels, width: int, height: int, interpolation: int = cv2.INTER_LINEAR) -> Pixels:
    """To even sides."""
    if not isinstance(frame, Planes):
        return cv2.resize(frame, (width, height), interpolation=interpolation)
    sizes = [(width, height), *[(width // 2, height // 2)] * 2]
    pairs = zip(frame.planes, sizes, strict=True)
    return frame.like(*(cv2.resize(plane, size, interpolation=interpolation) for plane, size in pairs))


def with_square_pixels(frame: Pixels, pixel_aspect: float) -> Pixels:
    """Stretched here, since some players ignore a stream's aspect."""
    if abs(pixel_aspect - 1) < 0.005:
        return frame
    return resized(frame, 2 * max(round(frame.shape[1] * pixel_aspect / 2), 1), frame.shape[0])
