"""What the live loop asks of a camera."""

import time
from dataclasses import dataclass, field
from typing import Any, Protocol

from uw_restore_core.live.health import Condition
from uw_restore_core.planes import Pixels


@dataclass(frozen=True)
class Arrival:
    content: Any
    """What arrived, which only its source can read."""
    stamp: int
    """Nanoseconds, spaced as the camera took the frames."""
    header: Any = None
    """Whatever the output needs with the result."""
    picture: Any = None
    """What a video packet was decoded to."""
    received_at: float = field(default_factory=time.monotonic)


class Source(Protocol):
    """How one camera's frames become pixels, and what a loss does to them. An error drops one frame, and is reported.

    Attributes:
        late_seconds: A decoded frame that is this old is skipped, if more wait behind it.
    """

    late_seconds: float

    def stands_alone(self, frame: Arrival) -> bool:
        """Whether it needs nothing that came before it, as a JPEG."""

    def decode(self, frame: Arrival, after_gap: bool) -> list[Arrival]:
        """The work that no frame may skip. Frames come in order, on one thread."""

    def pixels(self, frame: Arrival) -> Pixels:
        """A decoded frame as RGB or planes. Calls come singly, and only for frames that will be shown."""

    def conditions(self) -> list[Condition]:
        """What is amiss with the camera's frames."""
