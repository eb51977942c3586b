"""H.264 over RTP (RFC 6184), both ways.

FFmpeg's own RTP reader holds each frame until the next begins, and listens on a second port for RTCP.
"""

import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from uw_restore_core.media import nal_units

CLOCK_RATE = 90_000

_HEADER = struct.Struct("!BBHII")
_PAYLOAD_TYPE = 96
_MOST_PAYLOAD = 1200  # Fits through a VPN or a modem unfragmented.
_AGGREGATE, _FRAGMENT = 24, 28
_FIRST, _LAST, _MARKER = 0x80, 0x40, 0x80
_RTCP_TYPES = range(72, 77)

_REORDER_SECONDS, _REORDER_PACKETS = 0.02, 512
_SILENCE_SECONDS = 0.2  # After this long, whoever sends next is the camera.
_MOST_LATE, _MOST_LOST = 1000, 3000  # A longer jump in the numbering is a restart.
_MOST_FRAME_BYTES = 16 * 2**20


class _Packet(NamedTuple):
    marker: bool
    number: int
    timestamp: int
    sender: int
    payload: bytes


@dataclass
class AccessUnit:
    """One frame in Annex B form."""

    data: bytes
    seconds: float
    after_loss: bool


class Depacketiser:
    """Rebuilds frames from datagrams. A frame is given out with its last packet; only a gap is waited on, briefly.

    Attributes:
        lost: Packets that never came.
        ignored: Datagrams that are not RTP, or that come from a second sender.
    """

    def __init__(self) -> None:
        self.lost = self.ignored = 0
        self._sender: int | None = None
        self._heard_at = self._gap_since = 0.0
        self._expected = self._timestamp = 0
        self._early: dict[int, _Packet] = {}
        self._frame = bytearray()
        self._in_fragment = self._after_loss = False

    def feed(self, datagram: bytes, now: float) -> Iterator[AccessUnit]:
        packet = _parse(datagram)
        after_silence = self._sender is None or now - self._heard_at > _SILENCE_SECONDS
        if packet is None or (packet.sender != self._sender and not after_silence):
            self.ignored += 1
            return
        self._heard_at = now
        ahead = (packet.number - self._expected) % 2**16
        if packet.sender == self._sender and ahead >= 2**16 - _MOST_LATE and not after_silence:
            return
        if packet.sender != self._sender or ahead > _MOST_LOST:
            self._restart(packet)
        if not self._early:
            self._gap_since = now
        self._early[packet.number] = packet
        yield from self.release(now)

    def release(self, now: float) -> Iterator[AccessUnit]:
        """Give out what is in order, and what has waited long enough for a missing packet."""
        while self._early:
            if self._expected not in self._early:
                if now - self._gap_since < _REORDER_SECONDS and len(self._early) < _REORDER_PACKETS:
                    return
                missing = min((number - self._expected) % 2**16 for number in self._early)
                self.lost += missing
                self._expected = (self._expected + missing) % 2**16
                self._in_fragment, self._after_loss = False, True
            yield from self._take(self._early.pop(self._expected))
            self._expected = (self._expected + 1) % 2**16

    def _restart(self, packet: _Packet) -> None:
        self._after_loss = self._sender is not None
        self._sender, self._expected, self._in_fragment = packet.sender, packet.number, False
        self._early.clear()
        self._frame.clear()

    def _take(self, packet: _Packet) -> Iterator[AccessUnit]:
        if self._frame and (packet.timestamp != self._timestamp or len(self._frame) > _MOST_FRAME_BYTES):
            yield self._finish()
        self._timestamp, payload = packet.timestamp, packet.payload
        kind = payload[0] & 31 if len(payload) > 1 else None
        if kind == _FRAGMENT:
            if payload[1] & _FIRST:
                self._frame += nal_units.START_CODE + bytes([payload[0] & 0xE0 | payload[1] & 31])
                self._in_fragment = True
            if self._in_fragment:  # The start of a broken unit still decodes; what follows the gap does not.
                self._frame += payload[2:]
            self._in_fragment &= not payload[1] & _LAST
        elif kind == _AGGREGATE:
            at = 1
            while at + 2 < len(payload):
                end = at + 2 + int.from_bytes(payload[at : at + 2], "big")
                self._frame += nal_units.START_CODE + payload[at + 2 : end]
                at = end
        elif kind and kind < _AGGREGATE:
            self._frame += nal_units.START_CODE + payload
        if packet.marker and self._frame:
            yield self._finish()

    def _finish(self) -> AccessUnit:
        unit = AccessUnit(bytes(self._frame), self._timestamp / CLOCK_RATE, self._after_loss)
        self._frame.clear()
        self._in_fragment = self._after_loss = False
        return unit


def _parse(datagram: bytes) -> _Packet | None:
    if len(datagram) <= _HEADER.size or datagram[0] >> 6 != 2 or datagram[1] & 127 in _RTCP_TYPES:
        return None
    flags, kind, number, timestamp, sender = _HEADER.unpack_from(datagram)
    start = _HEADER.size + 4 * (flags & 15)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4], "big")
    padding = datagram[-1] if flags & 0x20 else 0
    return _Packet(bool(kind & _MARKER), number, timestamp, sender, datagram[start : max(len(datagram) - padding, 0)])


class Packetiser:
    """One unbroken RTP stream, whatever the camera does."""

    def __init__(self) -> None:
        self._sender, self._number = random.getrandbits(32), random.getrandbits(16)

    def datagrams(self, frame: bytes, seconds: float) -> Iterator[bytes]:
        payloads = [payload for unit in nal_units.split(frame) for payload in _payloads(unit)]
        timestamp = round(seconds * CLOCK_RATE) % 2**32
        for count, payload in enumerate(payloads, 1):
            self._number = (self._number + 1) % 2**16
            kind = _PAYLOAD_TYPE | _MARKER * (count == len(payloads))
            yield _HEADER.pack(0x80, kind, self._number, timestamp, self._sender) + payload


def _payloads(unit: bytes) -> Iterator[bytes]:
    if len(unit) <= _MOST_PAYLOAD:
        yield unit
        return
    for at in range(1, len(unit), _MOST_PAYLOAD):
        place = _FIRST * (at == 1) | _LAST * (at + _MOST_PAYLOAD >= len(unit))
        yield bytes([unit[0] & 0xE0 | _FRAGMENT, place | unit[0] & 31]) + unit[at : at + _MOST_PAYLOAD]
