"""The headers without which no H.264 or H.265 picture can be decoded, and which many senders give only once."""

from uw_restore_core.media import nal_units
from uw_restore_core.media.packets import H264

_MOST_HELD_UNITS = 16


class ParameterSets:
    """Remembers one stream's latest VPS, SPS and PPS."""

    def __init__(self, codec: str) -> None:
        self.codec, self._is_h264 = codec, codec == H264
        self._inspect = nal_units.H264Inspector() if self._is_h264 else nal_units.H265Inspector()
        self._units: dict[int, list[bytes]] = {kind: [] for kind in ((7, 8) if self._is_h264 else (32, 33, 34))}
        self._held: list[bytes] = []

    @property
    def known(self) -> bool:
        return all(self._units.values())

    @property
    def sequence(self) -> list[bytes]:
        """The SPS, which changes with the camera's mode."""
        return self._units[7 if self._is_h264 else 33]

    def complete(self, packet: bytes) -> tuple[bytes | None, bool]:
        """The packet, and whether decoding can start at it; if so, it is given the parameter sets that it lacks.

        A packet of headers alone gives None, and goes in front of the next.
        """
        if not (own := nal_units.split(packet)):
            return packet, False
        units = [*self._held, *own]
        contents = self._inspect(units)
        self._held = [] if contents.picture else units[-_MOST_HELD_UNITS:]
        if not contents.picture:
            return None, False
        kinds = [unit[0] & 31 if self._is_h264 else unit[0] >> 1 & 63 for unit in units]
        for wanted in self._units.keys() & kinds:
            found = (unit for unit, kind in zip(units, kinds, strict=True) if kind == wanted)
            self._units[wanted] = list(dict.fromkeys(found))
        if contents.heals and self.known and not contents.parameter_sets:
            delimiters = int(kinds[0] == (9 if self._is_h264 else 35))  # An access unit delimiter must stay first.
            rest = [unit for unit, kind in zip(units, kinds, strict=True) if kind not in self._units]
            sets = [unit for each in self._units.values() for unit in each]
            return nal_units.join([*rest[:delimiters], *sets, *rest[delimiters:]]), True
        return packet if units == own else nal_units.join(units), contents.heals
