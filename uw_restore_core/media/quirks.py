"""What has to be assumed of a camera, and how a user overrides it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.sample_depth import bits_needed, describe_assumption
from uw_restore_core.planes import BT601, BT709, BT2020

logger = logging.getLogger("uw_restore")

LUMA_SHARES = {"bt601": BT601, "bt709": BT709, "bt2020": BT2020}
MATRICES = ("auto", *LUMA_SHARES)
RANGES = ("auto", "limited", "full")


@dataclass(frozen=True)
class Colours:
    """How a camera's YUV is coded. Anything but ``auto`` overrides the stream's own tags."""

    matrix: str = "auto"
    range: str = "auto"

    def __post_init__(self) -> None:
        for name, value, choices in (("matrix", self.matrix, MATRICES), ("range", self.range, RANGES)):
            if value not in choices:
                raise RestoreError(f"There is no colour {name} {value!r}. Choose from {', '.join(choices)}.")

    @property
    def are_usual(self) -> bool:
        """Whether untagged YUV is taken for BT.601 in limited range."""
        return self.matrix in ("auto", "bt601") and self.range != "full"


AS_TAGGED = Colours()


class Quirks:
    """What one camera's messages leave unsaid or get wrong, remembered from frame to frame.

    Make one for each camera, and pass it to whatever decodes that camera's messages. Then:

    - 16-bit words are taken to hold the least of 10, 12, 14 or 16 bits that fits every sample so far. That depth never
      falls, so a dark frame does not make the picture jump.
    - A buffer longer than step x height is decoded, but reported: the step is probably wrong, and the picture sheared.
    - YUV without tags is taken for BT.601 in limited range, as ROS's converters write it, unless ``colours`` differ.

    Args:
        tell: Is given a sentence for each assumption, once, and another when the depth has to be raised.

    Attributes:
        bits: The depth assumed; 0 until a 16-bit frame that is not black has been seen.
    """

    def __init__(self, tell: Callable[[str], object] = logger.warning, colours: Colours = AS_TAGGED) -> None:
        self.colours = colours
        self.bits = 0
        self._tell = tell
        self._told: set[str] = set()

    def mention(self, subject: str, sentence: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self._tell(sentence)

    def mention_untagged(self, kind: str, tagged_range: str = "limited") -> None:
        """For YUV that names no matrix."""
        if self.colours == AS_TAGGED:
            self.mention(
                "colours",
                f"The {kind} does not say how its colours are coded, so BT.601 in {tagged_range} range is assumed. "
                "If they look wrong, set colour_matrix and colour_range (--colour-matrix and --colour-range).",
            )

    def depth_of(self, samples: np.ndarray) -> int:
        """The depth to assume for this frame's uint16 samples."""
        if self.bits < 16:
            self.bits = max(self.bits, bits_needed(samples))
        if 0 < self.bits < 16:
            self.mention(f"{self.bits} bits", describe_assumption(self.bits))
        elif self.bits and any(subject.endswith(" bits") for subject in self._told):
            self.mention("16 bits", "Brighter samples have arrived, so all 16 bits of each word are used from here on.")
        return self.bits or 16
