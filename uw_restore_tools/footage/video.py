"""A video file as footage."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta, timezone
from functools import partial
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.ffmpeg import fraction
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.footage.base import Footage, Frame, Glimpse, Tell, if_real, spread
from uw_restore_tools.videos.reader import Picture, VideoReader, open_video

# These have no index, and times that may jump or be absent, but can be entered at any byte.
_STREAMS = ("mpegts", "mpeg", "h264", "hevc")
_HDR_CURVES = (16, 18)
_MOST_SKIPPED = 300  # frames decoded to get from a key frame to a place
_PACKETS_FOR_BIT_RATE = 500
_LEAST_REACH, _REACH_STEP = 0.01, 0.7
# By whether rows become columns, then whether the result is mirrored across, and down.
_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 8), (6, 7)))


class VideoFootage(Footage):
    def __init__(self, path: Path, tell: Tell, colours: Colours) -> None:
        super().__init__(path, tell)
        self._open = partial(open_video, path, colours=colours)

    def frames(self) -> Generator[Frame, None, None]:
        with self._open() as video:
            if video.stream.codec_context.color_trc in _HDR_CURVES:
                self._tell("this is HDR, which looks pale in 8-bit pictures; convert it to SDR first.")
            began = _began(video.container.metadata)
            for frame, stamp in _frames(video):
                if began:  # Past a jump of the clock, as in joined clips, the time of day is not known.
                    on_time = stamp is None or abs(stamp - video.start - frame.seconds) < 1
                    frame.utc = began + timedelta(seconds=frame.seconds) if on_time else None
                self.fraction_read = video.fraction_read
                yield frame
        self.damage = video.damage
        for note in video.notes:
            self._tell(f"{note}.")

    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        with self._open() as video:
            is_stream, size = video.container.format.name in _STREAMS, video.container.size
            duration = 0.0 if is_stream else _duration(video)
        shares, found = spread(count), False
        for glimpse in self._by_bytes(shares, size, length) if is_stream else self._by_time(shares, duration, length):
            found = True
            yield glimpse
        if not found:
            yield from self._by_bytes([0.0], size, length)

    def _by_bytes(self, shares: list[float], size: int, length: int) -> Iterator[Glimpse]:
        last: Array = np.empty(0)
        for share in shares:
            frames = []
            with suppress(RestoreError), self._open(skip_bytes=int(share * size)) as video:
                frames = [frame for frame, _ in islice(_frames(video), length)]
            if frames and not np.array_equal(frames[0].rgb, last):  # Both may have waited for one key frame.
                last = frames[0].rgb
                yield Glimpse(f"{share:.0%} in", frames)

    def _by_time(self, shares: list[float], duration: float, length: int) -> Iterator[Glimpse]:
        """Each starts at the key frame before its place, unless an earlier glimpse has: then it decodes on."""
        reach = 1.0  # A file that was cut off may still declare its whole length.
        while reach > _LEAST_REACH and not self._has_frames_at(shares[-1] * reach * duration):
            reach *= _REACH_STEP
        shown = -math.inf
        with ExitStack() as opened:
            ahead: Iterator[tuple[Frame, float]] = iter(())
            for seconds in (share * reach * duration for share in shares):
                with ExitStack() as opening:
                    sought = _from(opening.enter_context(self._open()), seconds)
                    key = next(sought, None)
                    if key and key[1] > shown:
                        opened.close()
                        opened.push(opening.pop_all())
                        ahead = chain([key], sought)
                    else:
                        for _, time in islice(ahead, _MOST_SKIPPED):
                            if time >= seconds:
                                break
                if run := list(islice(ahead, length)):
                    shown = run[-1][1]
                    yield Glimpse(str(timedelta(seconds=int(max(shown, 0)))), [frame for frame, _ in run])

    def _has_frames_at(self, seconds: float) -> bool:
        with self._open() as video, suppress(av.FFmpegError):
            _seek(video, seconds)
            stamps = (packet.pts or packet.dts or 0 for packet in video.container.demux(video.stream) if packet.size)
            return any(stamp * video.time_base >= video.start + seconds - 1 / video.rate for stamp in stamps)
        return False


def _frames(video: VideoReader) -> Iterator[tuple[Frame, float | None]]:
    """Each with its time as recorded."""
    aspect = float(fraction(video.stream.sample_aspect_ratio)) or 1.0
    for number, picture in enumerate(item for item in video.read() if isinstance(item, Picture)):
        seconds = float(picture.pts * video.time_base)
        yield Frame(picture.rgb, number, seconds, orientation=_orientation(picture), pixel_aspect=aspect), picture.stamp


def _from(video: VideoReader, seconds: float) -> Iterator[tuple[Frame, float]]:
    """The frames from the key frame before this time on, each with its time in the video."""
    with suppress(av.FFmpegError):
        _seek(video, seconds)
        for frame, stamp in _frames(video):
            yield frame, frame.seconds if stamp is None else stamp - video.start


def _seek(video: VideoReader, seconds: float) -> None:
    video.container.seek(int((video.start + seconds) / video.time_base), stream=video.stream)


def _duration(video: VideoReader) -> float:
    """A recording that was never closed does not say, and is judged by the bit rate of its start."""
    if video.container.duration:
        return float(video.container.duration / av.time_base)
    seconds = position = 0
    with suppress(av.FFmpegError):
        for packet in islice(video.container.demux(video.stream), _PACKETS_FOR_BIT_RATE):
            if packet.pos and packet.pts is not None:
                seconds, position = packet.pts * video.time_base - video.start, packet.pos + packet.size
    return float(seconds * video.container.size / max(position, 1))


def _began(metadata: dict[str, str]) -> datetime | None:
    """Apple's tag outlives an export, which sets the usual one anew."""
    # A tag that is stored twice comes as "first;second".
    tags = {key.lower(): value.partition(";")[0].strip().replace(" ", "T") for key, value in metadata.items()}
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        for layout in ("%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M:%S"):
            with suppress(ValueError):
                time = datetime.strptime(tags.get(key, ""), layout)
                return if_real(time if time.tzinfo else time.replace(tzinfo=timezone.utc))
    return None


def _orientation(picture: Picture) -> int:
    if picture.display_matrix is None:
        return 1
    a, b, _, c, d = picture.display_matrix[:5]  # A pixel at x, y is shown at a x + c y, b x + d y.
    transposed = abs(b) > abs(a)
    across, down = (c, b) if transposed else (a, d)
    return _ORIENTATIONS[transposed][across < 0][down < 0]
