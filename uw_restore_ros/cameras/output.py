"""The publishers of a restored camera."""

import logging
from typing import Any

import cv2
from rclpy.node import Node
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Float64MultiArray, MultiArrayDimension

from uw_restore_core import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.live.feed import Result
from uw_restore_core.live.source import Arrival
from uw_restore_core.planes import Pixels
from uw_restore_core.split_view import split_view
from uw_restore_ros import sharing
from uw_restore_ros.cameras import topics
from uw_restore_ros.cameras.input import CameraInput, remapped
from uw_restore_ros.cameras.video import VideoOutput
from uw_restore_ros.messages import as_rgb, compressed_message, image_message
from uw_restore_ros.settings import Settings

logger = logging.getLogger("uw_restore")

_VIDEO_DEPTH = 60  # Two key-frame intervals, as ffmpeg_image_transport's own publisher keeps.


class CameraOutput:
    """Each message is made only if it has a subscriber.

    Args:
        folder: The name that the topics have before any remapping, as `restored`.
    """

    def __init__(self, node: Node, settings: Settings, camera: CameraInput, folder: str, leads: bool) -> None:
        self._node, self._folder, self._calibration = node, folder, camera.calibration
        self._publishers: list[Any] = []
        self.topic = node.resolve_topic_name(f"{folder}/image")
        if self.topic == camera.base:
            raise RestoreError(f"{self.topic} is both input and output; set image:= to the camera's topic.")
        info_topic = self._named("camera_info", topics.camera_info_topic(self.topic))
        if info_topic in camera.info_topics:
            # Publishing there would feed our own subscription, and double the camera's messages.
            info_topic = f"{self.topic}/camera_info"
            logger.warning(
                "%s shares the camera's namespace, so its CameraInfo goes to %s; give it a namespace of its own.",
                self.topic,
                info_topic,
            )
        depth, small = settings.image_depth, topics.SMALL_MESSAGE_DEPTH
        # By its own name: a resolved one is remapped again, which would turn an output of /image into the input.
        self._images = self._advertise(Image, f"{folder}/image", depth)
        self._compressed = self._advertise_transport(CompressedImage, "compressed", depth)
        self.video = VideoOutput(lambda kind, name: self._advertise_transport(kind, name, _VIDEO_DEPTH))
        self.infos = self._advertise(CameraInfo, info_topic, small)
        self._mono, self._compare = (self._advertise_view(name, camera, depth) for name in ("image_mono", "compare"))
        self._corrections = self._advertise(Float64MultiArray, f"{folder}/correction", small) if leads else None

    @property
    def topics(self) -> list[str]:
        return [publisher.topic_name for publisher in self._publishers]

    def has_subscribers(self) -> bool:
        return any(publisher.get_subscription_count() for publisher in self._publishers)

    def publish_correction(self, stamp: int, matrix: Array) -> None:
        if self._corrections is not None:
            message = Float64MultiArray(data=sharing.pack(stamp, matrix))
            size = len(message.data)
            message.layout.dim = [MultiArrayDimension(label=sharing.FORMAT, size=size, stride=size)]
            self._corrections.publish(message)

    def publish_frame(self, frame: Arrival, original: Pixels, result: Result, settings: Settings) -> None:
        header, (height, width, _) = frame.header, result.pixels.shape
        if self.infos.get_subscription_count():
            self._calibration.publish_for(header, result.camera_size, (width, height), self.infos.publish)
        stills = (self._images, self._compressed, self._mono, self._compare)
        if wanted := [publisher for publisher in stills if publisher.get_subscription_count()]:
            rgb = as_rgb(result.pixels)
            if self._images in wanted:
                self._images.publish(image_message(rgb, header))
            if self._compressed in wanted:
                self._compressed.publish(compressed_message(rgb, header, settings.jpeg_quality))
            if self._mono in wanted:
                self._mono.publish(image_message(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), header))
            if self._compare in wanted:
                self._compare.publish(image_message(split_view(as_rgb(original), rgb)[:, :], header))
        self.video.publish(result.pixels, header, frame.received_at, settings.bitrate)

    def _named(self, name: str, derived: str) -> str:
        """Where the user has remapped the name, else the one derived from the image topic."""
        return remapped(self._node, f"{self._folder}/{name}") or self._node.resolve_topic_name(derived)

    def _advertise_transport(self, kind: type, name: str, depth: int) -> Any:
        return self._advertise(kind, self._named(f"image/{name}", f"{self.topic}/{name}"), depth)

    def _advertise_view(self, name: str, camera: CameraInput, depth: int) -> Any:
        """Beside the restored image, unless the camera's own pipeline may have a topic of that name there."""
        namespace = topics.camera_namespace(self.topic)
        crowded = namespace == topics.camera_namespace(camera.topic) or self.topic == f"{namespace}/{name}"
        return self._advertise(Image, self._named(name, f"{self.topic if crowded else namespace}/{name}"), depth)

    def _advertise(self, kind: type, topic: str, depth: int) -> Any:
        """Reliable whatever the camera is: that suits every subscriber, in any start order."""
        options = QoSOverridingOptions.with_default_policies()
        self._publishers.append(self._node.create_publisher(kind, topic, depth, qos_overriding_options=options))
        return self._publishers[-1]
