"""A live camera's H.264 or H.265, through losses, restarts and changes of mode."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from uw_restore_core.live.health import WINDOW_SECONDS, Condition, Health, Level
from uw_restore_core.live.parameter_sets import ParameterSets
from uw_restore_core.live.source import Arrival

if TYPE_CHECKING:
    from uw_restore_core.media.video_codec import DecodedFrame, VideoDecoder

_MOST_HELD_BACK = 16  # frames; neither codec reorders more


class LiveDecoder:
    """Takes every packet in order, on one thread.

    Args:
        conceal: Show a damaged picture patched up, since a pilot prefers a smear to a freeze. Otherwise there is no
            picture until the next key frame, since a detector would take the smear for the scene.

    Attributes:
        parameter_sets: Those of the running stream.
    """

    def __init__(self, health: Health, conceal: bool) -> None:
        self.parameter_sets: ParameterSets | None = None
        self._health, self._conceal = health, conceal
        self._decoder: VideoDecoder[Arrival] | None = None
        self._restarted = self._lacks_parameter_sets = False
        self._fruitless_packets = 0
        self._fruitless_since: float | None = None

    @property
    def codec(self) -> str | None:
        return self._decoder.codec if self._decoder else None

    @property
    def waiting(self) -> bool:
        """Whether the last packet gave no picture."""
        return self._fruitless_since is not None

    def restart(self) -> None:
        """Say that the next packet does not follow the last."""
        self._restarted = True

    def decode(self, codec: str, data: bytes, frame: Arrival, after_loss: bool) -> list[Arrival]:
        """The frames that are ready, each with its ``picture``."""
        from uw_restore_core.media.video_codec import VideoDecoder  # Raw and JPEG topics work without PyAV.

        if self._decoder is None or self.parameter_sets is None or codec != self.codec or self._restarted:
            self._decoder, self.parameter_sets = VideoDecoder(codec, self._conceal), ParameterSets(codec)
            self._restarted, self._fruitless_packets, self._fruitless_since = False, 0, None
        decoder, sets = self._decoder, self.parameter_sets
        missed, breaks, earlier_sequence = decoder.missed, decoder.breaks, sets.sequence
        if after_loss:
            decoder.note_loss()
        whole, entry = sets.complete(data)
        self._lacks_parameter_sets = not sets.known and (entry or self._lacks_parameter_sets)

        # FFmpeg takes the frames of a new sequence for late ones of the old, until an IDR that may never come.
        new_sequence = bool(earlier_sequence) and sets.sequence != earlier_sequence
        stuck = self._conceal and entry and self._fruitless_packets > _MOST_HELD_BACK
        decoded: list[DecodedFrame[Arrival]] = []
        if new_sequence or stuck:
            decoded, self._fruitless_packets = decoder.flush(), 0
        decoded += [] if whole is None else decoder.decode(whole, frame)

        self._health.count("frames_dropped", decoder.missed - missed)
        self._health.count("video_breaks", decoder.breaks - breaks)
        self._fruitless_packets = 0 if decoded else self._fruitless_packets + 1
        self._fruitless_since = None if decoded else self._fruitless_since or time.monotonic()
        return [replace(each.header, picture=each.picture) for each in decoded]

    def note_still(self) -> None:
        """Say that the camera now sends pictures that need no decoder."""
        self._fruitless_since = None

    def conditions(self) -> list[Condition]:
        since = self._fruitless_since
        if since is None or not self._health.receiving:
            return []
        if self._lacks_parameter_sets:
            text = (
                "Key frames come without their parameter sets (SPS and PPS); have the camera repeat them "
                "(config-interval=-1 in GStreamer), or restart its stream now."
            )
            return [Condition(Level.WARN, text)]
        if time.monotonic() - since > WINDOW_SECONDS:
            text = "Waiting for a key frame; have the camera send one every second, with its parameter sets."
            return [Condition(Level.WARN, text)]
        return []
