"""Where the relay's video comes from: RTP, RTSP, a V4L2 camera or a file."""

import errno
import re
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.video_codec import H264, H265, RgbConverter
from uw_restore_tools.relay.address import UdpAddress
from uw_restore_tools.relay.rtp import Depacketiser
from uw_restore_tools.videos.reader import Picture, open_video

_RETRY_SECONDS, _TIMEOUT_SECONDS, _POLL_SECONDS = 0.5, 3.0, 0.05
_RECEIVE_BUFFER = 4 * 2**20
_LONGEST_PAUSE = 2.0
_CAMERA_OPTIONS = {
    # Over TCP nothing listens for RTP, and no packet is lost.
    "rtsp": {"rtsp_transport": "tcp", "allowed_media_types": "video", "probesize": "32", "analyzeduration": "0"},
    "v4l2": {"probesize": "32", "analyzeduration": "0"},
}


@dataclass
class Arrival:
    """One frame: an H.264 or H.265 packet for the relay to decode, or RGB."""

    content: bytes | Array
    seconds: float | None  # by the camera's clock
    codec: str = H264
    after_loss: bool = False
    at: float = field(default_factory=time.monotonic)


class Source:
    """A camera or a file.

    Attributes:
        name: For messages; it holds no password.
        problem: Why no frames come, where that is known.
        damage: What was wrong with a file that has ended.
    """

    def __init__(self, name: str) -> None:
        self.name, self.problem, self.damage = name, "", ""

    @property
    def lost_packets(self) -> int:
        return 0

    def read(self, stopping: threading.Event) -> Iterator[Arrival]:
        """Frames until ``stopping`` is set. Only a file ends by itself; a camera is waited for."""
        raise NotImplementedError


def open_source(text: str, destination: UdpAddress) -> Source:
    scheme, separator, rest = text.strip().partition("://")
    if not separator:
        path = Path(text).expanduser()
        if str(path).startswith(("/dev/video", "/dev/v4l/")) or path.is_char_device():
            return CameraSource(str(path), "v4l2")
        if not path.is_file():
            raise RestoreError(f"{text} is not a file. Give udp://HOST:PORT, rtsp://..., /dev/videoN or a video file.")
        return FileSource(path)
    if scheme.lower() == "rtsp":
        return CameraSource(f"rtsp://{rest}", "rtsp")
    if scheme.lower() != "udp":
        raise RestoreError(f"The relay cannot read {scheme}://. Give udp://HOST:PORT (RTP H.264) or rtsp://.")
    address = UdpAddress.parse(text)
    if address.host.is_multicast:
        raise RestoreError(f"{address} is a multicast group. Have the camera send to this computer's own address.")
    if address.hears(destination):
        raise RestoreError(f"The relay would hear its own output on {address}. Give IN and OUT different ports.")
    return UdpSource(address)


class UdpSource(Source):
    def __init__(self, address: UdpAddress) -> None:
        super().__init__(str(address))
        self._address, self._rtp = address, Depacketiser()
        self._socket = self._bind()

    @property
    def lost_packets(self) -> int:
        return self._rtp.lost

    def read(self, stopping: threading.Event) -> Iterator[Arrival]:
        while self._socket is None:
            if stopping.wait(_RETRY_SECONDS):
                return
            self._socket = self._bind()
        ignored_at = 0.0
        with self._socket:
            while not stopping.is_set():
                ignored = self._rtp.ignored
                try:
                    units = self._rtp.feed(self._socket.recv(2**16), time.monotonic())
                except TimeoutError:
                    units = self._rtp.release(time.monotonic())
                for unit in units:
                    yield Arrival(unit.data, unit.seconds, after_loss=unit.after_loss)
                if self._rtp.ignored > ignored:
                    ignored_at = time.monotonic()
                    self.problem = "Ignoring datagrams that are not RTP, or are a second camera's; send one RTP stream."
                elif time.monotonic() - ignored_at > _TIMEOUT_SECONDS:
                    self.problem = ""

    def _bind(self) -> socket.socket | None:
        listener = self._address.new_socket()
        try:
            listener.bind(self._address.pair)
        except OSError as error:
            listener.close()
            if error.errno == errno.EADDRNOTAVAIL:  # A tether's address exists only while it is plugged in.
                self.problem = f"{self._address.host} is not this computer's address; plug in the tether, or check IN."
                return None
            raise RestoreError(
                f"Cannot listen on {self._address} ({error.strerror}). If the pilot's program has that port, "
                "send the camera to another."
            ) from None
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
        listener.settimeout(_POLL_SECONDS)
        return listener


class CameraSource(Source):
    """An RTSP or V4L2 camera, opened again whenever it goes away."""

    def __init__(self, location: str, format: str) -> None:
        super().__init__(re.sub(r"(?<=://).*@|\?.*", "", location))
        self._location, self._format = location, format

    def read(self, stopping: threading.Event) -> Iterator[Arrival]:
        while not stopping.is_set():
            try:
                yield from self._read_until_it_ends(stopping)
                self.problem = "The camera ended its stream; trying again."
            except av.FFmpegError as error:
                why = "no answer" if isinstance(error, av.ExitError) else error.strerror
                self.problem = f"The camera cannot be read ({why}); trying again."
            stopping.wait(_RETRY_SECONDS)

    def _read_until_it_ends(self, stopping: threading.Event) -> Iterator[Arrival]:
        options, to_rgb = _CAMERA_OPTIONS[self._format], RgbConverter()
        with av.open(self._location, format=self._format, options=options, timeout=_TIMEOUT_SECONDS) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise RestoreError(f"{self.name} has no video that can be decoded. Set the camera to H.264.")
            stream = container.streams.video[0]
            codec, parameter_sets = stream.codec_context.name, stream.codec_context.extradata or b""
            stream.codec_context.thread_count = 1
            for count, packet in enumerate(container.demux(stream)):
                if stopping.is_set() or not packet.size:
                    return
                self.problem = ""
                seconds = None if packet.pts is None else float(packet.pts * packet.time_base)
                if codec in (H264, H265):
                    data = parameter_sets + bytes(packet) if count == 0 else bytes(packet)
                    yield Arrival(data, seconds, codec, after_loss=count == 0)
                    continue
                try:
                    yield from (Arrival(to_rgb(picture), seconds) for picture in stream.decode(packet))
                except av.InvalidDataError:  # USB cameras send a broken JPEG now and then.
                    continue


class FileSource(Source):
    """A video file, played at its own rate."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._path = path

    def read(self, stopping: threading.Event) -> Iterator[Arrival]:
        try:
            yield from self._play(stopping)
        except RestoreError as error:
            raise RestoreError(f"{self.name}: {error}") from None

    def _play(self, stopping: threading.Event) -> Iterator[Arrival]:
        with open_video(self._path) as video:
            start = None
            for picture in (item for item in video.read() if isinstance(item, Picture)):
                seconds, now = float(picture.pts * video.stream.time_base), time.monotonic()
                if start is None or abs(start + seconds - now) > _LONGEST_PAUSE:
                    start = now - seconds
                if stopping.wait(start + seconds - now):
                    return
                yield Arrival(np.ascontiguousarray(np.rot90(picture.rgb, round(picture.rotation / 90))), seconds)
            if start is None:
                raise RestoreError("No frame could be decoded. Check that it plays.")
            self.damage = "; ".join(video.damage)
