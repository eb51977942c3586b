"""The soak benchmark must be able to fail."""

import runpy
from pathlib import Path

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS := Path(__file__).parents[2] / "benchmarks")
    SOAK = runpy.run_path(str(BENCHMARKS / "node_soak.py"))
STEADY = SOAK["Period"](120, 60, 20, 40, 150, 250)
COUNTS = {"frames_skipped": "900", "frames_dropped": "90"}


@pytest.mark.parametrize(
    ("figure", "change", "verdict"),
    [("private_mb", 4, "grew"), ("rss_mb", 4, "grew"), ("latency_p99_ms", 30, "latency"), ("output_fps", -6, "fell")],
)
def test_a_drifting_figure_fails(figure, change, verdict):
    periods = [STEADY._replace(**{figure: getattr(STEADY, figure) + change * number}) for number in range(10)]
    (failure,) = SOAK["find_failures"](periods, COUNTS)
    assert verdict in failure


def test_a_steady_run_passes_only_if_the_node_was_overloaded():
    assert not SOAK["find_failures"]([STEADY] * 10, COUNTS)
    assert SOAK["find_failures"]([STEADY] * 10, {**COUNTS, "frames_skipped": "0"})
