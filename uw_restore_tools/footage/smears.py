"""Which of a video's frames build on something that was lost, and so show the decoder's guesses."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import av

from uw_restore_core.media import nal_units

_LONGEST_WAIT = 128  # packets; no decoder holds a frame back for as long


@dataclass
class _Group:
    """The packets from one that heals the picture to the next."""

    first_broken: int | None = None


@dataclass(frozen=True)
class Lineage:
    """A frame's place in decoding order. With B-frames, damage that it builds on is found a few frames after it."""

    group: _Group
    number: int

    @property
    def is_smeared(self) -> bool:
        return self.group.first_broken is not None and self.group.first_broken <= self.number

    def break_here(self) -> None:
        if not self.is_smeared:
            self.group.first_broken = self.number


class Smears:
    """Decodes a video track, and adds each frame's ``Lineage`` to ``lineages`` for the caller to take."""

    def __init__(self, stream: Any) -> None:
        self.lineages: deque[Lineage] = deque()
        self._stream, decoder = stream, stream.codec_context
        self._group = _Group()
        self._sent: dict[int, tuple[int | None, Lineage]] = {}
        self._count = 0
        self._inspect = nal_units.H264Inspector() if decoder.codec.canonical_name == "h264" else None
        setup = bytes(decoder.extradata or b"")
        self._length_bytes = (setup[4] & 3) + 1 if len(setup) > 8 and setup[0] == 1 else 0  # MP4 and Matroska
        if self._inspect:
            self._inspect(_prefixed(setup[6:], 2)[:1] if self._length_bytes else nal_units.split(setup))

    def decode(self, packet: Any) -> list[Any]:
        """Times may be absent or repeated, so a packet passes through the decoder under a number instead."""
        if packet is not None:
            self._count += 1
            self._sent[self._count] = packet.pts, self._lineage_of(packet)
            self._sent.pop(self._count - _LONGEST_WAIT, None)
            packet.pts = self._count
        latest = Lineage(self._group, self._count)
        try:
            frames: list[Any] = self._stream.decode(packet)
        except av.FFmpegError:
            latest.break_here()
            raise
        for frame in frames:
            frame.pts, lineage = self._sent.get(frame.pts, (None, latest))
            if frame.is_corrupt:
                lineage.break_here()
            self.lineages.append(lineage)
        return frames

    def _lineage_of(self, packet: Any) -> Lineage:
        heals, follows_gap = packet.is_keyframe, False
        if self._inspect:
            data, length_bytes = bytes(packet), self._length_bytes
            contents = self._inspect(_prefixed(data, length_bytes) if length_bytes else nal_units.split(data))
            heals, follows_gap = heals or contents.heals, contents.follows_gap
        if heals:
            self._group = _Group()
        lineage = Lineage(self._group, self._count)
        if packet.is_corrupt or (follows_gap and not heals):
            lineage.break_here()
        return lineage


def _prefixed(data: bytes, length_bytes: int) -> list[bytes]:
    """The NAL units, where each follows its length."""
    units, at = [], 0
    while (start := at + length_bytes) < len(data):
        at = start + int.from_bytes(data[at:start], "big")
        units.append(data[start:at])
    return [unit for unit in units if unit]
