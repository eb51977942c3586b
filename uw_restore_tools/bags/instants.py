"""Which of a bag's cameras were triggered together, and which of their frames are of one instant."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from uw_restore_core.matching import Matcher
from uw_restore_core.media.pixels import FrameError
from uw_restore_tools.bags.cameras import Camera, Contents
from uw_restore_tools.bags.frames import Run
from uw_restore_tools.bags.messages import parse, stamp
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.bags.records import PICTURES, Message

Rig = tuple[str, ...]
"""The topics of cameras that are restored together. Most cameras are a rig of one."""

_PATIENCE = 2.0  # seconds
_SAME_CLOCK = 2 * 10**9
_EQUAL = 200_000  # nanoseconds; a driver may stamp a triggered pair one after the other
_SAMPLED, _MOST_SAMPLED = 16, 2000


class Instants:
    """Takes a bag's runs in order, and gives back those with frames, side by side."""

    def __init__(self, rigs: Sequence[Rig], contents: Contents) -> None:
        self._matchers: dict[Rig, Matcher[Run]] = {rig: Matcher(len(rig), _PATIENCE) for rig in rigs}
        self._by_stamps = {rig: _share_a_clock([contents.stamp_leads.get(name) for name in rig]) for rig in rigs}

    def add(self, run: Run) -> Iterator[tuple[Rig, list[Run | None]]]:
        for rig, matcher in self._matchers.items():
            if run.frame and run.frame.camera in rig:
                time = (self._by_stamps[rig] and run.frame.stamp) or run.frame.message.time
                instants = matcher.add(rig.index(run.frame.camera), time, run, run.clock)
            else:
                instants = matcher.due(run.clock)
            yield from ((rig, instant) for instant in instants)

    def flush(self) -> Iterator[tuple[Rig, list[Run | None]]]:
        return ((rig, instant) for rig, matcher in self._matchers.items() for instant in matcher.flush())


def triggered_rigs(bag: Bag, cameras: Sequence[Camera]) -> list[Rig]:
    """Every camera once, with those whose stamps equal its own. Its own picture in another transport is no partner."""
    stamps = _sample_stamps(bag, [camera.name for camera in cameras]) if len(cameras) > 1 else {}

    def are_partners(one: Camera, other: Camera) -> bool:
        return not one.may_be(other) and _coincide(stamps[one.name], stamps[other.name])

    rigs: list[list[Camera]] = []
    for camera in cameras:
        if rig := next((rig for rig in rigs if all(are_partners(camera, each) for each in rig)), None):
            rig.append(camera)
        else:
            rigs.append([camera])
    return [tuple(camera.name for camera in rig) for rig in rigs]


def _share_a_clock(leads: list[int | None]) -> bool:
    known = [lead for lead in leads if lead is not None]
    return not known or max(known) - min(known) < _SAME_CLOCK


def _sample_stamps(bag: Bag, names: Sequence[str]) -> dict[str, deque[int]]:
    """Those up to where the last camera to start has given a few. No picture is decoded."""
    stamps: dict[str, deque[int]] = {name: deque(maxlen=_MOST_SAMPLED) for name in names}
    for file in bag.files:
        with closing(bag.records(file)) as records:
            for record in records:
                if isinstance(record, Message) and record.topic.name in stamps and record.topic.kind in PICTURES:
                    with suppress(FrameError):
                        stamps[record.topic.name].append(stamp(parse(record)))
                    if min(map(len, stamps.values())) >= _SAMPLED:
                        return stamps
    return stamps


def _coincide(*cameras: deque[int]) -> bool:
    """Either may drop frames, or take only every other trigger. A stamp that never changes was never set."""
    fewer, more = sorted((set(stamps) - {0} for stamps in cameras), key=len)
    shortest = min(map(len, cameras))
    fewer = set(sorted(fewer)[-_SAMPLED:])
    equal = sum(any(abs(own - other) <= _EQUAL for other in more) for own in fewer)
    return equal > 0 and 3 * equal >= min(shortest, _SAMPLED)
