"""The little of H.264 and H.265 syntax that FFmpeg does not report: what a packet holds, and whether one is missing."""

from contextlib import suppress
from dataclasses import dataclass

START_CODE = b"\0\0\0\1"

_SLICE, _IDR, _SEI, _SPS, _PPS = 1, 5, 6, 7, 8
_RECOVERY_POINT = 6
_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)


def split(packet: bytes) -> list[bytes]:
    """The NAL units of an Annex B packet, without their start codes."""
    return [unit for part in packet.split(START_CODE[1:])[1:] if (unit := part.rstrip(b"\0"))]


def join(units: list[bytes]) -> bytes:
    return b"".join(START_CODE + unit for unit in units)


@dataclass
class Contents:
    """What one packet holds."""

    picture: bool
    parameter_sets: bool  # All that a new decoder needs.
    key: bool = False  # Nothing before it is needed again.
    heals: bool = False  # A key frame, or a recovery point in a stream that has none.
    follows_gap: bool = False  # A picture that this one builds on never came.


class H265Inspector:
    """FFmpeg itself marks the H.265 frames that lack a reference."""

    def __call__(self, units: list[bytes]) -> Contents:
        kinds = {unit[0] >> 1 & 63 for unit in units}
        key = any(16 <= kind <= 21 for kind in kinds)
        recovery = any(unit[0] >> 1 == 39 and unit[2:3] == bytes([_RECOVERY_POINT]) for unit in units)
        return Contents(any(kind < 32 for kind in kinds), {32, 33, 34} <= kinds, key, key or recovery)


class H264Inspector:
    """Follows the slices' frame numbers, since FFmpeg papers over a missing H.264 frame without a word."""

    def __init__(self) -> None:
        self._numbering: Numbering | None = None
        self._last_reference: int | None = None

    def __call__(self, units: list[bytes]) -> Contents:
        kinds = {unit[0] & 31 for unit in units}
        key = _IDR in kinds
        contents = Contents(key or _SLICE in kinds, {_SPS, _PPS} <= kinds, key, heals=key)
        for unit in units:
            with suppress(EOFError):  # A header that is cut short is the decoder's to refuse.
                if unit[0] & 31 == _SPS:
                    self._numbering = read_numbering(Bits(unit))
                elif unit[0] & 31 == _SEI:
                    contents.heals |= _has_recovery_point(unit)
                elif unit[0] & 31 in (_SLICE, _IDR):
                    self._follow(unit, contents)
        return contents

    def _follow(self, unit: bytes, contents: Contents) -> None:
        bits, numbering = Bits(unit[:24]), self._numbering
        if bits.golomb() or numbering is None:  # Only a picture's first slice counts.
            return
        contents.heals |= bits.golomb() == 7  # The whole picture is intra-coded.
        bits.golomb()
        bits.take(2 * numbering.separate_planes)
        number = bits.take(numbering.bits)
        if not contents.key and self._last_reference is not None and not numbering.gaps_allowed:
            step = (number - self._last_reference) % 2**numbering.bits
            contents.follows_gap |= step != 1 and not (step == 0 and numbering.interlaced)
        is_reference = unit[0] & 0x60
        self._last_reference = number if is_reference else number - 1


@dataclass
class Numbering:
    bits: int
    separate_planes: bool
    gaps_allowed: bool
    interlaced: bool
    order_type: int
    order_bits: int
    """Of the picture order count in each slice, if ``order_type`` is 0."""


class Bits:
    def __init__(self, unit: bytes) -> None:
        payload = unit[1:1024].replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(payload, "big"), 8 * len(payload)

    def take(self, count: int) -> int:
        if count > self._left:
            raise EOFError
        self._left -= count
        return self._value >> self._left & (1 << count) - 1

    def golomb(self) -> int:
        zeros = 0
        while not self.take(1):
            zeros += 1
        return (1 << zeros) - 1 + self.take(zeros)


def read_numbering(bits: Bits) -> Numbering:
    """Reads a sequence parameter set (H.264 section 7.3.2.1.1) as far as ``frame_mbs_only_flag``."""
    profile = bits.take(24) >> 16
    bits.golomb()
    separate_planes = False
    if profile in _PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.golomb() == 3
        separate_planes = bool(is_444 and bits.take(1))
        bits.golomb(), bits.golomb(), bits.take(1)
        for index in range((12 if is_444 else 8) * bits.take(1)):
            if bits.take(1):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    number_bits = bits.golomb() + 4
    order_type = bits.golomb()
    order_bits = bits.golomb() + 4 if order_type == 0 else 0
    if order_type == 1:
        bits.take(1), bits.golomb(), bits.golomb()
        for _ in range(bits.golomb()):
            bits.golomb()
    bits.golomb()
    gaps_allowed = bool(bits.take(1))
    bits.golomb(), bits.golomb()
    return Numbering(number_bits, separate_planes, gaps_allowed, not bits.take(1), order_type, order_bits)


def _skip_scaling_list(bits: Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return


def _has_recovery_point(unit: bytes) -> bool:
    """Walks an SEI unit's messages, whose types and sizes are sums of bytes ending at one below 255."""
    payload, at = unit[1:].replace(b"\0\0\3", b"\0\0"), 0
    while at + 1 < len(payload):
        if payload[at] == _RECOVERY_POINT:
            return True
        at, size = at + 1, 0
        while at + 1 < len(payload) and payload[at] == 255:
            at, size = at + 1, size + 255
        at += 1 + size + payload[at]
    return False
