"""A frame's way through the relay: read, decode, restore, encode and send, each on its own thread.

Every packet is decoded. After that a frame that has to wait gives way to a newer one, so delay cannot build up.
"""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import av

from uw_restore_core import RestoreError, Restorer, Stream
from uw_restore_core.frames import Array, split_view
from uw_restore_core.live.backlog import MOST_UNDECODED, UNDECODED_SECONDS, Backlog
from uw_restore_core.live.supervisor import Supervisor
from uw_restore_core.media.video_codec import H264, RgbConverter, VideoDecoder
from uw_restore_tools.relay.encoder import LiveEncoder
from uw_restore_tools.relay.recorder import Recorder
from uw_restore_tools.relay.sender import Sender
from uw_restore_tools.relay.sources import Arrival, Source
from uw_restore_tools.relay.status import Meter, Status

_CLOCK_TOLERANCE_SECONDS, _LATE_SECONDS = 0.5, 0.1
_STOP_SECONDS = 2.0


class Frame(NamedTuple):
    picture: av.VideoFrame | Array
    seconds: float  # on the relay's timeline
    arrived_at: float


@dataclass
class Timeline:
    """The camera's spacing on a clock that never jumps, so that the viewer sees one stream through any restart."""

    offset: float = 0.0
    last: float = 0.0

    def __call__(self, camera_seconds: float | None, now: float) -> float:
        seconds = now if camera_seconds is None else camera_seconds + self.offset
        if seconds <= self.last or abs(seconds - now) > _CLOCK_TOLERANCE_SECONDS:
            seconds = max(now, self.last + 0.001)
        if camera_seconds is not None:
            self.offset = seconds - camera_seconds
        self.last = seconds
        return seconds


class Relay:
    """``open_stream`` makes the restorer and its stream, at the start and again after a failure."""

    def __init__(
        self,
        source: Source,
        open_stream: Callable[[], tuple[Restorer, Stream]],
        compare: bool,
        encoder: LiveEncoder,
        sender: Sender,
        recorder: Recorder | None,
    ) -> None:
        self._source, self._open_stream, self._compare = source, open_stream, compare
        self._encoder, self._sender, self._recorder = encoder, sender, recorder
        self._undecoded: Backlog[Arrival] = Backlog(MOST_UNDECODED, UNDECODED_SECONDS)
        self._decoder: VideoDecoder[float | None] = VideoDecoder(H264, conceal=True)
        self._to_rgb, self._converting = RgbConverter(), threading.Lock()
        self._supervisor: Supervisor[Frame, Array] = Supervisor(self)
        self._unsent: Backlog[tuple[Frame, Array]] = Backlog(1)
        self._arrivals, self._delays, self._bits = Meter(), Meter(), Meter()
        self._size, self._untouched, self._picture_problem = "no picture", False, ""
        self._late = 0
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._threads = [
            threading.Thread(target=self._guarded, args=(step,), name=step.__name__, daemon=True)
            for step in (self._read, self._decode, self._send)
        ]

    def start(self) -> None:
        self._supervisor.start()
        for thread in self._threads:
            thread.start()

    def running(self) -> bool:
        """False once a file has been played to its end. It raises whatever stopped a thread."""
        if failure := self._supervisor.start_failure or self._failure:
            raise failure
        return self._threads[-1].is_alive()

    def stop(self) -> bool:
        """Whether every thread ended in time. An engine build cannot be interrupted."""
        self._stopping.set()
        ended = self._supervisor.stop(_STOP_SECONDS)
        self._undecoded.close()
        self._unsent.close()
        for thread in self._threads:
            thread.join(_STOP_SECONDS)
        return ended and not any(thread.is_alive() for thread in self._threads)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._failure = error

    def _read(self) -> None:
        self._supervisor.wait_until_idle()
        for arrival in self._source.read(self._stopping):
            self._arrivals.add()
            self._undecoded.put(arrival)
        self._undecoded.close()

    def _decode(self) -> None:
        timeline = Timeline()
        for arrival, after_gap in self._undecoded:
            pictures: list[tuple[av.VideoFrame | Array, float | None]]
            if isinstance(arrival.content, bytes):
                if arrival.codec != self._decoder.codec:
                    self._decoder = VideoDecoder(arrival.codec, conceal=True)
                if arrival.after_loss or after_gap:
                    self._decoder.note_loss()
                frames = self._decoder.decode(arrival.content, arrival.seconds)
                pictures = [(frame.picture, frame.header) for frame in frames]
            else:
                pictures = [(arrival.content, arrival.seconds)]
            if len(self._undecoded) and time.monotonic() - arrival.at > _LATE_SECONDS:
                self._late += len(pictures)  # Restoring them would take the time that decoding needs to catch up.
                continue
            for picture, seconds in pictures:
                self._supervisor.submit(Frame(picture, timeline(seconds, arrival.at), arrival.at))
        if not self._stopping.is_set():
            self._supervisor.wait_until_idle()
        self._unsent.close()

    def open(self) -> Restorer:
        restorer, self._stream = self._open_stream()
        return restorer

    def pixels(self, frame: Frame) -> Array | None:
        if not isinstance(frame.picture, av.VideoFrame):
            return frame.picture
        try:
            with self._converting:
                rgb, self._picture_problem = self._to_rgb(frame.picture), ""
        except RestoreError as error:
            self._picture_problem = str(error)
            return None
        return rgb

    def restore(self, frame: Frame, rgb: Array) -> Array:
        restored = self._stream(rgb, frame.seconds)
        self._untouched = self._stream.untouched
        return split_view(rgb, restored) if self._compare else restored

    def deliver(self, frame: Frame, rgb: Array, result: Array | None) -> None:
        self._unsent.put((frame, rgb if result is None else result))

    def _send(self) -> None:
        for (frame, rgb), _ in self._unsent:
            for packet in self._encoder.encode(rgb, frame.seconds):
                self._sender.send(packet.data, packet.seconds)
                if self._recorder:
                    self._recorder.add(packet)
                self._bits.add(8 * len(packet.data))
                self._size = "{}x{}".format(*packet.size)
            self._delays.add(time.monotonic() - frame.arrived_at)

    def status(self) -> Status:
        figures = (
            f"{self._size}, in {self._arrivals.rate():.1f} FPS, out {self._bits.rate():.1f} FPS, "
            f"{self._bits.rate() * self._bits.average() / 1e6:.1f} Mbit/s, "
            f"delay {1000 * self._delays.average(statistics.median):.0f} ms, {self._losses()}"
        )
        trouble = self._supervisor.trouble()
        problems = [
            self._source.problem,
            self._picture_problem,
            self._sender.problem,
            self._recorder.problem if self._recorder else "",
        ]
        return Status(" ".join(filter(None, [self._activity(trouble.text if trouble else ""), *problems])), figures)

    def summary(self) -> str:
        return f"Sent {self._bits.count} of {self._arrivals.count} frames; {self._losses()}."

    def _losses(self) -> str:
        skipped = self._undecoded.discarded + self._late + self._supervisor.skipped + self._unsent.discarded
        return f"lost packets {self._source.lost_packets}, breaks {self._decoder.breaks}, skipped {skipped}"

    def _activity(self, trouble: str) -> str:
        if not self._arrivals.recent():
            return f"Waiting for video on {self._source.name}. {trouble}".strip()
        if not self._delays.recent() and self._decoder.waiting and not trouble:
            return "Waiting for a key frame. If none comes, set the camera to H.264."
        return trouble or (
            "The picture is unlit or featureless, so it is left alone." if self._untouched else "Restoring."
        )
