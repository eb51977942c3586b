"""The CameraInfo that is true of each restored frame."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from sensor_msgs.msg import CameraInfo

from uw_restore_core import RestoreError
from uw_restore_core.live.health import WINDOW_SECONDS
from uw_restore_core.media.calibration import Size, fit_to_size
from uw_restore_ros.messages import nanoseconds

PATIENCE_SECONDS = 0.5
"""How long a frame's CameraInfo waits for the camera's. The frame itself never waits."""
_SAME_CLOCK_NANOSECONDS = 2 * 10**9
_MOST_FRAMES_BETWEEN, _MOST_FRAMES_AHEAD = 2, 30


class _Request(NamedTuple):
    header: Any
    camera_size: Size
    size: Size
    publish: Callable[[CameraInfo], None]
    since: float


class Calibration:
    """The camera's recent CameraInfo messages, and the frames that await theirs. Safe to use from any thread.

    Attributes:
        expected: The camera has a CameraInfo publisher, whether or not a message has come yet.
        shared: Another camera reads the same topic, so only a message with the frame's own ``frame_id`` is ours.
        problem: Why the last frame was given none, or an uncalibrated one, although the camera has a publisher.
    """

    def __init__(self) -> None:
        self.expected = self.shared = False
        self.problem = ""
        self._lock = threading.RLock()
        self._recent: deque[CameraInfo] = deque(maxlen=128)
        self._requests: deque[_Request] = deque()
        self._frames_since_info = 0
        self._one_a_frame = False
        self._unheard_since: float | None = time.monotonic()

    def note_frame(self) -> None:
        self._frames_since_info += 1

    def restart(self) -> None:
        """Say that messages may have been missed. What was heard before serves only if nothing newer comes soon."""
        with self._lock:
            self._frames_since_info, self._unheard_since = 0, time.monotonic()

    def add(self, info: CameraInfo) -> None:
        with self._lock:
            if self._unheard_since is not None:
                self._recent.clear()
            self._one_a_frame = self._frames_since_info <= _MOST_FRAMES_BETWEEN
            self._frames_since_info, self._unheard_since = 0, None
            self._recent.append(info)
            self.release()

    def publish_for(self, header: Any, camera_size: Size, size: Size, publish: Callable[[CameraInfo], None]) -> None:
        """Under the frame's header and fitted to its size: now, or once the camera's own for this frame has come."""
        with self._lock:
            self._requests.append(_Request(header, camera_size, size, publish, time.monotonic()))
            self.release()

    def release(self) -> None:
        with self._lock:
            while self._requests and not self._must_wait(self._requests[0]):
                request = self._requests.popleft()
                if (info := self._info_for(request)) is not None:
                    info.header = request.header
                    request.publish(info)

    def _must_wait(self, request: _Request) -> bool:
        if time.monotonic() - request.since > PATIENCE_SECONDS or not self.expected:
            return False
        if self._unheard_since is not None:
            return self._may_yet_come()
        if not (own := self._own(request.header)):
            return False
        lead = nanoseconds(request.header.stamp) - nanoseconds(own[-1].header.stamp)
        is_coming = self._one_a_frame and self._frames_since_info < _MOST_FRAMES_AHEAD
        return is_coming and 0 < lead < _SAME_CLOCK_NANOSECONDS

    def _may_yet_come(self) -> bool:
        return time.monotonic() - (self._unheard_since or 0) < WINDOW_SECONDS

    def _own(self, header: Any) -> list[CameraInfo]:
        same = [each for each in self._recent if each.header.frame_id == header.frame_id]
        return same if same or self.shared else list(self._recent)

    def _info_for(self, request: _Request) -> CameraInfo | None:
        # Detectors that pair by stamp need a message, and K of zeros is ROS's word for uncalibrated.
        uncalibrated = CameraInfo(width=request.size[0], height=request.size[1])
        if not self._recent:
            # It is withheld when a real one is on its way, because many consumers keep the first that they see.
            is_overdue = self.expected and not self._may_yet_come()
            self.problem = "It has a publisher, but no message has come." if is_overdue else ""
            return None if self.expected else uncalibrated
        try:
            if not (own := self._own(request.header)):
                raise RestoreError(
                    f"Two cameras share it, and no message is for {request.header.frame_id!r}. Publish each camera's "
                    "below its image topic."
                )
            info = fit_to_size(self._in_force(own, request.header), request.camera_size, request.size)
        except RestoreError as error:
            self.problem = f"{error} Until then the restored camera is given as uncalibrated."
            return uncalibrated
        self.problem = ""
        return info

    def _in_force(self, infos: list[CameraInfo], header: Any) -> CameraInfo:
        """The frame's own, where there is one a frame. Otherwise the latest that is not for a later frame."""
        stamp = nanoseconds(header.stamp)
        leads = [(nanoseconds(each.header.stamp) - stamp, each) for each in reversed(infos)]
        lead, nearest = min(leads, key=lambda each: abs(each[0]))
        if lead == 0 or (self._one_a_frame and abs(lead) < _SAME_CLOCK_NANOSECONDS):
            return nearest
        return next((each for lead, each in leads if lead < 0), infos[-1])
