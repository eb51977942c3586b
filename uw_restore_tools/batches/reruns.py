"""What becomes of outputs that exist: each is skipped, made again or refused, by what it says it was made from."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from uw_restore_core.atomic import snapshot
from uw_restore_core.backends.cleaner_file import cleaner_path
from uw_restore_core.backends.model import model_path
from uw_restore_core.errors import RestoreError
from uw_restore_core.lock import Lock
from uw_restore_core.look import Look
from uw_restore_core.media.quirks import Colours
from uw_restore_core.rendering.renderer import REVISION
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.origin import Origin, Settings, digest_of, file_digest, opening_digest, read_origin
from uw_restore_tools.batches.other_recordings import refuse_other_recording
from uw_restore_tools.batches.planning import check_plan
from uw_restore_tools.batches.run import Job, say
from uw_restore_tools.batches.wholeness import is_whole

_REMEDY = "Name a new output, or pass --overwrite to replace it."


class Outputs:
    """Refuses a plan that would cost a recording, before a model is loaded or anything is written.

    Attributes:
        kept: The jobs whose outputs stay, with each output's record if it has one.
    """

    def __init__(self, jobs: Sequence[Job], overwrite: bool, skip_existing: bool) -> None:
        check_plan(jobs)
        self._replaceable = {job: None if overwrite else snapshot(job.target) for job in jobs}
        self.kept: dict[Job, Origin | None] = {}
        sources = {}
        for job in jobs:
            with suppress(OSError):  # An input that cannot be read fails in its turn.
                if snapshot(job.target):
                    sources[job] = Origin.of(job.source, {})
        made_from = {digest: job.source for job, source in sources.items() for digest in source.earlier_ancestors}
        for job, source in sources.items():
            earlier = read_origin(job.target)
            if made_from:
                _refuse_an_original(job.target, earlier, made_from)
            if earlier is None or earlier.digest != source.digest:
                refuse_other_recording(job)
            if not overwrite and not skip_existing:
                raise RestoreError(
                    f"{job.target} exists already. The last argument is the output: name a new one, "
                    "or pass --overwrite to replace it."
                )
            if not overwrite and _is_done(job, source, earlier):
                self.kept[job] = earlier

    def still_to_do(self, settings_of: Callable[[Job], Settings]) -> list[Job]:
        """Refuses to add results to others that were made with different settings.

        Without ``overwrite``, each job may replace only what was judged here, and nothing that appears later.
        """
        for job, earlier in self.kept.items():
            if earlier and (changed := _differences(earlier.settings, settings_of(job))):
                raise RestoreError(f"{job.target} was made with another {' and '.join(changed)}. {_REMEDY}")
        if unknown := sum(earlier is None for earlier in self.kept.values()):
            say(f"{unknown} outputs do not say what they were made from, and are taken to be done.", stderr=True)
        revisions = [earlier.settings.get("renderer", 1) for earlier in self.kept.values() if earlier]
        if older := sum(revision != REVISION for revision in revisions):
            say(
                f"{older} outputs are kept as another version of uw_restore made them, so their light may differ "
                "from the rest. Pass --overwrite to make them again.",
                stderr=True,
            )
        return [replace(job, only_over=found) for job, found in self._replaceable.items() if job not in self.kept]


def picture_settings(
    restorer: Restorer, mask: Path | None, lock: Lock | None = None, still: bool = False
) -> dict[str, object]:
    """All that shapes a result's picture. Files count by their contents, wherever they are."""
    settings = restorer.look.in_effect(locked=lock is not None, still=still)
    settings["cleaner"] = file_digest(cleaner_path(restorer.cleaner_name)) if restorer.look.cleans else Look.cleaner
    settings |= {"mask": file_digest(mask.expanduser()) if mask else None, "renderer": REVISION}
    if lock is None:
        name = Origin.short_name(Path(restorer.model_name))
        return {"model": file_digest(model_path(restorer.model_name)), "model_name": name, **settings}
    numbers = b"".join(part.tobytes() for part in (lock.matrix, lock.flat_field) if part is not None)
    return {"lock": digest_of(numbers), **settings}


def colour_settings(colours: Colours) -> dict[str, object]:
    """Only overrides are recorded, so that a record from before there were any still matches."""
    return {f"colour_{name}": value for name, value in asdict(colours).items() if value != "auto"}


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
    has_grown = source.size >= earlier.size and (
        source.first_file_digest == earlier.first_file_digest
        or (earlier.salvaged and opening_digest(job.source, earlier.size) == earlier.opening)
    )
    if not has_grown:
        raise RestoreError(
            f"{job.target} was made from another {earlier.name} than {job.source}, or from an earlier state of it. "
            f"{_REMEDY}"
        )
    return False


def _differences(then: Settings, now: Settings) -> list[str]:
    """A setting that a record lacks did not exist when it was made, and so had its default."""
    then, now = ({**asdict(Look()), **settings, "renderer": None, "model_name": None} for settings in (then, now))
    changed = [key for key in {**then, **now} if then.get(key) != now.get(key)]
    return [f"--{key.replace('_', '-')}" for key in (["lock"] if "lock" in changed else changed)]
