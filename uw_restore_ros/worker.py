"""A frame's way from the camera's message to the restored pixels, which needs no ROS.

`receive` runs on the executor's thread, `_decode` on the decoding thread, and `pixels`, `restore` and `deliver` on the
back end's. While frames pass raw, the decoding thread calls `pixels` and `deliver` itself.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from uw_restore_core import RestoreError, Restorer, Stream
from uw_restore_core.frames import Array
from uw_restore_core.live.backlog import MOST_UNDECODED, UNDECODED_SECONDS, Backlog
from uw_restore_core.live.supervisor import Supervisor, reason
from uw_restore_core.lock import Lock
from uw_restore_core.media.pixels import Quirks, decode_compressed, decode_image
from uw_restore_core.media.video_codec import RgbConverter, VideoDecoder, codec_of, format_of
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_ros.health import WINDOW_SECONDS, Condition, Health, Level
from uw_restore_ros.lock_file import LockFile
from uw_restore_ros.settings import Settings
from uw_restore_ros.sharing import Leader


@dataclass(frozen=True)
class Frame:
    message: Any
    stamp: int
    """Nanoseconds by the camera's clock."""
    header: Any = None
    picture: Any = None
    """What a video packet was decoded to."""
    received_at: float = field(default_factory=time.monotonic)


class Result(NamedTuple):
    rgb: Array
    matrix: Array | None
    """The global matrix that was applied, if there was one."""
    counter: str


