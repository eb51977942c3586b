"""What RTP's payloads hold, and H.264 (RFC 6184) and H.265 (RFC 7798) in them.

Senders call nearly everything payload type 96, so the content decides.
"""

from collections.abc import Callable, Iterator

from uw_restore_core.media.nal_units import START_CODE
from uw_restore_core.media.packets import H264, H265
from uw_restore_tools.relay.packet import JPEG

UNCOMPRESSED, UNKNOWN = "uncompressed video", "a kind of RTP that is not known"

_MOST_PAYLOAD = 1200  # Fits through a VPN or a modem unfragmented.
_AGGREGATE, _FRAGMENT = {H264: 24, H265: 48}, {H264: 28, H265: 49}
_FIRST, _LAST = 0x80, 0x40
_H264_KINDS = {1, 5, 6, 7, 8, 9, 10, 11, 12, 14, 15, 20}
_H265_KINDS = {*range(10), *range(16, 22), *range(32, 41), 48, 49}
_TS_PACKET = 188
_SAMPLED = 8


def is_mpeg_ts(payload: bytes) -> bool:
    return not len(payload) % _TS_PACKET and set(payload[::_TS_PACKET]) == {0x47}


def _is_uncompressed(payload: bytes) -> bool:
    """RFC 4175's line headers account for every byte."""
    at, length = 2, 0
    while at + 6 <= len(payload):
        at, length = at + 6, length + int.from_bytes(payload[at : at + 2], "big")
        if not payload[at - 2] & 0x80:
            break
    return length > 0 and at + length == len(payload)


def _is_jpeg(payload: bytes) -> bool:
    return len(payload) > 8 and payload[0] == 0 and payload[4] in (0, 1, 64, 65) and payload[5] > 0


def _is_h264(payload: bytes) -> bool:
    kind = payload[0] & 0x9F
    if kind in (_AGGREGATE[H264], _FRAGMENT[H264]):
        return len(payload) > 2 and (kind == _AGGREGATE[H264] or payload[1] & 31 in _H264_KINDS)
    return kind in _H264_KINDS


def _is_h265(payload: bytes) -> bool:
    return len(payload) > 2 and not payload[0] & 0x81 and payload[0] >> 1 in _H265_KINDS and 1 <= payload[1] <= 7


_TESTS: dict[str, Callable[[bytes], bool]] = {
    UNCOMPRESSED: _is_uncompressed,
    JPEG: _is_jpeg,
    H264: _is_h264,
    H265: _is_h265,
}


def recognise(payloads: list[bytes], so_far: str) -> str:
    """The format of one frame's payloads. A few that do not fit are borne, as some cameras add units of their own."""
    sample = [each for each in payloads if each][:_SAMPLED]
    fitting = {format: sum(map(test, sample)) for format, test in _TESTS.items()}
    best = max(fitting, key=lambda format: (fitting[format], format == so_far))
    return best if 2 * fitting[best] >= len(sample) else UNKNOWN


def annex_b(payloads: list[bytes], codec: str) -> bytes:
    """The start of a broken unit still decodes, and is kept. What follows a gap in it does not."""
    header = 1 if codec == H264 else 2
    parts, in_fragment = [], False
    for payload in payloads:
        if len(payload) <= header:
            in_fragment = False
            continue
        kind = payload[0] & 31 if codec == H264 else payload[0] >> 1 & 63
        if kind == _FRAGMENT[codec]:
            place = payload[header]
            if place & _FIRST:
                first = payload[0] & 0xE0 | place & 31 if codec == H264 else payload[0] & 0x81 | (place & 63) << 1
                parts += [START_CODE, bytes([first]), payload[1:header]]
                in_fragment = True
            if in_fragment:
                parts.append(payload[header + 1 :])
            in_fragment &= not place & _LAST
        elif kind == _AGGREGATE[codec]:
            at = header
            while at + 2 < len(payload):
                end = at + 2 + int.from_bytes(payload[at : at + 2], "big")
                parts += [START_CODE, payload[at + 2 : end]]
                at = end
        elif kind < _AGGREGATE[codec] and (kind or codec == H265):
            parts += [START_CODE, payload]
    return b"".join(parts)


def h264_payloads(unit: bytes) -> Iterator[bytes]:
    if len(unit) <= _MOST_PAYLOAD:
        yield unit
        return
    room = _MOST_PAYLOAD - 2  # A fragment's two bytes of header count, so no unit is left as a single fragment.
    for at in range(1, len(unit), room):
        place = _FIRST * (at == 1) | _LAST * (at + room >= len(unit))
        yield bytes([unit[0] & 0xE0 | _FRAGMENT[H264], place | unit[0] & 31]) + unit[at : at + room]
