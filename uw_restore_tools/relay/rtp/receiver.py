"""Everything that reaches one port, sorted by sender, and the choice of the one camera that is shown."""

import math
from collections.abc import Iterable, Iterator

from uw_restore_core.errors import RestoreError
from uw_restore_core.live.health import WINDOW_SECONDS
from uw_restore_core.live.parameter_sets import ParameterSets
from uw_restore_core.media.packets import H264, H265
from uw_restore_tools.relay.packet import JPEG, Packet
from uw_restore_tools.relay.rtp import datagrams, payloads
from uw_restore_tools.relay.rtp.datagrams import Datagram, Reassembler, RtpFrame
from uw_restore_tools.relay.rtp.jpeg import JpegRebuilder

RESTART_SECONDS = 0.2
"""A sender that is first heard after the camera fell silent for this long is that camera, restarted."""
STAND_IN_SECONDS = 5.0
"""A second camera is shown only once it has been alone for this long, and only until the first is back."""

_MOST_SENDERS = 8
_PAUSE_SECONDS = 2.0
_AUDIO_TYPES = range(24)
_REMEDY = "have it send H.264, H.265 or JPEG directly in RTP"


class _Sender:
    def __init__(self, host: str, first: Datagram, now: float) -> None:
        self.host, self.frames = host, Reassembler(first, now)
        self.first_heard = self.alone_since = self.heard_at = now
        self.is_second = False
        self.format = H264
        self._sets, self._jpeg = ParameterSets(H264), JpegRebuilder()

    def unpack(self, frame: RtpFrame) -> tuple[bytes | None, bool]:
        """The frame's bytes, and whether it is a key frame."""
        format = payloads.recognise(frame.payloads, self.format)
        if format not in (H264, H265, JPEG):
            raise RestoreError(f"The camera sends {format}; {_REMEDY}.")
        self.format = format
        if format == JPEG:
            return self._jpeg(frame.payloads), True
        if self._sets.codec != format:
            self._sets = ParameterSets(format)
        data, entry = self._sets.complete(payloads.annex_b(frame.payloads, format))
        return data, entry and self._sets.known


class Receiver:
    """Turns datagrams into one camera's packets.

    Attributes:
        lost: That camera's datagrams that never came.
    """

    def __init__(self) -> None:
        self.lost = 0
        self._senders: dict[tuple[str, int], _Sender] = {}
        self._shown: _Sender | None = None
        self._first_host = ""
        self._shown_at = -math.inf
        self._session, self._restarts, self._after_loss = 0, 0, False
        self._problems: dict[str, float] = {}

    def problem(self, now: float) -> str:
        return " ".join(text for text, at in self._problems.copy().items() if now - at < WINDOW_SECONDS)

    def feed(self, data: bytes, now: float, host: str = "") -> Iterator[Packet]:
        if datagrams.is_rtcp(data):
            return
        if (datagram := datagrams.parse(data)) is None:
            what = "is MPEG-TS, not RTP" if payloads.is_mpeg_ts(data) else "is not RTP"
            self._problems[f"Ignoring what a sender sends, which {what}; {_REMEDY}."] = now
        elif payloads.is_mpeg_ts(datagram.payload):
            self._problems[f"The camera sends MPEG-TS inside RTP; {_REMEDY}."] = now
        elif datagram.kind not in _AUDIO_TYPES:
            sender = self._senders.get((host, datagram.sender)) or self._admit(host, datagram, now)
            yield from self._packets(sender, sender.frames.feed(datagram, now), now)

    def release(self, now: float) -> Iterator[Packet]:
        """Give out what has waited long enough for a missing datagram."""
        for sender in self._senders.values():
            yield from self._packets(sender, sender.frames.release(now), now)

    def _admit(self, host: str, datagram: Datagram, now: float) -> _Sender:
        sender = _Sender(host, datagram, now)
        others = self._senders.values()
        sender.is_second = host != self._first_host and any(each.is_second and each.host == host for each in others)
        if len(self._senders) >= _MOST_SENDERS:
            idle = (key for key, each in self._senders.items() if each is not self._shown)
            del self._senders[min(idle, key=lambda key: self._senders[key].heard_at)]
        self._senders[host, datagram.sender] = sender
        return sender

    def _packets(self, sender: _Sender, frames: Iterable[RtpFrame], now: float) -> Iterator[Packet]:
        lost = sender.frames.lost
        for frame in frames:
            try:
                data, key = sender.unpack(frame)
            except RestoreError as error:
                self._problems[str(error)] = now
                continue
            if not self._choose(sender, now):
                continue
            self._session += frame.restarts != self._restarts
            self._restarts = frame.restarts
            self._after_loss |= b"" in frame.payloads
            if data:
                after_loss, self._after_loss = self._after_loss, False
                yield Packet(data, sender.format, frame.seconds, key, self._session, after_loss)
        if sender is self._shown:
            self.lost += sender.frames.lost - lost

    def _choose(self, sender: _Sender, now: float) -> bool:
        """Whether this sender, which has just given a frame of video, is the one to show."""
        if now - sender.heard_at > _PAUSE_SECONDS:
            sender.alone_since = now
        sender.heard_at, shown = now, self._shown
        if sender is not shown:
            if not self._takes_over(sender, now):
                if sender.is_second:
                    self._problems["Ignoring a second camera on this port; give each camera a port of its own."] = now
                return False
            self._shown, self._session = sender, self._session + 1
        self._shown_at = now
        if sender.is_second:
            self._problems["Showing a SECOND CAMERA that sends to this port, until the first is back."] = now
            return True
        self._first_host = sender.host
        for other in self._senders.values():
            other.is_second |= other.first_heard >= sender.first_heard and other is not sender
        return True

    def _takes_over(self, sender: _Sender, now: float) -> bool:
        shown = self._shown
        if shown is None:
            return True
        if sender.is_second:
            return now - max(self._shown_at, sender.alone_since) > STAND_IN_SECONDS
        return shown.is_second or sender.first_heard < shown.first_heard or now - self._shown_at > RESTART_SECONDS
