"""The subscriptions that bring a camera's frames and its CameraInfo."""

import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from uw_restore_core import RestoreError
from uw_restore_core.live.source import Arrival
from uw_restore_core.media.calibration import info_topics
from uw_restore_ros.cameras import topics
from uw_restore_ros.cameras.calibration import Calibration
from uw_restore_ros.messages import import_message, nanoseconds
from uw_restore_ros.settings import RELIABILITIES, Settings, checked_choice

# Reliability is left out: rclpy would pin it to the first subscription's, and it must follow the camera.
_OVERRIDABLE = QoSOverridingOptions([QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH])
_PACKET_DEPTH = 60  # Video needs every packet of a burst. This adds no delay, as the callback only hands them on.
_INFO_TYPE = "sensor_msgs/msg/CameraInfo"


class SwitchedSubscription:
    """A subscription that can be dropped, or remade on another topic, type or QoS."""

    def __init__(self, node: Node, callback: Callable[[Any], None]) -> None:
        self._node, self._callback = node, callback
        self._subscription: Any = None
        self._request: tuple[type, str, bool, bool] | None = None

    def open(self, kind: type, topic: str, reliable: bool, depth: int, latched: bool = False, **options: Any) -> bool:
        """Whether a new subscription had to be made."""
        if self._request == (kind, topic, reliable, latched):
            return False
        self.close()
        qos = QoSProfile(
            depth=depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(kind, topic, self._callback, qos, **options)
        self._request = (kind, topic, reliable, latched)
        return True

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._request = None


class CameraInput:
    """One camera's images and CameraInfo, read with its own type and QoS, and only while somebody wants the result.

    Call `follow` often: Humble has no event for a new publisher.

    Args:
        image: The camera's topic, resolved.
        info: Where the user says that its CameraInfo is, if anywhere.
        restart: Is called when the next message will not follow the last.
    """

    def __init__(
        self,
        node: Node,
        settings: Settings,
        image: str,
        info: str | None,
        receive: Callable[[Arrival], None],
        restart: Callable[[], None],
    ) -> None:
        self._node, self._receive, self._restart, self._image_depth = node, receive, restart, settings.image_depth
        transport = topics.transport_of(image) or settings.image_transport
        self.base, self._usual_type = topics.base_topic(image), topics.TRANSPORTS[transport]
        self._usual_topic = self.base if transport == "raw" else node.resolve_topic_name(f"{self.base}/{transport}")
        self.topic, self._type = self._usual_topic, self._usual_type
        self.info_topics = [info] if info else [node.resolve_topic_name(each) for each in info_topics(self.topic)]
        self.info_topic = self.info_topics[-1]
        self._reliability = self._declare_reliability(settings.input_reliability)
        self.reliable = self._reliability == "reliable"
        self.listening_since: float | None = None
        self.calibration = Calibration()
        self._classes = {name: import_message(name) for name in topics.TRANSPORTS.values()}
        if self._classes[self._type] is None:
            raise RestoreError(topics.explain_missing_package(self.topic, self._type))
        self._images = SwitchedSubscription(node, self._on_image)
        self._infos = SwitchedSubscription(node, self.calibration.add)

    def _on_image(self, message: Any) -> None:
        is_foxglove = hasattr(message, "timestamp")
        header = Header(stamp=message.timestamp, frame_id=message.frame_id) if is_foxglove else message.header
        self.calibration.note_frame()
        self._receive(Arrival(message, nanoseconds(header.stamp), header))

    def follow(self, wanted: bool) -> None:
        self._find_camera()
        kind = self._classes[self._type]
        self.listening_since = (self.listening_since or time.monotonic()) if wanted else None
        if not wanted or kind is None:
            self._images.close()
            self._infos.close()
            return
        self._follow_info()
        if self._reliability == "auto":
            self.reliable = _all_reliable(self._offers(self.topic, self._type))
        # rclpy keeps the first subscription's depth as if it were an override, and a raw one's is too short for video.
        given = f"qos_overrides.{self.topic}.subscription.depth" in self._node._parameter_overrides
        options = _OVERRIDABLE if given or self._type == self._usual_type else None
        depth = self._image_depth if kind is Image else _PACKET_DEPTH
        if self._images.open(kind, self.topic, self.reliable, depth, qos_overriding_options=options):
            self._restart()

    def find_wiring_fault(self, own_topics: list[str], was_heard: bool) -> str | None:
        if self._classes[self._type] is None:
            return topics.explain_missing_package(self.topic, self._type)
        offers = self._offers(self.topic)
        if was_heard and not offers:
            return f"No publisher on {self.topic} any more; check the camera, its cable and its driver."
        image_topics = [name for name in self._published(set(self._classes)) if name not in own_topics]
        must_be_reliable = self._reliability == "reliable"
        return topics.find_wiring_fault(self.topic, self._type, must_be_reliable, offers, image_topics)

    def find_stray_infos(self) -> list[str]:
        """CameraInfo topics near the camera, though not where it is looked for."""
        return [name for name in self._published({_INFO_TYPE}) if topics.may_describe(name, self.topic)]

    def _published(self, types: set[str]) -> list[str]:
        listed = self._node.get_topic_names_and_types()
        return [name for name, carried in listed if types.intersection(carried) and self._node.count_publishers(name)]

    def _follow_info(self) -> None:
        offered = ((topic, self._offers(topic, _INFO_TYPE)) for topic in self.info_topics)
        self.info_topic, offers = next((each for each in offered if each[1]), (self.info_topic, []))
        self.calibration.expected = bool(offers)
        reliable = _all_reliable(offers)
        latched = reliable and all(offer.latched for offer in offers)
        if self._infos.open(CameraInfo, self.info_topic, reliable, topics.SMALL_MESSAGE_DEPTH, latched):
            self.calibration.restart()
        self.calibration.release()

    def _find_camera(self) -> None:
        """Some drivers put their compressed messages on the base topic itself."""
        on_base = {offer.type for offer in self._offers(self.base)} & self._classes.keys()
        self.topic = self.base if on_base - {topics.RAW_TYPE} else self._usual_topic
        offered = {offer.type for offer in self._offers(self.topic)} & self._classes.keys()
        self._type = self._usual_type if self._usual_type in offered or not offered else min(offered)

    def _declare_reliability(self, default: str) -> str:
        name = f"qos_overrides.{self.topic}.subscription.reliability"
        descriptor = ParameterDescriptor(description="Overrides input_reliability", read_only=True)
        return checked_choice(name, self._node.declare_parameter(name, default, descriptor).value, RELIABILITIES)

    def _offers(self, topic: str, type: str | None = None) -> list[topics.Offer]:
        own_name = (self._node.get_namespace(), self._node.get_name())
        return [
            topics.Offer(
                publisher.topic_type,
                reliable=publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                latched=publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for publisher in self._node.get_publishers_info_by_topic(topic)
            if (publisher.node_namespace, publisher.node_name) != own_name and type in (None, publisher.topic_type)
        ]


def remapped(node: Node, name: str) -> str | None:
    """Where the user has remapped the name to, if anywhere."""
    resolved = node.resolve_topic_name(name)
    return None if resolved == node.resolve_topic_name(name, only_expand=True) else resolved


def _all_reliable(offers: list[topics.Offer]) -> bool:
    """Best-effort matches any camera, so it is also the way to wait for one."""
    return bool(offers) and all(offer.reliable for offer in offers)
