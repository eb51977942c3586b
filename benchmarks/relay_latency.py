"""Camera to screen through the real relay: rate, delay, CPU time and memory. Exits 1 if a target is missed.

GStreamer sends as BlueOS does and plays as QGroundControl does, on this machine. Delay runs from a frame's last
datagram to its decoded picture. That includes the player's decoding, so the relay adds less. A run without the relay is
not subtracted, because the player then holds each frame back until the next, which would flatter the relay.

With --with-panel, a shorter plain run comes first. Then the panel is open and both recordings are on, and the median
delay may be at most 5 ms longer.
"""

import argparse
import bisect
import http.client
import json
import os
import re
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import relay_rig as rig

from uw_restore_core.atomic import atomic_path

SIZES = {"360p": (640, 360), "720p": (1280, 720), "1080p": (1920, 1080)}
CAMERA_BIT_RATE, CLIP_FRAMES = 10_000_000, 270
WARM_UP_SECONDS, BASELINE_SECONDS = 3.0, 30.0
RESTORING = ("Restoring.", "The cleaner cannot keep up")
# Set for 720p on two cores.
AT_LEAST = {"shown_fps": 29.7}
UNDER = {"delay_median_ms": 50.0, "memory_growth_mb": 10.0, "added_delay_ms": 5.0, "unrestored_reports": 1}
PANEL_CLIENTS = ("chromium", "requests")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def delays(shown: list[tuple[float, int | None]], frame_ends: dict[int, float], loop: int) -> list[float]:
    """Milliseconds since each shown number was last sent. A smeared frame, or one shown again, does not count."""
    sent: dict[int | None, list[float]] = {}
    for count, at in frame_ends.items():
        sent.setdefault(count % loop, []).append(at)
    found: dict[float, float] = {}
    for at, number in shown:
        if earlier := bisect.bisect(sent.get(number, []), at):
            found.setdefault(sent[number][earlier - 1], at)
    return [1000 * (shown_at - sent_at) for sent_at, shown_at in found.items()]


@contextmanager
def panel_open(client: str, port: int) -> Iterator[None]:
    """The page in a browser on this machine; or only its requests, as when a tablet shows it."""
    if client == "chromium":
        with rig.browser() as browser:
            browser.get(f"http://{rig.HOST}:{port}/")
            yield
            if not browser.execute_script("return document.getElementById('picture').naturalWidth"):
                sys.exit("The panel showed no picture.")
        return
    done = threading.Event()

    def ask() -> None:
        with closing(http.client.HTTPConnection(rig.HOST, port)) as link:
            while not done.is_set():
                for path in ("/status", *["/picture.jpg"] * 5):
                    link.request("GET", path)
                    link.getresponse().read()

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            done.set()
        asking.result()


