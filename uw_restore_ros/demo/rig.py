"""Running nodes in processes of their own, on this machine alone, for the demo, the benchmarks and the tests."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from uw_restore_core import RestoreError
from uw_restore_core.live.allocator import keep_freed_frames
from uw_restore_ros.dds import PROFILE_VARIABLES, profile_variable

ENHANCE_NODE = (sys.executable, "-m", "uw_restore_ros.enhance_node")


def config_folder() -> Path:
    """config/ of the checkout, or of the pip or colcon install."""
    here = Path(__file__).resolve()
    folders = [here.parents[2] / "config", *(parent / "share/uw_restore/config" for parent in here.parents)]
    for folder in folders:
        if (folder / "fastdds_localhost.xml").is_file():
            return folder
    raise RestoreError(f"uw_restore's config folder is not installed near {here}; reinstall the package.")


def confine_to_localhost(domain: int) -> None:
    """Leave this process and its children no route off the machine."""
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_LOCALHOST_ONLY", *PROFILE_VARIABLES):
        os.environ.pop(name, None)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(domain)
    os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    os.environ[profile_variable(os.environ)] = str(config_folder() / "fastdds_localhost.xml")


@contextlib.contextmanager
def local_ros(inherit_domain: bool = False) -> Iterator[None]:
    """ROS on localhost, in a domain of its own unless it is to join its parent's."""
    confine_to_localhost(int(os.environ["ROS_DOMAIN_ID"]) if inherit_domain else 20 + os.getpid() % 80)
    keep_freed_frames()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield
    finally:
        rclpy.try_shutdown()


@contextlib.contextmanager
def spinning_node(name: str, namespace: str = "") -> Iterator[Node]:
    """A node whose callbacks run in the background."""
    node = rclpy.create_node(name, namespace=namespace)
    executor, done = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not done.is_set():
            executor.spin_once(timeout_sec=0.05)

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        yield node
    finally:
        done.set()
        thread.join()
        executor.shutdown()
        node.destroy_node()


class NodeProcess:
    """A child process with its output kept. Leaving the `with` block stops it as Ctrl-C would."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log_path = Path(self._folder.name) / "output.log"
        self.started_at = time.monotonic()
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, **options)

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def memory_mb(self, kind: str = "VmRSS") -> float:
        """A line of the process's status in /proc: VmRSS now, VmHWM at its peak, RssAnon without shared memory."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) * 1024 / 1e6

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise RestoreError(f"The node ended with status {self.process.returncode}. It said:\n{self.log}")

    def stop(self, number: int = signal.SIGINT) -> int:
        self.process.send_signal(number)
        try:
            return self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


def ros_arguments(remaps: dict[str, str], parameters: dict[str, Any]) -> list[str]:
    pairs = [("-r", remap) for remap in remaps.items()] + [("-p", parameter) for parameter in parameters.items()]
    return ["--ros-args", *(word for flag, (name, value) in pairs for word in (flag, f"{name}:={value}"))]


def paced(rate: float, seconds: float) -> Iterator[int]:
    """Frame numbers, each given out when a camera would take that frame."""
    start = time.monotonic()
    for number in range(round(rate * seconds)):
        time.sleep(max(0.0, start + number / rate - time.monotonic()))
        yield number


def stamp_now(message: Image) -> int:
    """Stamp by the monotonic clock, which every process on a machine shares."""
    now = time.monotonic_ns()
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(now, 10**9)
    return now


def watch_figures(viewer: Node, figures: dict[str, str]) -> None:
    """Keep `figures` up to date with the values in the node's diagnostics."""

    def update(report: DiagnosticArray) -> None:
        figures.update({each.key: each.value for status in report.status for each in status.values})

    viewer.create_subscription(DiagnosticArray, "/diagnostics", update, 2)
