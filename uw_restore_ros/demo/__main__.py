"""Run the real node between a camera and a subscriber; print the frame rate and save a before/after picture."""

import argparse
import itertools
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from uw_restore_core import RestoreError
from uw_restore_core.atomic import atomic_path
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.demo.delivery import measure_delivery
from uw_restore_tools.footage import iter_frames

WIDTH, HEIGHT, RATE = 1280, 720, 30
LARGEST = (1920, 1080)
LOOP_FRAMES = 90
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def load_frames(source: Path | None) -> list[np.ndarray]:
    """The frames that the camera will loop: at their own size, or scaled down to fit 1080p."""
    if source is None:
        return [render_scene(WIDTH, HEIGHT, time=number / RATE) for number in range(LOOP_FRAMES)]
    return [_fit(rgb) for rgb in itertools.islice(iter_frames(source), LOOP_FRAMES)]


def _fit(rgb: np.ndarray) -> np.ndarray:
    height, width = rgb.shape[:2]
    scale = min(LARGEST[0] / width, LARGEST[1] / height, 1)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def run(source: Path | None, output: Path, seconds: float) -> None:
    if output.suffix.lower() not in _PICTURE_SUFFIXES:
        raise RestoreError(f"{output} is not a picture's name. End it in .png or .jpg.")
    if source is not None and output.resolve() == source.resolve():
        raise RestoreError(f"{output} is the input. Give --output another name.")
    if not 1 <= seconds <= 3600:
        raise RestoreError(f"--seconds is {seconds}. Give a time from 1 to 3600.")
    frames = load_frames(source)
    print(f"Camera -> enhance node -> subscriber, over DDS, for {seconds:g} seconds...", flush=True)
    delivery = measure_delivery(frames, RATE, seconds, {})
    before, after = delivery.last_pair
    with atomic_path(output) as temporary:
        Image.fromarray(np.hstack([before, after])).save(temporary)
    print(delivery.log, end="")
    print(
        f"Delivered {delivery.rate:.1f} of {RATE} FPS at {after.shape[1]}x{after.shape[0]} "
        f"({len(delivery.latencies)} of {delivery.sent} frames), "
        f"median latency {1000 * np.median(delivery.latencies):.1f} ms."
    )
    if delivery.raw_frames:
        print(f"{delivery.raw_frames} of those frames came through raw.")
    print(f"Before (left) and after (right): {output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", type=Path, help="a video, a bag or a folder of images (default: a rendered reef)")
    parser.add_argument("--output", type=Path, default=Path("demo/before_after.png"), help="the picture to write")
    parser.add_argument("--seconds", type=float, default=10.0, help="how long to measure")
    arguments = parser.parse_args()
    try:
        run(arguments.input and arguments.input.expanduser(), arguments.output, arguments.seconds)
    except (RestoreError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
