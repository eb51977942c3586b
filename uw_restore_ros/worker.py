"""Cameras' messages as the live loop's sources, and the loop that the node's settings describe. Neither needs ROS."""

import functools
import logging
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.live.decoding import LiveDecoder
from uw_restore_core.live.feed import Feed, Result
from uw_restore_core.live.health import Condition, Health
from uw_restore_core.live.lock_file import LockFile
from uw_restore_core.live.loop import LiveLoop, Setup
from uw_restore_core.live.source import Arrival
from uw_restore_core.lock import Lock
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.packets import codec_of_message, format_of
from uw_restore_core.media.pixels import decode_pixels
from uw_restore_core.media.quirks import Quirks
from uw_restore_core.planes import Pixels
from uw_restore_ros.settings import Settings
from uw_restore_ros.sharing import Leader

if TYPE_CHECKING:
    from uw_restore_core.media.video_codec import TopicConverter

logger = logging.getLogger("uw_restore")


class TopicSource:
    """Each frame's content is a message. A damaged picture is never shown."""

    late_seconds = math.inf

    def __init__(self, health: Health, quirks: Quirks) -> None:
        self.quirks, self.decoder = quirks, LiveDecoder(health, conceal=False)
        self._converter: TopicConverter | None = None

    def stands_alone(self, frame: Arrival) -> bool:
        return codec_of_message(frame.content, self.decoder.codec) is None

    def decode(self, frame: Arrival, after_gap: bool) -> list[Arrival]:
        """A still is decoded later, and only if it is not skipped."""
        if codec := codec_of_message(frame.content, self.decoder.codec):
            return self.decoder.decode(codec, bytes(frame.content.data), frame, after_gap)
        self.decoder.note_still()
        return [frame]

    def pixels(self, frame: Arrival) -> Pixels:
        if frame.picture is None:
            return self._still(frame.content)
        # Raw and JPEG topics work without PyAV.
        from uw_restore_core.media.pictures import from_topic
        from uw_restore_core.media.video_codec import TopicConverter

        self._converter = self._converter or TopicConverter(self.quirks)
        return from_topic(frame.picture, frame.content, self._converter)

    def _still(self, message: Any) -> Pixels:
        try:
            return decode_pixels(message, self.quirks)
        except RestoreError:
            if hasattr(message, "step") or not (hasattr(message, "encoding") or hasattr(message, "timestamp")):
                raise
            raise RestoreError(f"Video format {format_of(message)!r} is not supported; send H.264 or H.265.") from None

    def conditions(self) -> list[Condition]:
        return self.decoder.conditions()


class Worker:
    """`publish` is given each frame's camera, the frame, its original pixels and its result.

    `locks` are those of the node's last life, which count for more than the lock files.
    """

    def __init__(
        self,
        settings: Settings,
        publish: Callable[[int, Arrival, Pixels, Result], None],
        leader: Leader | None = None,
        locks: list[Lock | None] | None = None,
    ) -> None:
        self.settings, self._leader = settings, leader
        self.sources: list[TopicSource] = []
        feeds = []
        for camera, path in enumerate(settings.lock_paths):
            self.sources.append(TopicSource(health := Health(), Quirks(colours=settings.colours)))
            feeds.append(Feed(self.sources[-1], functools.partial(publish, camera), health, LockFile(path)))
        setup = Setup(
            settings.model,
            settings.backend,
            settings.mask or None,
            uniform=settings.share_correction,
            borrow=self._borrow if leader else None,
            partner_masks=tuple(mask or None for mask in settings.partner_masks),
            max_height=settings.max_height,
        )
        self.loop = LiveLoop(feeds, setup, settings.controls, locks or [feed.lock_file.stored for feed in feeds])
        self.loop.rate_limit.rate = settings.max_rate
        self._say_what_is_off()

    def configure(self, settings: Settings) -> None:
        """Raises `RestoreError` for a change that cannot take effect."""
        for name in SETTINGS:
            if getattr(settings, name) != getattr(self.settings, name) and (reason := self._why_off(name, settings)):
                raise RestoreError(reason)
        self.settings, self.loop.controls, self.loop.rate_limit.rate = settings, settings.controls, settings.max_rate
        for source in self.sources:
            source.quirks.colours = settings.colours

    def figures(self, camera: int = 0) -> dict[str, str]:
        bits = self.sources[camera].quirks.bits
        return self.loop.figures(camera) | ({"sample_bits": str(bits)} if bits else {})

    def _why_off(self, name: str, settings: Settings) -> str | None:
        if SETTINGS[name].under_lock:
            return None
        if name == "clarity" and settings.clarity and (cause := settings.one_matrix_because):
            return f"clarity has no effect with {cause}, since every view is given one global colour matrix."
        if settings.locked and any(self.loop.locks):
            return f"{name} has no effect under a lock; set locked to false first."
        if self._leader and not self._leader.silent and name != "clarity":
            return f"{name} has no effect on a follower; set it on the node that publishes {settings.correction_from}."
        return None

    def _say_what_is_off(self) -> None:
        settings, locks = self.settings, [lock for lock in self.loop.locks if lock]
        if settings.clarity and settings.one_matrix_because:
            logger.warning(self._why_off("clarity", settings))
        if settings.mask and settings.partners and not settings.partner_masks:
            logger.warning("mask is the first camera's alone; give the others' in partner_masks.")
        if any(not np.array_equal(lock.matrix, locks[0].matrix) for lock in locks):
            logger.warning("The cameras' lock files hold different matrices, so their colours will differ.")
        if locks and self._leader:
            logger.warning("correction_from has no effect under a lock of the node's own; set locked to false.")

    def _borrow(self, frame: Arrival) -> Array | None:
        assert self._leader is not None
        matrix, same_stamp = self._leader.matrix_for(frame.stamp)
        self.loop.feeds[0].health.count("corrections_matched" if same_stamp else "corrections_unmatched")
        return matrix
