"""Restoring one video file."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import Colours
from uw_restore_core.planes import Pixels
from uw_restore_core.restorer import Restorer
from uw_restore_core.shrinking import shrunk
from uw_restore_core.split_view import split_view
from uw_restore_tools.batches.job import Job, Log
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.videos.delivery import Encoding, Span
from uw_restore_tools.videos.reader import Picture, VideoReader, open_video
from uw_restore_tools.videos.trimming import trimmed
from uw_restore_tools.videos.writer import create_video


@dataclass(frozen=True)
class VideoTask:
    lock: Lock | None
    compare: bool
    colours: Colours
    span: Span
    encoding: Encoding

    def __call__(self, job: Job, restorer: Restorer, log: Log) -> None:
        origin = Origin.of(job.source, job.settings)
        with (
            closing(restorer.stream()) as stream,
            open_video(job.source, colours=self.colours, span=self.span) as source,
            create_video(
                job.target, source.rate, source.time_base, source, origin, job.only_over, self.encoding
            ) as writer,
        ):
            _note_limits(source, log)
            stream.lock = self.lock
            stream.group.max_height = max_height = restorer.max_height // 2 * 2  # An odd one would grow again.
            with read_ahead(trimmed(source, planes=True)) as items, write_behind(writer.write) as write:
                for item in items:
                    if isinstance(item, Picture):
                        restored: Pixels = stream(item.pixels, float(item.pts * source.time_base))  # type: ignore[type-var]
                        log.left_alone += stream.untouched
                        turns = round(item.rotation / 90)
                        if log.wants_picture:
                            log.show(np.rot90(item.rgb, turns), np.rot90(restored[:, :], turns))
                        if self.compare:
                            restored = split_view(shrunk(item.pixels, max_height), restored, turns)
                        item = replace(item, pixels=restored)
                        log.advance(source.fraction_read)
                    write(item)
            origin.salvaged = log.salvaged = bool(source.damage)
            origin.left_alone = log.left_alone
        for note in source.notes + writer.notes():
            log.note(f"{note}.")
        if source.damage:
            log.note(f"salvaged {writer.pictures} frames; {'; '.join(source.damage)}.")


def _note_limits(source: VideoReader, log: Log) -> None:
    kept = {source.stream.index, *(track.index for track in source.sound)}
    others = [track.type for track in source.container.streams if track.index not in kept]
    if "data" in others and "mov" in source.container.format.name and source.container.chapters():
        others.remove("data")  # It holds the chapters, which are copied.
    if others:
        log.note(f"{len(others)} further tracks ({', '.join(others)}) are not copied; keep the original.")
    if curve := source.hdr_curve:
        log.note(f"this is HDR ({curve}) and stays so in 8 bits, but the models know SDR; convert it first.")
