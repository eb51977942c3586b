"""The `enhance` node: wiring between a group's cameras, the live loop, their outputs and /diagnostics."""

import functools
import logging
import sys
import time
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from std_msgs.msg import Float64MultiArray

from uw_restore_core import RestoreError
from uw_restore_core.live.feed import Result
from uw_restore_core.live.health import Condition, Level
from uw_restore_core.live.source import Arrival
from uw_restore_core.planes import Pixels
from uw_restore_ros import sharing
from uw_restore_ros.cameras import topics
from uw_restore_ros.cameras.input import CameraInput, SwitchedSubscription, remapped
from uw_restore_ros.cameras.output import CameraOutput
from uw_restore_ros.cameras.status import CameraStatus
from uw_restore_ros.parameter_files import heed_parameter_files
from uw_restore_ros.parameters import declare_settings, warn_of_unknown_parameters, watch_settings
from uw_restore_ros.ros_log import send_log_to
from uw_restore_ros.settings import Settings
from uw_restore_ros.unattended.heartbeat import launch_folder
from uw_restore_ros.unattended.memory import Memory
from uw_restore_ros.worker import Worker

logger = logging.getLogger("uw_restore")

_FOLLOW_SECONDS, _REPORT_SECONDS = 0.1, 1.0
_FLOWING_SECONDS = 0.2  # Less than a camera must be quiet for to count as silent.


class _Camera(NamedTuple):
    input: CameraInput
    output: CameraOutput
    status: CameraStatus


