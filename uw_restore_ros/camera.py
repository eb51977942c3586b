"""A camera's topics: the subscriptions that bring its frames, and the publishers of the restored ones."""

import copy
import importlib
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Float64MultiArray, Header, MultiArrayDimension

from uw_restore_core import RestoreError
from uw_restore_core.frames import split_view
from uw_restore_core.live.source import Arrival
from uw_restore_ros import sharing, topics
from uw_restore_ros.messages import compressed_message, image_message, nanoseconds
from uw_restore_ros.settings import RELIABILITIES, Settings, checked_choice
from uw_restore_ros.worker import Worker

logger = logging.getLogger("uw_restore")

# Reliability is left out: rclpy would pin it to the first subscription's, and it must follow the camera.
_OVERRIDABLE = QoSOverridingOptions([QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH])
_IMAGE_DEPTH, _SMALL_MESSAGE_DEPTH = 2, 10
_PACKET_DEPTH = 60  # Video needs every packet of a burst. This adds no delay, as the callback only hands them on.


class SwitchedSubscription:
    """A subscription that can be dropped, or remade on another topic, type or QoS."""

    def __init__(self, node: Node, callback: Callable[[Any], None]) -> None:
        self._node, self._callback = node, callback
        self._subscription: Any = None
        self._request: tuple[type, str, bool, bool] | None = None

    def open(
        self, kind: type, topic: str, reliable: bool, latched: bool = False, depth: int = _IMAGE_DEPTH, **options: Any
    ) -> bool:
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
    """

    def __init__(self, node: Node, settings: Settings, worker: Worker) -> None:
        self._node, self._worker = node, worker
        # Remapping renames `image` alone, so its relatives are derived from the result.
        named = node.resolve_topic_name("image")
        transport = topics.transport_of(named) or settings.image_transport
        self._base, self._usual_type = topics.base_topic(named), topics.TRANSPORTS[transport]
        self._usual_topic = self._base if transport == "raw" else node.resolve_topic_name(f"{self._base}/{transport}")
        self.topic, self._type = self._usual_topic, self._usual_type
        self.info_topic = _resolve_relative(node, "camera_info", topics.camera_info_topic(self.topic))
        self._reliability = self._declare_reliability(settings.input_reliability)
        self.reliable = self._reliability == "reliable"
        self.listening_since: float | None = None
        self.calibration = Calibration()
        self._classes = {name: _import_message(name) for name in topics.TRANSPORTS.values()}
        if self._classes[self._type] is None:
            raise RestoreError(topics.explain_missing_package(self.topic, self._type))
        self._images = SwitchedSubscription(node, self._on_image)
        self._infos = SwitchedSubscription(node, self.calibration.add)

    def _on_image(self, message: Any) -> None:
        is_foxglove = hasattr(message, "timestamp")
        header = Header(stamp=message.timestamp, frame_id=message.frame_id) if is_foxglove else message.header
        self._worker.loop.receive(Arrival(message, nanoseconds(header.stamp), header))

    def follow(self, wanted: bool) -> None:
        self._find_camera()
        kind = self._classes[self._type]
        self.listening_since = (self.listening_since or time.monotonic()) if wanted else None
        if not wanted or kind is None:
            self._images.close()
            self._infos.close()
            return
        if self._reliability == "auto":
            self.reliable = _all_reliable([offer for offer in self._offers(self.topic) if offer.type == self._type])
        # rclpy keeps the first subscription's depth as if it were an override, and a raw one's is too short for video.
        given = f"qos_overrides.{self.topic}.subscription.depth" in self._node._parameter_overrides
        options = _OVERRIDABLE if given or self._type == self._usual_type else None
        depth = _IMAGE_DEPTH if kind is Image else _PACKET_DEPTH
        if self._images.open(kind, self.topic, self.reliable, depth=depth, qos_overriding_options=options):
            self._worker.source.decoder.restart()

        info_offers = self._offers(self.info_topic)
        self.calibration.expected = bool(info_offers)
        reliable = _all_reliable(info_offers)
        latched = reliable and all(offer.latched for offer in info_offers)
        self._infos.open(CameraInfo, self.info_topic, reliable, latched)

    def find_wiring_fault(self, own_topics: list[str]) -> str | None:
        if self._classes[self._type] is None:
            return topics.explain_missing_package(self.topic, self._type)
        image_topics = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if self._classes.keys() & types and name not in own_topics and self._node.count_publishers(name)
        ]
        must_be_reliable = self._reliability == "reliable"
        offers = self._offers(self.topic)
        return topics.find_wiring_fault(self.topic, self._type, must_be_reliable, offers, image_topics)

    def _find_camera(self) -> None:
        """Some drivers put their compressed messages on the base topic itself."""
        on_base = {offer.type for offer in self._offers(self._base)} & self._classes.keys()
        self.topic = self._base if on_base - {topics.RAW_TYPE} else self._usual_topic
        offered = {offer.type for offer in self._offers(self.topic)} & self._classes.keys()
        self._type = self._usual_type if self._usual_type in offered or not offered else min(offered)

    def _declare_reliability(self, default: str) -> str:
        name = f"qos_overrides.{self.topic}.subscription.reliability"
        descriptor = ParameterDescriptor(description="Overrides input_reliability", read_only=True)
        return checked_choice(name, self._node.declare_parameter(name, default, descriptor).value, RELIABILITIES)

    def _offers(self, topic: str) -> list[topics.Offer]:
        own_name = (self._node.get_namespace(), self._node.get_name())
        return [
            topics.Offer(
                publisher.topic_type,
                reliable=publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                latched=publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for publisher in self._node.get_publishers_info_by_topic(topic)
            if (publisher.node_namespace, publisher.node_name) != own_name
        ]


class CameraOutput:
    """The restored camera's topics. Each message is made only if it has a subscriber."""

    def __init__(self, node: Node, camera: CameraInput, share_correction: bool) -> None:
        self._node, self._calibration = node, camera.calibration
        self._publishers: list[Any] = []
        self.topic = node.resolve_topic_name("restored/image")
        if self.topic == topics.base_topic(camera.topic):
            raise RestoreError(f"{self.topic} is both input and output; set image:= to the camera's topic.")
        compressed_topic = _resolve_relative(node, "restored/image/compressed", f"{self.topic}/compressed")
        info_topic = _resolve_relative(node, "restored/camera_info", topics.camera_info_topic(self.topic))
        if info_topic == camera.info_topic:
            # Publishing there would feed our own subscription, and double the camera's messages.
            info_topic = f"{self.topic}/camera_info"
            logger.warning(
                "%s shares the camera's namespace, so its CameraInfo goes to %s; give it a namespace of its own.",
                self.topic,
                info_topic,
            )
        # By its own name: a resolved one is remapped again, which would turn an output of /image into the input.
        self._images = self._advertise(Image, "restored/image", _IMAGE_DEPTH)
        self._compressed = self._advertise(CompressedImage, compressed_topic, _IMAGE_DEPTH)
        self._infos = self._advertise(CameraInfo, info_topic, _SMALL_MESSAGE_DEPTH)
        self._mono, self._compare = (self._advertise_view(name, camera) for name in ("image_mono", "compare"))
        self._corrections = (
            self._advertise(Float64MultiArray, "restored/correction", _SMALL_MESSAGE_DEPTH)
            if share_correction
            else None
        )

    @property
    def topics(self) -> list[str]:
        return [publisher.topic_name for publisher in self._publishers]

    def has_subscribers(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._publishers)

    def publish_correction(self, stamp: int, matrix: np.ndarray) -> None:
        if self._corrections is not None:
            message = Float64MultiArray(data=sharing.pack(stamp, matrix))
            size = len(message.data)
            message.layout.dim = [MultiArrayDimension(label=sharing.FORMAT, size=size, stride=size)]
            self._corrections.publish(message)

    def publish_frame(self, original: np.ndarray, rgb: np.ndarray, header: Any, jpeg_quality: int) -> None:
        if self._infos.get_subscription_count():
            info = self._calibration.for_frame(header, rgb.shape[1], rgb.shape[0])
            if info is not None:
                self._infos.publish(info)
        if self._images.get_subscription_count():
            self._images.publish(image_message(rgb, header))
        if self._compressed.get_subscription_count():
            self._compressed.publish(compressed_message(rgb, header, jpeg_quality))
        if self._mono.get_subscription_count():
            self._mono.publish(image_message(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), header))
        if self._compare.get_subscription_count():
            self._compare.publish(image_message(split_view(original, rgb), header))

    def _advertise_view(self, name: str, camera: CameraInput) -> Any:
        """Beside the restored image, unless the camera's own pipeline may have a topic of that name there."""
        namespace = topics.camera_namespace(self.topic)
        crowded = namespace == topics.camera_namespace(camera.topic) or self.topic == f"{namespace}/{name}"
        derived = f"{self.topic if crowded else namespace}/{name}"
        return self._advertise(Image, _resolve_relative(self._node, f"restored/{name}", derived), _IMAGE_DEPTH)

    def _advertise(self, message_type: type, topic: str, depth: int) -> Any:
        """Reliable whatever the camera is: that suits every subscriber, in any start order."""
        options = QoSOverridingOptions.with_default_policies()
        self._publishers.append(self._node.create_publisher(message_type, topic, depth, qos_overriding_options=options))
        return self._publishers[-1]


