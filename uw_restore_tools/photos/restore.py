"""Restoring many photos, where one bad file must not stop the rest."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.sample_depth import bits_needed, describe_assumption, to_8_bits
from uw_restore_tools.batches.origin import Origin, Settings
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.batches.run import Batch, Job, say
from uw_restore_tools.photos.photo import Photo
from uw_restore_tools.photos.reader import read_photo
from uw_restore_tools.photos.writer import write_photo

_DEPTH_SAMPLES = 24
_MOST_REPEATS = 3


def restore_photos(
    jobs: Sequence[Job],
    restore: Callable[[Array], Array],
    batch: Batch,
    compare: bool,
    settings: Settings | None = None,
    survey: Sequence[Path] = (),
) -> None:
    """With ``settings``, each result records its origin. ``survey`` is all the photos, also those already done."""
    depths = _Depths(survey or [job.source for job in jobs])
    said: Counter[str] = Counter()

    def note(job: Job, text: str) -> None:
        said[text] += 1
        if said[text] <= _MOST_REPEATS:
            batch.note(job, text)

    def read() -> Iterator[tuple[Job, Photo, str]]:
        for job in jobs:
            with batch.attempt(job):
                origin = "" if settings is None else Origin.of(job.source, settings).text()
                yield job, read_photo(job.source, partial(depths.of, job.source)), origin

    def write(item: tuple[Job, Photo, str]) -> None:
        job, photo, origin = item
        with batch.attempt(job):
            lost = write_photo(photo, job.target, origin, job.only_over)
            if photo.assumed_bits:
                note(job, describe_assumption(photo.assumed_bits))
            if lost:
                note(job, f"{job.target.suffix} does not hold its {' or '.join(lost)}; keep the original.")
            if photo.left_out:
                note(job, f"the result lacks its {' and its '.join(photo.left_out)}; keep the original.")
            batch.advance(job, 1.0)
            batch.finish(job)

    # One at a time on each side, as a photo can take hundreds of megabytes.
    with read_ahead(read(), depth=1) as photos, write_behind(write, depth=1) as save:
        for job, photo, origin in photos:
            try:
                restored = replace(photo, rgb=restore(photo.rgb))
            except RestoreError as error:  # A mask of another shape, for one.
                batch.fail(job, str(error))
                continue
            save((job, _side_by_side(photo, restored) if compare else restored, origin))
    for text, count in said.items():
        if count > _MOST_REPEATS:
            say(f"{count - _MOST_REPEATS} more photos: {text}", stderr=True)


class _Depths:
    """One depth for the 16-bit photos of a folder and size, so that a dark one is not taken for a shallower one."""

    def __init__(self, survey: Sequence[Path]) -> None:
        self._survey = survey
        self._sampled: dict[tuple[Path, str], Counter[tuple[int, ...]]] = {}

    def of(self, path: Path, samples: Array) -> int:
        if (bits := bits_needed(samples)) == 16:
            return bits
        if (kind := (path.parent, path.suffix)) not in self._sampled:
            self._sampled[kind] = self._sample([each for each in self._survey if (each.parent, each.suffix) == kind])
        return max(bits, self._sampled[kind][samples.shape])

    @staticmethod
    def _sample(paths: list[Path]) -> Counter[tuple[int, ...]]:
        """The greatest depth for each size."""
        deepest: Counter[tuple[int, ...]] = Counter()
        for path in paths[:: -(-len(paths) // _DEPTH_SAMPLES)] if len(paths) > 1 else []:
            with suppress(RestoreError):
                if (photo := read_photo(path, lambda _: 16)).has_16_bit_words:
                    deepest[photo.rgb.shape] = max(deepest[photo.rgb.shape], bits_needed(photo.rgb))
        return deepest


def _side_by_side(before: Photo, after: Photo) -> Photo:
    profile = {key: value for key, value in before.metadata.items() if key == "icc_profile"}
    both = to_8_bits(np.hstack([before.upright(), after.upright()]))
    return Photo(both, grey=before.grey, metadata=profile, assumed_bits=before.assumed_bits)