def watch(packets: list[Any], seconds: float, options: list[str], panel: str | None = None) -> dict[str, float]:
    shown: list[tuple[float, int | None]] = []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        relay_port, port, log = rig.free_port(), rig.free_port(), Path(folder, "relay.log")
        stack.enter_context(rig.player(port, lambda rgb: shown.append((time.monotonic(), rig.frame_number(rgb)))))
        addresses = [f"udp://{rig.HOST}:{each}" for each in (relay_port, port)]
        panel_port, recordings = rig.free_port(socket.SOCK_STREAM), [Path(folder, f"{name}.mkv") for name in "ab"]
        if panel:
            files = ["--record", recordings[0], "--record-raw", recordings[1], "--settings", Path(folder, "saved.json")]
            options = [*options, "--panel", str(panel_port), *map(str, files)]
        relay = stack.enter_context(rig.relay([*addresses, *options], log))
        tether = stack.enter_context(closing(rig.Tether(relay_port)))
        stack.enter_context(rig.camera(packets, tether.port))
        deadline = time.monotonic() + 120
        while not shown or not any(state in log.read_text() for state in RESTORING):
            if time.monotonic() > deadline or relay.poll() is not None:
                sys.exit(f"No restored picture came.\n{log.read_text()}")
            time.sleep(0.1)
        if panel:
            stack.enter_context(panel_open(panel, panel_port))
        time.sleep(WARM_UP_SECONDS)

        start, logged, cpu, memory = time.monotonic(), len(log.read_text()), cpu_seconds(relay.pid), []
        while time.monotonic() < start + seconds:
            time.sleep(0.5)
            memory.append(memory_mb(relay.pid))
        elapsed, frames, sent = time.monotonic() - start, [s for s in shown if s[0] > start], tether.frame_ends.copy()
        cpu = cpu_seconds(relay.pid) - cpu
        states = re.findall(r"\| (.*)", log.read_text()[logged:])
        recorded = {"recorded_mb": sum(path.stat().st_size for path in recordings) / 1e6} if panel else {}
    measured = delays(frames, sent, len(packets))
    if not measured:
        sys.exit("No whole picture was shown: this machine is too busy for that size.")
    for state in sorted(set(states) - {"Restoring."}):
        print(f"The relay said: {state}", file=sys.stderr)
    fifth = max(len(memory) // 5, 1)
    return {
        "camera_fps": sum(at > start for at in sent.values()) / elapsed,
        "shown_fps": len(measured) / elapsed,
        "delay_median_ms": float(np.median(measured)),
        "delay_p99_ms": float(np.percentile(measured, 99)),
        "relay_cpu_ms_per_frame": 1000 * cpu / len(measured),
        "peak_memory_mb": max(memory),
        "memory_growth_mb": float(np.median(memory[-fifth:]) - np.median(memory[:fifth])),
        "unrestored_reports": sum(not state.startswith(RESTORING) for state in states),
        **recorded,
    }


def find_misses(figures: dict[str, float]) -> list[str]:
    missed = [name for name, least in AT_LEAST.items() if figures[name] < least]
    return missed + [name for name, limit in UNDER.items() if figures.get(name, 0) >= limit]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, allow_abbrev=False, epilog="Other options go to the relay, such as --denoise 1."
    )
    parser.add_argument("--size", type=str.lower, choices=SIZES, default="720p")
    parser.add_argument("--seconds", type=float, default=600.0)
    parser.add_argument("--input", type=Path, help="a clip to send, in place of the rendered reef")
    parser.add_argument(
        "--with-panel", nargs="?", const="chromium", choices=PANEL_CLIENTS, help="what holds the panel open"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments, options = parser.parse_known_args()
    if not arguments.seconds >= 1:
        parser.error("--seconds must be at least 1")
    if arguments.input and not arguments.input.is_file():
        parser.error(f"--input {arguments.input} is not a file")
    if missing := rig.find_missing_gstreamer() or (arguments.with_panel == "chromium" and rig.find_missing_browser()):
        sys.exit(missing)

    size = SIZES[arguments.size]
    packets = rig.encode_as_camera(rig.footage(arguments.input, size, CLIP_FRAMES), size, CAMERA_BIT_RATE)
    plain = watch(packets, min(arguments.seconds, BASELINE_SECONDS), options) if arguments.with_panel else None
    figures = watch(packets, arguments.seconds, options, arguments.with_panel)
    if plain:
        figures |= {f"plain_{name}": plain[name] for name in ("shown_fps", "delay_median_ms", "relay_cpu_ms_per_frame")}
        figures["unrestored_reports"] += plain["unrestored_reports"]
        figures["added_delay_ms"] = figures["delay_median_ms"] - plain["delay_median_ms"]
    figures["camera_mbit"] = 8 * sum(packet.size for packet in packets) * rig.RATE / len(packets) / 1e6
    missed = find_misses(figures)
    targets = {name: f"at least {least:g}" for name, least in AT_LEAST.items()}
    targets |= {name: f"under {limit:g}" for name, limit in UNDER.items()}
    for name, value in figures.items():
        print(f"{name:<30}{value:>8.2f}  {targets.get(name, '')}{'  MISSED' if name in missed else ''}")
    if arguments.json:
        setup = {
            "size": arguments.size,
            "seconds": arguments.seconds,
            "options": options,
            "panel": arguments.with_panel,
        }
        with atomic_path(arguments.json) as temporary:
            temporary.write_text(json.dumps({"format_version": 1, **setup, **figures}, indent=2) + "\n")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
