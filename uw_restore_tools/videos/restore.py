"""Restoring one video file."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from uw_restore_core.frames import Array, split_view
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.batches.origin import Origin, Settings
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.batches.run import Batch, Job
from uw_restore_tools.videos.reader import Picture, VideoReader, open_video
from uw_restore_tools.videos.writer import create_video

_HDR_CURVES = {16: "PQ", 18: "HLG"}


def restore_video(
    job: Job,
    restore: Callable[[Array, float], Array],
    batch: Batch,
    compare: bool,
    settings: Settings,
    colours: Colours,
) -> None:
    """``restore`` takes a frame and its time in seconds."""
    origin = Origin.of(job.source, settings)
    with (
        open_video(job.source, colours=colours) as source,
        create_video(job.target, source.rate, source.time_base, source, origin, job.only_over) as writer,
    ):
        _note_limits(job, source, batch)
        time_base = float(source.time_base)
        with read_ahead(source.read()) as items, write_behind(writer.write) as write:
            for item in items:
                if isinstance(item, Picture):
                    restored = restore(item.rgb, item.pts * time_base)
                    if compare:
                        restored = _split_as_shown(item, restored)
                    item = replace(item, rgb=restored)
                    batch.advance(job, source.fraction_read)
                write(item)
        origin.salvaged = bool(source.damage)
    for note in source.notes + writer.notes():
        batch.note(job, f"{note}.")
    if source.damage:
        batch.note(job, f"salvaged {writer.pictures} frames; {'; '.join(source.damage)}.")
    batch.finish(job, salvaged=origin.salvaged)


def _split_as_shown(original: Picture, restored: Array) -> Array:
    """The original is on the left once a player has turned the frame."""
    turns = round(original.rotation / 90)
    shown = split_view(np.rot90(original.rgb, turns), np.rot90(restored, turns))
    return np.ascontiguousarray(np.rot90(shown, -turns))


def _note_limits(job: Job, source: VideoReader, batch: Batch) -> None:
    kept = {source.stream.index, *(track.index for track in source.sound)}
    others = [track.type for track in source.container.streams if track.index not in kept]
    if "data" in others and "mov" in source.container.format.name and source.container.chapters():
        others.remove("data")  # It holds the chapters, which are copied.
    if others:
        batch.note(job, f"{len(others)} further tracks ({', '.join(others)}) are not copied; keep the original.")
    if curve := _HDR_CURVES.get(source.stream.codec_context.color_trc):
        batch.note(job, f"this is HDR ({curve}) and stays so in 8 bits, but the models know SDR; convert it first.")
