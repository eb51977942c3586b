"""How a camera's topics are named, and what their state says about why no frames arrive."""

import os
from dataclasses import dataclass

SMALL_MESSAGE_DEPTH = 10
RAW_TYPE = "sensor_msgs/msg/Image"
TRANSPORTS = {
    "raw": RAW_TYPE,
    "compressed": "sensor_msgs/msg/CompressedImage",
    "ffmpeg": "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "foxglove": "foxglove_msgs/msg/CompressedVideo",
}
"""image_transport's names, and their types. All but `raw` are the last word of their topic."""


@dataclass(frozen=True)
class Offer:
    """What one publisher offers."""

    type: str
    reliable: bool
    latched: bool = False


def transport_of(topic: str) -> str | None:
    """The transport that the topic's name ends in, if any."""
    base, _, word = topic.rpartition("/")
    return word if base and word in TRANSPORTS and word != "raw" else None


def base_topic(topic: str) -> str:
    return topic.rpartition("/")[0] if transport_of(topic) else topic


def camera_namespace(image_topic: str) -> str:
    return base_topic(image_topic).rpartition("/")[0]


def camera_info_topic(image_topic: str) -> str:
    return f"{camera_namespace(image_topic)}/camera_info"


def may_describe(info_topic: str, image_topic: str) -> bool:
    """Whether it is in the camera's namespace, or the one above, and not a restored camera's."""
    namespace, own = info_topic.rpartition("/")[0], camera_namespace(image_topic)
    is_near = namespace == own.rpartition("/")[0] or f"{namespace}/".startswith(f"{own}/")
    return is_near and not namespace.endswith("/restored")


def node_namespaces(image_topics: list[str]) -> list[str]:
    """A namespace for each camera's node: the camera's own, or its whole topic where two cameras share one."""
    namespaces = [camera_namespace(topic) for topic in image_topics]
    return [
        namespace if namespace and namespaces.count(namespace) == 1 else base_topic(topic)
        for topic, namespace in zip(image_topics, namespaces, strict=True)
    ]


def find_wiring_fault(
    topic: str, wanted_type: str, reliable: bool, offers: list[Offer], image_topics: list[str]
) -> str | None:
    """Why a subscription cannot receive anything, with the remedy; None if it can."""
    matching = [offer for offer in offers if offer.type == wanted_type]
    if not offers:
        for transport in TRANSPORTS:
            other = base_topic(topic) if transport == "raw" else f"{base_topic(topic)}/{transport}"
            if other in image_topics:
                # A bare name is still read through the image_transport parameter.
                also = " image_transport:=raw" if transport == "raw" else ""
                return f"No publisher on {topic}, but {other} has one; read that with image:={other}{also}."
        if likely := [each for each in image_topics if "/restored/" not in each] or image_topics:
            return f"No publisher on {topic}; set image:= to one of {', '.join(sorted(likely))}."
        return f"No publisher on {topic}, nor on any image topic; start the camera, and check ROS_DOMAIN_ID."
    if not matching:
        return f"Wrong type on {topic}: it carries {offers[0].type}; set image:= to an image or video topic."
    if reliable and not any(offer.reliable for offer in matching):
        return (
            f"Incompatible QoS on {topic}: the camera is best-effort and the input is set to reliable; "
            "set input_reliability:=auto."
        )
    return None


def explain_missing_package(topic: str, type: str) -> str:
    package = f"ros-{os.environ.get('ROS_DISTRO', '$ROS_DISTRO')}-{type.partition('/')[0].replace('_', '-')}"
    return f"Reading {topic} needs {type}, which is not installed; run `sudo apt install {package}` and start again."


def explain_starvation(topic: str, advice: str) -> str:
    return (
        f"{topic} has a publisher but no frames arrive; if the camera is running, large frames are being lost: "
        f"{advice}."
    )
