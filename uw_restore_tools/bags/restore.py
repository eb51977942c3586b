"""Restoring a bag's cameras into another bag, or one of them into a video."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.media.pixels import FrameError
from uw_restore_core.media.quirks import AS_TAGGED, Colours
from uw_restore_core.media.video_codec import VideoEncoder
from uw_restore_tools.bags.cameras import Camera, Contents, choose_cameras, look_through, name_outputs
from uw_restore_tools.bags.frames import Frame, FrameReader, Run
from uw_restore_tools.bags.messages import parse, serialize, stamp, with_header_of, with_packet, with_pixels
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import CAMERA_INFO, Message, Record, Topic
from uw_restore_tools.bags.writer import check_target, create_bag
from uw_restore_tools.batches.origin import Origin, Settings
from uw_restore_tools.batches.overlap import read_ahead, write_behind
from uw_restore_tools.batches.run import Batch, Job
from uw_restore_tools.files.kinds import VIDEO_OUTPUTS
from uw_restore_tools.files.timeline import Timeline

Restore = Callable[[Array, float], Array]
Sink = Callable[[Run], None]  # takes runs whose frame is restored

_VIDEO_CLOCK, _VIDEO_RATE = 90_000, 30


def restore_bag(
    job: Job,
    new_stream: Callable[[], Restore],
    batch: Batch,
    topics: Sequence[str],
    in_place: bool,
    settings: Settings,
    colours: Colours = AS_TAGGED,
) -> None:
    origin = Origin.of(job.source, settings)
    bag = Bag(job.source)
    for notice in bag.notices():
        batch.note(job, f"{notice}.")
    to_video = job.target.suffix.lower() in VIDEO_OUTPUTS
    if not to_video:
        check_target(bag, job.target)
    contents = look_through(bag)
    cameras, left_alone = choose_cameras(contents, topics)
    if to_video and len(cameras) > 1:
        raise RestoreError(
            f"A video holds one camera. Choose with --topic: {', '.join(each.name for each in cameras)}."
        )
    if not to_video and not in_place:
        name_outputs(cameras, contents)
    for name, reason in left_alone.items():
        batch.note(job, f"leaving {name} alone: {reason}.")

    streams = {camera.name: new_stream() for camera in cameras}
    reader = FrameReader(bag, streams, lambda sentence: batch.note(job, sentence), in_place and not to_video, colours)
    restored: Counter[str] = Counter()
    rewriter = _Rewriter(cameras, contents, in_place)
    with _video_sink(job, origin, batch) if to_video else _bag_sink(job, origin, bag, rewriter) as sink:
        with read_ahead(reader.runs()) as runs, write_behind(sink) as write:
            for run in runs:
                if frame := run.frame:
                    frame.rgb = streams[frame.message.topic.name](frame.rgb, frame.seconds)
                    restored[frame.message.topic.name] += 1
                write(run)
                batch.advance(job, bag.fraction_read(run.file), frames=int(frame is not None))
        damage = bag.damage()
        if not restored:
            raise RestoreError(f"No frame could be restored. {_why_none(reader, damage)}")
        lost_packets = any(video.missed for video in reader.videos.values())
        lost_frames = (to_video and bool(reader.undecodable)) or ((to_video or in_place) and lost_packets)
        origin.salvaged = bool(damage) or lost_frames or len(restored) < len(cameras)

    for camera in cameras:
        destination = job.target if to_video else camera.restored_name or "the same topic"
        batch.note(job, f"{restored[camera.name]} frames of {camera.name} restored to {destination}.")
    for note in _notes_on_frames(reader, to_video, in_place):
        batch.note(job, note)
    if not to_video and (left_out := bag.left_out()):
        batch.note(job, f"the result lacks {', '.join(left_out)}; keep the original.")
    if damage:
        expected = f" of {bag.metadata.message_count}" if bag.metadata.message_count >= reader.messages else ""
        batch.note(job, f"salvaged {reader.messages}{expected} messages; {'; '.join(damage)}.")
    batch.finish(job, salvaged=origin.salvaged)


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


class _Rewriter:
    """Turns a run into the records of the output bag."""

    def __init__(self, cameras: Sequence[Camera], contents: Contents, in_place: bool) -> None:
        self._cameras = {camera.name: camera for camera in cameras}
        self._in_place = in_place
        # Drivers often publish the info just after its image, so the first frame borrows the first info.
        self._infos = dict(contents.first_infos)
        self._recent_infos: deque[tuple[str, int, str]] = deque(maxlen=256)
        self._encoders: dict[tuple[str, str], VideoEncoder] = {}

    def records(self, run: Run) -> Iterator[Record]:
        for record in run.records:
            if isinstance(record, Message) and record.topic.name in self._infos and record.topic.kind == CAMERA_INFO:
                self._infos[record.topic.name] = record
            yield record
        if (frame := run.frame) is None:
            return
        original, camera = frame.message, self._cameras[frame.message.topic.name]
        data = serialize(self._restored_fields(frame), original)
        if self._in_place:
            yield replace(original, data=data)
            return
        yield replace(original, topic=_added_topic(original.topic, camera.restored_name), data=data)
        if camera.info_name in self._infos and not self._has_info_already(camera, frame):
            info = self._infos[camera.info_name]
            with suppress(FrameError):  # A corrupt info is copied like any message, but nothing is made from it.
                data = serialize(with_header_of(parse(info), frame.fields), info)
                yield replace(original, topic=_added_topic(info.topic, camera.restored_info_name), data=data)

    def _restored_fields(self, frame: Frame) -> object:
        topic = frame.message.topic
        if frame.codec is None:
            return with_pixels(frame.fields, topic, frame.rgb, self._in_place)
        if (key := (topic.name, frame.codec)) not in self._encoders:
            self._encoders[key] = VideoEncoder(frame.codec)
        return with_packet(frame.fields, self._encoders[key].encode(frame.rgb, frame.key), frame.codec)

    def _has_info_already(self, camera: Camera, frame: Frame) -> bool:
        """A camera recorded both raw and compressed gets one info for the two images."""
        key = (camera.restored_info_name, stamp(frame.fields))
        self._recent_infos.append((*key, camera.name))
        first = next(name for info, time, name in self._recent_infos if (info, time) == key)
        return first != camera.name


def _added_topic(like: Topic, name: str) -> Topic:
    """With no recorded QoS a topic plays as reliable, which is how the node publishes and what detectors need."""
    return replace(like, name=name, qos="")


@contextmanager
def _bag_sink(job: Job, origin: Origin, bag: Bag, rewriter: _Rewriter) -> Iterator[Sink]:
    with create_bag(bag, job.target, origin, job.only_over) as writer:

        def write(run: Run) -> None:
            for record in rewriter.records(run):
                writer.write(run.file, record)

        yield write


@contextmanager
def _video_sink(job: Job, origin: Origin, batch: Batch) -> Iterator[Sink]:
    from uw_restore_tools.videos.reader import Picture
    from uw_restore_tools.videos.writer import create_video

    timeline: Timeline[Array] = Timeline(1 / _VIDEO_RATE)
    last = -1

    def write_placed(frames: Iterator[tuple[float, Array]]) -> None:
        nonlocal last
        for seconds, rgb in frames:
            last = max(round(seconds * _VIDEO_CLOCK), last + 1)
            writer.write(Picture(rgb, last, duration=round(timeline.spacing * _VIDEO_CLOCK)))

    def write(run: Run) -> None:
        for record in run.records:
            if isinstance(record, Message):
                timeline.witness(record.time / 1e9)
        if run.frame:
            # The recorder's clock, since a driver's stamps may be zero.
            write_placed(timeline.add(run.frame.message.time / 1e9, run.frame.rgb))

    with create_video(
        job.target, Fraction(_VIDEO_RATE), Fraction(1, _VIDEO_CLOCK), None, origin, job.only_over
    ) as writer:
        yield write
        write_placed(timeline.flush())
    for note in timeline.notes() + writer.notes():
        batch.note(job, f"{note}.")
