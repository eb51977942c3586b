"""A video file as frames and sound packets on a mended timeline, as far as it can be read."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS, Array, check_size
from uw_restore_core.media.ffmpeg import fraction, open_input
from uw_restore_core.media.pictures import from_decoder
from uw_restore_core.media.quirks import AS_TAGGED, Colours, Quirks
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_core.media.video_codec import RgbConverter
from uw_restore_core.operating_system import codec_threads
from uw_restore_core.planes import Pixels, Planes
from uw_restore_tools.files.timeline import LONGEST_EMPTY_PAUSE, NOTABLE_PAUSE, SoundTimeline, Timeline
from uw_restore_tools.videos.delivery import WHOLE, Span
from uw_restore_tools.videos.framing import framing_fault

PROJECTION = "360-degree projection"

_SIDE_DATA = {
    "SPHERICAL": PROJECTION,
    "STEREO3D": "stereo layout",
    "MASTERING_DISPLAY_METADATA": "HDR mastering data",
    "DOVI_METADATA": "Dolby Vision data",
    "A53_CC": "closed captions",
}
_HDR_CURVES = {16: "PQ", 18: "HLG"}
_USUAL_RATE, _FASTEST_RATE = Fraction(30), 2000
# Sound waits for the frames around it, which a muxer may have put later and the decoder holds back.
_SOUND_DELAY, _SOUND_DELAY_FRAMES, _MOST_HELD_SOUND = 2.0, 24, 20_000
_WITH_HIDDEN_FRAMES = ("vp8", "vp9", "av1", "mpeg4", "msmpeg4v3", "wmv3", "vc1", "theora")
_IN_16_BIT_WORDS = ("gray16", "rgb48", "bgr48", "gbrp16")
_JOINABLE, _INDEXED = ("mpegts", "mpeg"), ("mov", "matroska")
_RUN_UP = 1.0  # seconds: frames just before a key frame may build on the one before
_LONGEST_BLOCK_HEADER = 128
# FFmpeg also follows playlists to other files and hosts, and plays text and single pictures as video.
_NOT_CONTAINERS = re.compile(r"hls|dash|concat|imf|sdp|avisynth|vapoursynth|tty|x?bin|adf|idf|image2|(?!jpeg_).*_pipe")
_CONTAINERS = ",".join(name for name in av.formats_available if not _NOT_CONTAINERS.fullmatch(name))


@dataclass
class Picture:
    pixels: Pixels
    pts: int  # in the stream's time base; starts near 0 and always rises
    duration: int = 0
    rotation: int = 0  # degrees anticlockwise that a player turns it
    display_matrix: list[int] | None = None  # the same, with any mirroring
    stamp: float | None = None  # seconds, as recorded

    @property
    def rgb(self) -> Array:
        return np.ascontiguousarray(self.pixels[:, :]) if isinstance(self.pixels, Planes) else self.pixels


@dataclass
class Sound:
    packet: Any
    frames: list[Any]  # the same, decoded


class VideoReader:
    """``damage`` and ``notes`` are complete once ``read`` has ended. It reads a little more than ``span``."""

    def __init__(self, container: Any, colours: Colours = AS_TAGGED, span: Span = WHOLE) -> None:
        self.container, self.span = container, span
        moving = [
            stream for stream in container.streams.video if not stream.disposition.attached_pic & stream.disposition
        ]
        if not moving or moving[0].codec_context is None:
            raise RestoreError("The file has no video track that can be decoded. Check that it plays.")
        self.stream = moving[0]
        self.decode = self.stream.decode  # Each frame that it gives becomes one picture, in the same order.
        decoder = self.stream.codec_context
        if decoder.width:  # Unknown if the first key frame comes late.
            check_size(decoder.width, decoder.height)
        decoder.thread_type, decoder.options = "AUTO", {"max_pixels": str(MAX_PIXELS)}
        decoder.thread_count = codec_threads()
        rates = (self.stream.guessed_rate, self.stream.average_rate, _USUAL_RATE)
        self.rate = next(rate for rate in map(fraction, rates) if 0 < rate <= _FASTEST_RATE)
        self.time_base = fraction(self.stream.time_base)
        self.sound = [track for track in container.streams.audio if track.codec_context and track.codec_context.rate]
        self.damage: list[str] = []
        self.notes: list[str] = []
        self.extras: set[str] = set()  # those of the first frame
        self.fraction_read = 0.0
        self.start = max(container.start_time or 0, 0) / av.time_base  # Broadcast formats start their clock anywhere.
        self._format = container.format.name
        self._has_sought = self._seek()
        self._timeline: Timeline[Any] = Timeline(
            float(1 / self.rate),
            self.start if self.sound and not self._has_sought else None,
            NOTABLE_PAUSE if self._format in _JOINABLE else LONGEST_EMPTY_PAUSE,
        )
        self._sound_timelines = {track.index: SoundTimeline(self._timeline) for track in self.sound}
        self._held_sound: deque[tuple[float, Any]] = deque()
        self._to_rgb = RgbConverter(colours)
        self._quirks = Quirks(lambda sentence: self.notes.append(sentence.rstrip(".")))
        self._tally = _Tally()
        self._last_pts = -1
        self._keeps_planes = False

    @property
    def hdr_curve(self) -> str | None:
        return _HDR_CURVES.get(self.stream.codec_context.color_trc)

    @property
    def skipped(self) -> float:
        """The seconds before the first picture that were passed over unread. Known once that picture has come."""
        return -self._timeline.offsets[0] - self.start if self._has_sought and self._timeline.offsets else 0.0

    def read(self, planes: bool = False) -> Iterator[Picture | Sound]:
        """With ``planes``, 8-bit 4:2:0 stays as it was decoded."""
        self._keeps_planes = planes
        try:
            for packet in self.container.demux():
                if self._timeline.end + self.skipped > self.span.end + self._sound_delay * bool(self.sound):
                    break
                if not packet.size:
                    continue
                self.fraction_read = max(self.fraction_read, self._fraction(packet))
                self._tally.add(packet, self.start)
                if packet.stream.index == self.stream.index:
                    self._tally.add_video(packet)
                    yield from self._decode(packet)
                elif packet.stream.index in self._sound_timelines:
                    self._held_sound.append((self._timeline.end, packet))
                    if packet.pts is not None:
                        self._timeline.witness(float(packet.pts * packet.time_base))
                yield from self._release_sound()
        except av.FFmpegError as error:
            self.damage.append(f"reading stopped at {self._tally.end:.1f} s ({error.strerror})")
        yield from self._decode(None)
        yield from (self._picture(*placed) for placed in self._timeline.flush())
        yield from self._release_sound(everything=True)
        self._find_damage()
        self._take_notes()

    def is_cut_off(self) -> bool:
        """In place of ``read``, and much quicker: nothing is decoded."""
        try:
            for packet in filter(lambda packet: packet.size, self.container.demux()):
                self._tally.add(packet, self.start)
                if packet.stream.index == self.stream.index:
                    self._tally.add_video(packet)
        except av.FFmpegError:
            return True
        return bool(self._tally.marked or self._early_end() or framing_fault(Path(self.container.name), self._format))

    def _seek(self) -> bool:
        """Other containers may be joined from clips whose clocks start again, so they are read from their start."""
        if self.span.start > _RUN_UP and self._format.startswith(_INDEXED):
            with suppress(av.FFmpegError):
                self.container.seek(int((self.start + self.span.start - _RUN_UP) / self.time_base), stream=self.stream)
                return True
        return False

    def _fraction(self, packet: Any) -> float:
        if self.span == WHOLE or not self.container.duration:
            return float((packet.pos or 0) / max(self.container.size, 1))
        end = min(self.span.end, self.container.duration / av.time_base)
        return float(self._timeline.end / max(end - self.skipped, _RUN_UP))

    @property
    def _sound_delay(self) -> float:
        return _SOUND_DELAY + _SOUND_DELAY_FRAMES * self._timeline.spacing

    def _decode(self, packet: Any) -> Iterator[Picture]:
        try:
            frames = self.decode(packet)
        except av.FFmpegError:
            self._tally.refused += 1
            return
        for frame in frames:
            self._tally.add_frame(frame)
            yield from (self._picture(*placed) for placed in self._timeline.add(self._stamp(frame), frame))

    def _stamp(self, frame: Any) -> float | None:
        # AVI stores no presentation times, and those FFmpeg makes up are in decoding order.
        stamp = frame.dts if self._format == "avi" else frame.pts
        return None if stamp is None else float(stamp * self.time_base)

    def _picture(self, seconds: float, frame: Any) -> Picture:
        if self._last_pts < 0:
            self.extras = extras_of(frame)
        self._last_pts = max(round(seconds / self.time_base), self._last_pts + 1)
        period = max(round(self._timeline.spacing / self.time_base), 1)
        duration = frame.duration if 0 < (frame.duration or 0) * self.time_base < NOTABLE_PAUSE else period
        picture = Picture(self._rgb(frame), self._last_pts, duration, stamp=self._stamp(frame))
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            picture.rotation, picture.display_matrix = frame.rotation, memoryview(bytes(matrix)).cast("i").tolist()
        return picture

    def _rgb(self, frame: Any) -> Pixels:
        if not frame.format.name.startswith(_IN_16_BIT_WORDS):
            return from_decoder(frame, self._to_rgb) if self._keeps_planes else self._to_rgb(frame)
        samples = frame.to_ndarray(format="rgb48le")
        return to_8_bits(samples, self._quirks.depth_of(samples))

    def _release_sound(self, everything: bool = False) -> Iterator[Sound]:
        due = self._timeline.end - self._sound_delay
        held = self._held_sound
        while held and self._last_pts >= 0 and (everything or held[0][0] < due or len(held) > _MOST_HELD_SOUND):
            if sound := self._sound(held.popleft()[1]):
                yield sound

    def _sound(self, packet: Any) -> Sound | None:
        """Decoded even if it is to be copied, since one corrupt packet makes a muxer give up the whole file."""
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self._tally.bad_sound += 1
            return None
        length = sum(frame.samples / frame.sample_rate for frame in frames)
        length = length or float((packet.duration or 0) * packet.time_base)
        seconds = None if packet.pts is None else float(packet.pts * packet.time_base)
        if (placed := self._sound_timelines[packet.stream.index].place(seconds, length)) is None:
            return None
        packet.pts = packet.dts = round(placed / packet.time_base)
        return Sound(packet, frames)

    def _find_damage(self) -> None:
        tally, jumps = self._tally, len(self._timeline.offsets) - 1
        countable = not tally.interlaced and self.stream.codec_context.codec.canonical_name not in _WITH_HIDDEN_FRAMES
        missing = tally.packets - tally.frames if countable else tally.refused
        if (lead_in := min(missing, tally.lead_in)) and not self._has_sought:
            self.notes.append(f"{lead_in} frames before its first key frame cannot be decoded, and are left out")
        if missing > lead_in:
            self.damage.append(f"{missing - lead_in} frames cannot be decoded")
        # Where two transport streams are joined, each track has one packet marked though nothing is wrong with it.
        if damaged := max(tally.corrupt_frames, tally.marked - jumps * len(self.container.streams), 0):
            self.damage.append(f"{damaged} frames are damaged")
        if tally.bad_sound:
            self.damage.append(f"{tally.bad_sound} packets of sound are damaged, and are left out")
        if self._format.startswith("matroska") and tally.skipped_bytes and self._timeline.has_gaps:
            self.damage.append(f"frames are missing where {tally.skipped_bytes:,} bytes are corrupt")

        if self._timeline.end + self.skipped >= self.span.end:
            return
        if fault := self._early_end() or framing_fault(Path(self.container.name), self._format):
            self.damage.append(fault)

    def _early_end(self) -> str:
        tally, period = self._tally, 1 / self.rate
        unread = self.container.size - tally.position
        if self._format == "mpegts":  # Its duration is only a guess, from the last time in the file.
            is_short = unread > max(self.container.size // 5, 2**16)
            return f"nothing can be read after byte {tally.position:,}" if is_short else ""
        if self._format == "avi":  # FFmpeg scales the duration to what is left of the file, but not this count.
            declared = float(self.stream.frames * self.time_base)
            end, slack = float(tally.last_dts * self.time_base + period), period / 2
        else:
            declared, end = (self.container.duration or 0) / av.time_base - self.start, tally.end
            has_more = tally.stored < self.stream.frames or unread > max(self.container.size // 50, 2**12)
            slack = 2 * period + (0 if has_more else 1)
        is_short = tally.stored != self.stream.frames and end < declared - slack
        return f"the file ends at {end:.1f} s of {declared:.1f} s" if is_short else ""

    def _take_notes(self) -> None:
        self.notes += self._timeline.notes()
        if mended := sum(track.mended for track in self._sound_timelines.values()):
            self.notes.append(f"{mended} packets of sound had a repeated or stray time, and are placed after the last")
        if dropped := max((track.dropped for track in self._sound_timelines.values()), default=0):
            self.notes.append(f"{dropped:.2f} s of sound overlapped other sound, and is left out")
        if self._tally.frames and self._tally.first_pts is None:
            self.notes.append(f"it holds no times, so {float(self.rate):g} frames a second are assumed")
        if self._tally.interlaced:
            self.notes.append("this is interlaced, and its fields stay woven together; deinterlace it first")


@dataclass
class _Tally:
    """What went into the decoder and what came out, since FFmpeg passes over most damage without an error."""

    stored: int = 0  # video packets
    packets: int = 0  # those that are meant to be shown
    lead_in: int = 0  # those that come before the first key frame, in the file or in time
    frames: int = 0
    refused: int = 0
    corrupt_frames: int = 0
    marked: int = 0  # packets of any track that the demuxer calls corrupt
    bad_sound: int = 0
    skipped_bytes: int = 0
    position: int = 0
    last_dts: int = 0
    end: float = 0.0
    interlaced: bool = False
    first_pts: int | None = None
    first_key: Any = None
    keys: int = 0

    def add(self, packet: Any, start: float) -> None:
        self.marked += packet.is_corrupt
        if packet.pts is not None or packet.dts is not None:
            stamp = packet.dts if packet.pts is None else packet.pts
            self.end = max(self.end, float((stamp + (packet.duration or 0)) * packet.time_base) - start)
        if packet.pos is not None:
            if self.position and packet.pos - self.position > _LONGEST_BLOCK_HEADER:
                self.skipped_bytes += packet.pos - self.position
            self.position = max(packet.pos, self.position) + packet.size  # The packets of one block share a position.

    def add_video(self, packet: Any) -> None:
        self.stored += 1
        self.last_dts = packet.dts or self.last_dts
        self.keys += packet.is_keyframe
        if packet.is_keyframe and self.keys == 1:
            self.first_key = packet.pts
        if not packet.is_discard:
            self.packets += 1
            is_early = self.keys == 1 and None not in (packet.pts, self.first_key) and packet.pts < self.first_key
            self.lead_in += self.keys == 0 or is_early

    def add_frame(self, frame: Any) -> None:
        self.first_pts = frame.pts if self.first_pts is None else self.first_pts
        self.frames += 1
        self.corrupt_frames += frame.is_corrupt
        self.interlaced |= frame.interlaced_frame


def extras_of(frame: Any) -> set[str]:
    """What a player is told about the frame, beyond its colours and its rotation."""
    return {words for kind, words in _SIDE_DATA.items() if frame.side_data.get(kind) is not None}


@contextmanager
def open_video(
    path: Path, skip_bytes: int = 0, colours: Colours = AS_TAGGED, span: Span = WHOLE
) -> Iterator[VideoReader]:
    """Only a transport stream or a bare one can be entered after its start."""
    try:
        # Absolute, or FFmpeg takes a name such as "12:30.mp4" for a protocol.
        # Joined transport streams may number their tracks differently.
        options = {"merge_pmt_versions": "1", "skip_initial_bytes": str(skip_bytes), "format_whitelist": _CONTAINERS}
        container = open_input(str(path.absolute()), container_options=options)
    except av.FFmpegError as error:
        remedy = "Copy it from the camera again."
        if path.suffix.lower() in (".mp4", ".m4v", ".mov"):
            remedy = (
                "An MP4 or MOV cut off while recording has no index; repair it first, in the camera or with untrunc."
            )
        raise RestoreError(f"The video cannot be opened ({error.strerror}). {remedy}") from None
    with container:
        yield VideoReader(container, colours, span)
