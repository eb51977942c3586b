"""A camera and a viewer on real DDS, confined to this machine, with the node in a process of its own."""

import contextlib
import itertools
import os
import sys
import time
from pathlib import Path

import pytest

_namespaces = (f"/test_{os.getpid()}_{number}" for number in itertools.count())


class Bench:
    """Relative topic names are in this test's own namespace, which the nodes it starts share."""

    def __init__(self, stack):
        from diagnostic_msgs.msg import DiagnosticArray

        from uw_restore_core.media.reef import render_scene
        from uw_restore_ros.demo.rig import spinning_node

        self.namespace = next(_namespaces)
        self.node = stack.enter_context(spinning_node("bench", self.namespace))
        self.scene = render_scene(160, 120)
        self._stack, self._processes, self._stamps = stack, [], itertools.count(1000 * 10**9, 33_000_000)
        self._reports = self.listen("/diagnostics", DiagnosticArray)

    def run(self, command, **options):
        from uw_restore_ros.demo.rig import NodeProcess

        self._processes.append(self._stack.enter_context(NodeProcess([str(word) for word in command], **options)))
        return self._processes[-1]

    def start(self, parameters=None, remaps=None, script=None, extra=(), **options):
        from uw_restore_ros.demo.rig import ENHANCE_NODE, ros_arguments

        remaps = {"__ns": self.namespace, "image": "camera/image_raw", **(remaps or {})}
        command = [sys.executable, *script] if script else ENHANCE_NODE
        return self.run([*command, *ros_arguments(remaps, parameters or {}), *extra], **options)

    def start_scripted(self, folder, *arguments, **options):
        return self.start(*arguments, script=[Path(__file__).with_name("scripted_node.py"), folder], **options)

    def publisher(self, topic="camera/image_raw", kind=None, depth=5, **qos):
        from rclpy.qos import QoSProfile
        from sensor_msgs.msg import Image

        return self.node.create_publisher(kind or Image, topic, QoSProfile(depth=depth, **qos))

    def listen(self, topic="restored/image", kind=None, **qos):
        from rclpy.qos import QoSProfile
        from sensor_msgs.msg import Image

        received = []
        self.node.create_subscription(kind or Image, topic, received.append, QoSProfile(depth=20, **qos))
        return received

    def frame(self, rgb=None):
        from std_msgs.msg import Header

        from uw_restore_ros.messages import image_message

        return image_message(self.scene if rgb is None else rgb, Header(frame_id="optical"))

    def restamp(self, *messages):
        stamp = next(self._stamps)
        for message in messages:
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, 10**9)

    def wait(self, condition, meanwhile=lambda: None, seconds=120):
        """The condition's first true value. The limit only turns a hang into a failure."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "\n".join(["Timed out.", *(each.log for each in self._processes)])
            meanwhile()
            time.sleep(0.03)
        return value

    def film(self, camera, condition, message=None):
        """Publish until the condition holds."""
        message = message or self.frame()

        def publish():
            self.restamp(message)
            camera.publish(message)

        return self.wait(condition, publish)

    def round_trip(self, camera, received, message=None):
        """The output for a frame published from now on."""
        from uw_restore_ros.messages import nanoseconds

        now = next(self._stamps)
        return self.film(camera, lambda: [m for m in received if nanoseconds(m.header.stamp) > now], message)[0]

    def restored(self, camera, received, message=None):
        """Likewise, but past any raw frames that a slow start lets through."""
        from uw_restore_core.media.pixels import decode_image

        raw = decode_image(message or self.frame()).tobytes()
        return self.wait(lambda: (out := self.round_trip(camera, received, message)).data.tobytes() != raw and out)

    def status(self, text="", node="enhance"):
        """The node's latest diagnostic status if its message holds the text, with `figures` beside it."""
        from types import SimpleNamespace

        name = f"{self.namespace[1:]}/{node}: restoration"
        latest = [status for report in self._reports for status in report.status if status.name == name][-1:]
        for status in latest:
            if text in status.message:
                figures = {each.key: each.value for each in status.values}
                return SimpleNamespace(level=status.level, message=status.message, figures=figures)
        return None

    def call(self, service_type, service, **request):
        client = self.node.create_client(service_type, f"enhance/{service}")
        self.wait(client.service_is_ready)
        future = client.call_async(service_type.Request(**request))
        self.wait(future.done)
        return future.result()

    def get(self, *names):
        from rcl_interfaces.srv import GetParameters
        from rclpy.parameter import parameter_value_to_python

        return list(map(parameter_value_to_python, self.call(GetParameters, "get_parameters", names=names).values))

    def set(self, name, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, "set_parameters", parameters=parameters).results[0]


@pytest.fixture(scope="package")
def ros():
    pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")
    from uw_restore_ros.demo.rig import local_ros

    with local_ros():
        yield


@pytest.fixture
def bench(ros):
    with contextlib.ExitStack() as stack:
        yield Bench(stack)
