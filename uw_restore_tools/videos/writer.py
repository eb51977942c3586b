"""H.264 or H.265 that ordinary players open: 8-bit 4:2:0, even sizes, tagged colours, the index in front."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from uw_restore_core.atomic import Snapshot, atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.ffmpeg import fraction, tags_of
from uw_restore_core.media.pictures import for_encoder
from uw_restore_core.operating_system import codec_threads
from uw_restore_core.planes import BT709, Pixels, Planes, colour_matrix
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.files.kinds import VIDEO_OUTPUTS
from uw_restore_tools.videos.delivery import USUAL_CRF, USUAL_ENCODING, Encoding
from uw_restore_tools.videos.reader import PROJECTION, Picture, Sound, VideoReader
from uw_restore_tools.videos.tags import chapters_for, left_out, tags_for

_BT709, _UNSPECIFIED = 1, 2
# For each codec: its encoder, FFmpeg's name for it, and the profile that players take.
_CODECS = {"h264": ("libx264", "h264", "high"), "h265": ("libx265", "hevc", "main")}
_LEAST_H265_SIDE = 16
_MP4_SOUND = ("aac", "mp3", "ac3", "eac3", "alac")
_COPIED_SOUND = {
    "mp4": _MP4_SOUND,
    "mov": (*_MP4_SOUND, "pcm_s16", "pcm_s24", "pcm_s32", "pcm_f32"),
    "matroska": (*_MP4_SOUND, "pcm_s16", "pcm_s24", "pcm_s32", "opus", "vorbis", "flac"),
}
# What MP4 and MOV both have a box of their own for. With any other tag, all are stored as QuickTime keys.
_BOXED_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "creation_time"}
_BOXED_TAGS |= {"location", "location-eng", "comment-eng"}


class VideoWriter:
    """Tracks are added at the first picture, which gives the size. No sound may come before it."""

    def __init__(
        self, container: Any, rate: Fraction, time_base: Fraction, source: VideoReader | None, encoding: Encoding
    ) -> None:
        self.pictures, self._encoding = 0, encoding
        self.left_out: list[str] = []  # what the finished file turns out to lack
        self._container, self._rate, self._time_base, self._source = container, rate, time_base, source
        self._video: Any = None
        self._sizes: dict[str, None] = {}
        self._reformatter = VideoReformatter()
        self._durations: dict[int, int] = {}
        self._copied: dict[int, Any] = {}
        self._copied_forms: dict[int, set[tuple[int, int]]] = {}
        self._converted: dict[int, _SoundConverter] = {}
        self._last_dts: dict[int, Fraction] = {}

    def write(self, item: Picture | Sound) -> None:
        if isinstance(item, Picture):
            self._write_picture(item)
        elif converter := self._converted.get(item.packet.stream.index):
            self._mux_sound(converter.encode(item))
        else:
            forms = self._copied_forms.setdefault(item.packet.stream.index, set())
            forms.update((frame.sample_rate, frame.layout.nb_channels) for frame in item.frames)
            item.packet.stream = self._copied[item.packet.stream.index]
            self._mux_sound([item.packet])

    def finish(self) -> None:
        if not self.pictures:
            raise RestoreError("No frame could be decoded, so there is no video to write. Check that the input plays.")
        self._mux_video(self._video.encode(None))
        for converter in self._converted.values():
            self._mux_sound(converter.track.encode(None))
        self._container.close()

    def notes(self) -> list[str]:
        """How the finished file differs from what it was given."""
        codecs = sorted({converter.codec for converter in self._converted.values()})
        notes = [f"{codec} sound is converted to AAC, as players do not take it in this container" for codec in codecs]
        if any(len(forms) > 1 for forms in self._copied_forms.values()):
            notes.append("its sound changes rate or channels, and may play wrongly from there; restore each clip alone")
        first, *later = self._sizes
        if later:
            notes.append(f"its size changes from {first} to {', '.join(later[:3])}; every frame is scaled to the first")
        return notes + [f"the result lacks its {thing}; keep the original" for thing in self.left_out]

    def _start(self, picture: Picture, width: int, height: int) -> None:
        source, codec = self._source, self._encoding.codec
        library, name, profile = _CODECS[codec]
        options = {"crf": f"{self._encoding.crf or USUAL_CRF[codec]:g}", "preset": "veryfast"}
        if codec == "h265":
            if min(width, height) < _LEAST_H265_SIDE:
                raise RestoreError(f"H.265 cannot hold a frame of {width}x{height}. Use --codec h264.")
            pools = f":pools={codec_threads()}" if codec_threads() else ""
            options["x265-params"] = f"log-level=none:bframes=0:open-gop=0{pools}"
        # PyAV can give a track a projection only by copying another track, which must be of the same codec.
        if source and PROJECTION in source.extras and source.stream.codec_context.name == name:
            self._video = self._container.add_stream_from_template(source.stream)
            encoder = self._video.codec_context
            encoder.options = {**options, "profile": profile, "level": "-1", "flags": "+global_header"}
            encoder.extradata, encoder.bit_rate, encoder.framerate = None, 0, self._rate
        else:
            self._video = self._container.add_stream(library, rate=self._rate, options=options)
            encoder = self._video.codec_context
        self._video.time_base = encoder.time_base = self._time_base
        encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_type = width, height, "yuv420p", "AUTO"
        encoder.thread_count = codec_threads()
        if codec == "h265" and self._container.format.name != "matroska":
            encoder.codec_tag = "hvc1"  # Apple's players take no other.
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = ColorRange.MPEG
        # With reordered frames, MP4 gets the length of a variable-rate video wrong.
        encoder.max_b_frames = 0
        self._video.set_display_matrix(picture.display_matrix)
        if source:
            self._carry_over(source)
        encoder.open()
        self._container.start_encoding()

    def _carry_over(self, source: VideoReader) -> None:
        self._container.metadata.update(tags_for(source))
        self._container.set_chapters(chapters_for(source))
        encoder, decoder = self._video.codec_context, source.stream.codec_context
        if aspect := source.stream.sample_aspect_ratio or decoder.sample_aspect_ratio:
            encoder.sample_aspect_ratio = aspect
        for tag in ("color_primaries", "color_trc"):
            if getattr(decoder, tag) not in (0, _UNSPECIFIED):
                setattr(encoder, tag, getattr(decoder, tag))
        pairs = [(source.stream, self._video)]
        for track in source.sound:
            codec = track.codec_context.codec.canonical_name
            if codec.startswith(_COPIED_SOUND[self._container.format.name]) and codec != "aac_latm":
                added = self._copied[track.index] = self._container.add_stream_from_template(track)
            else:
                self._converted[track.index] = _SoundConverter(self._container, track)
                added = self._converted[track.index].track
            pairs.append((track, added))
        for track, added in pairs:
            added.metadata.update({key: text for key, text in tags_of(track).items() if key in ("language", "title")})

    def _write_picture(self, picture: Picture) -> None:
        self._sizes["{1}x{0}".format(*picture.pixels.shape)] = None
        frame = _as_frame(picture.pixels)
        if not self.pictures:
            self._start(picture, frame.width, frame.height)
        frame = self._reformatter.reformat(
            frame,
            self._video.codec_context.width,
            self._video.codec_context.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.pts, frame.time_base = picture.pts, self._time_base
        self._durations[picture.pts] = picture.duration
        self._mux_video(self._video.encode(frame))
        self.pictures += 1

    def _mux_video(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)

    def _mux_sound(self, packets: list[Any]) -> None:
        for packet in packets:
            # Rounding to a coarse clock can give two packets one time, which a muxer refuses.
            index = packet.stream.index
            if index in self._last_dts:
                packet.pts = packet.dts = max(packet.dts, self._last_dts[index] // fraction(packet.time_base) + 1)
            self._last_dts[index] = packet.dts * packet.time_base + packet.stream.time_base / 2
            self._container.mux(packet)


class _SoundConverter:
    def __init__(self, container: Any, source: Any) -> None:
        decoder = source.codec_context
        self.codec = decoder.codec.canonical_name
        rate = decoder.rate if decoder.rate in (av.Codec("aac", "w").audio_rates or ()) else 48000
        self.track = container.add_stream("aac", rate=rate, layout=f"{decoder.channels}c")
        self._encoder = self.track.codec_context
        self._encoder.bit_rate = 96_000 * decoder.channels
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # Joined clips may differ.

    def encode(self, sound: Sound) -> list[Any]:
        packets, seconds = [], sound.packet.pts * sound.packet.time_base
        for frame in sound.frames:
            frame.time_base, frame.pts = Fraction(1, frame.sample_rate), round(seconds * frame.sample_rate)
            seconds += Fraction(frame.samples, frame.sample_rate)
            if (key := (frame.format.name, frame.layout.name, frame.sample_rate)) not in self._resamplers:
                self._resamplers[key] = av.AudioResampler("fltp", self._encoder.layout, self._encoder.rate)
            for resampled in self._resamplers[key].resample(frame):
                packets += self.track.encode(resampled)
        return packets


@contextmanager
def create_video(
    path: Path,
    rate: Fraction,
    time_base: Fraction,
    source: VideoReader | None = None,
    origin: Origin | None = None,
    only_over: Snapshot | None = None,
    encoding: Encoding = USUAL_ENCODING,
) -> Iterator[VideoWriter]:
    """Yield a writer whose file appears at ``path`` only once it is whole. It takes the source's tags and sound."""
    kind = VIDEO_OUTPUTS[path.suffix.lower()]
    keys = "+use_metadata_tags" if source and {key.lower() for key in tags_for(source)} - _BOXED_TAGS else ""
    # FFmpeg counts the boxes of a projection as unofficial.
    options = {} if kind == "matroska" else {"movflags": f"+faststart{keys}", "strict": "unofficial"}
    with atomic_path(path, only_over) as temporary:
        container = av.open(str(temporary.absolute()), "w", format=kind, container_options=options)
        try:
            writer = VideoWriter(container, rate, time_base, source, encoding)
            yield writer
            writer.finish()
            writer.left_out = left_out(source, temporary) if source else []
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise RestoreError(
                f"Writing {path} failed ({error.strerror}). Check that the input plays to its end."
            ) from None
        finally:
            with suppress(av.FFmpegError):
                container.close()
        if origin:
            _append(temporary, kind, origin.text().encode())


