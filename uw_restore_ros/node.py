"""The `enhance` node: wiring between the camera, the live loop, the output and /diagnostics."""

import logging
import os
import socket
import time
from typing import Any, cast

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import Float64MultiArray

from uw_restore_core import RestoreError
from uw_restore_core.live.health import WINDOW_SECONDS, Condition, Health, Level
from uw_restore_core.live.loop import Result
from uw_restore_core.live.source import Arrival
from uw_restore_ros import dds, sharing, topics
from uw_restore_ros.camera import CameraInput, CameraOutput, SwitchedSubscription
from uw_restore_ros.parameters import declare_settings, warn_of_unknown_parameters, watch_settings
from uw_restore_ros.worker import Worker

logger = logging.getLogger("uw_restore")

_FOLLOW_SECONDS, _REPORT_SECONDS = 0.1, 1.0
_DIAGNOSTIC_LEVELS = {
    Level.OK: DiagnosticStatus.OK,
    Level.WARN: DiagnosticStatus.WARN,
    Level.ERROR: DiagnosticStatus.ERROR,
}


class EnhanceNode(Node):
    def __init__(self) -> None:
        super().__init__("enhance")
        logger.handlers, logger.propagate = [_RosLogHandler(self.get_logger())], False
        logger.setLevel(logging.INFO)
        settings = declare_settings(self)
        self._started_at = time.monotonic()
        self._health = Health()
        self._logged: list[Condition] = []

        self._leader = sharing.Leader() if settings.correction_from else None
        self._leader_topic = self._resolve_leader_topic(settings.correction_from) if self._leader else ""
        self._corrections = SwitchedSubscription(self, self._on_correction)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.worker = Worker(settings, self._health, self._publish, self._leader)
        try:
            self._camera = CameraInput(self, settings, self.worker)
            self._output = CameraOutput(self, self._camera, settings.share_correction)
            self._check_leader_topic()
            # Subscribing once makes a bad name or QoS override stop the node now, and not mid-dive.
            self._subscribe(True)
            self._subscribe(False)
        except (ParameterException, RuntimeError, ValueError) as error:
            raise RestoreError(f"The topics cannot be set up; check their names and qos_overrides. {error}") from None

        watch_settings(self, settings, self.worker.configure)
        warn_of_unknown_parameters(self)
        # Under use_sim_time the node's clock stands still until /clock comes, and these must run regardless.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_FOLLOW_SECONDS, self._follow, clock=steady)
        self.create_timer(_REPORT_SECONDS, self._report, clock=steady)
        logger.info(
            "Reading %s and %s; publishing %s",
            self._camera.topic,
            self._camera.info_topic,
            ", ".join(self._output.topics),
        )
        self.worker.loop.start()

    def _resolve_leader_topic(self, name: str) -> str:
        try:
            return self.resolve_topic_name(name)
        except RuntimeError:
            raise RestoreError(
                f"Parameter correction_from is {name!r}; give a topic, such as /left/restored/correction."
            ) from None

    def _check_leader_topic(self) -> None:
        """Fast DDS refuses a second type on one topic, but Cyclone DDS and Zenoh would wait on it for ever."""
        camera = self._camera
        if self._leader_topic in (
            camera.topic,
            topics.base_topic(camera.topic),
            camera.info_topic,
            *self._output.topics,
        ):
            raise RestoreError(
                f"Parameter correction_from is {self._leader_topic}, one of this camera's own topics; give another "
                "node's, such as /left/restored/correction."
            )

    def _follow(self) -> None:
        self._subscribe(self._output.has_subscribers())

    def _subscribe(self, wanted: bool) -> None:
        self._camera.follow(wanted)
        if wanted and self._leader:
            self._corrections.open(Float64MultiArray, self._leader_topic, reliable=True)
        else:
            self._corrections.close()

    def _on_correction(self, message: Float64MultiArray) -> None:
        assert self._leader is not None
        try:
            self._leader.add(*sharing.unpack([each.label for each in message.layout.dim], message.data))
        except RestoreError as error:
            self._health.explain_once(str(error))

    def _publish(self, frame: Arrival, original: np.ndarray, result: Result) -> None:
        if result.matrix is not None:
            self._output.publish_correction(frame.stamp, result.matrix)
        self._output.publish_frame(
            original, cast(np.ndarray, result.rgb), frame.header, self.worker.settings.jpeg_quality
        )
        self._health.published(result.counter, time.monotonic() - frame.received_at)
        now = self.get_clock().now().nanoseconds
        if frame.stamp and now:
            self._health.ages.add((now - frame.stamp) / 1e9)

    def _report(self) -> None:
        conditions = [each for each in (self._input_condition(), *self.worker.loop.conditions()) if each]
        if self._leader and self._leader.silent and self._health.receiving:
            text = f"No corrections on {self._leader_topic}, so using our own; set share_correction:=true on its node."
            conditions.append(Condition(Level.WARN, text))
        for condition in conditions:
            if condition not in self._logged:
                logger.log(logging.ERROR if condition.level == Level.ERROR else logging.WARNING, condition.text)
        self._logged = conditions.copy()
        if dropping := self._health.drop_condition():
            conditions.append(dropping)

        conditions = sorted(conditions, reverse=True) or [Condition(Level.OK, self._activity())]
        values = {
            **self.worker.loop.description,
            "input_topic": self._camera.topic,
            "input_reliability": "reliable" if self._camera.reliable else "best_effort",
            **self.worker.figures(),
        }
        status = DiagnosticStatus(
            level=_DIAGNOSTIC_LEVELS[conditions[0].level],
            name=f"{self.get_fully_qualified_name().lstrip('/')}: restoration",
            message=" ".join(condition.text for condition in conditions),
            hardware_id=socket.gethostname(),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _input_condition(self) -> Condition | None:
        listening_since = self._camera.listening_since
        if self._health.receiving or time.monotonic() - (listening_since or self._started_at) < WINDOW_SECONDS:
            return None
        fault = self._camera.find_wiring_fault(self._output.topics)
        if listening_since is None:
            return Condition(Level.WARN, fault) if fault else None
        advice = dds.large_frame_advice(get_rmw_implementation_identifier(), os.environ)
        return Condition(Level.ERROR, fault or topics.explain_starvation(self._camera.topic, advice))

    def _activity(self) -> str:
        if self._camera.listening_since is None:
            return f"Idle: nobody subscribes to {self._output.topic}."
        if not self._health.receiving:
            return "Waiting for the first frame."
        return self.worker.loop.activity()


class _RosLogHandler(logging.Handler):
    """Sends the core's log to the console and /rosout."""

    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity for each line of source.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(record.getMessage())
        else:
            self._ros_logger.info(record.getMessage())
