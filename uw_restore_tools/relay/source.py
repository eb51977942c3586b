"""The camera's frames as the live loop's source."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS
from uw_restore_core.live.decoding import LiveDecoder
from uw_restore_core.live.health import Condition, Health
from uw_restore_core.live.source import Arrival
from uw_restore_core.media.pictures import from_decoder
from uw_restore_core.media.quirks import Colours
from uw_restore_core.media.video_codec import RgbConverter
from uw_restore_core.planes import Pixels
from uw_restore_tools.relay.inputs import Decoded
from uw_restore_tools.relay.packet import JPEG, Packet, probe

_CLOCK_TOLERANCE_SECONDS = 0.5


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


class CameraSource:
    """A frame's content is a ``Packet`` or a ``Decoded``. Once decoded, its header is its pixels' aspect.

    A damaged picture is shown, and a late one is not: a pilot steers by what is there now.
    """

    late_seconds = 0.1

    def __init__(self, health: Health, colours: Colours) -> None:
        self.decoder, self._timeline = LiveDecoder(health, conceal=True), Timeline()
        self._session, self._sequence, self._aspect = 0, [b""], 1.0
        self._jpeg: Any = av.CodecContext.create(JPEG, "r")
        self._jpeg.thread_count, self._jpeg.options = 1, {"max_pixels": str(MAX_PIXELS)}
        self._deinterlace, self._to_rgb = Deinterlacer(), RgbConverter(colours=colours)

    def stands_alone(self, frame: Arrival) -> bool:
        return isinstance(frame.content, Decoded) or frame.content.codec == JPEG

    def decode(self, frame: Arrival, after_gap: bool) -> list[Arrival]:
        if self.stands_alone(frame):
            self.decoder.note_still()
            content = frame.content
            frames = [replace(frame, header=content.pixel_aspect if isinstance(content, Decoded) else 1.0)]
        else:
            frames = self._decode_video(frame, frame.content, after_gap)
        times = [self._timeline(each.content.seconds, frame.received_at) for each in frames]
        return [replace(each, stamp=round(1e9 * seconds)) for each, seconds in zip(frames, times, strict=True)]

    def _decode_video(self, frame: Arrival, packet: Packet, after_gap: bool) -> list[Arrival]:
        if packet.session != self._session:
            self._session = packet.session
            self.decoder.restart()
        frames = self.decoder.decode(packet.codec, packet.data, frame, packet.after_loss or after_gap)
        sets = self.decoder.parameter_sets
        if packet.key and sets and sets.sequence != self._sequence and (found := probe(packet)):
            self._sequence, self._aspect = sets.sequence, found[1]
        return [replace(each, header=self._aspect) for each in frames]

    def pixels(self, frame: Arrival) -> Pixels:
        content, picture = frame.content, frame.picture
        if isinstance(content, Decoded):
            picture = content.picture
            if not isinstance(picture, av.VideoFrame):
                if not content.interlaced:
                    return picture
                return self._to_rgb(self._deinterlace(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        elif picture is None:
            picture = self._decode_jpeg(content.data)
        return from_decoder(self._deinterlace(picture) if picture.interlaced_frame else picture, self._to_rgb)

    def _decode_jpeg(self, data: bytes) -> av.VideoFrame:
        try:
            return self._jpeg.decode(av.Packet(data))[0]
        except (av.FFmpegError, IndexError):
            raise RestoreError("A JPEG from the camera is corrupt; if many are, check its cable.") from None

    def conditions(self) -> list[Condition]:
        return self.decoder.conditions()


class Deinterlacer:
    """FFmpeg's yadif, which waits for the next frame. Each frame is given twice, so that it need not."""

    def __init__(self) -> None:
        self._graph: Any = None
        self._form: tuple[Any, ...] = ()
        self._count = 0

    def __call__(self, picture: av.VideoFrame) -> av.VideoFrame:
        form = picture.width, picture.height, picture.format.name
        if form != self._form:
            self._graph, self._form = av.filter.Graph(), form
            source = self._graph.add_buffer(width=form[0], height=form[1], format=form[2], time_base=Fraction(1, 50))
            self._graph.link_nodes(source, self._graph.add("yadif"), self._graph.add("buffersink")).configure()
        ready = []
        for _ in range(2):
            picture.pts = self._count = self._count + 1
            self._graph.push(picture)
            with suppress(av.BlockingIOError):
                ready.append(self._graph.pull())
        result = ready[-1]
        result.colorspace, result.color_range = picture.colorspace, picture.color_range
        return result
