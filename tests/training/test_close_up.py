import json
import shutil

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from uw_restore_core import RestoreError
from uw_restore_core.media.reef import render_scene
from uw_restore_training.cleaning.camera import as_bytes
from uw_restore_training.evaluation.close_up import CloseUpTests, not_cleaned


def write_video(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"qp": "4", "preset": "ultrafast"}, width=512, height=288)
        for frame in [*(av.VideoFrame.from_ndarray(rgb, "rgb24") for rgb in frames), None]:
            container.mux(stream.encode(frame))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("close"), np.random.default_rng(0)
    seeds = (random.random((32, 288, 512)) < 0.001).astype(np.float32)
    flakes = np.stack([cv2.GaussianBlur(frame, (0, 0), 1.5) * 700 for frame in seeds])[..., None]
    write_video(folder / "snow.mp4", as_bytes(flakes + np.array([5, 10, 15])))
    floor = np.stack([render_scene(512, 288)] * 16) * 0.7
    floor[:, :60] = flakes[:16, :60] + 20
    floor[:, 170:280:8, 20:500] = 255
    write_video(folder / "floor.mp4", as_bytes(floor))
    return folder


def test_blurring_and_trailing_fail_the_tests_that_doing_nothing_passes(folder):
    def blurring(frames, desnow, matrix):
        return not_cleaned([cv2.medianBlur(frame, 15) for frame in frames], desnow, matrix)

    def trailing(frames, desnow, matrix):
        return not_cleaned(0.8 * frames + 0.2 * np.roll(frames, 1, 0), desnow, matrix)

    tests = CloseUpTests(folder)
    assert tests.ropes(not_cleaned).scores["ropes"] == pytest.approx(1, abs=0.1)
    assert tests.ropes(blurring).scores["ropes"] < 0.3
    assert tests.real_snow(not_cleaned).scores == {"snow_left": 1, "animals_kept": 1}
    assert max(tests.real_snow(blurring).scores.values()) < 0.2
    assert tests.ghosts(not_cleaned).scores == {"after_a_cut": 100, "behind_a_disc": 0}
    trails = tests.ghosts(trailing).scores
    assert trails["after_a_cut"] < 38 and trails["behind_a_disc"] > 8


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="The filters are those of the ffmpeg program")
def test_the_command_scores_a_cleaner_beside_a_filter_with_crops_at_full_size(command, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("uw_restore_tools.bench.denoisers.FILTERS", {"hqdn3d": ["hqdn3d"]})  # nlmeans takes minutes.
    command("evaluate", "--close-up", folder, "--output", tmp_path)
    raw, cleaned, filtered = json.loads((tmp_path / "close_up.json").read_text())["subjects"].values()
    assert cleaned["noise_raw"] > filtered["noise_raw"] > raw["noise_raw"] + 1
    assert cleaned["snow"] > raw["snow"] + 2.5 and cleaned["snow_left"] < 0.3
    assert cleaned["ropes"] > 0.8 and cleaned["animals_kept"] > 0.85
    assert Image.open(tmp_path / "close_up/ropes.png").width >= 3 * 512


def test_missing_and_short_footage_is_named(folder, tmp_path):
    with pytest.raises(RestoreError, match="no footage named snow"):
        CloseUpTests(tmp_path)
    for name in ("snow.mp4", "floor.mp4"):
        shutil.copy(folder / "floor.mp4", tmp_path / name)
    with pytest.raises(RestoreError, match=r"snow\.mp4 is too short"):
        CloseUpTests(tmp_path)
