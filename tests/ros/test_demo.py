import re
import subprocess
import sys

import cv2
import pytest

from uw_restore_core.media.reef import render_scene

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")


def demo(*arguments):
    command = [sys.executable, "-m", "uw_restore_ros.demo", "--seconds", "1", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_demo_reports_its_rate_and_saves_before_and_after(tmp_path):
    (tmp_path / "my dive").mkdir()
    before = render_scene(1280, 720)[..., ::-1]
    cv2.imwrite(str(tmp_path / "my dive/reef.png"), before)
    result = demo("--input", tmp_path / "my dive", "--output", tmp_path / "new/picture.png")
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"Delivered ([\d.]+) of 30 FPS at 1280x720", result.stdout)[1]) > 0
    picture = cv2.imread(str(tmp_path / "new/picture.png"))
    assert (picture[:, :1280] == before).all()
    assert picture[:, 1280:, 2].mean() > before[..., 2].mean() + 10, "red should come back"


@pytest.mark.parametrize(("given", "sent"), [((1920, 1080), (1080, 1920)), ((2400, 1800), (1080, 1440))])
def test_footage_keeps_its_size_up_to_1080p(tmp_path, given, sent):
    from uw_restore_ros.demo.__main__ import load_frames

    cv2.imwrite(str(tmp_path / "reef.jpg"), cv2.resize(render_scene(160, 120), given))
    assert load_frames(tmp_path)[0].shape[:2] == sent


def test_a_missing_input_is_one_sentence(tmp_path):
    result = demo("--input", tmp_path / "absent.mp4", "--output", tmp_path / "picture.png")
    assert result.returncode == 1 and "absent.mp4" in result.stderr and "Traceback" not in result.stderr
