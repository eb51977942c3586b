"""A camera's messages as the live loop's source, and the loop that the node's settings describe. Neither needs ROS."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.live.decoding import LiveDecoder
from uw_restore_core.live.health import Condition, Health
from uw_restore_core.live.lock_file import LockFile
from uw_restore_core.live.loop import LiveLoop, Result, Setup
from uw_restore_core.live.source import Arrival
from uw_restore_core.media.packets import codec_of_message, format_of
from uw_restore_core.media.pixels import decode_message
from uw_restore_core.media.quirks import Quirks
from uw_restore_ros.settings import Settings
from uw_restore_ros.sharing import Leader

if TYPE_CHECKING:
    from uw_restore_core.media.video_codec import TopicConverter


class TopicSource:
    """Each frame's content is a message. A damaged picture is never shown."""

    late_seconds = math.inf

    def __init__(self, health: Health, quirks: Quirks) -> None:
        self.quirks, self.decoder = quirks, LiveDecoder(health, conceal=False)
        self._to_rgb: TopicConverter | None = None

    def stands_alone(self, frame: Arrival) -> bool:
        return codec_of_message(frame.content, self.decoder.codec) is None

    def decode(self, frame: Arrival, after_gap: bool) -> list[Arrival]:
        """A still is decoded later, and only if it is not skipped."""
        if codec := codec_of_message(frame.content, self.decoder.codec):
            return self.decoder.decode(codec, bytes(frame.content.data), frame, after_gap)
        self.decoder.note_still()
        return [frame]

    def pixels(self, frame: Arrival) -> Array:
        if frame.picture is None:
            return self._still(frame.content)
        from uw_restore_core.media.video_codec import TopicConverter  # Raw and JPEG topics work without PyAV.

        self._to_rgb = self._to_rgb or TopicConverter(self.quirks)
        return self._to_rgb(frame.picture, frame.content)

    def _still(self, message: Any) -> Array:
        try:
            return decode_message(message, self.quirks)
        except RestoreError:
            if hasattr(message, "step") or not (hasattr(message, "encoding") or hasattr(message, "timestamp")):
                raise
            raise RestoreError(f"Video format {format_of(message)!r} is not supported; send H.264 or H.265.") from None

    def conditions(self) -> list[Condition]:
        return self.decoder.conditions()


class Worker:
    """`publish` is given each frame, its original RGB pixels and its result."""

    def __init__(
        self,
        settings: Settings,
        health: Health,
        publish: Callable[[Arrival, Any, Result], None],
        leader: Leader | None = None,
    ) -> None:
        self.settings, self._health, self._leader = settings, health, leader
        self.source = TopicSource(health, Quirks(colours=settings.colours))
        borrow = self._borrow if leader else None
        setup = Setup(settings.model, settings.backend, settings.mask or None, settings.share_correction, borrow)
        lock_file = LockFile(settings.lock_path)
        self.loop = LiveLoop(self.source, publish, health, setup, settings.controls, lock_file.stored, lock_file)

    def configure(self, settings: Settings) -> None:
        self.settings, self.loop.controls, self.source.quirks.colours = settings, settings.controls, settings.colours

    def figures(self) -> dict[str, str]:
        bits = self.source.quirks.bits
        return self.loop.figures() | ({"sample_bits": str(bits)} if bits else {})

    def _borrow(self, frame: Arrival) -> Array | None:
        assert self._leader is not None
        matrix, same_stamp = self._leader.matrix_for(frame.stamp)
        self._health.count("corrections_matched" if same_stamp else "corrections_unmatched")
        return matrix
