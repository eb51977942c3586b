"""Soak the real node; exit 1 if its memory grows, its latency is unbounded, or it stops.

The camera runs at twice the node's measured capacity and mixes in bad frames. It is restarted again and
again, and a reliable subscriber is frozen for part of each period.
"""

import argparse
import contextlib
import math
import signal
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from node_options import add_options, footage, node_parameters
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from uw_restore_core import RestoreError
from uw_restore_ros.demo.delivery import CAMERA_TOPIC
from uw_restore_ros.demo.rig import (
    ENHANCE_NODE,
    NodeProcess,
    local_ros,
    paced,
    ros_arguments,
    spinning_node,
    stamp_now,
    watch_figures,
)
from uw_restore_ros.messages import image_message, nanoseconds

PERIODS = 10
"""The camera is restarted at the start of each."""
LONGEST_FREEZE_SECONDS = 30.0
"""Past the DDS lease, even the default one, so the subscriber is first slow, then lost, then found again."""
BAD_FRAME_EVERY = 13
MEMORY_GROWTH_LIMIT_MB = 20.0
LATENCY_P99_LIMIT_MS = 250.0


class Period(NamedTuple):
    input_fps: float
    output_fps: float
    latency_median_ms: float
    latency_p99_ms: float
    private_mb: float
    rss_mb: float


def run_camera(node: Node, width: int, height: int, rate: float, clip: Path | None) -> None:
    frames = footage(clip, (width, height))
    depth, short, *good = (image_message(rgb, Header()) for rgb in (frames[0], frames[0], *frames))
    depth.encoding, short.height = "16UC1", height + 1
    camera = node.create_publisher(Image, CAMERA_TOPIC, 2)
    for number in paced(rate, 86400):
        choices = good if number % BAD_FRAME_EVERY else [depth, short]
        message = choices[number % len(choices)]
        stamp_now(message)
        camera.publish(message)


def run_subscriber(node: Node) -> None:
    node.create_subscription(Image, "/restored/image", lambda _: print("received", flush=True), 10)
    time.sleep(86400)


class Soak:
    def __init__(self, viewer: Node, node: NodeProcess, width: int, height: int, clip: Path | None) -> None:
        self.node = node
        self.figures: dict[str, str] = {}
        self._footage = ["--width", str(width), "--height", str(height), *(["--input", str(clip)] if clip else [])]
        self._latencies: list[float] = []
        viewer.create_subscription(Image, "/restored/image", self._on_frame, 2)
        watch_figures(viewer, self.figures)

    def start(self, role: str, rate: float = 0.0) -> NodeProcess:
        return NodeProcess([sys.executable, __file__, "--role", role, "--rate", str(rate), *self._footage])

    def watch(self, camera_rate: float, seconds: float, frozen: NodeProcess | None = None) -> Period:
        """Start a camera, measure from its first restored frame, then stop it."""
        with self.start("camera", camera_rate) as camera:
            self._latencies = []
            deadline = time.monotonic() + 30
            while not self._latencies:
                self.node.check_alive()
                camera.check_alive()
                if time.monotonic() > deadline:
                    raise RestoreError(f"No frame came within 30 s of the camera starting.\n{self.node.log}")
                time.sleep(0.05)
            memory = []
            for tick in paced(4, seconds + 0.25):
                self.node.check_alive()
                if frozen:
                    freeze = tick / 4 < min(seconds / 2, LONGEST_FREEZE_SECONDS)
                    frozen.process.send_signal(signal.SIGSTOP if freeze else signal.SIGCONT)
                memory.append((self.node.memory_mb("RssAnon"), self.node.memory_mb("VmRSS")))
            latencies, input_rate = 1000 * np.array(self._latencies), float(self.figures.get("input_rate_hz", "nan"))
            camera.stop()
        time.sleep(0.5)  # For frames still in the node.
        return Period(
            input_rate, len(latencies) / seconds, *np.percentile(latencies, [50, 99]), *np.median(memory, axis=0)
        )

    def _on_frame(self, message: Image) -> None:
        self._latencies.append(time.monotonic() - nanoseconds(message.header.stamp) / 1e9)


