"""The order in which a stream's pictures are shown, by their own headers. RTP's clock cannot be relied on for it."""

from contextlib import suppress

from uw_restore_core.media import nal_units
from uw_restore_core.media.nal_units import Bits, Numbering

_MOST_BITS = 16
_SLICE_HEADER_BYTES = 32


class PictureOrder:
    """Picture order counts that rise through a whole stream. Each call takes the next Annex B packet.

    It gives None where the headers do not say.
    """

    def __init__(self) -> None:
        self._reference = self._start = self._highest = 0

    def __call__(self, packet: bytes) -> int | None:
        for unit in nal_units.split(packet):
            with suppress(EOFError):
                if (count := self._read(unit)) is not None:
                    self._highest = max(self._highest, self._start + count)
                    return self._start + count
        return None

    def _read(self, unit: bytes) -> int | None:
        raise NotImplementedError

    def _restart(self) -> None:
        self._start, self._reference = self._highest + 1, 0

    def _unwrapped(self, low_bits: int, bits: int, is_reference: bool) -> int:
        half = 2 ** (bits - 1)
        count = self._reference + half - (self._reference + half - low_bits) % (2 * half)
        if is_reference:
            self._reference = count
        return count


class H264Order(PictureOrder):
    """Sections 7.3.3 and 8.2.1 of H.264."""

    _numbering: Numbering | None = None

    def _read(self, unit: bytes) -> int | None:
        kind, numbering = unit[0] & 31, self._numbering
        if kind == 7:
            self._numbering = nal_units.read_numbering(Bits(unit))
        if kind not in (1, 5) or numbering is None or numbering.order_type == 1 or numbering.order_bits > _MOST_BITS:
            return None
        if numbering.order_type == 2:  # Shown as they are sent.
            return self._highest - self._start + 1
        bits = Bits(unit[:_SLICE_HEADER_BYTES])
        bits.golomb(), bits.golomb(), bits.golomb()
        bits.take(2 * numbering.separate_planes + numbering.bits)
        if numbering.interlaced and bits.take(1):
            bits.take(1)
        if kind == 5:
            bits.golomb()
            self._restart()
        return self._unwrapped(bits.take(numbering.order_bits), numbering.order_bits, bool(unit[0] & 0x60))


class H265Order(PictureOrder):
    """Sections 7.3.2, 7.3.6 and 8.3.1 of H.265."""

    _order_bits = _plane_bits = _output_bits = _extra_bits = 0

    def _read(self, unit: bytes) -> int | None:
        kind = unit[0] >> 1 & 63
        bits = Bits(unit if kind == 33 else unit[:_SLICE_HEADER_BYTES])
        is_lowest_layer = bits.take(8) == 1
        if kind == 33:
            self._read_sequence(bits)
        elif kind == 34:
            bits.golomb(), bits.golomb(), bits.take(1)
            self._output_bits, self._extra_bits = bits.take(1), bits.take(3)
        if kind > 21 or not 0 < self._order_bits <= _MOST_BITS or not bits.take(1):
            return None
        if 16 <= kind <= 20:
            self._restart()
        if kind in (19, 20):
            return 0
        bits.take(int(kind >= 16)), bits.golomb(), bits.take(self._extra_bits), bits.golomb()
        bits.take(self._output_bits + self._plane_bits)
        is_reference = is_lowest_layer and (kind in (1, 3, 5) or kind >= 16)
        return self._unwrapped(bits.take(self._order_bits), self._order_bits, is_reference)

    def _read_sequence(self, bits: Bits) -> None:
        sub_layers = bits.take(8) >> 1 & 7
        bits.take(96)
        described = [(bits.take(1), bits.take(1)) for _ in range(8 if sub_layers else 0)][:sub_layers]
        bits.take(sum(88 * profile + 8 * level for profile, level in described))
        bits.golomb()
        self._plane_bits = 2 * (bits.golomb() == 3 and bits.take(1))
        bits.golomb(), bits.golomb()
        for _ in range(4 * bits.take(1) + 2):
            bits.golomb()
        self._order_bits = bits.golomb() + 4