class RestoreWorker:
    """Restores the newest frame. `publish` is given each frame, its original pixels and its result."""

    def __init__(
        self,
        settings: Settings,
        health: Health,
        publish: Callable[[Frame, Array, Result], None],
        leader: Leader | None = None,
    ) -> None:
        self.settings = settings
        self.description = {"model": settings.model, "backend": settings.backend, "backend_reason": "loading"}
        self.supervisor: Supervisor[Frame, Result] = Supervisor(self)
        self.untouched = False
        self._health, self._publish, self._leader = health, publish, leader
        self._received: Backlog[Frame] = Backlog(MOST_UNDECODED, UNDECODED_SECONDS)
        self._decoding = threading.Thread(target=self._decode, name="decode", daemon=True)
        self._decoder: VideoDecoder[Frame] | None = None
        self._rejoined = False
        self._undecoded_since: float | None = None
        self._quirks, self._to_rgb, self._converting = Quirks(), RgbConverter(), threading.Lock()
        self._stream: Stream | None = None
        self._lock_file = LockFile(settings.lock_path)
        self._unlocked = threading.Event()
        self._awaiting_lock = False

    def start(self) -> None:
        self.supervisor.start()
        self._decoding.start()

    def stop(self, timeout: float) -> bool:
        """Whether both threads ended in time. An engine build cannot be interrupted."""
        self._received.close()
        self._decoding.join(timeout)
        return self.supervisor.stop(timeout) and not self._decoding.is_alive()

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        if not settings.locked:
            self._unlocked.set()  # The stream must hear of it, even if it is locked again before the next frame.

    def rejoin(self) -> None:
        """Say that the next message does not follow the last."""
        self._rejoined = True

    def receive(self, frame: Frame) -> None:
        self._health.received()
        self._received.put(frame, alone=_codec(frame.message) is None)

    def _decode(self) -> None:
        """Every video packet is decoded here. A still is decoded later, and only if it is not skipped."""
        for frame, after_gap in self._received:
            codec = _codec(frame.message)
            try:
                frames = self._decode_video(frame, codec, after_gap) if codec else [frame]
            except Exception as error:  # No message may end the node.
                self._health.dropped(reason(error))
                continue
            self._undecoded_since = None if frames else self._undecoded_since or time.monotonic()
            for each in frames:
                self.supervisor.submit(each, self.settings.bypass)

    def _decode_video(self, frame: Frame, codec: str, after_gap: bool) -> list[Frame]:
        if self._decoder is None or self._decoder.codec != codec or self._rejoined:
            self._decoder, self._to_rgb = VideoDecoder(codec), RgbConverter.for_message(frame.message)
            self._rejoined, self._undecoded_since = False, None
        decoder = self._decoder
        missed, breaks = decoder.missed, decoder.breaks
        if after_gap:
            decoder.note_loss()
        decoded = decoder.decode(frame.message.data, header=frame)
        self._health.count("frames_dropped", decoder.missed - missed)
        self._health.count("video_breaks", decoder.breaks - breaks)
        return [replace(each.header, picture=each.picture) for each in decoded]

    def open(self) -> Restorer:
        restorer = Restorer(self.settings.model, self.settings.backend, mask=self.settings.mask or None)
        self.description = {
            "model": restorer.model_name,
            "backend": restorer.backend_name,
            "backend_reason": restorer.backend_reason,
        }
        lock = self._stream.lock if self._stream else self._lock_file.stored  # A lock outlives a failed back end.
        self._stream = restorer.stream()
        self._stream.lock = lock
        return restorer

    def pixels(self, frame: Frame) -> Array | None:
        message = frame.message
        try:
            with self._converting:
                if frame.picture is not None:
                    return self._to_rgb(frame.picture)
                if hasattr(message, "step"):
                    return decode_image(message, self._quirks)
                if hasattr(message, "encoding") or hasattr(message, "timestamp"):
                    raise RestoreError(f"Video format {format_of(message)!r} is not supported; send H.264 or H.265.")
                return decode_compressed(message, self._quirks)
        except Exception as error:  # No message may end the node.
            self._health.dropped(reason(error))
            return None

    def restore(self, frame: Frame, rgb: Array) -> Result:
        stream = self._configured_stream()
        locked, borrowed = stream.locked, None
        if self._leader is not None and stream.lock is None:
            borrowed, same_stamp = self._leader.matrix_for(frame.stamp)
            self._health.count("corrections_matched" if same_stamp else "corrections_unmatched")
        if borrowed is not None:
            stream.lock = Lock(borrowed)
        restored = stream(rgb, frame.stamp / 1e9)
        self.untouched = stream.untouched if borrowed is None else _changes_nothing(borrowed)
        if borrowed is not None and (self.untouched or not locked):
            stream.lock = None
        self._awaiting_lock = locked and stream.lock is None
        self._lock_file.save(stream.lock)
        return Result(restored, stream.matrix, "frames_untouched" if self.untouched else "frames_restored")

    def deliver(self, frame: Frame, rgb: Array, result: Result | None) -> None:
        result = result or Result(rgb, IDENTITY_MATRIX, "frames_raw")
        try:
            self._publish(frame, rgb, result)
        except Exception as error:  # Not the back end's fault, so no reason to reload it.
            self._health.dropped(reason(error))
            return
        self._health.published(result.counter, time.monotonic() - frame.received_at)

    def _configured_stream(self) -> Stream:
        stream = self._stream
        assert stream is not None
        if self._unlocked.is_set():
            self._unlocked.clear()
            stream.locked = False
        settings = self.settings
        stream.strength, stream.clarity, stream.smoothing = settings.strength, settings.clarity, settings.smoothing
        stream.uniform, stream.locked = settings.share_correction, settings.locked
        return stream

    def conditions(self) -> list[Condition]:
        """What is amiss with decoding, restoring or locking."""
        conditions = []
        if trouble := self.supervisor.trouble():
            conditions.append(Condition(Level.ERROR if trouble.failed else Level.WARN, trouble.text))
        since = self._undecoded_since
        if since and self._health.receiving and time.monotonic() - since > WINDOW_SECONDS:
            text = "Waiting for a key frame; have the camera send one every second, with its parameter sets."
            conditions.append(Condition(Level.WARN, text))
        if self._awaiting_lock and self.settings.locked:
            text = "Waiting for a frame worth locking on; turn the lamps on, and point the camera at the scene."
            conditions.append(Condition(Level.WARN, text))
        if problem := self._lock_file.problem:
            conditions.append(Condition(Level.ERROR, problem))
        return conditions

    def figures(self) -> dict[str, str]:
        skipped = self._received.discarded + self.supervisor.skipped
        depth = {"sample_bits": str(self._quirks.bits)} if self._quirks.bits else {}
        return {"frames_skipped": str(skipped), "backend_failures": str(self.supervisor.failures), **depth}


def _changes_nothing(matrix: Array) -> bool:
    return np.allclose(matrix, IDENTITY_MATRIX, atol=0.5 / 255)


def _codec(message: Any) -> str | None:
    """None for a still. Only an `Image` has a step."""
    return None if hasattr(message, "step") else codec_of(format_of(message))
