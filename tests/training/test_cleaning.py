import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from uw_restore_core import RestoreError
from uw_restore_core.backends.cleaner_file import cleaner_path
from uw_restore_core.backends.onnxruntime_cpu import CpuCleaners
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.correction import IDENTITY_MATRIX, Correction
from uw_restore_core.rendering.cleaning import CleaningStream
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.plain_cleaning import to_planes
from uw_restore_training import loop
from uw_restore_training.cleaning.camera import as_bytes, through_h264
from uw_restore_training.cleaning.dice import SIDE, Dice
from uw_restore_training.cleaning.losses import Judge
from uw_restore_training.cleaning.model_file import load_cleaner
from uw_restore_training.cleaning.playback import Frames, Plays
from uw_restore_training.cleaning.synthesis import synthesise
from uw_restore_training.cleaning.themes import THEMES, Theme
from uw_restore_training.recipe import Cleaning, Clips, load_recipe
from uw_restore_training.stepper import Stepper


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("cleaning")
    (root / "sharp").mkdir()
    Image.fromarray(render_scene(640, 512)).save(root / "sharp/reef.png")
    return root


def miniature(photos, *overrides):
    few = [
        *(f"cleaning.clips.{theme}={theme in ('mixed', 'flurry'):d}" for theme in THEMES),
        f"cleaning.store={photos / 'clips'}",
    ]
    return load_recipe("cleaner_cpu", [*few, "data.batch_size=1", "optimiser.steps=4", *overrides])


def test_a_clip_follows_from_its_seed_and_snow_only_adds_to_what_must_stay():
    theme = Theme(open_water=1, ropes=(1, 1), snow=(1, 1), flawless=1)
    clip, again = (synthesise(Dice(3), [render_scene(512, 512)], theme) for _ in range(2))
    assert all(map(np.array_equal, clip, again))
    assert np.abs(clip.received - clip.snowy).max() <= 0.5
    assert (clip.snowy - clip.clean).mean() > 0.05 and 0 < clip.precious.mean() < 0.5


def test_h264_leaves_a_picture_as_bright_as_it_was():
    frames = as_bytes(np.random.default_rng(0).normal((50, 110, 120), 5, (3, 96, 96, 3)))
    assert np.abs((through_h264(frames, {"qp": "14"}) - frames.astype(float)).mean((0, 1, 2))).max() < 0.2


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


def play(playback, **where):
    """The batch that follows this place."""
    playback._plays[:] = torch.tensor(Plays(clip=0, direction=1, frames_left=5, has_history=True, **where))
    torch.manual_seed(0)
    return playback.next()


@pytest.fixture
def one_lane(photos, monkeypatch):
    """A playback, and its first clip."""
    monkeypatch.setattr("uw_restore_training.cleaning.playback._LANES_PER_SAMPLE", 1)
    playback = loop.build_method(miniature(photos), photos)._playback
    return playback, synthesise(Dice(0, 0), [render_scene(640, 512)[:, 64:-64]], THEMES["mixed"])


@pytest.mark.parametrize(("name", "desnow"), [("cpu", 0), ("gpu", 1)])
@torch.no_grad()
def test_the_runtime_cleans_as_training_does(one_lane, monkeypatch, name, desnow):
    monkeypatch.setattr("uw_restore_core.rendering.fused.library", lambda: None)  # The definition, without rounding.
    (playback, clip), network = one_lane, load_cleaner(name)
    stream, stored = CleaningStream(CpuCleaners().start(name, SIDE, SIDE)), playback._clips["conditions"][0, :, 0]
    for step, frame in enumerate(clip.received[:4]):
        flow, light, noise = stream(frame, True, desnow)
        assert np.allclose(stored[step, 3], noise[0], rtol=0.25)
        stored[step] = torch.tensor(np.concatenate([noise * 0 if flow is None else flow, noise[:1] * 0 + light, noise]))
        batch = play(playback, orientation=0, frame=step - 1, snow_percent=100 * desnow, as_stills=step == 0)
        cleaned = batch.filtered(network(batch.measures()))
        playback.remember(cleaned)
        for trained, deployed in zip(batch.bounded(cleaned.picture), stream.cleaning._cleaned, strict=True):
            assert np.abs(deployed - trained[0].numpy()).mean() < 0.02
    shown = stream.cleaning.correct(frame, Grade(Correction.from_matrix(IDENTITY_MATRIX)), 1.0)
    assert np.abs(frame - shown.astype(int)).mean() > 1


@pytest.mark.parametrize("orientation", range(8))
def test_a_turned_clip_keeps_its_truth_and_its_flow_in_place(one_lane, orientation):
    def turned(plane):
        plane = torch.as_tensor(plane).flip([axis for axis in (-1, -2) if orientation & -axis])
        return plane.mT if orientation & 4 else plane

    playback, clip = one_lane
    playback._luma[:] = torch.rand(SIDE, SIDE) * 100
    upright = play(playback, orientation=0, frame=2, snow_percent=100, as_stills=False)
    playback._luma[:] = turned(playback._luma).clone()
    batch = play(playback, orientation=orientation, frame=2, snow_percent=100, as_stills=False)
    truth = [turned(plane)[None] for plane in to_planes((clip.clean[3] * 257).astype(np.uint16))]
    torch.testing.assert_close(batch.truth, truth, atol=0.05, rtol=0)
    torch.testing.assert_close(batch.past[0], turned(upright.past[0]), atol=0.05, rtol=0)


def rope_in(flakes):
    luma, precious = torch.full((1, SIDE, SIDE), 30.0), torch.zeros(1, SIDE // 2, SIDE // 2)
    luma[..., 76:80] += 12
    precious[..., 38:40] = 1
    chroma, one = [torch.zeros_like(precious)] * 2, torch.ones(1, 1, 1)
    return Frames([luma + flakes, *chroma], [luma, *chroma], [luma, *chroma], one, [], one, one, flakes, precious)


def test_contrast_is_lost_by_erasing_a_rope_and_not_by_a_veil():
    batch = rope_in(torch.zeros(1, SIDE, SIDE))
    (luma, *chroma), judge = batch.truth, Judge(batch, Cleaning(contrast=1))
    assert judge([luma + 9, *chroma])["contrast"] == pytest.approx(0, abs=1e-3)
    assert judge([luma.clamp(max=30), *chroma])["contrast"] == pytest.approx(1 / 3, abs=0.08)  # 3 tiles of 9


def test_only_a_thick_cloud_keeps_its_mottle_and_it_loses_its_veil():
    grain = torch.rand(1, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    sparse, thick = rope_in(80.0 * (grain > 0.99)), rope_in(24 * grain)
    assert torch.equal(Judge(sparse, Cleaning(caution=1)).target[0], sparse.truth[0])
    left = Judge(thick, Cleaning(caution=1)).target[0] - thick.truth[0]
    assert left.std() > 2 and left.mean().abs() < 0.1


def test_a_still_loses_sparse_flakes_but_keeps_what_could_be_gravel():
    grain = torch.rand(1, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    sparse, thick = (
        rope_in(80.0 * (grain > share))._replace(has_history=torch.zeros(1, 1, 1)) for share in (0.995, 0.9)
    )
    assert torch.equal(Judge(sparse, Cleaning()).target[0], sparse.truth[0])
    assert torch.equal(Judge(thick, Cleaning()).target[0], thick.now[0])
