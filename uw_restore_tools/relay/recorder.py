"""Packets, as they are, in a file that plays however the relay ends."""

import itertools
import logging
import math
import os
import threading
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av

from uw_restore_core.errors import RestoreError
from uw_restore_core.live.backlog import Backlog
from uw_restore_core.media.packets import H264, H265
from uw_restore_tools.relay.packet import JPEG, Packet, probe

logger = logging.getLogger("uw_restore")

# None of these needs an index at the end, and each writes out what it has at least twice a second.
_FORMATS = {
    ".mkv": ("matroska", {"cluster_time_limit": "500"}),
    ".mp4": ("mp4", {"movflags": "empty_moov+delay_moov+default_base_moof", "frag_duration": "500000"}),
    ".ts": ("mpegts", {}),
}
_CODECS = {".mp4": (H264, H265, JPEG), ".ts": (H264, H265)}  # Matroska takes any.
_FOURCCS = {"yuyv422": "YUY2", "uyvy422": "UYVY", "yuv420p": "I420", "nv12": "NV12", "gray": "Y800"}
_TICKS = 90_000  # a second
_STEP = 90  # ticks; Matroska counts milliseconds
_SYNC_SECONDS = 1.0
_MOST_WAITING, _LONGEST_WAIT_SECONDS = 600, 10.0
_REORDERED_SECONDS, _CLOCK_JUMP_SECONDS = 1.0, 2.0


class Recorder:
    """Writes on a thread of its own, so that a slow or full disk never holds up the pilot's picture.

    A file holds one codec, so a camera that changes its codec goes on in NAME.2.mkv.

    Args:
        reordered: Packets may come in another order than they are shown in, as a camera's B-frames do.

    Attributes:
        path: The file being written.
        problem: What the recording lacks, if anything.
        started: Whether its first key frame has come.
    """

    def __init__(self, path: Path, reordered: bool) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise RestoreError(f"The recording {path} has no known ending. End it in one of {', '.join(_FORMATS)}.")
        self.path, self.problem, self.started = path, "", False
        self._first_path, self._reordered = path, reordered
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file: BinaryIO = path.open("xb", buffering=0)
        except OSError as error:
            raise RestoreError(f"The recording {path} cannot be made ({error.strerror}). Name a new file.") from None
        self._part: _Part | None = None
        self._packets: Backlog[tuple[Packet, float]] = Backlog(_MOST_WAITING, _LONGEST_WAIT_SECONDS)
        self._thread = threading.Thread(target=self._run, name="record", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def add(self, packet: Packet) -> None:
        if self.running:
            self._packets.put((packet, time.monotonic()))

    def close(self) -> None:
        self._packets.close()
        self._thread.join()

    def _run(self) -> None:
        try:
            try:
                self._write()
            finally:
                self._end_part()
        except (av.FFmpegError, OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            self.problem = f"Recording to {self.path} has stopped ({why}); what it holds still plays."

    def _write(self) -> None:
        synced_at, needs_key = time.monotonic(), True
        for (packet, arrived_at), after_gap in self._packets:
            if after_gap:
                self.problem = f"{self.path} has gaps, as its disk is too slow; record to another."
            fits = self._part is not None and self._part.takes(packet)
            needs_key = (needs_key or after_gap or not fits) and not packet.key
            if needs_key or not (fits or self._begin_part(packet)):
                continue
            assert self._part is not None
            self._part.write(packet, arrived_at)
            if time.monotonic() - synced_at > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                synced_at = time.monotonic()

    def _begin_part(self, key_frame: Packet) -> bool:
        track = key_frame.track or (probe(key_frame) or [None])[0]
        if track is None:
            return False
        suffix = self._first_path.suffix.lower()
        suffix = suffix if key_frame.codec in _CODECS.get(suffix, ()) else ".mkv"
        if self._part is not None or suffix != self.path.suffix.lower():
            self._end_part()
            for number in itertools.count(2):
                with suppress(FileExistsError):
                    path = self._first_path.with_suffix(f".{number}{suffix}")
                    self._file, self.path = path.open("xb", buffering=0), path
                    break
            logger.info("The camera sends %s, so its recording goes on in %s.", key_frame.codec, self.path)
        lead = _REORDERED_SECONDS if self._reordered and key_frame.codec != JPEG else 0.0
        self._part, self.started = _Part(self.path, track, key_frame, lead), True
        return True

    def _end_part(self) -> None:
        part, self._part = self._part, None
        if self._file.closed:
            return
        try:
            if part is not None:
                part.container.close()
            os.fsync(self._file.fileno())
        finally:
            empty = os.fstat(self._file.fileno()).st_size == 0
            self._file.close()
            if empty:
                self.path.unlink(missing_ok=True)


def _fourcc(pixel_format: str) -> str:
    """Matroska knows uncompressed pixels only by this name, which PyAV drops in copying a track."""
    if pixel_format not in _FOURCCS:
        raise ValueError(f"uncompressed {pixel_format} cannot be stored; set the camera to H.264, MJPG or YUYV")
    return _FOURCCS[pixel_format]


class _Part:
    """One file. Its clock keeps the camera's spacing, and runs on through the camera's restarts.

    Args:
        lead: Seconds by which decoding times run ahead. RTP does not carry them, and they must only rise.
    """

    def __init__(self, path: Path, track: Any, first: Packet, lead: float) -> None:
        format, options = _FORMATS[path.suffix.lower()]
        # By name, since an error raised inside a Python file's write() would be printed as a traceback.
        self.container = av.open(str(path.absolute()), "w", format=format, options={**options, "flush_packets": "1"})
        self._stream = self.container.add_stream_from_template(track, opaque=True)
        self._stream.time_base = Fraction(1, _TICKS)
        if first.codec == "rawvideo":
            self._stream.codec_context.codec_tag = _fourcc(self._stream.codec_context.pix_fmt)
        self._last, self._lead = first, lead
        self._arrived_at: float | None = None
        self._seconds = self._latest = 0.0
        self._dts = -math.inf

    def takes(self, packet: Packet) -> bool:
        return packet.codec == self._last.codec and packet.track is self._last.track

    def write(self, packet: Packet, arrived_at: float) -> None:
        if self._arrived_at is not None:
            self._advance(packet, arrived_at - self._arrived_at)
        self._last, self._arrived_at = packet, arrived_at
        self._dts = max(round((self._latest - self._lead) * _TICKS), self._dts + _STEP)
        muxed = av.Packet(packet.data)
        muxed.stream, muxed.time_base, muxed.is_keyframe = self._stream, Fraction(1, _TICKS), packet.key
        muxed.pts, muxed.dts = int(max(round(self._seconds * _TICKS), self._dts)), int(self._dts)
        self.container.mux(muxed)

    def _advance(self, packet: Packet, waited: float) -> None:
        last = self._last
        unknown = packet.seconds is None or last.seconds is None or packet.session != last.session
        step = 0.0 if unknown else packet.seconds - last.seconds  # type: ignore[operator]
        if step and self._latest - self._lead < self._seconds + step and step < waited + _CLOCK_JUMP_SECONDS:
            self._seconds += step
        else:
            self._seconds = self._latest + max(waited, _STEP / _TICKS)
        self._latest = max(self._latest, self._seconds)
