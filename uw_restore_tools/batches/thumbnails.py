"""The report's small pictures."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from uw_restore_core.frames import Array
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_core.planes import Pixels
from uw_restore_tools.files.kinds import is_photo, is_video
from uw_restore_tools.videos.delivery import Span

_QUALITY = 60


def thumbnail(pixels: Pixels, side: int) -> bytes:
    """As WebP, which at this size is half as large as JPEG."""
    step = max(max(pixels.shape[:2]) // (2 * side), 1)
    image = Image.fromarray(to_8_bits(np.ascontiguousarray(pixels[::step, ::step])))
    image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "WEBP", quality=_QUALITY, method=2)
    return encoded.getvalue()


def glimpse(path: Path, seconds: float = 0.0) -> Array | None:
    """A photo, or a video's frame at that time, as a viewer shows it."""
    from uw_restore_tools.photos.reader import read_photo

    if is_photo(path):
        return read_photo(path).upright()
    if is_video(path):
        from uw_restore_tools.videos.reader import Picture, open_video
        from uw_restore_tools.videos.trimming import trimmed

        with open_video(path, span=Span(seconds)) as video:
            picture = next((item for item in trimmed(video) if isinstance(item, Picture)), None)
            return np.rot90(picture.rgb, round(picture.rotation / 90)) if picture else None
    return None
