"""Restoring one photo of a batch."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.lock import Lock
from uw_restore_core.media.sample_depth import bits_needed, describe_assumption, to_8_bits
from uw_restore_core.restorer import Restorer
from uw_restore_core.shrinking import shrunk
from uw_restore_tools.batches.job import Job, Log
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.files.kinds import is_photo
from uw_restore_tools.locks.turning import lock_for
from uw_restore_tools.photos.photo import Photo
from uw_restore_tools.photos.reader import read_photo
from uw_restore_tools.photos.resizing import with_pixels
from uw_restore_tools.photos.writer import stray_sidecars, write_photo

_DEPTH_SAMPLES = 24

Depths = Counter[tuple[int, ...]]  # the greatest for each size


@dataclass(frozen=True)
class PhotoJob(Job):
    neighbours: tuple[Path, ...] = field(default=(), compare=False)  # some photos of its folder and kind


def with_neighbours(jobs: Sequence[Job]) -> list[Job]:
    """Chosen from the whole survey, so that a photo comes out the same whichever worker, or rerun, takes it."""
    kinds = {job: (job.source.parent, job.source.suffix) for job in jobs if is_photo(job.source)}
    alike = defaultdict(list)
    for job, kind in kinds.items():
        alike[kind].append(job.source)
    samples = {kind: tuple(paths[:: -(-len(paths) // _DEPTH_SAMPLES)]) for kind, paths in alike.items()}
    return [
        PhotoJob(job.source, job.target, job.size, neighbours=samples[kinds[job]]) if job in kinds else job
        for job in jobs
    ]


@dataclass(frozen=True)
class PhotoTask:
    """A job without settings gets no record of its origin."""

    lock: Lock | None = None
    compare: bool = False
    _depths: dict[tuple[Path, ...], Depths] = field(default_factory=dict)

    def __call__(self, job: Job, restorer: Restorer, log: Log) -> None:
        origin = Origin.of(job.source, job.settings)
        photo = read_photo(job.source, partial(self._depth, job))
        with closing(restorer.stream(smoothing=0)) as stream:
            stream.lock = self.lock and lock_for(photo, self.lock)
            restored = with_pixels(photo, stream(photo.scene()))
            origin.left_alone = log.left_alone = int(stream.untouched)
        log.advance(1.0)
        if log.wants_picture:
            log.show(_small_and_upright(photo), _small_and_upright(restored))
        if self.compare:
            restored = _side_by_side(replace(photo, rgb=shrunk(photo.rgb, restorer.max_height)[:]), restored)
        del photo  # It can take hundreds of megabytes.
        lost = write_photo(restored, job.target, origin.text() if job.settings else "", job.only_over)
        if restored.assumed_bits:
            log.note(describe_assumption(restored.assumed_bits))
        if lost:
            log.note(f"{job.target.suffix} does not hold its {' or '.join(lost)}; keep the original.")
        if restored.left_out:
            log.note(f"the result lacks its {' and its '.join(restored.left_out)}; keep the original.")
        for stray in stray_sidecars(restored, job.target):
            log.note(f"a GIS will apply {stray.name} to the result, though it is not the source's; delete it if stale.")

    def _depth(self, job: Job, samples: Array) -> int:
        """One for the 16-bit photos of a folder and size, so that a dark one is not taken for a shallower one."""
        neighbours = job.neighbours if isinstance(job, PhotoJob) else ()
        if (bits := bits_needed(samples)) == 16 or len(neighbours) < 2:
            return bits
        if neighbours not in self._depths:
            self._depths[neighbours] = _deepest(neighbours)
        return max(bits, self._depths[neighbours][samples.shape])


def _deepest(paths: Sequence[Path]) -> Depths:
    deepest: Depths = Counter()
    for path in paths:
        with suppress(RestoreError):
            if (photo := read_photo(path, lambda _: 16)).has_16_bit_words:
                deepest[photo.rgb.shape] = max(deepest[photo.rgb.shape], bits_needed(photo.scene()))
    return deepest


def _small_and_upright(photo: Photo) -> Array:
    step = max(max(photo.rgb.shape) // 512, 1)
    return replace(photo, rgb=photo.rgb[::step, ::step]).upright()


def _side_by_side(before: Photo, after: Photo) -> Photo:
    both = to_8_bits(np.hstack([before.upright(), after.upright()]))
    return Photo(both, grey=before.grey, assumed_bits=before.assumed_bits)
