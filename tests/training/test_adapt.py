import json

import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_training.adapting import water as adapt


def flat(level):
    return np.full((8, 8, 3), level, np.uint8)


def test_long_footage_is_sampled_evenly_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(adapt, "_MAX_CANDIDATES", 16)
    kept = adapt.sample_evenly(flat(level) for level in range(200))
    assert [frame[0, 0, 0] for frame in kept] == list(range(0, 200, 16))


def test_a_long_hover_counts_as_one_frame():
    frames = [flat(50)] * 30 + [flat(51), flat(120), flat(250)]
    assert [frame[0, 0, 0] for frame in adapt.pick_varied(frames, 3)] == [50, 120, 250]


def test_whole_stretches_are_held_out():
    training, held_out = ({int(f[0, 0, 0]) for f in side} for side in adapt.split_frames([flat(i) for i in range(50)]))
    assert held_out == {*range(10, 15), *range(35, 40)}
    assert training == set(range(50)) - held_out


def test_too_little_footage_is_refused():
    with pytest.raises(RestoreError, match="at least 10"):
        adapt.split_frames([flat(0)] * 3)


def test_adapt_writes_a_changed_but_anchored_model_and_a_report(command, data, tmp_path):
    settings = ["optimiser.steps=12", "data.batch_size=2", "data.unlabeled_batch_size=2"]
    overrides = [part for setting in settings for part in ("--set", setting)]
    command("adapt", data / "unlabeled", "--output", tmp_path / "mine.onnx", *overrides)
    raw = render_scene(160, 90)
    assert 25 < cv2.PSNR(Restorer(tmp_path / "mine.onnx")(raw), Restorer(backend="onnxruntime")(raw)) < 100
    report = json.loads((tmp_path / "mine_adaptation/report.json").read_text())
    assert report["held_out_frames"] == 2 and set(report["scores"]) == {"raw", "before", "after"}
    assert (tmp_path / "mine_adaptation/report.jpg").is_file()
    with pytest.raises(RestoreError, match="other footage"):
        command("adapt", data / "pairs/input", "--output", tmp_path / "mine.onnx", "--overwrite", *overrides)
