"""A vehicle's cameras under the real `ros2 launch`, in a sourced workspace. Exits 1 if a target is missed.

pair: a stereo pair cut from one clip; its rate, whether each pair is whole, and how far apart one colour comes out.
link: one camera as H.264; its rate, its bit rate, and whether each frame decodes under its own stamp.
respawn: the seconds of picture that SIGKILL and SIGSTOP cost.
unplug: the node's memory while the right camera comes and goes.
"""

import argparse
import contextlib
import itertools
import os
import re
import signal
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from node_options import footage
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from uw_restore_core import RestoreError
from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.demo import rig
from uw_restore_ros.messages import image_message

RATE, DISPARITY = 30, 48
Figures = dict[str, tuple[float, float, float]]
"""Each with the least and the most that it may be."""


def film(node: Node, options: argparse.Namespace) -> None:
    width, height = options.width, options.height
    frames = footage(options.input, (width + DISPARITY, height))
    views = {"left": np.s_[:, :width], "right": np.s_[:, DISPARITY:], "down": np.s_[height // 2 :, : width // 2]}
    messages = {name: [image_message(rgb[views[name]], Header()) for rgb in frames] for name in options.cameras}
    cameras = {}
    for number in rig.paced(RATE, 86400):
        stamp = divmod(time.monotonic_ns(), 10**9)
        for name, clip in messages.items():
            if options.job == "unplug" and name == "right" and number // (10 * RATE) % 2:
                node.destroy_publisher(cameras.pop(name, None))
                continue
            cameras[name] = cameras.get(name) or node.create_publisher(Image, f"/{name}/image_raw", 5)
            message = clip[number % len(clip)]
            message.header.stamp.sec, message.header.stamp.nanosec = stamp
            cameras[name].publish(message)


def watch_statuses(viewer: Node, statuses: dict[str, dict[str, str]]) -> None:
    """Keep `statuses` up to date with each camera's values and `message`, by its status's name."""

    def update(report: DiagnosticArray) -> None:
        for status in report.status:
            statuses[status.name] = {"message": status.message} | {each.key: each.value for each in status.values}

    viewer.create_subscription(DiagnosticArray, "/diagnostics", update, 10)


class Viewer:
    """Keeps messages serialised, so that it takes little of the node's two cores."""

    def __init__(self, node: Node, topic: str, kind: type, keep: int) -> None:
        self.arrivals: dict[float, float] = {}
        self.messages: dict[float, bytes] = {}
        self._keep = keep
        node.create_subscription(kind, topic, self._take, 10, raw=True)

    def _take(self, data: bytes) -> None:
        seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
        stamp = seconds + nanoseconds / 1e9
        self.arrivals[stamp], self.messages[stamp] = time.monotonic(), data
        if len(self.messages) > self._keep:
            del self.messages[next(iter(self.messages))]

    def between(self, start: float, end: float) -> list[float]:
        return [stamp for stamp in list(self.arrivals) if start <= stamp < end]


class Trial:
    def __init__(self, node: Node, launch: rig.NodeProcess, options: argparse.Namespace) -> None:
        self._launch, self._options, self.statuses = launch, options, {}
        suffix, kind, keep = ("/h264", CompressedImage, 10**6) if options.job == "link" else ("", Image, 3)
        folders = [f"/{name}" for name in options.cameras] if len(options.cameras) > 1 else [""]
        self._viewers = [Viewer(node, f"{folder}/restored/image{suffix}", kind, keep) for folder in folders]
        watch_statuses(node, self.statuses)
        self._wait(lambda: sum(int(each["frames_restored"]) > 30 for each in self.statuses.values()) == len(folders))
        time.sleep(3)

    def pair(self) -> Figures:
        span, raw_before = self._watch(), self._raw_before
        left, right, *others = (set(viewer.between(*span)) for viewer in self._viewers)
        held = [viewer.messages.copy() for viewer in self._viewers[:2]]
        stamp = max(held[0].keys() & held[1].keys())
        first, second = (decode_image(deserialize_message(each[stamp], Image)) for each in held)
        shift = DISPARITY * len(first) // self._options.height
        if self._options.picture:
            cv2.imwrite(str(self._options.picture), np.hstack([first, second])[..., ::-1])
        apart = cv2.absdiff(first[:, shift:], second[:, :-shift])
        # Cleaning may skip whole pairs, and each view's cleaner takes away its own specks.
        cleans = any(each["cleaning_p50_ms"] != "n/a" for each in self.statuses.values())
        return {
            "pairs_fps": (len(left & right) / self._options.seconds, 1 if cleans else RATE - 1, np.inf),
            "lone_halves": (len(left ^ right), 0, 0),
            "colour_levels_apart": (np.median(apart) if cleans else apart.max(), 0, 1),
            "raw_frames": (self._raw_frames() - raw_before, 0, 0),
            **({"third_camera_fps": (len(others[0]) / self._options.seconds, RATE - 1, np.inf)} if others else {}),
        }

    def link(self) -> Figures:
        from uw_restore_core.media.video_codec import VideoDecoder

        span, (viewer,), decoder = self._watch(), self._viewers, VideoDecoder[float]("h264")
        stamps, sent = viewer.between(*span), viewer.messages.copy()
        packets = {stamp: deserialize_message(data, CompressedImage).data for stamp, data in sent.items()}
        frames = [(stamp, frame) for stamp, data in packets.items() for frame in decoder.decode(data, stamp)]
        decoded = [frame for stamp, frame in frames if frame.header == stamp and stamp in stamps]
        asked = float(dict(each.split(":=") for each in self._options.arguments).get("bitrate", 8))
        megabits = 8e-6 * sum(len(packets[each]) for each in stamps) / self._options.seconds
        return {
            "decoded_fps": (len(decoded) / self._options.seconds, RATE - 1, np.inf),
            "height": (decoded[-1].picture.height, 0, self._options.height),
            "megabits": (megabits, 0.8 * asked, 1.2 * asked),
            "longest_between_keys_s": (np.diff([each.header for each in decoded if each.key]).max(), 0, 1.1),
        }

    def respawn(self) -> Figures:
        figures = {}
        for turn, number in itertools.product(range(1, self._options.turns + 1), (signal.SIGKILL, signal.SIGSTOP)):
            os.kill(self._pid(), number)
            began = time.monotonic()
            self._wait(lambda since=began + 0.5: all(each.between(since, np.inf) for each in self._viewers[:2]), 60)
            time.sleep(2)
            gaps = (np.diff([at for at in list(each.arrivals.values()) if at > began - 2]) for each in self._viewers)
            figures[f"{number.name}_{turn}_s"] = (max(each.max() for each in gaps), 0, 10)
        return figures

    def unplug(self) -> Figures:
        start, memory = time.monotonic(), []
        for _ in rig.paced(1, self._options.seconds):
            status = Path(f"/proc/{self._pid()}/status").read_text()
            memory.append(int(status.split("RssAnon:")[1].split()[0]) / 1e3)
        fifths = [float(np.median(each)) for each in np.array_split(memory, 5)]
        print("Private memory in each fifth, in MB:", *(f"{each:.1f}" for each in fifths))
        left, right = (sorted(each.between(start, np.inf)) for each in self._viewers[:2])
        return {
            "memory_growth_mb": (fifths[-1] - fifths[1], -np.inf, 5),
            "respawns": (self._launch.log.count("respawned"), 0, 0),
            "rejoinings": ((np.diff(right) > 5).sum(), self._options.seconds // 20 - 1, np.inf),
            "left_longest_gap_s": (np.diff(left).max(), 0, 1),
        }

    def _watch(self) -> tuple[float, float]:
        start, self._raw_before = time.monotonic(), self._raw_frames()
        time.sleep(self._options.seconds + 1)
        for name, figures in self.statuses.items():
            shown = ("model", "backend", "input_rate_hz", "latency_p50_ms", "cleaning_p50_ms", "message")
            print(name, *(f"{key}={figures[key]}" for key in shown))
        return start, start + self._options.seconds

    def _raw_frames(self) -> int:
        return sum(int(each["frames_raw"]) for each in self.statuses.values())

    def _pid(self) -> int:
        """Of the first group's node, in its latest life."""
        pids = re.findall(r"process started with pid \[(\d+)\]", self._launch.log)[::-1]
        commands = {pid: Path(f"/proc/{pid}/cmdline") for pid in pids}
        return next(int(pid) for pid, path in commands.items() if path.exists() and b"/left/" in path.read_bytes())

    def _wait(self, condition: Callable[[], bool], seconds: float = 600) -> None:
        """A first engine takes minutes."""
        deadline = time.monotonic() + seconds
        while not condition():
            self._launch.check_alive()
            if time.monotonic() > deadline:
                raise RestoreError(f"No restored frames came in {seconds:g} s.")
            time.sleep(0.1)


def run(node: Node, options: argparse.Namespace) -> Figures:
    image = ",".join(filter(None, ["+".join(f"/{name}/image_raw" for name in options.cameras[:2]), options.third]))
    command = ["ros2", "launch", "-n", "uw_restore", "enhance.launch.py", f"image:={image}", *options.arguments]
    with (
        rig.NodeProcess([sys.executable, *sys.argv, "--film"]),
        rig.NodeProcess(command, env=os.environ | {"PYTHONUNBUFFERED": "1"}) as launch,
    ):
        try:
            return getattr(Trial(node, launch, options), options.job)()
        finally:
            print(launch.log, end="", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["pair", "link", "respawn", "unplug"])
    parser.add_argument("arguments", nargs="*", help="for the launch file, as denoise:=1")
    parser.add_argument("--input", type=Path, help="a clip to send, in place of the rendered reef")
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=720)
    parser.add_argument("--seconds", type=float, default=20.0)
    parser.add_argument("--turns", type=int, default=3, help="of each signal")
    parser.add_argument("--third", action="store_const", const="/down/image_raw", help="add a half-size camera")
    parser.add_argument("--picture", type=Path, help="save a restored pair here")
    parser.add_argument("--film", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    options.cameras = ["left"] if options.job == "link" else ["left", "right", *["down"] * bool(options.third)]
    with rig.local_ros(inherit_domain=options.film), rig.spinning_node("camera" if options.film else "deck") as node:
        if options.film:
            with contextlib.suppress(KeyboardInterrupt):
                film(node, options)
            return
        try:
            figures = run(node, options)
        except RestoreError as error:
            sys.exit(str(error))
    missed = [name for name, (value, least, most) in figures.items() if not least <= value <= most]
    for name, (value, least, most) in figures.items():
        print(f"{name:<24}{value:>8.2f}  from {least:g} to {most:g}{'  MISSED' * (name in missed)}")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
