"""The tags and chapters that a result takes from its source, made true of the span that it holds."""

from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from uw_restore_core.media.ffmpeg import open_input, tags_of
from uw_restore_tools.videos.reader import VideoReader, extras_of

# Tags that describe the source file itself.
_FILE_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}
_TIMES = ("creation_time", "com.apple.quicktime.creationdate")
_TIME_FORMATS = ("%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%dT%H:%M:%S%z")


def tags_for(source: VideoReader) -> dict[str, str]:
    tags = _own_tags(source)
    if not source.span.start:
        return tags
    later = {key: _later(text, source.span.start) if key.lower() in _TIMES else text for key, text in tags.items()}
    return {key: text for key, text in later.items() if text and key.lower() != "timecode"}


def chapters_for(source: VideoReader) -> list[dict[str, Any]]:
    chapters, span = [], source.span
    for chapter in source.container.chapters():
        if tick := chapter["time_base"]:
            start, end = (float(chapter[edge] * tick) - source.start for edge in ("start", "end"))
            if start < span.end and (end > span.start or not span.start):
                start, end = (round(max(min(edge, span.end) - span.start, 0) / tick) for edge in (start, end))
                chapters.append(chapter | {"start": start, "end": end})
    return chapters


def left_out(source: VideoReader, written: Path) -> list[str]:
    """Found by reading the result back, since a muxer drops what it has no place for without a word."""
    with open_input(str(written.absolute())) as result:
        kept = {key.lower() for key in result.metadata}
        tags = [key for key in _own_tags(source) if key.lower() not in kept]
        lost = [f"tags {', '.join(tags)}"] if tags else []
        if len(result.chapters()) < len(chapters_for(source)):
            lost.append("chapters")
        if source.extras:
            lost += sorted(source.extras - extras_of(next(result.decode(video=0))))
    return lost


def _own_tags(source: VideoReader) -> dict[str, str]:
    return {key: value for key, value in tags_of(source.container).items() if value and key.lower() not in _FILE_TAGS}


def _later(time: str, seconds: float) -> str:
    """Empty if it cannot be read: no time is better than a wrong one."""
    for form in _TIME_FORMATS:
        with suppress(ValueError, OverflowError):
            return (datetime.strptime(time, form) + timedelta(seconds=seconds)).strftime(form)
    return ""
