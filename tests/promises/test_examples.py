"""The commands and snippets in each release's docs.

Those that need only files are run on small ones. Those that need a vehicle, a GPU, ROS, a download or hours of training
are taken as far as their arguments and their recipe.
"""

import json
import logging
import re
import shlex
import shutil
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml
from PIL import Image
from typer.testing import CliRunner

from uw_restore_core.backends.model import model_path
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.settings import Settings
from uw_restore_tools import cli
from uw_restore_training import cli as training_cli
from uw_restore_training.recipe import load_recipe

from . import surface
from .conftest import RELEASES
from .record import maker, write_training_data

CHECKOUT = Path(__file__).parents[2]
APPS = {"uw-restore": cli.app, "uw-restore-train": training_cli.app}
NEEDS_ONLY_FILES = re.compile(
    r"uw-restore (enhance|bag|stills|preview) "
    r"|uw-restore-train (synthesize|evaluate)(?!.*(lpips|--prior|--robot|--analyses|--close-up))"
)


def from_every_release(key):
    return sorted({each for path in RELEASES for each in json.loads((path / "surface.json").read_bytes())[key]})


def examples(prefix):
    return pytest.mark.parametrize("line", [line for line in from_every_release("examples") if line.startswith(prefix)])


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Something small under each name that the examples use."""
    folder, data = tmp_path_factory.mktemp("user"), tmp_path_factory.mktemp("data")
    bags, photos, videos = (maker(CHECKOUT, kind) for kind in ("bags", "photos", "videos"))
    for name in ("photos/1.jpg", "stills/1.jpg", "reef.jpg", "gripper.png"):
        photos.save(folder / name)
    photos.save(bags.write_ros2(folder / "dive", bags.dive(2)) / "1.jpg")
    shutil.copy(bags.storage_file(bags.write_ros2(data / "bag", bags.dive(2))), folder / "dive.mcap")
    clip = videos.make_video(folder / "reef.mp4", times=[0, 40])
    for name in ("dive.MOV", "dive.mp4"):
        shutil.copy(clip, folder / name)
    card = render_scene(480, 360)
    card[290:350, 400:460] = card.mean((0, 1))
    Image.fromarray(card).save(folder / "card.jpg")
    write_training_data(data)
    for name in ("uieb/val", "uieb/train", "lsui/val", "lsui/train", "nyu", "open/air"):
        shutil.copytree(data / ("pairs" if name.startswith(("uieb", "lsui")) else "scenes"), folder / "DATA" / name)
    shutil.copytree(data / "pairs/input", folder / "their_results")
    for name in (
        "best.pt",
        "data.yaml",
        "model.pth",
        "MobileIE.onnx",
        "runs/mine/model.onnx",
        *(f"runs/{run}/prior.safetensors" for run in ("prior", "open_prior")),
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    shutil.copy(model_path("retinex"), folder / "runs/mine/model.onnx")
    return folder


@pytest.fixture(autouse=True)
def among_them(users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "user"))
    monkeypatch.setattr(logging.getLogger("uw_restore"), "handlers", [logging.NullHandler()])


def parsed(program, words):
    command = typer.main.get_command(APPS[program])
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    return command.make_context(program, list(words)).params


@examples("uw-restore")
def test_a_command(line):
    program, *words = shlex.split(line)
    if NEEDS_ONLY_FILES.match(line):
        before = set(Path().rglob("*"))
        result = CliRunner().invoke(APPS[program], words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        prints_only = words[0] == "evaluate" and "--output" not in words
        written = any(path.is_file() for path in set(Path().rglob("*")) - before)
        assert "psnr" in result.output if prints_only else written
    elif parsed(program, words) and words[0] == "train":
        upgrade_steps = (CHECKOUT / "CHANGELOG.md").read_text().split("### Upgrading", 1)[1]
        overrides = [value for flag, value in pairwise(words) if flag == "--set"]
        assert f"`{words[1]}`" in upgrade_steps or load_recipe(words[1], overrides)


@examples("ros2 launch")
def test_a_launch_command(line):
    _, _, _, file, *arguments = shlex.split(line)
    declared = surface.launch_arguments(CHECKOUT)
    # Each launch file includes the node's own.
    assert {argument.split(":=")[0] for argument in arguments} <= {*declared[file], *declared["enhance.launch.py"]}


@examples("ros2 param")
def test_a_parameter_command(line):
    *_, name, value = shlex.split(line)
    assert asdict(Settings().updated({name: yaml.safe_load(value)}))[name] == yaml.safe_load(value)


@pytest.mark.parametrize("code", from_every_release("snippets"), ids=lambda code: code.split("\n")[0])
def test_a_snippet(code):
    names = {"rgb": np.array(Image.open("reef.jpg"))}
    exec(code, names)
    assert names["restored"].shape == names["rgb"].shape and not np.array_equal(names["restored"], names["rgb"])
