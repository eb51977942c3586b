"""A copy of the relay's output, in a file that plays however the relay ends."""

import io
import os
import threading
import time
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from uw_restore_core.errors import RestoreError
from uw_restore_core.live.backlog import Backlog
from uw_restore_tools.relay.encoder import Packet
from uw_restore_tools.relay.rtp import CLOCK_RATE

# None of these needs an index at the end, and each writes out what it has at least twice a second.
_FORMATS = {
    ".mkv": ("matroska", {"cluster_time_limit": "500"}),
    ".mp4": ("mp4", {"movflags": "empty_moov+delay_moov+default_base_moof", "frag_duration": "500000"}),
    ".ts": ("mpegts", {}),
}
_SYNC_SECONDS = 1.0
_MOST_WAITING = 600


class Recorder:
    """Writes on a thread of its own, so that a slow or full disk never holds up the pilot's picture.

    Attributes:
        problem: What the recording lacks, if anything.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise RestoreError(f"--record {path} has no known ending. End it in one of {', '.join(_FORMATS)}.")
        self.problem = ""
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb", buffering=0)
        except OSError as error:
            raise RestoreError(f"--record {path} cannot be made ({error.strerror}). Name a new file.") from None
        self._packets: Backlog[Packet] = Backlog(_MOST_WAITING)
        self._thread = threading.Thread(target=self._run, name="record", daemon=True)
        self._thread.start()

    def add(self, packet: Packet) -> None:
        if self._thread.is_alive():
            self._packets.put(packet)

    def close(self) -> None:
        self._packets.close()
        self._thread.join()
        empty = os.fstat(self._file.fileno()).st_size == 0
        self._file.close()
        if empty:
            self._path.unlink(missing_ok=True)

    def _run(self) -> None:
        format, options = _FORMATS[self._path.suffix.lower()]
        try:
            # By name, since an error raised inside a Python file's write() would be printed as a traceback.
            location = str(self._path.absolute())
            with av.open(location, "w", format=format, options={**options, "flush_packets": "1"}) as container:
                self._write(container)
            os.fsync(self._file.fileno())
        except (av.FFmpegError, OSError) as error:
            self.problem = f"Recording to {self._path} has stopped ({error.strerror}); what it holds still plays."

    def _write(self, container: Any) -> None:
        stream, start, last_pts, synced_at, needs_key = None, 0.0, -CLOCK_RATE, time.monotonic(), True
        for packet, after_gap in self._packets:
            if after_gap:
                self.problem = f"{self._path} has gaps, as its disk is too slow; record to another."
            needs_key = (needs_key or after_gap) and not packet.key
            if needs_key:
                continue
            if stream is None:
                stream, start = add_h264_stream(container, packet.data), packet.seconds
            muxed = av.Packet(packet.data)
            muxed.stream, muxed.time_base, muxed.is_keyframe = stream, Fraction(1, CLOCK_RATE), packet.key
            muxed.pts = muxed.dts = last_pts = max(round((packet.seconds - start) * CLOCK_RATE), last_pts + 90)
            container.mux(muxed)
            if time.monotonic() - synced_at > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                synced_at = time.monotonic()


def add_h264_stream(container: Any, key_frame: bytes) -> Any:
    """Matroska needs the parameter sets in its header, and PyAV 17 takes them only from another stream."""
    with av.open(io.BytesIO(key_frame), "r", format="h264") as example:
        stream = container.add_stream_from_template(example.streams.video[0], opaque=True)
    stream.time_base = Fraction(1, CLOCK_RATE)
    return stream
