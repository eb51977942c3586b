"""Does a recording ten times as long take ten times the time, in the same memory? Is a 720p bag faster than it plays?

Each conversion is the real command in a process of its own, on rendered footage. Start-up, measured on a recording of
two frames, is taken off both sides of the time ratio and included everywhere else. Exits 1 if a target is missed.
Needs about 6 GB under TMPDIR.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from uw_restore_core.frames import Array
from uw_restore_core.media.pixels import encode_compressed
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.videos.reader import Picture
from uw_restore_tools.videos.writer import create_video

FPS = 30
IMU_MESSAGES_PER_FRAME = 7
HD, FULL_HD = (1280, 720), (1920, 1080)
# A child inherits its parent's peak memory, so a small process stands between this one and the command.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def footage(size: tuple[int, int], frames: int) -> Iterator[Array]:
    """A pan over one scene, with sensor noise so that the codecs have real work."""
    scene = render_scene(*size).astype(np.float32) + np.random.default_rng(0).normal(0, 2, (size[1], size[0], 1))
    noisy = scene.clip(0, 255).astype(np.uint8)
    return (np.roll(noisy, 3 * index, axis=1) for index in range(frames))


def make_bag(path: Path, frames: int, size: tuple[int, int], jpeg: bool) -> None:
    store = get_typestore(Stores.ROS2_HUMBLE)
    kind = f"sensor_msgs/msg/{'CompressedImage' if jpeg else 'Image'}"
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        camera = writer.add_connection("/camera/image" + "/compressed" * jpeg, kind, typestore=store)
        imu = writer.add_connection("/imu", "sensor_msgs/msg/Imu", typestore=store)
        for index, rgb in enumerate(footage(size, frames)):
            now = 10**9 + index * 10**9 // FPS
            header = store.types["std_msgs/msg/Header"](
                store.types["builtin_interfaces/msg/Time"](*divmod(now, 10**9)), ""
            )
            if jpeg:
                format, payload = encode_compressed(rgb)
                message = store.types[kind](header, format, np.frombuffer(payload, np.uint8))
            else:
                message = store.types[kind](header, size[1], size[0], "rgb8", 0, 3 * size[0], rgb.ravel())
            writer.write(camera, now, store.serialize_cdr(message, kind))
            for tick in range(IMU_MESSAGES_PER_FRAME):
                writer.write(imu, now + tick, b"\0\1\0\0" + bytes(320))


def make_video(path: Path, frames: int) -> None:
    with create_video(path, Fraction(FPS), Fraction(1, FPS)) as writer:
        for index, rgb in enumerate(footage(FULL_HD, frames)):
            writer.write(Picture(rgb, index, 1))


def convert(name: str, command: str, make: Callable[[Path, int], None], frames: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = (Path(folder, stem + ".mp4" * (command == "enhance")) for stem in ("in", "out"))
        make(source, frames)
        os.sync()  # Else the command's own fsync waits for the input to reach the disk.
        arguments = [sys.executable, "-m", "uw_restore_tools", command, source, target, "--backend=onnxruntime"]
        start = time.perf_counter()
        result = subprocess.run([sys.executable, "-c", MEASURE, *arguments], capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if result.returncode:
        sys.exit(result.stderr)
    megabytes = int(result.stdout) * 1024 / 1e6
    print(f"| {name} | {frames} | {seconds:.1f} | {frames / seconds:.1f} | {megabytes:.0f} |", flush=True)
    return seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=300, help="length of the short recording; the long one has 10x")
    frames = parser.parse_args().frames
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    print("| Recording | Frames | Seconds | Frames/s | Peak MB |\n| --- | --- | --- | --- | --- |")
    verdicts = []
    for name, command, make in (
        ("1080p JPEG bag", "bag", partial(make_bag, size=FULL_HD, jpeg=True)),
        ("1080p H.264 video", "enhance", make_video),
    ):
        (start_up, _), (short, short_peak), (long, long_peak) = (
            convert(name, command, make, count) for count in (2, frames, 10 * frames)
        )
        if short < 2 * start_up:  # Else the ratio divides by the jitter in start-up.
            sys.exit(f"{name}: {frames} frames take too little time beside start-up to give a ratio. Raise --frames.")
        ratio = (long - start_up) / (short - start_up) * 10 * (frames - 2) / (10 * frames - 2)
        verdicts += [
            (ratio < 13, f"{name}: 10x the length takes {ratio:.1f}x the time (target: under 13x)"),
            (
                long_peak < min(1.25 * short_peak, 1000),
                f"{name}: peak memory from {short_peak:.0f} to {long_peak:.0f} MB (target: within 25%, under 1 GB)",
            ),
        ]
    for name, jpeg in (("720p JPEG bag", True), ("720p raw bag", False)):
        seconds, _ = convert(name, "bag", partial(make_bag, size=HD, jpeg=jpeg), frames)
        speed = frames / FPS / seconds
        verdicts.append((speed > 1, f"{name}: {speed:.2f}x the speed it plays at, {FPS} FPS (target: over 1x)"))

    print(f"\nOn {len(os.sched_getaffinity(0))} cores:")
    for met, text in verdicts:
        print(f"- {'met' if met else 'MISSED'}: {text}")
    sys.exit(0 if all(met for met, _ in verdicts) else 1)


if __name__ == "__main__":
    main()