class EnhanceNode(Node):
    def __init__(self) -> None:
        super().__init__("enhance")
        send_log_to(self.get_logger())
        if strays := remove_ros_args()[1:]:
            logger.warning("%s has no effect; give parameters and parameter files after --ros-args.", " ".join(strays))
        self._foreign_sections = heed_parameter_files(self, sys.argv)
        self._memory = Memory(launch_folder())
        settings = declare_settings(self, self._memory.values)
        self._logged: set[Condition] = set()
        self._lagging: set[int] = set()

        self._leader = sharing.Leader() if settings.correction_from else None
        self._leader_topic = self._resolve("correction_from", settings.correction_from) if self._leader else ""
        self._corrections = SwitchedSubscription(self, self._on_correction)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.worker = Worker(settings, self._publish, self._leader, self._memory.locks)
        try:
            self._cameras = self._wire(settings)
            self._own_topics = [topic for camera in self._cameras for topic in camera.output.topics]
            self._check_topics()
            # Subscribing once makes a bad name or QoS override stop the node now, and not mid-dive.
            self._subscribe(True)
            self._subscribe(False)
        except (ParameterException, RuntimeError, ValueError) as error:
            raise RestoreError(f"The topics cannot be set up; check their names and qos_overrides. {error}") from None

        watch_settings(self, settings, self._configure)
        warn_of_unknown_parameters(self)
        # Under use_sim_time the node's clock stands still until /clock comes, and these must run regardless.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_FOLLOW_SECONDS, self._follow, clock=steady)
        self.create_timer(_REPORT_SECONDS, self._report, clock=steady)
        for input, output, _ in self._cameras:
            logger.info("Reading %s and %s; publishing %s", input.topic, input.info_topic, ", ".join(output.topics))
        self.worker.loop.start()

    def _wire(self, settings: Settings) -> list[_Camera]:
        """Remapping renames `image` alone, so its relatives are derived from the result."""
        images = [self.resolve_topic_name("image"), *(self._resolve("partners", each) for each in settings.partners)]
        if len(set(map(topics.base_topic, images))) < len(images):
            raise RestoreError(f"image and partners are {', '.join(images)}; name each camera once.")
        folders = ["restored", *(f"{namespace}/restored" for namespace in topics.node_namespaces(images)[1:])]
        cameras = []
        for index, (image, folder, feed) in enumerate(zip(images, folders, self.worker.loop.feeds, strict=True)):
            info = None if index else remapped(self, "camera_info")
            receive = functools.partial(self.worker.loop.receive, camera=index)
            input = CameraInput(self, settings, image, info, receive, self.worker.sources[index].decoder.restart)
            output = CameraOutput(self, settings, input, folder, leads=settings.share_correction and not index)
            name = self._name_alone(output.topic, folder) if index else self.get_fully_qualified_name()
            cameras.append(_Camera(input, output, CameraStatus(name, input, output, feed.health)))
        return cameras

    def _name_alone(self, topic: str, folder: str) -> str:
        """The name that a partner's node would have, if it had one."""
        named = topic if topic.endswith("/restored/image") else f"{folder}/image"
        name = named.removesuffix("restored/image") + self.get_name()
        if name in self._foreign_sections:
            logger.warning(
                "The parameter file's section %s has no effect, as %s restores that camera. Give its mask and lock "
                "there, in partner_masks and partner_lock_files.",
                name,
                self.get_fully_qualified_name(),
            )
        return name

    def _resolve(self, parameter: str, name: str) -> str:
        try:
            return self.resolve_topic_name(name)
        except RuntimeError:
            example = "/right/image_raw" if parameter == "partners" else "/left/restored/correction"
            raise RestoreError(f"Parameter {parameter} is {name!r}; give a topic, such as {example}.") from None

    def _check_topics(self) -> None:
        read = [topic for input, _, _ in self._cameras for topic in (input.topic, input.base)]
        for topic in set(read).intersection(self._own_topics):
            raise RestoreError(f"{topic} is both input and output; name the cameras' own topics.")
        # Fast DDS refuses a second type on one topic, but Cyclone DDS and Zenoh would wait on it for ever.
        if self._leader_topic in (*read, *(input.info_topic for input, _, _ in self._cameras), *self._own_topics):
            raise RestoreError(
                f"Parameter correction_from is {self._leader_topic}, one of this camera's own topics; give another "
                "node's, such as /left/restored/correction."
            )

    def _configure(self, settings: Settings) -> None:
        self.worker.configure(settings)
        self._remember()

    def _remember(self) -> None:
        self._memory.keep(self.worker.settings.live_values(), self.worker.loop.locks)

    def _follow(self) -> None:
        """All cameras or none, so that one's colours do not depend on who watches another."""
        self._subscribe(any(camera.output.has_subscribers() for camera in self._cameras))
        self._remember()

    def _subscribe(self, wanted: bool) -> None:
        inputs = [camera.input for camera in self._cameras]
        for input in inputs:
            input.follow(wanted)
            input.calibration.shared = sum(other.info_topic == input.info_topic for other in inputs) > 1
        if wanted and self._leader:
            self._corrections.open(Float64MultiArray, self._leader_topic, True, topics.SMALL_MESSAGE_DEPTH)
        else:
            self._corrections.close()

    def _on_correction(self, message: Float64MultiArray) -> None:
        assert self._leader is not None
        try:
            self._leader.add(*sharing.unpack([each.label for each in message.layout.dim], message.data))
        except RestoreError as error:
            self.worker.loop.feeds[0].health.explain_once(str(error))

    def _publish(self, camera: int, frame: Arrival, original: Pixels, result: Result) -> None:
        loop, health = self.worker.loop, self.worker.loop.feeds[camera].health
        speaks_for_group = camera == min({*range(len(self._cameras))} - {*loop.silent} | {camera})
        if result.matrix is not None and speaks_for_group:
            self._cameras[0].output.publish_correction(frame.stamp, result.matrix)
        self._cameras[camera].output.publish_frame(frame, original, result, self.worker.settings)
        health.published(result.counter, time.monotonic() - frame.received_at)
        now = self.get_clock().now().nanoseconds
        if frame.stamp and now:
            health.ages.add((now - frame.stamp) / 1e9)

    def _report(self) -> None:
        loop, report, found = self.worker.loop, DiagnosticArray(), {}
        of_group = self._group_conditions()
        for index, camera in enumerate(self._cameras):
            conditions = [
                *camera.status.conditions(self._own_topics),
                *loop.conditions(index),
                *of_group,
            ]
            found.update(dict.fromkeys(conditions))
            figures = loop.description | self.worker.figures(index)
            report.status.append(camera.status.message(conditions, loop.activity(index), figures))
        for condition in found:
            if condition not in self._logged:
                logger.log(logging.ERROR if condition.level == Level.ERROR else logging.WARNING, condition.text)
        self._logged = set(found)
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(report)

    def _group_conditions(self) -> list[Condition]:
        """Call it once for each report."""
        loop, texts, silent = self.worker.loop, [], self.worker.loop.silent
        lagging = {each for each in silent if loop.feeds[each].health.inputs.quiet_seconds() < _FLOWING_SECONDS}
        lagged, self._lagging = self._lagging, lagging  # Once may be a stall, which it is catching up on.
        if not any(feed.health.receiving for feed in loop.feeds):
            return []
        if self._leader and self._leader.silent:
            texts.append(
                f"No corrections on {self._leader_topic}, so using our own; set share_correction:=true on its node."
            )
        for camera in silent:
            topic = self._cameras[camera].input.topic
            if camera in lagged & lagging:
                texts.append(f"The stamps of {topic} lag too far to be matched; put the cameras on one clock.")
            else:
                texts.append(f"No frames from {topic}; the other cameras go on without it until it is back.")
        return [Condition(Level.WARN, text) for text in texts]
