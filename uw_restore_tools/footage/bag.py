"""A bag's cameras as footage."""

import functools
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from uw_restore_core.errors import RestoreError
from uw_restore_core.media.quirks import Colours
from uw_restore_tools.bags import frames as decoded
from uw_restore_tools.bags.cameras import choose_cameras, look_through
from uw_restore_tools.bags.excerpts import Excerpts
from uw_restore_tools.bags.messages import stamp
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import Message
from uw_restore_tools.files.timeline import Timeline
from uw_restore_tools.footage.base import Footage, Frame, Glimpse, Tell, spread, utc_of

_USUAL_PERIOD = 1 / 30


class BagFootage(Footage):
    """The cameras that ``topics`` names, or else those that `uw-restore bag` would restore."""

    def __init__(self, path: Path, tell: Tell, topics: Sequence[str], colours: Colours) -> None:
        super().__init__(path, functools.cache(tell))  # Each glimpse would repeat what is assumed.
        self._topics, self._colours = topics, colours

    def frames(self) -> Generator[Frame, None, None]:
        bag = Bag(self.path)
        for notice in bag.notices():
            self._tell(f"{notice}.")
        cameras, left_alone = choose_cameras(look_through(bag), self._topics)
        for name, reason in left_alone.items():
            self._tell(f"leaving out {name}: {reason}.")
        reader = decoded.FrameReader(bag, [camera.name for camera in cameras], self._tell, colours=self._colours)
        counts: Counter[str] = Counter()
        for seconds, frame in self._timed(bag, reader, [camera.name for camera in cameras]):
            yield replace(frame, number=counts[frame.camera], seconds=seconds)
            counts[frame.camera] += 1
        self.damage = bag.damage() + list(_losses(reader))
        self.damage += [f"{camera.name} gave no frame" for camera in cameras if not counts[camera.name]]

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
        runs = decoded.FrameReader(bag, [camera], self._tell, colours=self._colours).runs()
        frames = [
            replace(_frame(each), number=number, seconds=each.seconds)
            for number, each in enumerate(islice((run.frame for run in runs if run.frame), length))
        ]
        if not frames:
            return None
        when = f"{utc:%H:%M:%S} UTC" if (utc := frames[-1].utc) else f"{share:.0%} in"
        return Glimpse(f"{when} {camera}", frames)

    def _timed(self, bag: Bag, reader: decoded.FrameReader, names: list[str]) -> Iterator[tuple[float, Frame]]:
        """By the recorder's clock, which all cameras share and which runs even if a driver sets no stamps."""
        timelines: dict[str, Timeline[Frame]] = {}
        start = 0
        for run in reader.runs():
            self.fraction_read = bag.fraction_read(run.file)
            for message in (record for record in run.records if isinstance(record, Message)):
                if not timelines:
                    start, timelines = message.time, {name: Timeline(_USUAL_PERIOD, start=0.0) for name in names}
                for timeline in timelines.values():
                    timeline.witness((message.time - start) / 1e9)
            if run.frame:
                frame = _frame(run.frame)
                yield from timelines[frame.camera].add((run.frame.message.time - start) / 1e9, frame)
        for name, timeline in timelines.items():
            yield from timeline.flush()
            for note in timeline.notes():
                self._tell(f"{name}: {note}.")


def _frame(frame: decoded.Frame) -> Frame:
    own = stamp(frame.fields)
    return Frame(frame.rgb, utc=utc_of(own) or utc_of(frame.message.time), camera=frame.message.topic.name, stamp=own)


def _losses(reader: decoded.FrameReader) -> Iterator[str]:
    for name, count in reader.undecodable.items():
        yield f"{count} messages on {name} cannot be decoded ({reader.first_faults[name].rstrip('.')})"
    for name, video in reader.videos.items():
        if video.missed:
            yield f"{video.missed} frames on {name} are lost to a missing or corrupt packet"
