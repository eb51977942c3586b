"""The CameraInfo that is true of each frame, whether it was recorded before the image or after it."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from uw_restore_core.media.pixels import FrameError
from uw_restore_tools.bags.cameras import Camera, Contents
from uw_restore_tools.bags.frames import BagFrame, Info, Run
from uw_restore_tools.bags.messages import frame_id, parse, stamp
from uw_restore_tools.bags.records import CAMERA_INFO, Message, Record

_PATIENCE = 1.0  # seconds for which a frame waits for its own
_SAME_MOMENT = 10**7  # nanoseconds; some drivers stamp the two messages one after the other
_SAME_CLOCK = 5 * 10**9
_REMEMBERED = 128
_RECTIFIED = re.compile("(?<![a-z])rect|Rect")  # not "corrected"


class _Seen(NamedTuple):
    info: Info
    stamp: int
    frame_id: str


def with_calibrations(runs: Iterator[Run], cameras: Sequence[Camera], contents: Contents) -> Iterator[Run]:
    """The same runs, a little later, with each frame's ``info`` filled in."""
    calibrations = _Calibrations(cameras, contents)
    held: deque[Run] = deque()
    for run in runs:
        calibrations.note(run)
        held.append(run)
        while held and (run.clock - held[0].clock > _PATIENCE or not calibrations.is_awaited(held[0].frame)):
            yield calibrations.filled_in(held.popleft())
    while held:
        yield calibrations.filled_in(held.popleft())


def focal_pixels(info: Any, camera: str) -> float:
    """Of an info that has been fitted to the frame. A rectified picture has the focal length of P, not of K."""
    k, p = (info.k, info.p) if hasattr(info, "k") else (info.K, info.P)
    return float(p[0] if _RECTIFIED.search(camera) and p[0] else k[0]) / max(int(info.binning_x), 1)


class _Calibrations:
    def __init__(self, cameras: Sequence[Camera], contents: Contents) -> None:
        self._seen: dict[str, deque[_Seen]] = {}
        self._info_names = {camera.name: camera.info_name for camera in cameras if camera.info_name}
        self._frame_ids: set[str] = set()
        for name in self._info_names.values():  # Frames from before a driver's first info borrow it.
            self._seen[name] = deque(maxlen=_REMEMBERED)
            self._add(contents.first_infos[name])

    def note(self, run: Run) -> None:
        for record in run.records:
            self._add(record)
        if run.frame:
            self._frame_ids.add(frame_id(run.frame.fields))

    def is_awaited(self, frame: BagFrame | None) -> bool:
        if frame is None or frame.camera not in self._info_names:
            return False
        candidates = self._candidates(frame)
        return not candidates or candidates[-1][0] < 0

    def filled_in(self, run: Run) -> Run:
        if run.frame and (candidates := self._candidates(run.frame)):
            lead, info = min(reversed(candidates), key=lambda candidate: abs(candidate[0]))
            if abs(lead) > _SAME_MOMENT:
                info = next((info for lead, info in reversed(candidates) if lead <= 0), candidates[0][1])
            run.frame = replace(run.frame, info=info)
        return run

    def _add(self, record: Record) -> None:
        if isinstance(record, Message) and record.topic.name in self._seen and record.topic.kind == CAMERA_INFO:
            with suppress(FrameError):  # A corrupt info is copied like any message, but nothing is made from it.
                fields = parse(record)
                self._seen[record.topic.name].append(_Seen(Info(record, fields), stamp(fields), frame_id(fields)))

    def _candidates(self, frame: BagFrame) -> list[tuple[int, Info]]:
        """Each with how much later than the frame it is. Cameras that share a topic are told apart by frame_id."""
        seen, own = self._seen.get(self._info_names.get(frame.camera, ""), ()), frame_id(frame.fields)
        fitting = [each for each in seen if each.frame_id == own]
        fitting = fitting or [each for each in seen if not each.frame_id or each.frame_id not in self._frame_ids]
        return [(_lead(each, frame), each.info) for each in fitting]


def _lead(seen: _Seen, frame: BagFrame) -> int:
    """By their stamps, unless those are unset or of different clocks."""
    recorded = seen.info.message.time - frame.message.time
    if seen.stamp and frame.stamp and abs(seen.stamp - frame.stamp - recorded) < _SAME_CLOCK:
        return seen.stamp - frame.stamp
    return recorded
