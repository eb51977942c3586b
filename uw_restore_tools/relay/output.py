"""The restored picture's way out: encoded, sent and recorded on a thread of its own."""

import time
from collections.abc import Callable
from typing import NamedTuple

from uw_restore_core.errors import RestoreError
from uw_restore_core.live.backlog import Backlog
from uw_restore_core.live.encoding import LiveEncoder
from uw_restore_core.live.feed import Result
from uw_restore_core.live.health import Health, Meter
from uw_restore_core.live.source import Arrival
from uw_restore_core.media.packets import H264
from uw_restore_core.planes import Pixels
from uw_restore_core.split_view import split_view
from uw_restore_tools.relay.packet import Packet
from uw_restore_tools.relay.pictures import with_square_pixels
from uw_restore_tools.relay.sender import Sender


class Pair(NamedTuple):
    raw: Pixels
    restored: Pixels
    pixel_aspect: float
    received_at: float
    is_restored: bool
    """False under bypass, and while the model loads or fails."""


class Output:
    """``keep`` is given each packet that is sent.

    Attributes:
        latest: The newest frame, for the panel. Taking it costs the video nothing.
        bits: Of each frame sent.
    """

    def __init__(
        self, encoder: LiveEncoder, sender: Sender, keep: Callable[[Packet], None], health: Health, compare: bool
    ) -> None:
        self.encoder, self.sender = encoder, sender
        self.latest: Pair | None = None
        self.unsent: Backlog[tuple[Pair, int, str]] = Backlog(1)
        self.bits = Meter()
        self._keep, self._health, self._compare = keep, health, compare

    def show(self, frame: Arrival, raw: Pixels, result: Result) -> None:
        self.latest = Pair(raw, result.pixels, frame.header, frame.received_at, result.counter != "frames_raw")
        self.unsent.put((self.latest, frame.stamp, result.counter))

    def run(self) -> None:
        for (pair, stamp, counter), _ in self.unsent:
            shown = split_view(pair.raw, pair.restored) if self._compare else pair.restored
            try:
                packets = self.encoder.encode(with_square_pixels(shown, pair.pixel_aspect), stamp / 1e9)
            except RestoreError as error:  # The camera may yet change to a size that can be encoded.
                self._health.dropped(str(error))
                continue
            for packet in packets:
                self.sender.send(packet.data, packet.seconds)
                self._keep(Packet(packet.data, H264, packet.seconds, packet.key))
            self.bits.add(8 * sum(len(packet.data) for packet in packets))
            self._health.published(counter, time.monotonic() - pair.received_at)
