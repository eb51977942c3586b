"""A photo with its depth, transparency and metadata.

Pixels stay as stored and the orientation tag stays with them, since a camera calibration refers to the sensor's axes.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uw_restore_core.frames import Array
from uw_restore_tools.photos import jpeg_segments, surround, tiff

# Per EXIF orientation: whether to mirror left to right, then how many quarter turns anticlockwise.
_UPRIGHT = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


@dataclass
class Photo:
    """Give it other pixels through ``resizing.with_pixels``, which keeps its other arrays in step."""

    rgb: Array  # HxWx3 sRGB, uint8 or uint16, over the type's whole range
    alpha: Array | None = None
    grey: bool = False
    orientation: int = 1
    metadata: dict[str, Any] = field(default_factory=dict)  # exif, xmp, icc_profile, iptc, comment and dpi
    text: dict[str, str] = field(default_factory=dict)  # PNG's
    png_chunks: list[tuple[bytes, bytes]] = field(default_factory=list)
    tiff_tags: tiff.Tags = field(default_factory=dict)
    segments: list[jpeg_segments.Segment] = field(default_factory=list)  # JPEG's
    left_out: list[str] = field(default_factory=list)  # what the file held that no result can
    has_16_bit_words: bool = False  # which a sensor may have filled only in part
    assumed_bits: int = 0  # if it is taken to have done so
    in_own_space: Array | None = None  # the colours as the file has them, if its icc_profile is not sRGB
    outside: Array | None = None  # HxW bool: what a mask or nodata marks as not the scene
    nodata: surround.Colour | None = None
    has_mask: bool = False  # which then overrides nodata
    overviews: list[float] = field(default_factory=list)  # how many times smaller each of a TIFF's is
    sidecars: dict[str, bytes] = field(default_factory=dict)

    def hidden(self) -> Array | None:
        """HxW bool: what is not the scene, however that is marked. None if all is marked, or nothing."""
        hidden = self.outside
        if self.alpha is not None:
            hidden = self.alpha == 0 if hidden is None else hidden | (self.alpha == 0)
        return None if hidden is None or hidden.all() or not hidden.any() else hidden

    def scene(self) -> Array:
        """The colours to judge and restore, in which what is hidden plays no part."""
        hidden = self.hidden()
        return self.rgb if hidden is None else surround.filled(self.rgb, hidden)

    def upright(self) -> Array:
        """The colours as a viewer shows them."""
        mirrored, turns = _UPRIGHT.get(self.orientation, (False, 0))
        return np.ascontiguousarray(np.rot90(self.rgb[:, ::-1] if mirrored else self.rgb, turns))
