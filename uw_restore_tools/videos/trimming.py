"""A span of a video, on a clock that starts at its first frame."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from uw_restore_core.errors import RestoreError
from uw_restore_tools.videos.delivery import WHOLE
from uw_restore_tools.videos.reader import Picture, Sound, VideoReader

_ROUNDING = 6e-4  # seconds; Matroska's clock has whole milliseconds


def trimmed(source: VideoReader, planes: bool = False) -> Iterator[Picture | Sound]:
    """The frames that begin within ``source.span``, and the sound from the first of them, moved by the same time."""
    if source.span == WHOLE:
        yield from source.read(planes)
        return
    first: int | None = None
    held: deque[Sound] = deque()  # A muxer may have put sound well ahead of its frames.
    seconds = 0.0
    for item in source.read(planes):
        start, end = (edge - source.skipped - _ROUNDING for edge in (source.span.start, source.span.end))
        if isinstance(item, Sound):
            if start <= item.packet.pts * item.packet.time_base < end:
                held.append(item)
        elif start <= (seconds := float(item.pts * source.time_base)) < end:
            if first is None:
                first = item.pts if source.span.start else 0
            yield replace(item, pts=item.pts - first)
        while held and first is not None:
            packet = (sound := held.popleft()).packet
            packet.pts = packet.dts = packet.pts - round(Fraction(first * source.time_base, packet.time_base))
            if packet.pts >= 0:
                yield sound
    if first is None:
        raise RestoreError(
            f"It has no frame from --start to --end: the last that was read is at {seconds + source.skipped:.2f} s. "
            "Choose a span within it."
        )
