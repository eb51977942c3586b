import os

import cv2
import numpy as np
import pytest
from PIL import Image

from uw_restore_core.media.reef import render_scene

os.environ["HF_HUB_OFFLINE"] = "1"

MINIATURE = """
method: supervised
network: {working_size: 32, map_size: 16}
data:
  pairs: [{path: pairs}]
  unlabeled: [unlabeled]
  scenes: scenes
  validation: [pairs]
  image_size: 32
  batch_size: 4
  unlabeled_batch_size: 4
optimiser: {steps: 6, ema: 0.5}
supervised: {features: {weights: resnet18.safetensors}}
semi_uir: {features: {weights: resnet18.safetensors}}
prior: {size: 8, patch_size: 2, layers: 1, heads: 2, head_width: 16}
"""


@pytest.fixture(autouse=True)
def same_draws():
    """Otherwise a test's random numbers would depend on which tests its worker ran before."""
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Pairs, unlabelled images, RGB-D scenes, random ResNet weights and a miniature recipe."""
    import timm
    import torch
    from safetensors.torch import save_file

    root = tmp_path_factory.mktemp("data")

    def save(picture, name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / name)

    for index in range(12):
        raw = render_scene(160, 120, index % 2, index)
        clean = ((raw - raw.mean((0, 1))) * 2.2 + (150, 120, 100)).clip(0, 255).astype(np.uint8)
        depth = cv2.resize(np.array([[9000], [1000 + 100 * index]], np.uint16), (160, 120))
        save(raw, f"pairs/input/{index}.png")
        save(clean, f"pairs/reference/{index}.png")
        save(render_scene(96, 64, 2, index), f"unlabeled/{index}.png")
        save(clean, f"scenes/rgb/{index:02}.png")
        save(depth, f"scenes/depth/{index:02}.png")
    torch.manual_seed(0)
    save_file(timm.create_model("resnet18").state_dict(), root / "resnet18.safetensors")
    (root / "recipe.yaml").write_text(MINIATURE)
    return root


@pytest.fixture
def recipe(data):
    from uw_restore_training.recipe import load_recipe

    return lambda *overrides: load_recipe(str(data / "recipe.yaml"), overrides)


@pytest.fixture
def command():
    """Runs uw-restore-train in this process, and returns what it printed."""
    from typer.testing import CliRunner

    from uw_restore_training.cli import app

    def run(*arguments):
        result = CliRunner().invoke(app, [str(a) for a in arguments], catch_exceptions=False, env={"COLUMNS": "200"})
        assert result.exit_code == 0, result.output
        return result.output

    return run
