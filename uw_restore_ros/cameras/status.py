"""What a camera's status on /diagnostics says, and what of it goes into the log."""

import os
import socket
import time

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.utilities import get_rmw_implementation_identifier

from uw_restore_core.live.health import WINDOW_SECONDS, Condition, Health, Level
from uw_restore_ros import dds
from uw_restore_ros.cameras import topics
from uw_restore_ros.cameras.input import CameraInput
from uw_restore_ros.cameras.output import CameraOutput

_LEVELS = {Level.OK: DiagnosticStatus.OK, Level.WARN: DiagnosticStatus.WARN, Level.ERROR: DiagnosticStatus.ERROR}


class CameraStatus:
    def __init__(self, node_name: str, input: CameraInput, output: CameraOutput, health: Health) -> None:
        self._name = f"{node_name.lstrip('/')}: restoration"
        self._input, self._output, self._health = input, output, health
        self._started_at = time.monotonic()

    def conditions(self, own_topics: list[str]) -> list[Condition]:
        """What is amiss with the camera's topics."""
        camera, listening_since = self._input, self._input.listening_since
        if self._health.receiving:
            return self._calibration_conditions()
        if time.monotonic() - (listening_since or self._started_at) < WINDOW_SECONDS:
            return []
        fault = camera.find_wiring_fault(own_topics, was_heard=self._health.total("frames_received") > 0)
        if listening_since is None:
            return [Condition(Level.WARN, fault)] if fault else []
        advice = dds.large_frame_advice(get_rmw_implementation_identifier(), os.environ)
        return [Condition(Level.ERROR, fault or topics.explain_starvation(camera.topic, advice))]

    def message(self, conditions: list[Condition], activity: str, figures: dict[str, str]) -> DiagnosticStatus:
        """``activity`` is what the loop does with frames, once there are any."""
        camera = self._input
        if camera.listening_since is None:
            activity = f"Idle: nobody subscribes to {self._output.topic}."
        elif not self._health.receiving:
            activity = "Waiting for the first frame."
        dropping = self._health.drop_condition()
        shown = sorted([*conditions, *([dropping] if dropping else [])], reverse=True) or [
            Condition(Level.OK, activity)
        ]
        own = {"input_topic": camera.topic, "input_reliability": "reliable" if camera.reliable else "best_effort"}
        return DiagnosticStatus(
            level=_LEVELS[shown[0].level],
            name=self._name,
            message=" ".join(condition.text for condition in shown),
            hardware_id=socket.gethostname(),
            values=[KeyValue(key=key, value=value) for key, value in (own | figures).items()],
        )

    def _calibration_conditions(self) -> list[Condition]:
        camera = self._input
        if not self._output.infos.get_subscription_count():
            return []
        if camera.calibration.problem:
            return [Condition(Level.WARN, f"No calibration from {camera.info_topic}. {camera.calibration.problem}")]
        if not camera.calibration.expected and (strays := camera.find_stray_infos()):
            self._health.explain_once(
                f"No CameraInfo on {camera.info_topic}, so {camera.topic} is given as uncalibrated. If "
                f"{' or '.join(strays)} is its calibration, remap {camera.info_topic} to that."
            )
        return []
