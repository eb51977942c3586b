"""What becomes of outputs that exist: each is skipped, made again or refused, by what it says it was made from."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from uw_restore_core.atomic import snapshot
from uw_restore_core.errors import RestoreError
from uw_restore_core.rendering.renderer import REVISION
from uw_restore_tools.batches.job import Job
from uw_restore_tools.batches.origin import Origin, Settings, file_digest, opening_digest, read_origin
from uw_restore_tools.batches.other_recordings import refuse_other_recording
from uw_restore_tools.batches.other_settings import refuse_other_settings
from uw_restore_tools.batches.planning import check_plan
from uw_restore_tools.batches.wholeness import is_whole
from uw_restore_tools.console import say

_REMEDY = "Name a new output, or pass --overwrite to replace it."


class Outputs:
    """Refuses a plan that would cost a recording, before a model is loaded or anything is written.

    Args:
        skip_existing: Whether outputs that exist are judged, as in a folder of results, rather than refused.
        other_names: Where an earlier command line may have put a job's result. It then keeps that name.

    Attributes:
        jobs: All of them, with their final targets.
        kept: The jobs whose outputs stay, with each output's record if it has one.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        overwrite: bool,
        skip_existing: bool,
        other_names: Callable[[Job], Iterable[Path]] | None = None,
    ) -> None:
        once = _each_input_once(jobs)
        self.jobs = _under_earlier_names(once, other_names) if other_names else once
        self.overwrite, self._skip_existing = overwrite, skip_existing
        check_plan(self.jobs)
        self._judge()

    def settled(self, settings_of: Callable[[Job], Settings]) -> list[Job]:
        """Every job, ready for a worker or marked as done. Refuses to mix results of different settings.

        Without ``overwrite``, each job may replace only what was judged here, and nothing that appears later.
        """
        if any(snapshot(job.target) != found for job, found in self._found.items()):  # Another run has just ended.
            self._judge()
        for job, earlier in self.kept.items():
            if earlier:
                refuse_other_settings(job.target, earlier, settings_of(job))
        if unknown := sum(earlier is None for earlier in self.kept.values()):
            say(f"{unknown} outputs do not say what they were made from, and are taken to be done.", stderr=True)
        revisions = [earlier.settings.get("renderer", 1) for earlier in self.kept.values() if earlier]
        if older := sum(revision != REVISION for revision in revisions):
            say(
                f"{older} outputs are kept as another version of uw_restore made them, so their light may differ "
                "from the rest. Finish with that version, or pass --overwrite to make them again.",
                stderr=True,
            )
        return [
            replace(
                job,
                only_over=None if self.overwrite else found,
                settings=settings_of(job),
                found=found,
                is_done=job in self.kept and job.has_all_parts(),
            )
            for job, found in self._found.items()
        ]

    def _judge(self) -> None:
        self._found = {job: snapshot(job.target) for job in self.jobs}
        self.kept: dict[Job, Origin | None] = {}
        sources = {}
        for job, found in self._found.items():
            with suppress(OSError):  # An input that cannot be read fails in its turn.
                if found:
                    sources[job] = Origin.of(job.source, {})
        made_from = {digest: job.source for job, source in sources.items() for digest in source.earlier_ancestors}
        for job, source in sources.items():
            earlier = read_origin(job.target)
            if made_from:
                _refuse_an_original(job.target, earlier, made_from)
            # A video that was cut at its start has a later time than its source.
            if earlier is None or (earlier.digest != source.digest and "start" not in earlier.settings):
                refuse_other_recording(job)
            if not self.overwrite and not self._skip_existing:
                raise RestoreError(
                    f"{job.target} exists already. The last argument is the output: name a new one, "
                    "or pass --overwrite to replace it."
                )
            if not self.overwrite and _is_done(job, source, earlier):
                self.kept[job] = earlier


def may_replace(path: Path, digest_when_written: str | None, overwrite: bool) -> bool:
    """For one part of a result. A file that was edited since, or may have been, is the user's."""
    return overwrite or not path.exists() or file_digest(path) == digest_when_written


def _refuse_an_original(target: Path, earlier: Origin | None, made_from: dict[str, Path]) -> None:
    whole, first_file, place = Origin.of(target, {}).ancestors[:3]
    # An original that was edited or added to since is still known by its place.
    for digest in (whole, first_file) if earlier else (whole, first_file, place):
        if digest in made_from:
            raise RestoreError(
                f"{made_from[digest]} was made from {target}, which is therefore never replaced. "
                "Inputs come first, and the output last."
            )


def _is_done(job: Job, source: Origin, earlier: Origin | None) -> bool:
    if earlier is None:
        if job.target.is_file() and not job.target.stat().st_size:
            return False
        if not is_whole(job.target, has_record=False):  # It may be someone's damaged original.
            raise RestoreError(
                f"{job.target} is cut off or damaged, and does not say what it was made from. "
                "Delete it and run again, or pass --overwrite to replace every output."
            )
        return True
    if earlier.digest == source.digest:
        return not earlier.salvaged and is_whole(job.target, has_record=True)
    if not _has_grown(job, source, earlier):
        raise RestoreError(
            f"{job.target} was made from another {earlier.name} than {job.source}, or from an earlier state of it. "
            f"{_REMEDY}"
        )
    return False


def _has_grown(job: Job, source: Origin, earlier: Origin) -> bool:
    return source.size >= earlier.size and (
        source.first_file_digest == earlier.first_file_digest
        or (earlier.salvaged and opening_digest(job.source, earlier.size) == earlier.opening)
    )


def _is_result_of(job: Job, source: Origin, earlier: Origin) -> bool:
    is_same_file = earlier.name == source.name or earlier.place == source.place
    return earlier.digest == source.digest or (is_same_file and _has_grown(job, source, earlier))


def _each_input_once(jobs: Sequence[Job]) -> list[Job]:
    """One that is named beside its own folder comes twice."""
    real_folder = functools.cache(os.path.realpath)
    first: dict[tuple[str, str], Job] = {}
    for job in jobs:
        first.setdefault((real_folder(job.source.parent), job.source.name), job)
    return list(first.values())


def _under_earlier_names(jobs: Sequence[Job], other_names: Callable[[Job], Iterable[Path]]) -> list[Job]:
    """Naming one more folder changes the names of the others' results, which must not then be made twice."""
    taken = {job.target for job in jobs}
    origin_of = functools.cache(read_origin)

    def earlier_name(job: Job) -> Path:
        names = [name for name in other_names(job) if name not in taken and os.path.exists(name)]
        source = Origin.of(job.source, {}) if names else None
        for name in [job.target, *names]:
            if source and (earlier := origin_of(name)) and _is_result_of(job, source, earlier):
                taken.add(name)
                return name
        return job.target

    renamed = []
    for job in jobs:
        with suppress(OSError):  # An input that cannot be read fails in its turn.
            job = replace(job, target=earlier_name(job))
        renamed.append(job)
    if moved := [(new.target, job.target) for new, job in zip(renamed, jobs, strict=True) if new != job]:
        say(f"{len(moved)} results keep their earlier names, such as {moved[0][0]} for {moved[0][1]}.", stderr=True)
    return renamed
