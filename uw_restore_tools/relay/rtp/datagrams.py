"""RTP's datagrams (RFC 3550): made from H.264 frames, and put back in order as frames of any kind."""

import random
import struct
from collections.abc import Iterator
from typing import NamedTuple

from uw_restore_core.media import nal_units
from uw_restore_tools.relay.rtp.payloads import h264_payloads

CLOCK_RATE = 90_000

_HEADER = struct.Struct("!BBHII")
_PAYLOAD_TYPE, _MARKER = 96, 0x80
_RTCP_TYPES = range(192, 224)

_REORDER_SECONDS, _REORDER_PACKETS = 0.02, 512
_SILENCE_SECONDS = 0.2
_MOST_LATE, _MOST_LOST = 1000, 3000  # A longer jump in the numbering is a restart.
_MOST_FRAME_BYTES = 16 * 2**20


class Datagram(NamedTuple):
    marker: bool
    kind: int
    number: int
    timestamp: int
    sender: int
    payload: bytes


class RtpFrame(NamedTuple):
    payloads: list[bytes]
    """An empty one stands where some were lost."""
    seconds: float
    restarts: int


def is_rtcp(data: bytes) -> bool:
    """The reports that senders make beside their video."""
    return len(data) >= 8 and data[0] >> 6 == 2 and data[1] in _RTCP_TYPES


def parse(data: bytes) -> Datagram | None:
    if len(data) < _HEADER.size or data[0] >> 6 != 2:
        return None
    flags, kind, number, timestamp, sender = _HEADER.unpack_from(data)
    start = _HEADER.size + 4 * (flags & 15)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4], "big")
    padding = data[-1] if flags & 0x20 else 0
    payload = data[start : max(len(data) - padding, 0)]
    return Datagram(bool(kind & _MARKER), kind & 127, number, timestamp, sender, payload)


class Reassembler:
    """One sender's frames. Each is given out with its last datagram; only a gap is waited on, briefly.

    Attributes:
        lost: Datagrams that never came.
    """

    def __init__(self, first: Datagram, now: float) -> None:
        self.lost = self._restarts = self._size = 0
        self._heard_at = self._gap_since = now
        self._expected, self._timestamp = first.number, first.timestamp
        self._early: dict[int, Datagram] = {}
        self._payloads: list[bytes] = []

    def feed(self, datagram: Datagram, now: float) -> Iterator[RtpFrame]:
        after_silence, self._heard_at = now - self._heard_at > _SILENCE_SECONDS, now
        ahead = (datagram.number - self._expected) % 2**16
        if ahead >= 2**16 - _MOST_LATE and not after_silence:
            return
        if ahead > _MOST_LOST:
            self._expected, self._restarts = datagram.number, self._restarts + 1
            self._early, self._payloads, self._size = {}, [], 0
        if not self._early:
            self._gap_since = now
        self._early[datagram.number] = datagram
        yield from self.release(now)

    def release(self, now: float) -> Iterator[RtpFrame]:
        """Give out what is in order, and what has waited long enough for a missing datagram."""
        while self._early:
            missing = 0
            if self._expected not in self._early:
                if now - self._gap_since < _REORDER_SECONDS and len(self._early) < _REORDER_PACKETS:
                    return
                missing = min((number - self._expected) % 2**16 for number in self._early)
                self.lost += missing
            datagram = self._early.pop((self._expected + missing) % 2**16)
            self._expected = (datagram.number + 1) % 2**16
            if self._size and (datagram.timestamp != self._timestamp or self._size > _MOST_FRAME_BYTES):
                yield self._finish()
            self._timestamp = datagram.timestamp
            self._payloads += [b""] * bool(missing) + [datagram.payload] * bool(datagram.payload)
            self._size += len(datagram.payload)
            if datagram.marker and self._size:
                yield self._finish()

    def _finish(self) -> RtpFrame:
        payloads, self._payloads, self._size = self._payloads, [], 0
        return RtpFrame(payloads, self._timestamp / CLOCK_RATE, self._restarts)


class Packetiser:
    """One unbroken RTP stream, whatever the camera does."""

    def __init__(self) -> None:
        self._sender, self._number = random.getrandbits(32), random.getrandbits(16)

    def datagrams(self, frame: bytes, seconds: float) -> Iterator[bytes]:
        payloads = [payload for unit in nal_units.split(frame) for payload in h264_payloads(unit)]
        timestamp = round(seconds * CLOCK_RATE) % 2**32
        for count, payload in enumerate(payloads, 1):
            self._number = (self._number + 1) % 2**16
            kind = _PAYLOAD_TYPE | _MARKER * (count == len(payloads))
            yield _HEADER.pack(0x80, kind, self._number, timestamp, self._sender) + payload
