"""A video file as footage."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.ffmpeg import fraction
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.batches.origin import read_origin
from uw_restore_tools.footage.base import Footage, Glimpse, Instant, Shot, Tell, spread
from uw_restore_tools.footage.capture.facts import Clock
from uw_restore_tools.footage.capture.gopro import gopro_capture, is_gopro
from uw_restore_tools.footage.capture.tags import tagged_clock, tagged_device, tags_in
from uw_restore_tools.footage.smears import Lineage, Smears
from uw_restore_tools.videos.reader import Picture, VideoReader, open_video

# These have no index, and times that may jump or be absent, but can be entered at any byte.
_STREAMS = ("mpegts", "mpeg", "h264", "hevc")
_MOST_SKIPPED = 300  # frames decoded to get from a key frame to a place
_MOST_B_FRAMES = 4
_PACKETS_FOR_BIT_RATE = 500
_LEAST_REACH, _REACH_STEP = 0.01, 0.7
# By whether rows become columns, then whether the result is mirrored across, and down.
_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 8), (6, 7)))


class VideoFootage(Footage):
    def __init__(self, path: Path, tell: Tell, colours: Colours) -> None:
        super().__init__(path, tell)
        self._open = partial(open_video, path, colours=colours)
        self._clock = Clock()

    def frames(self) -> Generator[Shot, None, None]:
        with self._open() as video:
            if video.hdr_curve:
                self._tell("this is HDR, which looks pale in 8-bit pictures; convert it to SDR first.")
            if is_gopro(self.path, tags := tags_in(video.container)):
                self._clock, device = gopro_capture(self.path)
            else:
                self._clock, device = tagged_clock(video.container, tags), tagged_device(tags)
            # It has the creation time, but not all that said how to read it. Apple's tag needs nothing more.
            if self._clock.moments and "creationdate" not in tags and read_origin(self.path):
                self._clock = Clock(doubt="it is a restored video; take stills from its original")
            for shot, stamp in _with_smears_marked(video):
                # Past a jump of the clock, as in joined clips, the time of day is not known.
                on_time = stamp is None or abs(stamp - video.start - shot.seconds) < 1
                self.fraction_read = video.fraction_read
                yield replace(shot, time=self._clock.at(shot.seconds) if on_time else None, device=device)
        self.damage = video.damage
        for note in video.notes:
            self._tell(f"{note}.")

    def instants(self) -> Generator[Instant, None, None]:
        yield from super().instants()
        if self._clock.doubt:
            self._tell(f"no time is given in UTC: {self._clock.doubt}.")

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
            ahead: Iterator[tuple[Shot, float]] = iter(())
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


def _frames(video: VideoReader) -> Iterator[tuple[Shot, float | None]]:
    """Each with its time as recorded."""
    aspect = float(fraction(video.stream.sample_aspect_ratio)) or 1.0
    for number, picture in enumerate(item for item in video.read() if isinstance(item, Picture)):
        seconds = float(picture.pts * video.time_base)
        shot = Shot(picture.rgb, seconds, number=number, orientation=_orientation(picture), pixel_aspect=aspect)
        yield shot, picture.stamp


def _with_smears_marked(video: VideoReader) -> Iterator[tuple[Shot, float | None]]:
    """The same. A B-frame waits for the later frame that it builds on, which may turn out to be damaged."""
    smears = Smears(video.stream)
    video.decode = smears.decode
    held: deque[tuple[Shot, float | None, Lineage]] = deque()

    def release(keep: int) -> Iterator[tuple[Shot, float | None]]:
        while len(held) > keep:
            shot, stamp, lineage = held.popleft()
            yield replace(shot, smeared=lineage.is_smeared), stamp

    for shot, stamp in _frames(video):
        held.append((shot, stamp, smears.lineages.popleft()))
        yield from release(_MOST_B_FRAMES if video.stream.codec_context.has_b_frames else 0)
    yield from release(0)


def _from(video: VideoReader, seconds: float) -> Iterator[tuple[Shot, float]]:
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


def _orientation(picture: Picture) -> int:
    if picture.display_matrix is None:
        return 1
    a, b, _, c, d = picture.display_matrix[:5]  # A pixel at x, y is shown at a x + c y, b x + d y.
    transposed = abs(b) > abs(a)
    across, down = (c, b) if transposed else (a, d)
    return _ORIENTATIONS[transposed][across < 0][down < 0]
