"""Cameras that FFmpeg reads, opened again whenever they go away."""

import errno
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import av

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS
from uw_restore_core.live.parameter_sets import ParameterSets
from uw_restore_core.media.ffmpeg import open_input
from uw_restore_core.media.packets import H264, H265
from uw_restore_tools.relay.inputs.base import RECEIVE_BUFFER, RETRY_SECONDS, Decoded, Input
from uw_restore_tools.relay.packet import JPEG, Packet, copy_of_track, pixel_aspect, seconds_of
from uw_restore_tools.relay.passwords import rtsp_location, shown

_TIMEOUT_SECONDS = 3.0
_NO_PROBING = {"probesize": "32", "analyzeduration": "0"}


class _Camera(Input):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._session = self._packets_this_session = 0

    def _open(self) -> Any:
        raise NotImplementedError

    def _check(self, stream: Any) -> None:
        if stream is None or stream.codec_context is None:
            raise RestoreError("The camera has no video that can be decoded; set it to H.264.")

    def _explain(self, error: av.FFmpegError | None) -> str:
        """Never in FFmpeg's whole sentence, which quotes the address."""
        if error is None:
            return "The camera ended its stream; trying again."
        why = "no answer" if isinstance(error, av.ExitError) else error.strerror
        return f"The camera cannot be read ({why}); trying again."

    def read(self, stopping: threading.Event, keep: Callable[[Packet], None]) -> Iterator[Packet | Decoded]:
        while not stopping.is_set():
            self._session, self._packets_this_session = self._session + 1, 0
            try:
                with self._open() as container:
                    yield from self._read_until_it_ends(container, stopping, keep)
                self.problem = self._explain(None)
            except av.FFmpegError as error:
                self.problem = self._explain(error)
            except RestoreError as error:  # The pilot can change the camera's mode meanwhile.
                self.problem = str(error)
            stopping.wait(RETRY_SECONDS)

    def _read_until_it_ends(
        self, container: Any, stopping: threading.Event, keep: Callable[[Packet], None]
    ) -> Iterator[Packet | Decoded]:
        stream: Any = next(iter(container.streams.video), None)
        self._check(stream)
        context = stream.codec_context
        context.thread_count, context.options = 1, {"max_pixels": str(MAX_PIXELS)}
        codec, track = context.name, None
        sets = ParameterSets(codec) if codec in (H264, H265) else None
        if sets:
            sets.complete(context.extradata or b"")
        for demuxed in container.demux(stream):
            if stopping.is_set() or not demuxed.size:
                return
            self.problem, self._packets_this_session = "", self._packets_this_session + 1
            data, key = sets.complete(bytes(demuxed)) if sets else (bytes(demuxed), demuxed.is_keyframe)
            if data is None:
                continue
            if not sets and codec != JPEG:
                with suppress(av.InvalidDataError):
                    pictures = stream.decode(demuxed)
                    yield from (Decoded(each, seconds_of(each), pixel_aspect(stream)) for each in pictures)
                if not context.width:
                    continue
                track = track or copy_of_track(stream)
            packet = Packet(data, codec, seconds_of(demuxed), key or codec == JPEG, self._session, track=track)
            if track is None:
                yield packet
            keep(packet)


class UsbInput(_Camera):
    def _open(self) -> Any:
        return open_input(self.name, format="v4l2", options=dict(_NO_PROBING), timeout=_TIMEOUT_SECONDS)


class RtspInput(_Camera):
    """Over TCP, which loses nothing and needs no port of ours, unless the camera will not stream that way."""

    def __init__(self, rest: str) -> None:
        super().__init__(shown(f"rtsp://{rest}"))
        self._location, self._transport, self._answered = rtsp_location(rest), "tcp", False

    def _open(self) -> Any:
        options = {"rtsp_transport": self._transport, "allowed_media_types": "video", **_NO_PROBING}
        options["buffer_size"], self._answered = str(RECEIVE_BUFFER), False
        container = open_input(self._location, format="rtsp", options=options, timeout=_TIMEOUT_SECONDS)
        self._answered = True
        return container

    def _check(self, stream: Any) -> None:
        super()._check(stream)
        context = stream.codec_context
        # FFmpeg takes RTP's interleaved 4:2:0 for planes, and gives green noise.
        if context.name == "rawvideo" and context.pix_fmt == "yuv420p":
            raise RestoreError(
                "The camera sends uncompressed video, as BlueOS does for a YUYV format; choose H264 or MJPG for it."
            )

    def _explain(self, error: av.FFmpegError | None) -> str:
        tried, self._transport = self._transport, "tcp"
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return "The camera refuses the user name or the password; check them, and write any % in them as %25."
        if isinstance(error, av.HTTPNotFoundError):
            return "The camera has no stream at that path; check the end of its address."
        refused = isinstance(error, av.HTTPClientError | av.HTTPServerError | av.InvalidDataError) or (
            error is not None and error.errno == errno.EPROTONOSUPPORT
        )
        if self._packets_this_session or not (refused or self._answered):
            return super()._explain(error)
        if tried == "tcp":
            self._transport = "udp"
            return "The camera gives no video over TCP; trying UDP."
        return "The camera answers, but gives no video over TCP or UDP; check its stream and the firewall."
