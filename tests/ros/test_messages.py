"""An image message borrows its pixels, and must reach the wire as a copied one would."""

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.messages import image_message


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("view", [np.s_[:], np.s_[..., ::-1], np.s_[::2, ::3]], ids=["whole", "swapped", "strided"])
def test_any_array_arrives_whole(seed, view):
    random = np.random.default_rng(seed)
    rgb = random.integers(0, 256, (*random.integers(1, 90, 2), 3), np.uint8)[view]
    rgb.flags.writeable = seed % 2 == 0
    received = deserialize_message(serialize_message(image_message(rgb, Header(frame_id="optical"))), Image)
    assert np.array_equal(decode_image(received), rgb)
    assert received.header.frame_id == "optical"


def test_the_pixels_are_not_copied():
    rgb = np.zeros((4, 5, 3), np.uint8)
    assert np.shares_memory(np.frombuffer(image_message(rgb, Header()).data, np.uint8), rgb)
