"""The benchmark's table, JSON and plot."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.runtime import load_onnxruntime
from uw_restore_core.rendering import fused
from uw_restore_tools.bench.subjects import CLASSICAL, FLOOR
from uw_restore_tools.bench.timing import Timing

FORMAT_VERSION = 1


def table(timings: Sequence[Timing]) -> Table:
    result = Table("Size", "Method", "Back end", box=box.MARKDOWN)
    for heading in (
        "Median ms",
        "p99 ms",
        "Times the floor",
        "Times faster than CLAHE",
        "Frames",
        "Peak MB",
        "Start-up s",
        "Noise dB",
    ):
        result.add_column(heading, justify="right")
    result.add_column("Stages, median ms")
    medians = {(each.name, each.width, each.height): each.median_ms for each in timings}
    for timing in timings:
        floor, classical = (medians[name, timing.width, timing.height] for name in (FLOOR, CLASSICAL))
        result.add_row(
            f"{timing.width}x{timing.height}",
            Text(timing.name),
            timing.backend,
            f"{timing.median_ms:.2f}",
            _figure(timing.p99_ms, 2),
            f"{timing.median_ms / floor:.2f}",
            f"{classical / max(timing.median_ms, 1e-3):.2f}",
            str(timing.frames),
            _figure(timing.peak_memory_mb, 0),
            _figure(timing.startup_s, 2),
            _figure(timing.noise_db, 1),
            ", ".join(f"{stage} {milliseconds:.2f}" for stage, milliseconds in timing.stages_ms.items()),
        )
    return result


def _figure(value: float | None, decimals: int) -> str:
    return "" if value is None else f"{value:.{decimals}f}"


def write_json(timings: Sequence[Timing], machine: str, source: str, path: Path) -> None:
    versions = {
        "python": platform.python_version(),
        **{each.__name__: each.__version__ for each in (np, cv2, load_onnxruntime())},
    }
    document = {
        "format_version": FORMAT_VERSION,
        "machine": machine,
        "versions": versions,
        "c_kernel": fused.available(),
        "input": source,
        "timings": [asdict(timing) for timing in timings],
    }
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n")


def write_plot(timings: Sequence[Timing], machine: str, path: Path) -> None:
    """Median time against frame size, on logarithmic axes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    series: dict[str, list[tuple[int, float]]] = {}
    for timing in timings:
        label = f"{timing.name} ({timing.backend})".replace("$", r"\$")
        series.setdefault(label, []).append((timing.width * timing.height, timing.median_ms))
    slowest_first = sorted(series, key=lambda label: -max(series[label])[1])
    lines = [axes.plot(*zip(*sorted(series[label]), strict=True), marker="o")[0] for label in slowest_first]
    deadline = axes.axhline(1000 / 30, color="grey", linestyle=":")
    axes.set(xscale="log", yscale="log", ylabel="Median time per frame (ms)", title=machine)
    sizes = {timing.width * timing.height: f"{timing.width}x{timing.height}" for timing in timings}
    axes.set_xticks(list(sizes), list(sizes.values()))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend([*lines, deadline], [*slowest_first, "30 FPS"], loc="outside right center", frameon=False)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, dpi=120)
