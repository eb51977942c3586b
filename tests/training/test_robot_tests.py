import json
import shutil

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from uw_restore_core import RestoreError
from uw_restore_core.media.reef import render_scene
from uw_restore_training.evaluation.robot import RobotTests, Subject

LAMP = 0.35 + 0.8 * np.exp(-((np.hypot(np.arange(320) - 160, np.arange(240)[:, None] - 120) / 110) ** 2))[..., None]


@pytest.fixture(scope="module")
def root(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("robot")

    def save(picture, name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture.astype(np.uint8)).save(root / name)

    shutil.copytree(data / "pairs", root / "lsui/val", ignore=shutil.ignore_patterns("[2-9].png"))
    shutil.copytree(data / "scenes/rgb", root / "open/air")
    floor = render_scene(640, 360)
    for index in range(7):
        save(floor[120:, index : index + 320] * LAMP, f"robot/sequences/dive/{index}.png")
        save(floor[120::2, index : index + 320 : 2] * LAMP[::2, ::2], f"robot/deep/val/dive_{index}.png")
    for index in range(3):
        save(floor[120:, 90 * index : 90 * index + 320] * LAMP, f"robot/survey/{index}.png")
    save(floor // 2, "close/stills/reef.png")
    floor[:20, :20] = (0, 100, 100)
    save(floor, "robot/charts/chart.png")
    (root / "robot/charts/grey_boxes.json").write_text(json.dumps({"chart.png": [[2, 2, 18, 18]]}))
    (root / "video").mkdir()
    with av.open(str(root / "video/clip.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", 30, width=160, height=96)
        for index in range(12):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(render_scene(160, 96) + np.uint8(index % 2 * 3))))
        video.mux(stream.encode())
    return root


def test_raw_frames_score_what_the_definitions_say(root):
    scores = RobotTests(root).run(Subject.of_filter(lambda rgb: rgb))
    assert [scores[f"{name}_levels"] for name in ("bars", "corners", "text", "block", "air")] == [0] * 5
    assert scores["lamps_ratio"] == scores["flicker_ratio"] == 1
    assert scores["charts_degrees"] == pytest.approx(np.degrees(np.arccos((2 / 3) ** 0.5)))
    assert scores["twins_levels"] <= 2 and scores["dim_db"] < scores["undimmed_db"]
    assert 0 < scores["tags_of_150"] < 150 and scores["tracks"] > 50 and scores["orb_inliers"] > 50
    assert 0 < scores["noisy_tags_of_150"] < scores["tags_of_150"] and scores["noisy_tracks"] > 0
    assert [scores[f"{name}_light_share"] for name in ("white", "green", "red")] == [1] * 3
    assert scores["burn_percent"] == scores["night_burn_percent"] == scores["night_black_levels"] == 0
    assert (scores["contrast_ratio"], scores["passer_by_levels"]) == (1, 0)


@pytest.mark.parametrize(
    ("test", "fault", "score", "least"),
    [
        ("intrusions", lambda rgb: cv2.convertScaleAbs(rgb, alpha=100 / rgb.mean()), "bars_levels", 10),
        ("red_fog", lambda rgb: rgb + np.array([30, 0, 0], np.uint8), "red_fog_levels", 20),
        ("air", lambda rgb: rgb // 2, "air_levels", 30),
        ("lamps", lambda rgb: (rgb**2.0 / 255).astype(np.uint8), "lamps_ratio", 1.3),
        ("flicker", lambda rgb: cv2.convertScaleAbs(rgb, alpha=1.3), "flicker_ratio", 1.2),
        ("light", lambda rgb: cv2.convertScaleAbs(rgb, alpha=4), "burn_percent", 10),
        ("light", lambda rgb: cv2.convertScaleAbs(rgb, alpha=5, beta=30), "night_burn_percent", 10),
        ("light", lambda rgb: cv2.convertScaleAbs(rgb, beta=30), "night_black_levels", 29),
        ("light", lambda rgb: cv2.convertScaleAbs(rgb, alpha=100 / rgb.mean()), "passer_by_levels", 12),
    ],
)
def test_each_test_catches_its_fault(root, test, fault, score, least):
    assert getattr(RobotTests(root), test)(Subject.of_filter(fault))[score] > least


def test_a_cast_over_lamps_and_lasers_is_caught(root):
    scores = RobotTests(root).light(Subject.of_filter(lambda rgb: rgb // np.array([3, 3, 1], np.uint8)))
    assert [scores[f"{name}_light_share"] for name in ("white", "green", "red")] == [0] * 3


def test_taking_the_lamp_out_closes_the_seams_and_fading_does_not(root):
    tests = RobotTests(root)
    raw, faded, flat = (
        tests.seams(Subject.of_filter(show))["seams"]
        for show in (lambda rgb: rgb, lambda rgb: rgb // 3, lambda rgb: (rgb / LAMP).astype(np.uint8))
    )
    assert flat < 0.3 * raw and faded == pytest.approx(raw, rel=0.05)


def test_the_command_sets_ours_beside_raw_and_clahe_and_says_what_it_left_out(command, root, tmp_path):
    shutil.copytree(root / "robot/deep", tmp_path / "data/robot/deep")
    printed = command("evaluate", "--robot", tmp_path / "data", "--clarity", 1, "--output", tmp_path / "report")
    assert "has no close/stills, lsui/val, open/air" in printed
    scores = json.loads((tmp_path / "report/robot.json").read_text())["subjects"]
    assert list(scores) == ["raw", "CLAHE", "clarity 1", "clarity 1, denoise 1"]
    assert scores["clarity 1"]["tags_of_150"] > scores["raw"]["tags_of_150"]
    assert scores["clarity 1, denoise 1"]["noisy_tags_of_150"] > scores["clarity 1"]["noisy_tags_of_150"]
    assert (tmp_path / "report/robot/deep.jpg").is_file()
    with pytest.raises(RestoreError, match="holds none of the folders"):
        command("evaluate", "--robot", tmp_path / "report")
