"""The relay: wiring between a camera, the live loop and the output, and what it says of them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from uw_restore_core.live.controls import Controls
from uw_restore_core.live.encoding import LiveEncoder
from uw_restore_core.live.feed import Feed
from uw_restore_core.live.health import Health
from uw_restore_core.live.loop import LiveLoop, Setup
from uw_restore_core.live.source import Arrival
from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.relay.inputs import Input
from uw_restore_tools.relay.output import Output
from uw_restore_tools.relay.recording.evidence import Evidence
from uw_restore_tools.relay.sender import Sender
from uw_restore_tools.relay.source import CameraSource

_GONE_SECONDS = 1.5
_STOP_SECONDS = 2.0


@dataclass(frozen=True)
class Status:
    receiving: bool
    video: bool
    """Whether frames are going out."""
    activity: str
    problems: list[str]
    size: str
    input_fps: float
    output_fps: float
    megabits: float
    delay_ms: float
    losses: str

    @property
    def state(self) -> str:
        return " ".join(filter(None, [self.activity, *self.problems]))

    def __str__(self) -> str:
        return (
            f"{self.size}, in {self.input_fps:.1f} FPS, out {self.output_fps:.1f} FPS, {self.megabits:.1f} Mbit/s, "
            f"delay {self.delay_ms:.0f} ms, {self.losses} | {self.state}"
        )


class Relay:
    def __init__(
        self,
        camera: Input,
        encoder: LiveEncoder,
        sender: Sender,
        evidence: Evidence,
        setup: Setup,
        controls: Controls,
        lock: Lock | None = None,
        colours: Colours | None = None,
        compare: bool = False,
    ) -> None:
        self.evidence, self._camera, self._health = evidence, camera, Health()
        self.output = Output(encoder, sender, evidence.keep_restored, self._health, compare)
        self._source = CameraSource(self._health, colours or Colours())
        self.loop = LiveLoop([Feed(self._source, self.output.show, self._health)], setup, controls, [lock])
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._threads = [
            threading.Thread(target=self._guarded, args=(step,), name=name, daemon=True)
            for name, step in (("read", self._read), ("send", self.output.run))
        ]

    def start(self) -> None:
        self.loop.start()
        for thread in self._threads:
            thread.start()

    def running(self) -> bool:
        """False once a file has been played to its end. It raises whatever stopped a thread."""
        if failure := self.loop.supervisor.start_failure or self._failure:
            raise failure
        return self._threads[-1].is_alive()

    def stop(self) -> bool:
        """Whether every thread ended in time. An engine build cannot be interrupted."""
        self._stopping.set()
        ended = self.loop.stop(_STOP_SECONDS)
        self.output.unsent.close()
        for thread in self._threads:
            thread.join(_STOP_SECONDS)
        return ended and not any(thread.is_alive() for thread in self._threads)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._failure = error

    def _read(self) -> None:
        self.loop.supervisor.wait_until_idle()
        for content in self._camera.read(self._stopping, self.evidence.keep_raw):
            self.loop.receive(Arrival(content, stamp=0))
        if not self._stopping.is_set():
            self.loop.finish()
        self.output.unsent.close()

    def status(self) -> Status:
        health, output = self._health, self.output
        found = filter(None, (*self.loop.conditions(), health.drop_condition()))
        conditions = [each.text.replace("with max_height", "with --max-height") for each in found]
        video = health.latencies.quiet_seconds() < _GONE_SECONDS
        receiving = health.inputs.quiet_seconds() < _GONE_SECONDS
        if not receiving:
            activity = f"Waiting for video on {self._camera.name}."
        elif conditions:
            activity = ""
        elif video:
            activity = self.loop.activity()
        else:
            activity = "Waiting for a key frame." if self._source.decoder.waiting else "Waiting for a picture."
        others = [self._camera.problem, output.sender.problem, *self.evidence.problems]
        bits = output.bits.values()
        return Status(
            receiving,
            video,
            activity,
            [*conditions, *filter(None, others)],
            output.encoder.size,
            health.inputs.rate(),
            health.latencies.rate(),
            output.bits.rate() * sum(bits) / max(len(bits), 1) / 1e6,
            1000 * health.latencies.percentile(50),
            self._losses(),
        )

    def summary(self) -> str:
        sent = sum(map(self._health.total, ("frames_restored", "frames_untouched", "frames_raw")))
        return f"Sent {sent} of {self._health.total('frames_received')} frames; {self._losses()}."

    def _losses(self) -> str:
        skipped, breaks = self.loop.feeds[0].skipped + self.output.unsent.discarded, self._health.total("video_breaks")
        return f"lost packets {self._camera.lost_packets}, breaks {breaks}, skipped {skipped}"
