"""A video file, played at its own rate."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path

import av
import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import MAX_PIXELS
from uw_restore_core.media.ffmpeg import fraction, open_input
from uw_restore_core.media.quirks import AS_TAGGED, Colours
from uw_restore_tools.relay.inputs.base import Decoded, Input
from uw_restore_tools.relay.packet import Packet, copy_of_track, pixel_aspect, seconds_of
from uw_restore_tools.videos.reader import Picture, open_video

_LONGEST_PAUSE = 2.0


class FileInput(Input):
    def __init__(self, path: Path, colours: Colours = AS_TAGGED) -> None:
        super().__init__(str(path))
        self._path, self._colours = path, colours

    def read(self, stopping: threading.Event, keep: Callable[[Packet], None]) -> Iterator[Decoded]:
        try:
            yield from self._play(stopping, keep)
        except RestoreError as error:
            raise RestoreError(f"{self.name}: {error}") from None

    def _play(self, stopping: threading.Event, keep: Callable[[Packet], None]) -> Iterator[Decoded]:
        with (
            open_video(self._path, colours=self._colours) as video,
            closing(self._packets(video.stream.index)) as packets,
        ):
            start, aspect, interlaced = None, pixel_aspect(video.stream), self._is_interlaced(video.stream.index)
            for picture in (item for item in video.read() if isinstance(item, Picture)):
                seconds, now = float(picture.pts * fraction(video.stream.time_base)), time.monotonic()
                if start is None or abs(start + seconds - now) > _LONGEST_PAUSE:
                    start = now - seconds
                if stopping.wait(start + seconds - now):
                    return
                turns = round(picture.rotation / 90)
                rgb = np.ascontiguousarray(np.rot90(picture.rgb, turns))
                yield Decoded(rgb, seconds, 1 / aspect if turns % 2 else aspect, interlaced and not turns % 2)
                if packet := next(packets, None):
                    keep(packet)
            if start is None:
                raise RestoreError("No frame could be decoded. Check that it plays.")
            for packet in packets:
                keep(packet)
            self.damage = "; ".join(video.damage)

    def _is_interlaced(self, index: int) -> bool:
        """By its first frame, since PyAV 17 does not give a track's field order."""
        with suppress(av.FFmpegError), open_input(str(self._path.absolute())) as container:
            stream = container.streams[index]
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            return next((frame.interlaced_frame for frame in container.decode(stream)), False)
        return False

    def _packets(self, index: int) -> Generator[Packet, None, None]:
        """Read apart from the pictures, whose reader mends their times and reports any damage."""
        with suppress(av.FFmpegError), open_input(str(self._path.absolute())) as container:
            stream = container.streams[index]
            track, codec = copy_of_track(stream), stream.codec_context.name
            for each in container.demux(stream):
                if each.size:
                    yield Packet(bytes(each), codec, seconds_of(each), each.is_keyframe, track=track)
