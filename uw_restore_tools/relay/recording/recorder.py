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
from uw_restore_tools.relay.recording.clock import STEP_SECONDS, Clock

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
_SYNC_SECONDS = 1.0
_MOST_WAITING, _LONGEST_WAIT_SECONDS = 600, 10.0
_REORDERED_SECONDS = 1.0
_STALLED_SECONDS = 1.5


class Recorder:
    """Writes on a thread of its own, so that a slow or full disk never holds up the pilot's picture.

    A file holds one codec, so a camera that changes its codec goes on in NAME.2.mkv.

    Args:
        reordered: Packets may come in another order than they are shown in, as a camera's B-frames do.

    Attributes:
        path: The file being written.
        paths: Each file that has been given a picture.
        problem: What the recording lacks, if anything.
        size: Of all its files, in bytes.
    """

    def __init__(self, path: Path, reordered: bool) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise RestoreError(f"The recording {path} has no known ending. End it in one of {', '.join(_FORMATS)}.")
        self.path = self._first_path = path.absolute()
        self.paths: list[Path] = []
        self.problem, self.size, self._reordered = "", 0, reordered
        self._file_size, self._grown_at = 0, -math.inf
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

    @property
    def writing(self) -> bool:
        """Whether bytes are reaching the file."""
        return self.running and time.monotonic() - self._grown_at < _STALLED_SECONDS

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
                if self._part is not None:
                    self._look_at_file()
            finally:
                self._end_part()
        except (av.FFmpegError, OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            remains = "what it holds still plays" if os.path.exists(self.path) else "check its folder, and record again"
            self.problem = f"The recording {self.path.name} has stopped ({why}); {remains}."

    def _write(self) -> None:
        synced_at, needs_key = time.monotonic(), True
        for (packet, arrived_at), after_gap in self._packets:
            if after_gap:
                self.problem = f"{self.path.name} has gaps, as its disk is too slow; record to another."
            self._look_at_file()
            fits = self._part is not None and self._part.takes(packet)
            needs_key = (needs_key or after_gap or not fits) and not packet.key
            if needs_key or not (fits or self._begin_part(packet)):
                continue
            assert self._part is not None
            self._part.write(packet, arrived_at)
            if time.monotonic() - synced_at > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                synced_at = time.monotonic()

    def _look_at_file(self) -> None:
        """A file that has been deleted still takes whatever is written to it."""
        found = os.fstat(self._file.fileno())
        if not os.path.exists(self.path):
            if not found.st_nlink or self._part is None:
                raise ValueError("the file has been removed")
            self.problem = f"{self.path.name} has been moved; the recording goes on where the file is now."
        if found.st_size > self._file_size:
            self.size += found.st_size - self._file_size
            self._file_size, self._grown_at = found.st_size, time.monotonic()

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
                    self._file, self.path, self._file_size = path.open("xb", buffering=0), path, 0
                    break
            logger.info("The camera sends %s, so its recording goes on in %s.", key_frame.codec, self.path)
        lead = _REORDERED_SECONDS if self._reordered and key_frame.codec != JPEG else 0.0
        self._part = _Part(self.path, track, key_frame, lead)
        self.paths.append(self.path)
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
    """One file.

    Args:
        lead: Seconds by which decoding times run ahead. RTP does not carry them, and they must only rise.
    """

    def __init__(self, path: Path, track: Any, first: Packet, lead: float) -> None:
        format, options = _FORMATS[path.suffix.lower()]
        # By name, since an error raised inside a Python file's write() would be printed as a traceback.
        self.container = av.open(str(path), "w", format=format, options={**options, "flush_packets": "1"})
        self._stream = self.container.add_stream_from_template(track, opaque=True)
        self._stream.time_base = Fraction(1, _TICKS)
        if first.codec == "rawvideo":
            self._stream.codec_context.codec_tag = _fourcc(self._stream.codec_context.pix_fmt)
        self._first, self._lead, self._clock = first, lead, Clock(first, lead)
        self._dts = -math.inf

    def takes(self, packet: Packet) -> bool:
        return packet.codec == self._first.codec and packet.track is self._first.track

    def write(self, packet: Packet, arrived_at: float) -> None:
        seconds = self._clock(packet, arrived_at)
        self._dts = max(round((self._clock.latest - self._lead) * _TICKS), self._dts + round(STEP_SECONDS * _TICKS))
        muxed = av.Packet(packet.data)
        muxed.stream, muxed.time_base, muxed.is_keyframe = self._stream, Fraction(1, _TICKS), packet.key
        muxed.pts, muxed.dts = int(max(round(seconds * _TICKS), self._dts)), int(self._dts)
        self.container.mux(muxed)