class Calibration:
    """The camera's recent CameraInfo messages.

    Attributes:
        expected: The camera has a CameraInfo publisher, whether or not a message has come yet.
    """

    def __init__(self) -> None:
        self.expected = False
        self._recent: deque[CameraInfo] = deque(maxlen=8)

    def add(self, info: CameraInfo) -> None:
        self._recent.append(info)

    def for_frame(self, header: Any, width: int, height: int) -> CameraInfo | None:
        """The calibration with this frame's stamp, else the latest, under the frame's header and fitted to its size."""
        recent = list(self._recent)
        if not recent:
            # Detectors that pair by stamp need a message, and K of zeros is ROS's word for uncalibrated. It is
            # withheld when a real one is on its way, because many consumers keep the first that they see.
            return None if self.expected else CameraInfo(header=header, width=width, height=height)
        info = copy.deepcopy(next((each for each in recent[::-1] if each.header.stamp == header.stamp), recent[-1]))
        info.header = header
        _fit_to_size(info, width, height)
        return info


def _fit_to_size(info: CameraInfo, width: int, height: int) -> None:
    if not info.width or not info.height:
        info.width, info.height = width, height
        return
    # Width and height are the sensor's: a window or binning explains a smaller frame without any rescaling.
    roi = info.roi
    described_width = max((roi.width or info.width) // max(info.binning_x, 1), 1)
    described_height = max((roi.height or info.height) // max(info.binning_y, 1), 1)
    if (described_width, described_height) == (width, height):
        return
    across, down = width / described_width, height / described_height
    row_scales = np.array([[across], [down], [1.0]])
    info.k = (info.k.reshape(3, 3) * row_scales).ravel()
    info.p = (info.p.reshape(3, 4) * row_scales).ravel()
    info.width, roi.width, roi.x_offset = (round(each * across) for each in (info.width, roi.width, roi.x_offset))
    info.height, roi.height, roi.y_offset = (round(each * down) for each in (info.height, roi.height, roi.y_offset))


def _import_message(name: str) -> type | None:
    """None where the package is not installed; only the video types' packages may be absent."""
    package, _, kind = name.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), kind, None)
    except ImportError:
        return None


def _resolve_relative(node: Node, name: str, derived: str) -> str:
    """Where the user has remapped `name`, else the name derived from the image topic."""
    resolved = node.resolve_topic_name(name)
    return node.resolve_topic_name(derived) if resolved == node.resolve_topic_name(name, only_expand=True) else resolved


def _all_reliable(offers: list[topics.Offer]) -> bool:
    """Best-effort matches any camera, so it is also the way to wait for one."""
    return bool(offers) and all(offer.reliable for offer in offers)
