import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from uw_restore_core import RestoreError
from uw_restore_core.backends.cleaner_file import cleaner_path
from uw_restore_core.media.reef import render_scene
from uw_restore_training import loop
from uw_restore_training.cleaning import losses
from uw_restore_training.cleaning.dice import SIDE, Dice
from uw_restore_training.cleaning.model_file import load_cleaner
from uw_restore_training.cleaning.playback import Frames
from uw_restore_training.cleaning.synthesis import synthesise
from uw_restore_training.cleaning.themes import THEMES, Theme
from uw_restore_training.networks.cleaner import _Binomial
from uw_restore_training.recipe import Clips, load_recipe
from uw_restore_training.stepper import Stepper


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("cleaning")
    (root / "sharp").mkdir()
    Image.fromarray(render_scene(640, 512)).save(root / "sharp/reef.png")
    return root


def miniature(photos, *overrides):
    few = ["cleaning.clips={mixed: 1, ropes: 1, ground: 1}", f"cleaning.store={photos / 'clips'}"]
    return load_recipe("cleaner_cpu", [*few, "data.batch_size=1", "optimiser.steps=4", *overrides])


def test_a_clip_follows_from_its_seed_and_snow_only_adds_to_what_must_stay():
    theme = Theme(open_water=1, ropes=(1, 1), snow=(1, 1), flawless=1)
    clip, again = (synthesise(Dice(3), [render_scene(512, 512)], theme) for _ in range(2))
    assert all(map(np.array_equal, clip, again))
    assert np.abs(clip.received - clip.snowy).max() <= 0.5
    assert (clip.snowy - clip.clean).mean() > 0.05 and 0 < clip.precious.mean() < 0.5


def test_the_recipe_counts_clips_of_each_theme_in_order():
    assert list(Clips.model_fields) == list(THEMES)


def test_an_interrupted_run_ends_as_an_unbroken_one(photos, tmp_path, monkeypatch):
    recipe, step = miniature(photos), Stepper.__call__
    unbroken = loop.train(recipe, photos, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Stepper, "__call__", lambda self, number: step(self, number) if number < 2 else 1 / 0)
        loop.train(recipe, photos, tmp_path / "broken", checkpoint_seconds=0)
    loop.export_checkpoint(tmp_path / "broken" / loop.CHECKPOINT, tmp_path / "half.onnx")
    resumed = loop.train(recipe, photos, tmp_path / "broken")
    assert resumed.read_bytes() == unbroken.read_bytes()
    assert not torch.equal(*(load_cleaner(str(path)).head.weight for path in (resumed, tmp_path / "half.onnx")))
    facts = json.loads(onnx.load(tmp_path / "half.onnx").metadata_props[0].value)
    assert facts["trained"]["steps"] == 2 and photos.name not in json.dumps(facts["trained"])


def test_more_layers_change_nothing_at_first_and_other_widths_are_refused(photos):
    deeper = miniature(photos, "network.start_from=cpu", "cleaning.layers_up=[2, 3, 2]")
    features = torch.rand(1, 16, 16, 24)
    assert torch.equal(loop.build_method(deeper, photos).student.body(features), load_cleaner("cpu").body(features))
    with pytest.raises(RestoreError, match="does not fit"):
        loop.build_method(miniature(photos, "network.start_from=cpu", "cleaning.widths=[32, 32, 32, 32]"), photos)


def test_small_photos_and_other_files_are_refused(photos, tmp_path):
    Image.new("RGB", (600, 400)).save(tmp_path / "small.png")
    with pytest.raises(RestoreError, match=r"small\.png is 400 pixels"):
        loop.build_method(miniature(photos, f"cleaning.photos=[{tmp_path}]"), photos)
    with pytest.raises(RestoreError, match=r"small\.png"):
        load_cleaner(str(tmp_path / "small.png"))


@pytest.mark.parametrize("name", ["cpu", "gpu"])
def test_the_exported_graph_is_the_body(name):
    network, model = load_cleaner(name), onnx.load(cleaner_path(name))
    assert {node.op_type for node in model.graph.node} == {"Conv", "Relu", "Add", "Resize"}
    features = torch.rand(1, network.stem.out_channels, 16, 24, generator=torch.Generator().manual_seed(0))
    (refined,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"features": features.numpy()})
    assert np.allclose(refined, network.body(features).detach(), atol=1e-3)


def test_the_blurs_gradient_is_right():
    assert torch.autograd.gradcheck(_Binomial.apply, torch.rand(1, 1, 4, 5, dtype=torch.double, requires_grad=True))


def rope_in(flakes):
    luma, precious = torch.full((1, 1, SIDE, SIDE), 30.0), torch.zeros(1, 1, SIDE // 2, SIDE // 2)
    luma[..., 76:80] += 12
    precious[..., 38:40] = 1
    chroma, one = torch.zeros(1, 2, SIDE // 2, SIDE // 2), torch.ones(1, 1, 1, 1)
    return Frames((luma + flakes, chroma), one, one, one, (luma, chroma), flakes, precious)


def test_contrast_is_lost_by_erasing_a_rope_and_not_by_a_veil():
    frames = rope_in(torch.zeros(1, 1, SIDE, SIDE))
    luma = frames.truth[0]
    assert losses.contrast_lost(luma + 9, frames) == pytest.approx(0, abs=1e-3)
    assert losses.contrast_lost(luma.clamp(max=30), frames) == pytest.approx(1 / 3, abs=0.08)  # 3 tiles of 9


def test_only_a_thick_cloud_keeps_its_mottle_and_it_loses_its_veil():
    grain = torch.rand(1, 1, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    sparse, thick = rope_in(80.0 * (grain > 0.99)), rope_in(24 * grain)
    assert torch.equal(losses.wanted(sparse, caution=1)[0], sparse.truth[0])
    left = losses.wanted(thick, caution=1)[0] - thick.truth[0]
    assert left.std() > 2 and left.mean().abs() < 0.1
