"""Time frames from 640x480 to 5472x3648, and exit 1 if one costs over 1.5 times a neighbour for each pixel.

A size's neighbours are the sizes one and sixteen pixels either way, and the next smaller and larger in the list.
They are timed in turns, and each one's best time counts, so that other work on the machine does not.
"""

import argparse
import ctypes
import sys
import time
from collections.abc import Sequence

import cv2

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_core.rendering import fused

MOST_RATIO = 1.5
SIZES = [
    *[(640, 480), (704, 540), (768, 576), (848, 600), (960, 640), (1024, 704), (1024, 768), (1280, 720), (1280, 960)],
    *[(1440, 1080), (1600, 1200), (1920, 1080), (1920, 1216), (2048, 1536), (2448, 2048), (3072, 2048), (3840, 2160)],
    *[(4096, 2160), (4096, 2730), (4096, 3000), (4608, 3456), (5472, 3648)],
]


def nanoseconds_a_pixel(restorer: Restorer, sizes: Sequence[tuple[int, int]], turns: int) -> list[float]:
    scene = render_scene(640, 480)
    runs = [(restorer.stream(), cv2.resize(scene, size), list[float]()) for size in sizes]
    for _ in range(turns):
        for stream, frame, times in runs:
            start = time.perf_counter()
            stream(frame)
            times.append(3e9 * (time.perf_counter() - start) / frame.size)
    return [min(times) for _, _, times in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clean", action="store_true", help="with denoise and desnow")
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--bits", type=int, default=512, help="the widest vectors to use: 0, 256 or 512")
    arguments = parser.parse_args()
    if library := fused.library():
        ctypes.c_int.in_dll(library, "uw_restore_most_bits").value = arguments.bits
    restorer, worst = Restorer("open", "onnxruntime", denoise=arguments.clean, desnow=arguments.clean), 0.0
    print("| Size | ns a pixel | -16 | -1 | +1 | +16 | The size before | Worst ratio |\n" + "|---" * 8 + "|")
    for before, (width, height) in zip([SIZES[0], *SIZES], SIZES, strict=False):
        near = [(width + step, height + step) for step in (0, -16, -1, 1, 16)]
        costs = nanoseconds_a_pixel(restorer, [*near, before], arguments.turns)
        worst = max(worst, ratio := max(costs) / min(costs))
        print(f"| {width}x{height} |", " | ".join(f"{cost:.2f}" for cost in (*costs, ratio)), "|", flush=True)
    print(f"The worst ratio is {worst:.2f}.")
    sys.exit(worst > MOST_RATIO)


if __name__ == "__main__":
    main()
