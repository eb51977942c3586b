"""What a subscriber gets of a camera's frames through the real node. Each of the three has its own process."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from uw_restore_core import RestoreError
from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.demo import rig
from uw_restore_ros.messages import image_message, nanoseconds

CAMERA_TOPIC = "/camera/image_raw"


@dataclass(frozen=True)
class Delivery:
    """Times are in seconds."""

    sent: int
    camera_rate: float
    latencies: list[float]
    first_frame_after: float
    peak_memory_mb: float
    raw_frames: int
    last_pair: tuple[np.ndarray, np.ndarray]
    log: str

    @property
    def rate(self) -> float:
        return self.camera_rate * len(self.latencies) / self.sent


def measure_delivery(frames: Sequence[np.ndarray], rate: float, seconds: float, parameters: dict[str, Any]) -> Delivery:
    """Start the node on a running, reliable camera; once restored frames flow, count them for `seconds`."""
    times: dict[int, tuple[float, float]] = {}  # By frame number: when it was taken, and when it arrived.
    newest: list[Image] = []
    figures: dict[str, str] = {}

    def on_frame(output: Image) -> None:
        times[int(output.header.frame_id)] = nanoseconds(output.header.stamp) / 1e9, time.monotonic()
        newest[:] = [output]

    arguments = rig.ros_arguments({"image": CAMERA_TOPIC}, {"input_reliability": "reliable", **parameters})
    with rig.local_ros(), rig.spinning_node("viewer") as viewer, _camera_process(frames, rate) as camera:
        viewer.create_subscription(Image, "/restored/image", on_frame, 2)
        rig.watch_figures(viewer, figures)
        _wait(camera, 60, until=lambda: viewer.count_publishers(CAMERA_TOPIC) > 0)
        with rig.NodeProcess([*rig.ENHANCE_NODE, *arguments]) as node:
            _wait(node, 30, until=lambda: bool(times and figures))
            if not (times and figures):
                raise RestoreError(f"No frame came from the node in 30 seconds. It said:\n{node.log}{camera.log}")
            _wait(node, 2)
            if figures["frames_restored"] == "0":
                print("Raw frames are flowing; waiting for the model, whose first engine takes minutes.", flush=True)
            _wait(node, 900, until=lambda: figures["frames_restored"] != "0")
            raw_before, first = int(figures["frames_raw"]), int(newest[0].header.frame_id) + 1
            numbers = range(first, first + round(rate * seconds))
            _wait(node, seconds + 1.2)  # The extra is for the last frames, and the report that counts them.
            raw_frames, memory, log = int(figures["frames_raw"]) - raw_before, node.memory_mb("VmHWM"), node.log

    arrived = [number for number in numbers if number in times]
    if len(arrived) < 2:
        raise RestoreError(f"The node stopped delivering frames. It said:\n{log}")
    return Delivery(
        sent=len(numbers),
        camera_rate=(arrived[-1] - arrived[0]) / (times[arrived[-1]][0] - times[arrived[0]][0]),
        latencies=[times[number][1] - times[number][0] for number in arrived],
        first_frame_after=times[min(times)][1] - node.started_at,
        peak_memory_mb=memory,
        raw_frames=raw_frames,
        last_pair=(frames[int(newest[0].header.frame_id) % len(frames)], decode_image(newest[0])),
        log=log,
    )


def _wait(process: rig.NodeProcess, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not until():
        process.check_alive()
        time.sleep(0.1)


@contextmanager
def _camera_process(frames: Sequence[np.ndarray], rate: float) -> Iterator[rig.NodeProcess]:
    with tempfile.TemporaryDirectory() as folder:
        footage = Path(folder) / "frames.npz"
        np.savez(footage, *frames)
        with rig.NodeProcess([sys.executable, "-m", __name__, str(footage), str(rate)]) as camera:
            yield camera


def _film(footage: str, rate: float) -> None:
    """Loop the frames, each with its number as its `frame_id`."""
    messages = [image_message(rgb, Header()) for rgb in np.load(footage).values()]
    with rig.local_ros(inherit_domain=True), rig.spinning_node("camera") as node:
        camera = node.create_publisher(Image, CAMERA_TOPIC, 2)
        for number in rig.paced(rate, 86400):
            message = messages[number % len(messages)]
            message.header.frame_id = str(number)
            rig.stamp_now(message)
            camera.publish(message)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _film(sys.argv[1], float(sys.argv[2]))
