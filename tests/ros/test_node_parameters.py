"""Parameter files, changes while running, and one camera's correction on another."""

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters, GetParameters
from typer.testing import CliRunner

from uw_restore_core import Restorer
from uw_restore_core.media.pixels import decode_image
from uw_restore_ros.messages import nanoseconds
from uw_restore_tools.cli import app


def views_sharing_their_left_half(scene):
    other = scene.copy()
    other[:, 80:] = other[:, 80:, ::-1] // 2
    return scene, other


def test_a_parameter_file_as_users_type_it(bench, tmp_path):
    lines = ["/**:", "  ros__parameters:", "    strength: 1", "    smoothing: 2", "    backend: OnnxRuntime"]
    path = tmp_path / "my water.yaml"
    path.write_bytes("\r\n".join([*lines, "    bypas: true"]).encode("utf-8-sig"))
    node = bench.start(extra=["--params-file", path])
    strength, smoothing, backend = bench.call(
        GetParameters, "get_parameters", names=["strength", "smoothing", "backend"]
    ).values
    assert (strength.double_value, smoothing.double_value, backend.string_value) == (1.0, 2.0, "onnxruntime")
    assert "bypas is not one of this node's and has no effect; did you mean bypass?" in node.log


def test_changes_while_running(bench):
    camera, received = bench.publisher(), bench.listen()
    bench.start()

    def change_of_picture():
        return cv2.absdiff(decode_image(bench.round_trip(camera, received)), bench.scene).mean()

    bench.restored(camera, received)
    assert bench.set("smoothing", 0).successful
    full = change_of_picture()
    assert bench.set("strength", 0.5).successful
    assert 0.3 * full < change_of_picture() < 0.7 * full
    assert bench.set("strength", 1).successful and bench.set("bypass", True).successful
    assert change_of_picture() == 0
    assert bench.set("bypass", False).successful
    for name, value in [("strength", 2), ("strength", 1.5), ("smoothing", "slow"), ("bypass", "no"), ("model", "x")]:
        result = bench.set(name, value)
        assert not result.successful and name in result.reason
    assert change_of_picture() == full

    (strength,) = bench.call(DescribeParameters, "describe_parameters", names=["strength"]).descriptors
    assert strength.description and strength.floating_point_range[0].to_value == 1.0


def test_a_locked_correction_ignores_the_scene(bench):
    camera, received = bench.publisher(), bench.listen()
    bench.start({"smoothing": 0})

    def shared_half_differs():
        frames = [bench.frame(view) for view in views_sharing_their_left_half(bench.scene)]
        first, second = (decode_image(bench.restored(camera, received, frame))[:, :80] for frame in frames)
        return (first != second).any()

    assert shared_half_differs()
    bench.set("locked", True)
    assert not shared_half_differs()
    bench.set("locked", False)
    assert shared_half_differs()


def test_stereo_frames_get_the_same_colours_and_outlive_the_leader(bench):
    cameras = [bench.publisher(f"{side}/camera/image_raw") for side in ("left", "right")]
    left, right = bench.listen("left/restored/image"), bench.listen("right/restored/image")
    leader = bench.start({"share_correction": True, "smoothing": 0}, {"__ns": f"{bench.namespace}/left"})
    bench.start(
        {"correction_from": f"{bench.namespace}/left/restored/correction"}, {"__ns": f"{bench.namespace}/right"}
    )
    random = np.random.default_rng(0)

    def publish_pair():
        # A new light for each pair, so that a neighbouring frame's correction would show.
        lit = (bench.scene * random.uniform(0.5, 1, 3)).astype(np.uint8)
        frames = [bench.frame(view) for view in views_sharing_their_left_half(lit)]
        bench.restamp(*frames)
        for camera, frame in zip(cameras[::-1], frames[::-1], strict=True):
            camera.publish(frame)
        sent[nanoseconds(frames[0].header.stamp)] = lit[:, :80]

    def ten_restored_pairs_in_a_row_match():
        lefts, rights = (
            {nanoseconds(each.header.stamp): decode_image(each)[:, :80] for each in side} for side in (left, right)
        )
        stamps = sorted(lefts.keys() & rights.keys())[-10:]
        return sum((lefts[each] == rights[each]).all() and (lefts[each] != sent[each]).any() for each in stamps) == 10

    def matched(status):
        return int(status.figures.get("corrections_matched", 0))

    sent = {}
    bench.wait(ten_restored_pairs_in_a_row_match, publish_pair)

    # The follower's warning from before the leader started may still be its latest report.
    bench.wait(lambda: (status := bench.status(node="right/enhance")) and matched(status) >= 10, publish_pair)
    leader.stop()
    status = bench.film(cameras[1], lambda: bench.status("No corrections", node="right/enhance"))
    assert status.level == DiagnosticStatus.WARN and matched(status) >= 10
    bench.restored(cameras[1], right)


def test_clarity_changes_while_running_and_a_mask_is_left_alone(bench, tmp_path):
    mask = np.full(bench.scene.shape[:2], 255, np.uint8)
    mask[:, :50] = 0
    cv2.imwrite(str(tmp_path / "gripper.png"), mask)
    camera, received = bench.publisher(), bench.listen()
    bench.start({"mask": tmp_path / "gripper.png", "smoothing": 0})
    pictures = []
    for clarity in (0, 1):
        assert bench.set("clarity", clarity).successful
        pictures.append(decode_image(bench.restored(camera, received)))
        assert cv2.absdiff(pictures[-1], Restorer(clarity=clarity, mask=mask)(bench.scene)).mean() < 1
        assert cv2.absdiff(pictures[-1], bench.scene)[:, :40].max() <= 1
    assert cv2.absdiff(*pictures).mean() > 1


def test_a_lock_waits_for_the_lamps_and_gives_the_same_colours_offline_and_after_a_restart(bench, tmp_path):
    camera, received, path = bench.publisher(), bench.listen(), tmp_path / "dive.json"
    node = bench.start({"lock_file": path})
    unlit = bench.frame(np.zeros_like(bench.scene))
    assert bench.film(camera, lambda: bench.status("left alone"), unlit).level == DiagnosticStatus.OK
    bench.set("locked", True)
    status = bench.film(camera, lambda: bench.status("worth locking on"), unlit)
    assert status.level == DiagnosticStatus.WARN and not path.exists()
    assert status.figures["frames_restored"] == "0" and int(status.figures["frames_untouched"]) > 0
    bench.film(camera, lambda: bench.status("with a locked correction"))
    other = views_sharing_their_left_half(bench.scene)[1]
    live = decode_image(bench.restored(camera, received, bench.frame(other)))
    node.stop()

    cv2.imwrite(str(tmp_path / "in.png"), other[..., ::-1])
    arguments = ["enhance", tmp_path / "in.png", tmp_path / "out.png", "--lock", path]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png"))[..., ::-1], live)

    node = bench.start({"lock_file": path})
    np.testing.assert_array_equal(decode_image(bench.restored(camera, received, bench.frame(other))), live)
    assert bench.call(GetParameters, "get_parameters", names=["locked"]).values[0].bool_value
    node.stop()
    path.write_text("{")
    node = bench.start({"lock_file": path})
    assert node.process.wait(40) == 1 and "is not a locked correction" in node.log and "Traceback" not in node.log
