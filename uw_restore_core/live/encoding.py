"""H.264 for a live link: a steady bit rate, no frame held back, and a key frame every second."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

from uw_restore_core.errors import RestoreError
from uw_restore_core.live.parameter_sets import ParameterSets
from uw_restore_core.media.packets import H264
from uw_restore_core.media.pictures import for_encoder
from uw_restore_core.media.video_codec import open_encoder
from uw_restore_core.planes import Pixels

logger = logging.getLogger("uw_restore")

SOFTWARE = "libx264"
# Baseline, as a BlueROV's camera sends and every browser plays. On a reef clip, subme=1 gives ultrafast the picture of
# superfast. A second thread would cut each frame into slices, and take its core from the model.
_OPTIONS = {
    SOFTWARE: {"preset": "ultrafast", "tune": "zerolatency", "threads": "1", "x264-params": "subme=1"},
    "h264_nvenc": {
        "preset": "p2",
        "tune": "ull",
        "zerolatency": "1",
        "forced-idr": "1",
        "delay": "0",
        "profile": "baseline",
    },
    "h264_qsv": {"preset": "veryfast", "async_depth": "1", "profile": "baseline"},
    "h264_amf": {"usage": "ultralowlatency", "profile": "constrained_baseline"},
    "h264_videotoolbox": {"realtime": "1", "profile": "baseline"},
    "h264_v4l2m2m": {},
}
_BURST_SECONDS = 0.125  # A key frame is at most this much of the bit rate, so that it neither queues nor overflows.
_LEAST_BURST_FRAMES = 3  # With less room than this, a slow camera's bits go unspent.
_USUAL_RATE, _RATE_TOLERANCE = 30.0, 1.12
_RATE_FRAMES, _RATE_SECONDS = 30, 2.0  # The rate is judged over whichever is reached first.
_PAUSE_SECONDS = 0.6


class EncodedFrame(NamedTuple):
    data: bytes
    """Annex B. A key frame carries the parameter sets."""
    seconds: float
    key: bool


class LiveEncoder:
    """Follows the frames' size, colours and rate: an encoder shares its bits out by the rate it was opened with.

    Attributes:
        name: FFmpeg's name for the encoder in use.
        size: Of the last frame, in words.
    """

    def __init__(self, bit_rate: int, hardware: bool) -> None:
        self._bit_rate = bit_rate
        self._rate = _USUAL_RATE
        self._intervals: deque[float] = deque(maxlen=_RATE_FRAMES)
        self._last_seconds: float | None = None
        self._last_interval = self._last_key = 0.0
        self._context: Any = None
        self._times: dict[int, float] = {}
        self._count = 0
        self._tags: dict[str, str] = {}
        self._sets, self.size = ParameterSets(H264), "no picture"
        self.name = self._find_hardware() if hardware else SOFTWARE

    def encode(self, frame: Pixels, seconds: float, key: bool = False) -> list[EncodedFrame]:
        """``key`` asks for a key frame now, as for a viewer who has just joined."""
        if min(frame.shape[:2]) < 2:
            raise RestoreError("A frame is under 2 pixels across. Set the camera to an ordinary video size.")
        self._follow_rate(seconds)
        picture, tags = for_encoder(frame)
        if key or seconds - self._last_key > 1 - 0.5 / max(self._rate, _USUAL_RATE):
            picture.pict_type = PictureType.I
        try:
            return list(self._encode(picture, tags, seconds))
        except av.FFmpegError as error:
            failure = f"{self.name} cannot encode a {frame.shape[1]}x{frame.shape[0]} frame ({error.strerror})"
            self._context = None
            if self.name == SOFTWARE:
                raise RestoreError(f"{failure}. Set the camera to an ordinary video size.") from None
            logger.warning("%s; using %s.", failure, SOFTWARE)
            self.name = SOFTWARE
            return self.encode(frame, seconds)

    def _encode(self, picture: av.VideoFrame, tags: dict[str, str], seconds: float) -> Iterator[EncodedFrame]:
        size = picture.width, picture.height
        if self._context is None or (self._context.width, self._context.height) != size or tags != self._tags:
            self._tags = tags
            self._context, self._times = self._open(self.name, *size), {}
            self.size = "{}x{}".format(*size)
        picture.pts = self._count = self._count + 1
        self._times[self._count] = seconds
        for packet in self._context.encode(picture):
            # A Raspberry Pi's encoder gives its parameter sets once, and a viewer may join at any key frame.
            data, key = self._sets.complete(bytes(packet))
            self._last_key = seconds if key else self._last_key
            if data:
                yield EncodedFrame(data, self._times.pop(packet.pts, seconds), key)

    def _follow_rate(self, seconds: float) -> None:
        interval = 0.0 if self._last_seconds is None else seconds - self._last_seconds
        is_pause = interval > _PAUSE_SECONDS and interval > 3 * self._last_interval
        self._last_seconds, self._last_interval = seconds, interval
        if interval > 0 and not is_pause:
            self._intervals.append(interval)
        if len(self._intervals) == _RATE_FRAMES or sum(self._intervals) > _RATE_SECONDS:
            rate = min(max(len(self._intervals) / sum(self._intervals), 1), 240)
            if not 1 / _RATE_TOLERANCE < rate / self._rate < _RATE_TOLERANCE:
                self._rate, self._context = rate, None
                self._intervals.clear()

    def _open(self, name: str, width: int, height: int) -> Any:
        burst = min(max(_BURST_SECONDS, _LEAST_BURST_FRAMES / self._rate), 1.0)
        limits = {"b": self._bit_rate, "maxrate": self._bit_rate, "bufsize": round(self._bit_rate * burst)}
        options = _OPTIONS[name] | self._tags | {option: str(value) for option, value in limits.items()}
        return open_encoder(name, width, height, math.ceil(self._rate), options, Fraction(round(4 * self._rate), 4))

    def _find_hardware(self) -> str:
        """FFmpeg lists the encoders that it was built with, so only opening one shows that its hardware is here."""
        for name in _OPTIONS:
            if name != SOFTWARE and name in av.codecs_available:
                try:
                    self._open(name, 1280, 720)
                except av.FFmpegError:
                    continue
                return name
        logger.warning("No hardware H.264 encoder that FFmpeg can use was found, as on any Orin; using %s.", SOFTWARE)
        return SOFTWARE