def find_failures(periods: list[Period], figures: dict[str, str]) -> list[str]:
    # The first period fills the queues and the allocator, so growth counts from the next ones.
    early, late = periods[1:4], periods[-3:]
    failures = []
    for name in ("private_mb", "rss_mb"):
        growth = np.median([getattr(each, name) for each in late]) - np.median([getattr(each, name) for each in early])
        print(f"{name} grew by {growth:.1f} (limit {MEMORY_GROWTH_LIMIT_MB:g})")
        if growth > MEMORY_GROWTH_LIMIT_MB:
            failures.append(f"{name} grew by {growth:.1f}")
    worst = max(each.latency_p99_ms for each in periods)
    print(f"worst 99th-percentile latency {worst:.1f} ms (limit {LATENCY_P99_LIMIT_MS:g})")
    if worst > LATENCY_P99_LIMIT_MS:
        failures.append(f"latency reached {worst:.1f} ms")
    rates = [each.output_fps for each in periods]
    if min(rates) < max(rates) / 3:
        failures.append(f"the output fell to {min(rates):.1f} FPS")
    if not int(figures["frames_skipped"]) or not int(figures["frames_dropped"]):
        failures.append("the node was never overloaded, or never saw a bad frame")
    return failures


def soak(width: int, height: int, seconds: float, clip: Path | None, parameters: dict[str, Any]) -> list[str]:
    command = [*ENHANCE_NODE, *ros_arguments({"image": CAMERA_TOPIC}, parameters)]
    with spinning_node("viewer") as viewer, NodeProcess(command) as node, contextlib.ExitStack() as stack:
        rig = Soak(viewer, node, width, height, clip)
        frozen = stack.enter_context(rig.start("subscriber"))
        rate = 30.0
        capacity = rig.watch(rate, 4).output_fps
        while capacity > 0.8 * rate:
            rate *= 1.5
            capacity = max(capacity, rig.watch(rate, 4).output_fps)
        if "received" not in frozen.log:
            raise RestoreError(f"The subscriber to be frozen never got a frame.\n{frozen.log}")
        stack.callback(frozen.process.send_signal, signal.SIGCONT)

        rate = math.ceil(2 * capacity)
        print(f"Capacity {capacity:.1f} FPS at {width}x{height}; camera at {rate} FPS")
        periods = []
        for _ in range(PERIODS):
            periods.append(rig.watch(rate, seconds / PERIODS, frozen))
            print("  ".join(f"{name} {value:6.1f}" for name, value in periods[-1]._asdict().items()), flush=True)
        print(", ".join(f"{name} {value}" for name, value in rig.figures.items() if name.startswith("frames_")))
        failures = find_failures(periods, rig.figures)
        if status := node.stop():
            failures.append(f"the node ended with status {status}")
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600.0, help="measured time, without the restarts")
    parser.add_argument("--width", type=int, default=1920)
    parser.add_argument("--height", type=int, default=1080)
    add_options(parser)
    parser.add_argument("--role", choices=["camera", "subscriber"], help=argparse.SUPPRESS)
    parser.add_argument("--rate", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.seconds < PERIODS:
        parser.error(f"--seconds must be at least {PERIODS}")
    if arguments.role:
        with contextlib.suppress(KeyboardInterrupt), local_ros(inherit_domain=True), spinning_node("soak") as node:
            if arguments.role == "camera":
                run_camera(node, arguments.width, arguments.height, arguments.rate, arguments.input)
            else:
                run_subscriber(node)
        return
    try:
        with local_ros():
            failures = soak(
                arguments.width, arguments.height, arguments.seconds, arguments.input, node_parameters(arguments)
            )
    except RestoreError as error:
        sys.exit(str(error))
    if failures:
        sys.exit("FAILED: " + "; ".join(failures))
    print("Passed")


if __name__ == "__main__":
    main()
