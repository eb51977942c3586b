"""What every input gives."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import av

from uw_restore_core.frames import Array
from uw_restore_tools.relay.packet import Packet

RETRY_SECONDS = 0.5
RECEIVE_BUFFER = 4 * 2**20


@dataclass(frozen=True)
class Decoded:
    """A picture that its input had to decode itself."""

    picture: av.VideoFrame | Array
    seconds: float | None
    """By the camera's clock."""
    pixel_aspect: float = 1.0
    interlaced: bool = False


class Input:
    """A camera or a file.

    Attributes:
        name: For messages; it holds no password.
        problem: Why no frames come, where that is known.
        damage: What was wrong with a file that has ended.
    """

    def __init__(self, name: str) -> None:
        self.name, self.problem, self.damage, self.lost_packets = name, "", "", 0

    def read(self, stopping: threading.Event, keep: Callable[[Packet], None]) -> Iterator[Packet | Decoded]:
        """Frames until ``stopping`` is set. Only a file ends by itself; a camera is waited for.

        ``keep`` is given each of the camera's own packets.
        """
        raise NotImplementedError
