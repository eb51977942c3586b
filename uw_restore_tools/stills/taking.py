"""Which recordings to take stills from, and taking those of one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.group import Group
from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.batches.job import Job, Log
from uw_restore_tools.batches.origin import Origin, digest_of
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.files.kinds import BAG, VIDEO, kind_by_ending
from uw_restore_tools.files.recordings import name_of, require_existing, size_of
from uw_restore_tools.footage import Instant, open_footage, recordings_in
from uw_restore_tools.photos.photo import Photo
from uw_restore_tools.photos.reader import read_photo
from uw_restore_tools.photos.writer import write_photo
from uw_restore_tools.stills.choosing import Chooser, Still
from uw_restore_tools.stills.exif import exif_of
from uw_restore_tools.stills.folder import RAW, RECORD_ENDING, RESTORED, StillsFolder
from uw_restore_tools.stills.naming import Row, plain, row_of, still_name, table_of


@dataclass(frozen=True, kw_only=True)
class StillsJob(Job):
    """Its target is the recording's record in the output folder."""

    label: str
    """The source as the table names it: from the input down, since tables get published."""

    def has_all_parts(self) -> bool:
        return StillsFolder(self.target, overwrite=False).is_whole()

    def pictures(self) -> tuple[Array, Array] | None:
        folder = StillsFolder(self.target, overwrite=False)
        if (name := folder.middle_still()) is None:
            return None
        return read_photo(folder.path(RAW, name)).rgb, read_photo(folder.path(RESTORED, name)).rgb


def plan_stills(inputs: Sequence[Path], output: Path) -> list[StillsJob]:
    if output.is_file() or (output / "metadata.yaml").exists() or (not output.is_dir() and kind_by_ending(output)):
        raise RestoreError(f"{output} names a file or a bag. The last argument is the output: end with a folder.")
    found: list[tuple[Path, Path]] = []
    for path in inputs:
        require_existing(path)
        if not (moving := recordings_in(path, (VIDEO, BAG))):
            raise RestoreError(f"There is no video or bag in {path}. For photos, use `uw-restore enhance`.")
        root = Path(name_of(path) if len(inputs) > 1 or moving == [path] else "")
        found += [(each, root / each.relative_to(path)) for each in moving]

    def short(source: Path, name: Path) -> str:
        return plain((name if source.is_dir() else name.with_suffix("")).as_posix())

    # dive.mov beside dive.mp4 keeps its ending, also on a disk that ignores case.
    wanted = Counter(short(*each).lower() for each in found)
    jobs = []
    for source, name in found:
        stem = short(source, name) if wanted[short(source, name).lower()] == 1 else plain(name.as_posix())
        label = name.as_posix() + "/" * source.is_dir()
        jobs.append(StillsJob(source, output / f"{stem}{RECORD_ENDING}", size_of(source), label=label))
    return jobs


@dataclass(frozen=True)
class StillsTask:
    """What `uw-restore stills` does to each recording."""

    every: float
    topics: Sequence[str]
    png: bool
    lock: Lock | None
    colours: Colours
    overwrite: bool

    def __call__(self, job: Job, restorer: Restorer, log: Log) -> None:
        assert isinstance(job, StillsJob)
        origin, folder = Origin.of(job.source, job.settings), StillsFolder(job.target, self.overwrite)
        folder.check_table()
        footage = open_footage(job.source, self.topics, self.colours, log.note)
        rows: list[Row] = []
        cameras: dict[str, str] = {}
        note_once = cache(log.note)

        def new_group(size: int) -> Group:
            if size > 1 and restorer.look.clarity and not self.lock:
                note_once("--clarity is off for cameras that share one colour matrix.")
            group = restorer.group(size)
            group.locks = [self.lock] * size
            return group

        def counted(instants: Iterator[Instant]) -> Iterator[Instant]:
            for instant in instants:
                log.advance(footage.fraction_read, frames=sum(shot is not None for shot in instant.shots))
                yield instant

        def write(still: Still) -> None:
            shot = still.shot
            name = still_name(folder.name, _camera_name(shot.camera, cameras), shot)
            name = folder.claim(name + (".png" if self.png else ".jpg"))
            raw, restored = shot.upright(), shot.upright(still.restored.rgb)
            metadata = {"exif": exif_of(shot, raw.shape[1], raw.shape[0])}
            # A raw still carries no origin: it is an input for `enhance` like any photo.
            write_photo(Photo(raw, metadata=metadata), staged / RAW / name)
            write_photo(Photo(restored, metadata=metadata), staged / RESTORED / name, origin.text())
            rows.append(row_of(name, job.label, still))
            log.left_alone += still.untouched
            if log.wants_picture:
                log.show(raw, restored)

        chooser = Chooser(self.every, new_group)
        with folder.staging() as staged:
            with read_ahead(footage.instants()) as instants, write_behind(write, depth=1) as save:
                for still in chooser.stills(counted(instants)):
                    save(still)
            lost = [f"{chooser.lost} intervals have no whole frame, and so no still"] if chooser.lost else []
            damage = "; ".join(footage.damage + lost)
            if not rows:
                raise RestoreError(f"No frame can be decoded{f' ({damage})' if damage else ''}. Check that it plays.")
            origin.salvaged = log.salvaged = bool(damage)
            origin.left_alone = log.left_alone
            stayed = folder.publish(staged, [row[0] for row in rows], table_of(rows), origin, job.only_over)
        if chooser.smeared:
            log.note(f"{chooser.smeared} frames that lost packets had smeared were passed over.")
        if stayed:
            log.note(
                f"{len(stayed)} earlier stills, such as {stayed[0]}, are no longer chosen. They may have been edited, "
                "so they are kept, but the table does not list them; --overwrite removes them."
            )
        log.note(f"salvaged {len(rows)} stills; {damage}." if damage else f"{len(rows)} stills.")


def _camera_name(topic: str, given: dict[str, str]) -> str:
    """/cam/left and /cam_left stay apart."""
    if topic and topic not in given:
        name = plain(topic)
        is_taken = name.lower() in map(str.lower, given.values())
        given[topic] = f"{name}_{digest_of(topic.encode())[:4]}" if is_taken else name
    return given.get(topic, "")