def _as_frame(pixels: Pixels) -> Any:
    """With even sides."""
    if isinstance(pixels, Planes):
        frame, _ = for_encoder(_in_bt709(pixels))
        frame.colorspace, frame.color_range = _BT709, ColorRange.MPEG
        return frame
    rgb: Array = pixels
    if rgb.shape[0] % 2 or rgb.shape[1] % 2:
        rgb = cv2.copyMakeBorder(rgb, 0, rgb.shape[0] % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
    return av.VideoFrame.from_numpy_buffer(rgb, format="rgb24")


def _in_bt709(planes: Planes) -> Planes:
    """In limited range. FFmpeg would go through 8-bit RGB, which turns grey two levels towards cyan."""
    if planes.shares == BT709 and not planes.full_range:
        return planes
    recoded = replace(planes.blank(), shares=BT709, full_range=False)
    old, new = (each.coding[:, :3] @ colour_matrix(each.shares) for each in (planes, recoded))
    matrix = new @ np.linalg.inv(old.astype(float))
    offset = recoded.coding[:, 3] - matrix @ planes.coding[:, 3]

    def from_chroma(row: int, depth: int) -> Any:
        return cv2.addWeighted(planes.cb, matrix[row, 1], planes.cr, matrix[row, 2], offset[row], dtype=depth)

    recoded.cb[:], recoded.cr[:] = from_chroma(1, cv2.CV_8U), from_chroma(2, cv2.CV_8U)  # Grey has no chroma in either.
    if planes.shares == BT709:
        cv2.convertScaleAbs(planes.luma, recoded.luma, matrix[0, 0], offset[0])
    else:
        shift = cv2.resize(from_chroma(0, cv2.CV_32F), planes.luma.shape[::-1])
        cv2.addWeighted(planes.luma, matrix[0, 0], shift, 1, 0, recoded.luma, cv2.CV_8U)
    return recoded


def _append(path: Path, kind: str, text: bytes) -> None:
    """In the element that each container has for bytes that players are to skip."""
    header = (
        struct.pack(">BH", 0xEC, 0x4000 | len(text))
        if kind == "matroska"
        else struct.pack(">I4s", 8 + len(text), b"free")
    )
    with path.open("ab") as file:
        file.write(header + text)
