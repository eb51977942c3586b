"""Each name that a release's docs show keeps working. Additions are allowed; nothing may go or change."""

import subprocess
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

import av
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_ros import sharing
from uw_restore_ros.settings import Settings

from . import surface

CHECKOUT = Path(__file__).parents[2]


def test_python_members_keep_their_arguments_and_defaults(release):
    now = surface.python_members()
    # Left out, it is the restorer's.
    assert now["Restorer.stream"] == [["smoothing", None]]
    if release.python["Restorer.stream"] != now["Restorer.stream"]:
        now["Restorer.stream"] = [["smoothing", Restorer("retinex", "onnxruntime").stream().smoothing]]
    for name, parameters in release.python.items():
        assert now[name][: len(parameters)] == parameters
        assert all(isinstance(added, list) for added in now[name][len(parameters) :]), "A new argument needs a default"


@pytest.mark.parametrize(
    ("module", "name", "key"),
    [
        ("uw_restore_tools.cli", "uw-restore", "commands"),
        ("uw_restore_training.cli", "uw-restore-train", "training_commands"),
    ],
)
def test_commands_keep_their_arguments_flags_and_defaults(release, module, name, key):
    now = surface.commands(import_module(module).app, name)
    if "uw-restore-train adapt" in now:  # CHANGELOG.md gives the upgrade step.
        assert now["uw-restore-train adapt"]["flags"]["--model"] == "open"
        now["uw-restore-train adapt"]["flags"]["--model"] = "retinex"
    for command, then in getattr(release, key).items():
        assert now[command]["arguments"] == then["arguments"]
        assert now[command]["flags"].items() >= then["flags"].items()
        assert "required" not in [value for flag, value in now[command]["flags"].items() if flag not in then["flags"]]


def test_launch_files_keep_their_arguments(release):
    now = surface.launch_arguments(CHECKOUT)
    for name, arguments in release.launch.items():
        assert now[name].items() >= arguments.items()


def test_parameters_keep_their_names_and_defaults(release):
    assert asdict(Settings()).items() >= release.parameters.items()


def test_the_correction_topic_keeps_its_layout():
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    numbers = [7.0, 5.0, *range(12)]
    assert sharing.pack(7_000_000_005, matrix) == numbers
    stamp, unpacked = sharing.unpack(["uw_restore/correction/1"], numbers)
    assert stamp == 7_000_000_005 and np.array_equal(unpacked, matrix)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["whole.mkv"], 0), (["absent.png"], 1), (["whole.mkv", "--no-such-flag"], 2), (["cut.mkv"], 3)],
)
def test_exit_statuses(tmp_path, arguments, status):
    with av.open(str(tmp_path / "whole.mkv"), "w") as video:
        stream = video.add_stream("mjpeg", 10, width=64, height=48, pix_fmt="yuvj420p")
        for number in range(40):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(render_scene(64, 48, time=number / 10))))
    whole = (tmp_path / "whole.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    command = [sys.executable, "-m", "uw_restore_tools", "enhance", *arguments, "out.mp4"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status
