"""Camera to subscriber through the real node, across processes: rate, latency, memory and start-up time.

The camera is reliable and every process uses the large-frame DDS profile. Exits 1 if a target is missed.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from node_options import add_options, footage, node_parameters

from uw_restore_core import RestoreError
from uw_restore_core.atomic import atomic_path
from uw_restore_ros.demo.delivery import measure_delivery

SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160)}
CAMERA_RATE = 30
# Set for two cores: 1080p without cleaning, and 720p with it.
AT_LEAST = {"delivered_fps": 29.0}
UNDER = {"latency_median_ms": 33.0, "peak_rss_mb": 300.0, "first_frame_s": 2.0, "unrestored_frames": 1}


def measure(size: str, seconds: float, clip: Path | None, parameters: dict[str, Any]) -> dict[str, float]:
    delivery = measure_delivery(footage(clip, SIZES[size]), CAMERA_RATE, seconds, parameters)
    print(delivery.log, end="", file=sys.stderr)
    return {
        "camera_fps": delivery.camera_rate,
        "delivered_fps": delivery.rate,
        "latency_median_ms": 1000 * float(np.median(delivery.latencies)),
        "latency_p99_ms": 1000 * float(np.percentile(delivery.latencies, 99)),
        "peak_rss_mb": delivery.peak_memory_mb,
        "first_frame_s": delivery.first_frame_after,
        "unrestored_frames": delivery.raw_frames,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=str.lower, choices=SIZES, default="1080p")
    parser.add_argument("--seconds", type=float, default=20.0)
    add_options(parser)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    try:
        parameters = node_parameters(arguments)
        figures = measure(arguments.size, arguments.seconds, arguments.input, parameters)
    except RestoreError as error:
        sys.exit(str(error))

    missed = [name for name, least in AT_LEAST.items() if figures[name] < least]
    missed += [name for name, limit in UNDER.items() if figures[name] >= limit]
    targets = {name: f"at least {least:g}" for name, least in AT_LEAST.items()}
    targets |= {name: f"under {limit:g}" for name, limit in UNDER.items()}
    for name, value in figures.items():
        print(f"{name:<20}{value:>8.2f}  {targets.get(name, '')}{'  MISSED' if name in missed else ''}")
    if arguments.json:
        setup = {"size": arguments.size, "seconds": arguments.seconds, **parameters}
        with atomic_path(arguments.json) as temporary:
            temporary.write_text(json.dumps({"format_version": 1, **setup, **figures}, indent=2) + "\n")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
