"""Which input goes to which output, settled before anything is written so that no input can be harmed."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_tools.batches.job import Job
from uw_restore_tools.batches.origin import Origin, origin_of_recording
from uw_restore_tools.console import say
from uw_restore_tools.files.kinds import (
    BAG,
    PHOTO,
    PHOTO_FORMATS,
    VIDEO,
    VIDEO_OUTPUTS,
    is_photo,
    is_video,
    kind_by_ending,
    kind_of,
)
from uw_restore_tools.files.recordings import files_under, name_of, recording_files, require_existing, size_of
from uw_restore_tools.photos.formats import format_of_photo

_FILE_SUFFIX = re.compile(r"\.[0-9]?[a-z]\w*", re.IGNORECASE)  # Not the end of a folder such as dive_2024.06.01.
_CAMERAS_PREVIEWS = (".thm", ".lrv", ".lrf")  # small copies of the video beside them
_ORDINARY_ENDINGS = {"JPEG": ".jpg", "MPO": ".jpg", "HEIF": ".jpg", "AVIF": ".jpg", "TIFF": ".tif", "": ".jpg"}
_STILLS = "For single frames, use `uw-restore stills IN FOLDER --every SECONDS`."
_NAME_RESULTS = "To restore those again, pass them on their own."


def plan_media(inputs: Sequence[Path], output: Path) -> tuple[list[Job], bool]:
    """The jobs of ``enhance``, and whether ``output`` is a folder of results rather than the result."""
    for path in inputs:
        require_existing(path)
        if path.is_dir() and path.resolve() == output.resolve():
            raise RestoreError(f"{output} is also an input, and inputs are never changed. Name another output folder.")
        if path.is_file() and (kind := kind_of(path)) not in (PHOTO, VIDEO):
            remedy = "Use `uw-restore bag`" if kind == BAG else "Pass JPEG, PNG, TIFF, HEIC, or a video that plays"
            raise RestoreError(f"{path} is neither a photo nor a video. {remedy}.")

    if len(inputs) == 1 and inputs[0].is_file() and _FILE_SUFFIX.fullmatch(output.suffix) and not output.is_dir():
        allowed = PHOTO_FORMATS if is_photo(inputs[0]) else VIDEO_OUTPUTS
        if output.suffix.lower() not in allowed:
            stills = f" {_STILLS}" if kind_by_ending(output) == PHOTO else ""
            raise RestoreError(
                f"{inputs[0]} cannot be saved as {output}. End the name in {', '.join(allowed)}.{stills}"
            )
        return [Job(inputs[0], output, size_of(inputs[0]))], False

    if not output.is_dir() and (output.exists() or kind_by_ending(output) in (PHOTO, VIDEO)):
        raise RestoreError(f"{output} names a file, but there is more than one to write. End with an output folder.")
    pairs = [pair for path in inputs for pair in _media_in(path, output, own_folder=len(inputs) > 1)]
    if not pairs:
        raise RestoreError(
            f"There is no photo or video in {', '.join(map(str, inputs))}. For bags, use `uw-restore bag`."
        )
    # IMG_1.HEIC beside IMG_1.JPG becomes IMG_1.HEIC.jpg, also on a disk that ignores case.
    wanted = Counter(str(_converted(*pair)).lower() for pair in pairs)
    jobs = [
        Job(source, _converted(source, target, wanted[str(_converted(source, target)).lower()] > 1), size_of(source))
        for source, target in pairs
    ]
    return _without_results_of_each_other(jobs), True


def other_media_names(job: Job, output: Path) -> Iterator[Path]:
    """Where a command line that named other folders, or other files beside this one, would have put its result."""
    parts = Path(os.path.abspath(job.source)).parts
    names = {_converted(job.source, Path(parts[-1]), keep_ending) for keep_ending in (False, True)}
    return (output.joinpath(*parts[start:-1], name) for start in range(1, len(parts)) for name in sorted(names))


def plan_bags(inputs: Sequence[Path], output: Path) -> list[Job]:
    """The jobs of ``bag``: one input becomes ``output``, and several go into it under their own names."""
    for path in inputs:
        require_existing(path)
    promised = None if output.is_dir() else kind_by_ending(output)
    if promised == PHOTO:
        raise RestoreError(f"A bag cannot be saved as {output}. {_STILLS}")
    if len(inputs) > 1 and (output.is_file() or promised == VIDEO or (output / "metadata.yaml").exists()):
        raise RestoreError(f"{output} cannot hold {len(inputs)} bags. End with a folder for the results.")
    jobs = []
    for path in inputs:
        name = re.sub(r"\.(zstd|active)$", "", name_of(path))
        jobs.append(Job(path, output / name if len(inputs) > 1 else output, size_of(path)))
    return _without_results_of_each_other(jobs)


def recordings_under(
    folder: Path, kinds: Collection[str] = (PHOTO, VIDEO, BAG), leave_out: Path | None = None
) -> list[Path]:
    """The files of these kinds, without our own results unless there is nothing else. It says what it passes over."""
    files = files_under(folder, leave_out)
    found = [file for file in files if file.suffix.lower() not in _CAMERAS_PREVIEWS and kind_of(file) in kinds]
    if others := set(files).difference(found):
        endings = ", ".join(sorted({file.suffix.lower() or file.name for file in others})[:8])
        wanted = " or ".join(f"{kind}s" for kind in kinds)
        say(f"{folder}: ignoring {len(others)} files that are not {wanted} to restore ({endings}).", stderr=True)
    originals = [file for file in found if not _origin_of(file)]
    if 0 < len(originals) < len(found):
        say(f"{folder}: ignoring {len(found) - len(originals)} results of uw_restore. {_NAME_RESULTS}", stderr=True)
    return originals or found


def check_plan(jobs: Sequence[Job]) -> None:
    """Refuse a plan that would write over an input, or write one output twice."""
    sources = {path.resolve() for job in jobs for path in (job.source, *recording_files(job.source))}
    holding_sources = {parent for source in sources for parent in source.parents}
    claimed: dict[Path, Job] = {}
    for job in jobs:
        target = job.target.resolve()
        if target in sources or target in holding_sources or not sources.isdisjoint(target.parents):
            raise RestoreError(f"Writing {job.target} would change an input, which is never done. Name another output.")
        if claimed.setdefault(target, job) is not job:
            raise RestoreError(
                f"{claimed[target].source} and {job.source} would both become {job.target}. "
                "Give each its own output folder."
            )


def _origin_of(path: Path) -> Origin | None:
    with suppress(OSError):  # An input that cannot be read fails in its turn.
        return origin_of_recording(path)
    return None


def _without_results_of_each_other(jobs: list[Job]) -> list[Job]:
    """A shell's ``*`` takes in the results of an earlier run too."""
    origins = {job: _origin_of(job.source) for job in jobs} if len(jobs) > 1 else {}
    originals = {(Origin.short_name(job.source), job.size) for job, origin in origins.items() if not origin}
    results = {job for job, origin in origins.items() if origin and (origin.name, origin.size) in originals}
    if results:
        say(
            f"Ignoring {len(results)} results of uw_restore whose originals are inputs too. {_NAME_RESULTS}",
            stderr=True,
        )
    return [job for job in jobs if job not in results]


def _media_in(path: Path, output: Path, own_folder: bool) -> list[tuple[Path, Path]]:
    if not path.is_dir():
        return [(path, output / path.name)]
    root = output / name_of(path) if own_folder else output
    return [(file, root / file.relative_to(path)) for file in recordings_under(path, (PHOTO, VIDEO), output)]


def _converted(source: Path, target: Path, keep_ending: bool = False) -> Path:
    """Within a folder, kinds that few programs open become ordinary ones, and so do names that mislead."""
    ending = target.suffix.lower()
    if is_video(source):
        new = "" if ending in VIDEO_OUTPUTS else ".mp4"
    elif PHOTO_FORMATS.get(ending, "HEIF") == "HEIF":
        new = _ORDINARY_ENDINGS.get(format_of_photo(source), ".png")
    else:
        new = ""
    if not new:
        return target
    is_part_of_name = keep_ending or not (_FILE_SUFFIX.fullmatch(ending) or kind_by_ending(target))  # as in dive.001
    return target.with_name(target.name + new) if is_part_of_name else target.with_suffix(new)
