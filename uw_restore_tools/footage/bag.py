"""A bag's cameras as footage."""

import functools
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.calibration import fit_to_size
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.bags.calibration import focal_pixels, with_calibrations
from uw_restore_tools.bags.cameras import Contents, choose_cameras, look_through
from uw_restore_tools.bags.excerpts import Excerpts
from uw_restore_tools.bags.frames import BagFrame, FrameReader, Run
from uw_restore_tools.bags.instants import Instants, Rig, triggered_rigs
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import Message
from uw_restore_tools.files.timeline import Timeline
from uw_restore_tools.footage.base import Footage, Glimpse, Instant, Shot, Tell, spread
from uw_restore_tools.footage.capture.facts import Device, utc_of

_USUAL_PERIOD = 1 / 30


class BagFootage(Footage):
    """The cameras that ``topics`` names, or else those that `uw-restore bag` would restore."""

    def __init__(self, path: Path, tell: Tell, topics: Sequence[str], colours: Colours) -> None:
        super().__init__(path, functools.cache(tell))  # Each glimpse would repeat what is assumed.
        self._topics, self._colours = topics, colours

    def frames(self) -> Generator[Shot, None, None]:
        with closing(self._read(together=False)) as instants:
            for instant in instants:
                yield from filter(None, instant.shots)

    def instants(self) -> Generator[Instant, None, None]:
        return self._read(together=True)

    def glimpses(self, count: int, length: int = 1) -> Iterator[Glimpse]:
        """The cameras take the places in turn, and each has at least one."""
        bag = Excerpts(self.path)
        try:
            cameras, _ = choose_cameras(look_through(bag), self._topics)
        except RestoreError:  # It may have been recording only between the excerpts.
            cameras, _ = choose_cameras(look_through(Bag(self.path)), self._topics)
        found: dict[str, float] = {}
        for index, share in enumerate(spread(max(count, len(cameras)))):
            name = cameras[index % len(cameras)].name
            glimpse = self._glimpse(bag, name, share, length)
            if glimpse and found.get(name) != glimpse.frames[0].seconds:  # Both may have waited for one key frame.
                found[name] = glimpse.frames[0].seconds
                yield glimpse
        for name in (camera.name for camera in cameras if camera.name not in found):
            if glimpse := self._glimpse(bag, name, 0.0, length):
                yield glimpse

    def _glimpse(self, bag: Excerpts, camera: str, share: float, length: int) -> Glimpse | None:
        bag.move_to(share, camera)
        runs = FrameReader(bag, [camera], self._tell, colours=self._colours).runs()
        frames = [
            replace(_shot(each), number=number)
            for number, each in enumerate(islice((run.frame for run in runs if run.frame), length))
        ]
        if not frames:
            return None
        when = f"{utc:%H:%M:%S} UTC" if (utc := frames[-1].utc) else f"{share:.0%} in"
        return Glimpse(f"{when} {camera}", frames)

    def _read(self, together: bool) -> Generator[Instant, None, None]:
        bag = Bag(self.path)
        for notice in bag.notices():
            self._tell(f"{notice}.")
        contents = look_through(bag)
        cameras, left_alone = choose_cameras(contents, self._topics)
        for name, reason in left_alone.items():
            self._tell(f"leaving out {name}: {reason}.")
        names = [camera.name for camera in cameras]
        rigs: list[Rig] = triggered_rigs(bag, cameras) if together else [(name,) for name in names]
        for rig in (rig for rig in rigs if len(rig) > 1):
            self._tell(f"{' and '.join(rig)} have equal stamps, so they are taken at one instant, in one colour.")
        reader = FrameReader(bag, names, self._tell, colours=self._colours)
        runs = with_calibrations(reader.runs(), cameras, contents) if together else reader.runs()
        counts: Counter[str] = Counter()
        for seconds, (rig, shots) in self._timed(bag, runs, rigs, contents):
            yield Instant(rig, [each and replace(each, number=counts[each.camera], seconds=seconds) for each in shots])
            counts.update(each.camera for each in shots if each)
        self.damage = bag.damage() + list(_losses(reader))
        self.damage += [f"{name} gave no frame" for name in names if not counts[name]]

    def _timed(
        self, bag: Bag, runs: Iterator[Run], rigs: list[Rig], contents: Contents
    ) -> Iterator[tuple[float, Instant]]:
        """By the recorder's clock, which all cameras share and which runs even if a driver sets no stamps."""
        timelines: dict[Rig, Timeline[Instant]] = {rig: Timeline(_USUAL_PERIOD, start=0.0) for rig in rigs}
        instants = Instants(rigs, contents)
        start: int | None = None

        def placed(complete: Iterator[tuple[Rig, list[Run | None]]]) -> Iterator[tuple[float, Instant]]:
            for rig, members in complete:
                frames = [run.frame if run else None for run in members]
                time = min(frame.message.time for frame in frames if frame) - (start or 0)
                yield from timelines[rig].add(
                    time / 1e9, Instant(rig, [_shot(each) if each else None for each in frames])
                )

        for run in runs:
            self.fraction_read = bag.fraction_read(run.file)
            for message in (record for record in run.records if isinstance(record, Message)):
                start = message.time if start is None else start
                for timeline in timelines.values():
                    timeline.witness((message.time - start) / 1e9)
            yield from placed(instants.add(run))
        yield from placed(instants.flush())
        for rig, timeline in timelines.items():
            yield from timeline.flush()
            for note in timeline.notes():
                self._tell(f"{' and '.join(rig)}: {note}.")


def _shot(frame: BagFrame) -> Shot:
    """The topic stands for the camera's model, so that photogrammetry keeps a vehicle's cameras apart."""
    focal = 0.0
    with suppress(RestoreError):  # A calibration that is known to be wrong for the frame.
        if frame.info:
            focal = focal_pixels(fit_to_size(frame.info.fields, frame.size, frame.size), frame.camera)
    time = utc_of(frame.stamp or 0) or utc_of(frame.message.time)
    device = Device("ROS", frame.camera, focal_pixels=focal)
    return Shot(frame.pixels, frame.seconds or 0.0, frame.stamp, time=time, camera=frame.camera, device=device)


def _losses(reader: FrameReader) -> Iterator[str]:
    for name, count in reader.undecodable.items():
        yield f"{count} messages on {name} cannot be decoded ({reader.first_faults[name].rstrip('.')})"
    for name, video in reader.videos.items():
        if video.missed:
            yield f"{video.missed} frames on {name} are lost to a missing or corrupt packet"
