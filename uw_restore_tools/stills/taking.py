"""Which recordings to take stills from, and taking those of one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.stream import Stream
from uw_restore_tools.batches.origin import Origin, Settings, digest_of
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.batches.run import Batch, Job
from uw_restore_tools.files.kinds import BAG, VIDEO, kind_by_ending
from uw_restore_tools.files.recordings import name_of, require_existing, size_of
from uw_restore_tools.footage import Footage, Frame, recordings_in
from uw_restore_tools.photos.photo import Photo
from uw_restore_tools.photos.writer import write_photo
from uw_restore_tools.stills.choosing import Still, choose_stills
from uw_restore_tools.stills.folder import RAW, RECORD_ENDING, RESTORED, StillsFolder
from uw_restore_tools.stills.naming import Row, exif_of, plain, row_of, still_name, table_of


def plan_stills(inputs: Sequence[Path], output: Path) -> dict[Job, str]:
    """Each job, with its source as the table names it: from the input down, since tables get published."""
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
    jobs = {}
    for source, name in found:
        stem = short(source, name) if wanted[short(source, name).lower()] == 1 else plain(name.as_posix())
        jobs[Job(source, output / f"{stem}{RECORD_ENDING}", size_of(source))] = name.as_posix() + "/" * source.is_dir()
    return jobs


def take_stills(
    job: Job,
    source: str,
    footage: Footage,
    folder: StillsFolder,
    new_stream: Callable[[], Stream],
    batch: Batch,
    settings: Settings,
) -> None:
    """``settings`` go into the record, and also give ``every`` and ``png``."""
    origin = Origin.of(job.source, settings)
    folder.check_table()
    rows: list[Row] = []
    cameras: dict[str, str] = {}

    def counted(frames: Iterator[Frame]) -> Iterator[Frame]:
        for frame in frames:
            batch.advance(job, footage.fraction_read)
            yield frame

    def write(still: Still) -> None:
        frame = still.frame
        name = still_name(folder.name, _camera_name(frame.camera, cameras), frame)
        name += ".png" if settings["png"] else ".jpg"
        folder.check_still(name)
        metadata = {"exif": exif_of(frame)}
        # A raw still carries no origin: it is an input for `enhance` like any photo.
        write_photo(Photo(frame.upright(), metadata=metadata), staged / RAW / name)
        write_photo(Photo(frame.upright(still.restored), metadata=metadata), staged / RESTORED / name, origin.text())
        rows.append(row_of(name, source, still))

    with folder.staging() as staged:
        with read_ahead(footage.frames()) as frames, write_behind(write, depth=1) as save:
            for still in choose_stills(counted(frames), settings["every"], new_stream):
                save(still)
        damage = "; ".join(footage.damage)
        if not rows:
            raise RestoreError(f"No frame can be decoded{f' ({damage})' if damage else ''}. Check that it plays.")
        origin.salvaged = bool(damage)
        folder.publish(staged, [row[0] for row in rows], table_of(rows), origin)
    batch.note(job, f"salvaged {len(rows)} stills; {damage}." if damage else f"{len(rows)} stills.")
    batch.finish(job, salvaged=origin.salvaged)


def _camera_name(topic: str, given: dict[str, str]) -> str:
    """/cam/left and /cam_left stay apart."""
    if topic and topic not in given:
        name = plain(topic)
        is_taken = name.lower() in map(str.lower, given.values())
        given[topic] = f"{name}_{digest_of(topic.encode())[:4]}" if is_taken else name
    return given.get(topic, "")
