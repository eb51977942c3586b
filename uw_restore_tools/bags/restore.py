"""Restoring a bag's cameras into another bag, or one of them into a video."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.group import Group
from uw_restore_core.lock import Lock
from uw_restore_core.media.quirks import AS_TAGGED, Colours
from uw_restore_core.restorer import Restorer
from uw_restore_tools.bags.calibration import with_calibrations
from uw_restore_tools.bags.cameras import (
    Camera,
    Contents,
    check_shared_calibrations,
    choose_cameras,
    look_through,
    name_outputs,
)
from uw_restore_tools.bags.frames import FrameReader, Run
from uw_restore_tools.bags.instants import Instants, Rig
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.rewriting import Rewriter
from uw_restore_tools.bags.writer import check_target, create_bag
from uw_restore_tools.batches.job import Job, Log
from uw_restore_tools.batches.origin import Origin
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.files.kinds import VIDEO_OUTPUTS
from uw_restore_tools.footage import open_footage

Sink = Callable[[Run], None]  # takes runs whose frame is restored


@dataclass(frozen=True)
class BagTask:
    """What `uw-restore bag` does to each bag."""

    topics: Sequence[str] = ()
    in_place: bool = False
    share_correction: bool = False
    lock: Lock | None = None
    colours: Colours = AS_TAGGED

    def __call__(self, job: Job, restorer: Restorer, log: Log) -> None:
        origin, bag, to_video = Origin.of(job.source, job.settings), Bag(job.source), _is_export(job)
        for notice in bag.notices():
            log.note(f"{notice}.")
        if not to_video:
            check_target(bag, job.target)
        contents = look_through(bag)
        cameras, left_alone = self.cameras_of(job, contents)
        if self.in_place and restorer.max_height and not to_video:
            check_shared_calibrations(cameras, contents)
        for name, reason in left_alone.items():
            log.note(f"leaving {name} alone: {reason}.")

        names = tuple(camera.name for camera in cameras)
        rigs = [names] if self.share_correction else [(name,) for name in names]
        if len(rigs[0]) > 1 and restorer.look.clarity and not self.lock:
            log.note("--clarity is off, since the cameras share one colour matrix.")
        in_place = self.in_place and not to_video
        reader = FrameReader(bag, names, log.note, in_place, self.colours, planes=True)
        runs = reader.runs() if to_video or in_place else with_calibrations(reader.runs(), cameras, contents)
        restored: Counter[str] = Counter()
        with self._sink(job, origin, bag, cameras, restorer.max_height, log) as sink:
            with ExitStack() as stack:
                groups = {rig: stack.enter_context(closing(restorer.group(len(rig)))) for rig in rigs}
                for group in groups.values():
                    group.locks = [self.lock] * len(group)
                runs, write = stack.enter_context(read_ahead(runs)), stack.enter_context(write_behind(sink))
                for run in _restored(runs, groups, contents, log):
                    restored.update([run.frame.camera] if run.frame else [])
                    write(run)
                    log.advance(bag.fraction_read(run.file), frames=int(run.frame is not None))
            damage = bag.damage()
            if not restored:
                raise RestoreError(f"No frame could be restored. {_why_none(reader, damage)}")
            lost_packets = any(video.missed for video in reader.videos.values())
            lost_frames = (to_video and bool(reader.undecodable)) or ((to_video or in_place) and lost_packets)
            origin.salvaged = log.salvaged = bool(damage) or lost_frames or len(restored) < len(cameras)
            origin.left_alone = log.left_alone

        for camera in cameras:
            destination = job.target if to_video else camera.restored_name or "the same topic"
            log.note(f"{restored[camera.name]} frames of {camera.name} restored to {destination}.")
        for note in _notes_on_frames(reader, to_video, self.in_place):
            log.note(note)
        if not to_video and (left_out := bag.left_out()):
            log.note(f"the result lacks {', '.join(left_out)}; keep the original.")
        if damage:
            expected = f" of {bag.metadata.message_count}" if bag.metadata.message_count >= reader.messages else ""
            log.note(f"salvaged {reader.messages}{expected} messages; {'; '.join(damage)}.")

    def cameras_of(self, job: Job, contents: Contents) -> tuple[list[Camera], dict[str, str]]:
        """As ``choose_cameras``, with the names of the topics that they gain."""
        cameras, left_alone = choose_cameras(contents, self.topics)
        if _is_export(job) and len(cameras) > 1:
            names = ", ".join(each.name for each in cameras)
            raise RestoreError(f"A video holds one camera. Choose with --topic: {names}.")
        if not _is_export(job) and not self.in_place:
            name_outputs(cameras, contents)
        return cameras, left_alone

    def _sink(
        self, job: Job, origin: Origin, bag: Bag, cameras: Sequence[Camera], max_height: int, log: Log
    ) -> AbstractContextManager[Sink]:
        if not _is_export(job):
            return _bag_sink(job, origin, bag, Rewriter(cameras, self.in_place, max_height, log.note))
        from uw_restore_tools.bags.export import video_sink

        return video_sink(job, origin, log)


@dataclass(frozen=True, kw_only=True)
class BagJob(Job):
    choice: BagTask = BagTask()
    """Only for finding the camera and its restored topic."""

    def pictures(self) -> tuple[Array, Array] | None:
        camera = self.choice.cameras_of(self, look_through(Bag(self.source)))[0][0]
        glimpses = [
            next(open_footage(path, [topic], tell=lambda _: None).glimpses(1), None)
            for path, topic in ((self.source, camera.name), (self.target, camera.restored_name or camera.name))
        ]
        raw, restored = glimpses
        return (raw.frames[0].rgb, restored.frames[0].rgb) if raw and restored else None


def _is_export(job: Job) -> bool:
    return job.target.suffix.lower() in VIDEO_OUTPUTS


def _restored(runs: Iterator[Run], groups: dict[Rig, Group], contents: Contents, log: Log) -> Iterator[Run]:
    """The same runs in the same order, each once its frame has met its partners and is restored."""
    instants = Instants(list(groups), contents)
    held: deque[Run] = deque()

    def restore(complete: Iterator[tuple[Rig, list[Run | None]]]) -> Iterator[Run]:
        for rig, members in complete:
            results = groups[rig]([run.frame if run else None for run in members])
            for run, result, untouched in zip(members, results, groups[rig].untouched, strict=True):
                if run and run.frame and result:
                    run.restored = result
                    log.left_alone += untouched
                    if log.wants_picture:
                        log.show(run.frame.pixels, result.pixels)
        while held and (held[0].restored or not held[0].frame):
            yield held.popleft()

    for run in runs:
        held.append(run)
        yield from restore(instants.add(run))
    yield from restore(instants.flush())


def _why_none(reader: FrameReader, damage: list[str]) -> str:
    reasons = [f"{name}: {fault}" for name, fault in reader.first_faults.items()]
    reasons += [f"{name} has no key frame that can be decoded; record for longer." for name in reader.videos]
    return " ".join(reasons + [f"The bag is damaged: {'; '.join(damage)}."] * bool(damage))


def _notes_on_frames(reader: FrameReader, to_video: bool, in_place: bool) -> Iterator[str]:
    fate = "left out" if to_video else "kept as they were"
    for name, count in reader.undecodable.items():
        yield f"{count} messages on {name} could not be decoded and are {fate}. {reader.first_faults[name]}"
    for name, video in reader.videos.items():
        if video.lead_in:
            yield f"{video.lead_in} messages on {name} come before its first key frame, and are {fate}."
        if video.missed or video.breaks:
            yield (
                f"the video on {name} breaks {max(video.breaks, 1)} times at a lost or corrupt packet; "
                f"{video.missed} messages could not be decoded and are {'left out' if in_place else fate}."
            )


@contextmanager
def _bag_sink(job: Job, origin: Origin, bag: Bag, rewriter: Rewriter) -> Iterator[Sink]:
    with create_bag(bag, job.target, origin, job.only_over) as writer:

        def write(run: Run) -> None:
            for record in rewriter.records(run):
                writer.write(run.file, record)

        yield write
