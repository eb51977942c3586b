"""H.264 and H.265 packets to RGB frames and back, for the node, the bag tool and the relay alike.

A packet is one frame in Annex B form, as ``sensor_msgs/CompressedImage``, ffmpeg_image_transport's ``FFMPEGPacket``
and Foxglove's ``CompressedVideo`` hold it in ``data``. Messages are read by field name, so rclpy's and rosbags' both
fit. To rewrite a topic::

    codec = codec_of_message(first)
    decoder, to_rgb, encoder = VideoDecoder(codec), TopicConverter(Quirks()), VideoEncoder(codec)
    for frame in decoder.decode(message.data, header=message):  # and decoder.flush() after the last message
        packet = encoder.encode(restore(to_rgb(frame.picture, frame.header)), key=frame.key)
        write(frame.header, packet.data)
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Generic, TypeVar

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS, Array, check_frame
from uw_restore_core.media import nal_units
from uw_restore_core.media.packets import H264, H265, codec_in, codec_of, format_of
from uw_restore_core.media.pixels import FrameError, one_channel_to_rgb
from uw_restore_core.media.quirks import AS_TAGGED, Colours, Quirks
from uw_restore_core.media.sample_depth import to_8_bits
from uw_restore_core.planes import Pixels, Planes

Header = TypeVar("Header")

_BT709, _UNSPECIFIED, _BT601 = 1, 2, 6  # colour tags
_MATRICES = {"bt601": _BT601, "bt709": _BT709, "bt2020": 9}
_RANGES = {"limited": ColorRange.MPEG, "full": ColorRange.JPEG}
_ZEROED_CHROMA = 8  # levels; no real colour has both of its chroma samples this low
_LONGEST_WAIT = 48  # packets; no stream holds a frame back for longer
_MOST_HELD_UNITS = 16


@dataclass
class DecodedFrame(Generic[Header]):
    """One picture.

    Attributes:
        header: What was passed to ``decode`` with this picture's packet.
        picture: The ``av.VideoFrame``, which has the width and height.
        key: The camera sent it as a key frame.
        damaged: It builds on something that was lost. Only a concealing decoder returns such frames.
    """

    header: Header
    picture: av.VideoFrame
    key: bool = False
    damaged: bool = False


@dataclass
class _Awaited(Generic[Header]):
    header: Header
    group: int  # rises at each packet that heals the picture
    damaged: bool


class VideoDecoder(Generic[Header]):
    """Decodes one camera's packets. Give it every packet in order, from one thread; frames may then be skipped.

    Nothing in a packet makes it raise. After joining in mid-stream, or after a lost or corrupt packet, it returns no
    frames until the next key frame. A restart or a change of size needs no action.

    Args:
        codec: ``H264`` or ``H265``.
        conceal: Return damaged frames too, patched up as a player would: a pilot prefers a smear to a freeze.

    Attributes:
        missed: Packets that came but gave no frame. It lags by up to 48 packets, and is exact after ``flush``.
        breaks: How often a good picture was broken by a lost or corrupt packet. The loss of a frame that no other
            builds on breaks nothing, and cannot be seen.
    """

    def __init__(self, codec: str, conceal: bool = False) -> None:
        self.codec = codec
        self.missed = self.breaks = 0
        self._conceal = conceal
        self._inspect = nal_units.H264Inspector() if codec == H264 else nal_units.H265Inspector()
        self._context = self._open()
        self._awaited: dict[int, _Awaited[Header]] = {}
        self._held: list[bytes] = []
        self._count = self._group = self._last_broken_group = 0
        self._broken = True

    def decode(self, data: Any, header: Header) -> list[DecodedFrame[Header]]:
        """The frames that are ready, in display order. With B-frames they belong to earlier packets.

        ``data`` is any buffer of bytes. ``header`` is anything, and comes back with this packet's own frame.
        """
        units = nal_units.split(bytes(data))
        contents = self._inspect(units)
        if units and not contents.picture:  # Some drivers send the parameter sets in a message of their own.
            self._held = [*self._held, *units][-_MOST_HELD_UNITS:]
            if contents.heals:
                self._heal()
            return []
        frames = []
        if contents.key and contents.parameter_sets and self._broken:
            frames = self.flush()  # Loss can make FFmpeg hold frames back from then on, which a new context does not.
        if contents.heals:
            self._heal()
        elif contents.follows_gap or not units:
            self.note_loss()
        if not units:
            self.missed += 1
            return frames

        packet = av.Packet(nal_units.join([*self._held, *units]))
        self._held = []
        self._count += 1
        packet.pts = self._count
        self._awaited[self._count] = _Awaited(header, self._group, self._broken)
        self._give_up_before(self._count - _LONGEST_WAIT)
        return frames + self._run(packet)

    def note_loss(self) -> None:
        """Say that something was lost before the next packet, where the transport knows it."""
        self._break(self._group)

    def flush(self) -> list[DecodedFrame[Header]]:
        """The frames still held back at the end of a stream. Another stream may follow, from its first key frame."""
        frames = self._run(None)
        self._give_up_before(self._count + 1)
        self._context = self._open()
        self._broken, self._last_broken_group = True, self._group
        return frames

    def _open(self) -> Any:
        context: Any = av.CodecContext.create(self.codec, "r")
        context.thread_count = 1  # Frame threads add delay, and slice threads turn off the search for errors.
        context.options = {"max_pixels": str(MAX_PIXELS), "flags": "+output_corrupt"}
        return context

    def _heal(self) -> None:
        self._group += 1
        self._broken = False

    def _run(self, packet: av.Packet | None) -> list[DecodedFrame[Header]]:
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError:
            if packet is not None:
                self.missed += self._awaited.pop(self._count, None) is not None
                self.note_loss()
            return []
        frames = []
        for picture in pictures:
            if (awaited := self._awaited.pop(picture.pts, None)) is None:
                continue
            if picture.key_frame:
                self._give_up_before(picture.pts)
            if picture.is_corrupt:
                self._spread_damage(picture.pts, awaited.group)
            damaged = awaited.damaged or picture.is_corrupt
            if damaged and not self._conceal:
                self.missed += 1
            else:
                frames.append(DecodedFrame(awaited.header, picture, picture.key_frame, damaged))
        return frames

    def _spread_damage(self, number: int, group: int) -> None:
        for later, awaited in self._awaited.items():
            awaited.damaged |= later > number and awaited.group == group
        self._break(group)

    def _break(self, group: int) -> None:
        self.breaks += group > self._last_broken_group
        self._last_broken_group = max(group, self._last_broken_group)
        self._broken |= group == self._group

    def _give_up_before(self, number: int) -> None:
        for stale in [earlier for earlier in self._awaited if earlier < number]:
            del self._awaited[stale]
            self.missed += 1


class RgbConverter:
    """Turns one camera's decoded pictures into HxWx3 uint8 RGB, on one thread.

    It is apart from decoding so that a skipped frame costs nothing more. ``colours`` come first, then the picture's
    tags. Untagged video is BT.709 from 720 lines up, as players take it.
    """

    def __init__(self, colours: Colours = AS_TAGGED) -> None:
        self.colours = colours
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> Array:
        tagged = picture.colorspace
        is_untagged_hd = tagged == _UNSPECIFIED and min(picture.width, picture.height) >= 720
        if self.colours.range == "limited" and picture.format.name.startswith("yuvj"):
            picture = _as_limited(picture)
        # Through the tag, since PyAV 17's argument knows no BT.2020.
        picture.colorspace = _MATRICES.get(self.colours.matrix, _BT709 if is_untagged_hd else tagged)
        try:
            levels = _RANGES.get(self.colours.range)
            return self._reformatter.reformat(picture, format="rgb24", src_color_range=levels, threads=1).to_ndarray()
        except av.FFmpegError as error:
            raise FrameError(
                f"A {picture.format.name} video frame cannot be turned into RGB ({error.strerror}); "
                "set the camera to BT.601 or BT.709 colour."
            ) from None
        finally:
            picture.colorspace = tagged


class TopicConverter:
    """The same for a ROS topic, whose encoders have habits of their own. ``quirks`` is told what is assumed.

    They write untagged BT.601 at every size. ffmpeg_image_transport sends a grey picture or a Bayer mosaic as the luma
    plane, unscaled and with the chroma zeroed, and names it in the third word of its label.
    """

    def __init__(self, quirks: Quirks) -> None:
        self._quirks = quirks
        self._to_rgb = RgbConverter()

    def __call__(self, picture: av.VideoFrame, message: Any) -> Array:
        rgb = self.one_channel(picture, message)
        return self.converter_for(picture)(picture) if rgb is None else rgb

    def one_channel(self, picture: av.VideoFrame, message: Any) -> Array | None:
        """A grey picture or a mosaic as RGB, and None for any other."""
        quirks, label = self._quirks, format_of(message)
        if picture.key_frame and (codec := codec_in(bytes(message.data))) and codec != codec_of(label):
            name = "H.264" if codec == H264 else "H.265"
            quirks.mention("codec", f"Packets labelled {label!r} hold {name}, and are decoded as that.")
        stored_as, encoding = (word.strip() for word in [*label.lower().split(";"), "", ""][1:3])
        is_one_channel = encoding.startswith("bayer") or stored_as.startswith("gray")
        if not picture.format.is_rgb and (is_one_channel or _has_no_chroma(picture)):
            if not is_one_channel and not encoding.startswith("mono"):
                quirks.mention(
                    "grey",
                    "The video has no colour, so it is shown grey. A Bayer camera must convert before encoding.",
                )
            return one_channel_to_rgb(_samples_of(picture, 0), encoding)
        return None

    def converter_for(self, picture: av.VideoFrame) -> RgbConverter:
        quirks, colours = self._quirks, self._quirks.colours
        if picture.colorspace == _UNSPECIFIED and colours.matrix == "auto":
            quirks.mention_untagged("video", "full" if picture.color_range == ColorRange.JPEG else "limited")
            colours = Colours("bt601", colours.range)
        self._to_rgb.colours = colours
        return self._to_rgb


def _samples_of(picture: Any, index: int, step: int = 1) -> Array:
    """Every ``step``-th row and column of one plane, as 8 bits."""
    plane, bits = picture.planes[index], picture.format.components[index].bits
    words = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)
    return to_8_bits(np.ascontiguousarray(words.reshape(plane.height, -1)[::step, : plane.width : step]), bits)


def _has_no_chroma(picture: av.VideoFrame) -> bool:
    chroma = range(1, min(len(picture.planes), 3))
    return bool(chroma) and all(_samples_of(picture, index, step=16).mean() < _ZEROED_CHROMA for index in chroma)


def _as_limited(picture: av.VideoFrame) -> av.VideoFrame:
    """The same samples. FFmpeg takes a yuvj format for full range, whatever it is told."""
    copy: Any = av.VideoFrame(picture.width, picture.height, picture.format.name.replace("yuvj", "yuv"))
    for index, plane in enumerate(copy.planes):
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] = _samples_of(picture, index)
    return copy


@dataclass
class EncodedPacket:
    """One frame in Annex B form. For an ``FFMPEGPacket``, ``number`` is ``pts`` and ``key`` is bit 0 of ``flags``."""

    data: bytes
    key: bool
    number: int


class VideoEncoder:
    """Encodes one camera's frames at a constant, high quality: each frame gives its own packet at once.

    There are no B-frames, which Foxglove cannot play, and nothing to flush. Every key frame carries the parameter
    sets, so a reader can start at any of them. A change of size starts a new sequence.

    Args:
        codec: ``H264`` or ``H265``.
        key_interval: The most frames from one key frame to the next.
    """

    def __init__(self, codec: str, key_interval: int = 30) -> None:
        self._name = "libx264" if codec == H264 else "libx265"
        self._options = {"preset": "veryfast", "tune": "zerolatency", "crf": "18", "forced-idr": "1"}
        if codec == H265:
            self._options["x265-params"] = "log-level=none:open-gop=0:repeat-headers=1:frame-threads=1:info=0"
        self._key_interval = key_interval
        self._context: Any = None
        self._count = 0

    def encode(self, pixels: Pixels, key: bool = False) -> EncodedPacket:
        """Encode HxWx3 uint8 RGB, or planes of BT.601 in limited range.

        ``key`` forces a key frame: pass the camera's, so that a split bag starts on one.
        """
        height, width = pixels.shape[:2]
        try:
            if self._context is None or (self._context.width, self._context.height) != (width, height):
                self._context = open_encoder(self._name, width, height, self._key_interval, self._options)
            picture = from_i420(pixels.i420()) if isinstance(pixels, Planes) else to_picture(pixels)
            picture.pts, picture.pict_type = self._count, PictureType.I if key else PictureType.NONE
            (packet,) = self._context.encode(picture)
        except av.FFmpegError as error:
            self._context = None
            raise RestoreError(
                f"{self._name} cannot encode a {width}x{height} frame ({error.strerror}). Use an ordinary video size."
            ) from None
        self._count += 1
        return EncodedPacket(bytes(packet), packet.is_keyframe, self._count - 1)


def open_encoder(
    name: str, width: int, height: int, key_interval: int, options: dict[str, str], rate: Fraction = Fraction(30)
) -> Any:
    """An FFmpeg encoder without B-frames, whose clock counts frames.

    It writes BT.601 and says so, which suits both the readers that heed tags and the ROS decoders that assume it.
    """
    context: Any = av.CodecContext.create(name, "w")
    context.width, context.height = width, height
    planar = "yuv444p" if width % 2 or height % 2 else "yuv420p"
    context.pix_fmt = "nv12" if name.endswith("_qsv") else planar
    context.time_base, context.framerate = 1 / rate, rate
    context.gop_size, context.max_b_frames = key_interval, 0
    context.colorspace, context.color_range = _BT601, ColorRange.MPEG
    context.color_primaries = context.color_trc = _BT709
    context.options = dict(options)
    context.open()
    return context


def to_picture(rgb: Array) -> av.VideoFrame:
    """The frame for an encoder from ``open_encoder``. OpenCV converts far faster than FFmpeg, at even sizes."""
    if rgb.shape[0] % 2 or rgb.shape[1] % 2:
        return av.VideoFrame.from_numpy_buffer(check_frame(rgb), format="rgb24").reformat(
            format="yuv444p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG
        )
    return from_i420(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420))


def from_i420(planes: Array) -> av.VideoFrame:
    """A copy: without one, PyAV 17 garbles a height that four does not divide."""
    return av.VideoFrame.from_ndarray(planes, format="yuv420p")
