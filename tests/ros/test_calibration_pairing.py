"""Which of a camera's CameraInfo messages goes with each restored frame."""

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from uw_restore_ros.cameras import calibration as pairing

SIZE = (160, 120)


def header(milliseconds, frame_id="optical"):
    made = Header(frame_id=frame_id)
    made.stamp.sec, made.stamp.nanosec = divmod(10**12 + milliseconds * 10**6, 10**9)
    return made


def info(milliseconds, focal_length, frame_id="optical", width=160):
    made = CameraInfo(header=header(milliseconds, frame_id), width=width, height=120)
    made.k[0] = focal_length
    return made


class Camera(pairing.Calibration):
    def __init__(self):
        super().__init__()
        self.expected, self.published = True, []

    def frame(self, milliseconds):
        self.note_frame()
        self.publish_for(header(milliseconds), SIZE, SIZE, lambda each: self.published.append(each.k[0]))


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setattr(pairing, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(pairing, "WINDOW_SECONDS", 600)
    return Camera()


@pytest.mark.parametrize("offset", [0, 3, -3])
@pytest.mark.parametrize("info_first", [False, True])
def test_a_zooming_camera_gives_each_frame_its_own_in_either_order(camera, offset, info_first):
    for number in range(1, 7):
        steps = [lambda n=number: camera.frame(33 * n), lambda n=number: camera.add(info(33 * n + offset, n))]
        for step in steps[::-1] if info_first else steps:
            step()
    assert camera.published[:5] == [1, 2, 3, 4, 5]


def test_one_that_comes_seldom_is_not_waited_for_and_does_not_reach_back(camera):
    camera.add(info(-5000, 100))
    for number in range(5):
        camera.frame(33 * number)
    camera.add(info(170, 200))
    camera.frame(165)
    camera.frame(198)
    assert camera.published == [100] * 6 + [200]


def test_one_that_never_comes_is_not_called_uncalibrated_and_is_named(camera, monkeypatch):
    monkeypatch.setattr(pairing, "WINDOW_SECONDS", -1)
    camera.frame(0)
    assert not camera.published and "no message has come" in camera.problem


def test_what_was_heard_before_an_idle_spell_is_not_used_after_it_unless_nothing_follows(camera, monkeypatch):
    camera.add(info(0, 100))
    camera.add(info(33, 100))
    camera.restart()
    camera.frame(60_000)
    camera.add(info(60_000, 300))
    camera.restart()
    monkeypatch.setattr(pairing, "WINDOW_SECONDS", -1)
    camera.frame(120_000)
    assert camera.published == [300, 300]


@pytest.mark.parametrize(("wrong", "explanation"), [({"width": 213}, "another shape"), ({"frame_id": "b"}, "share it")])
def test_one_that_is_known_to_be_wrong_is_never_published(camera, wrong, explanation):
    camera.shared = True
    camera.add(info(0, 100, **wrong))
    camera.frame(0)
    assert camera.published == [0] and explanation in camera.problem
    camera.add(info(33, 200))
    camera.frame(33)
    assert camera.published == [0, 200] and not camera.problem


def test_the_node_finds_it_below_the_image_and_names_one_that_is_merely_near(bench):
    camera, infos = bench.publisher(), bench.listen("restored/camera_info", CameraInfo)
    bench.publisher("camera/colour/camera_info", CameraInfo)
    node = bench.start()
    bench.film(camera, lambda: f"If {bench.namespace}/camera/colour/camera_info is its calibration" in node.log)
    below = bench.publisher("camera/image_raw/camera_info", CameraInfo)
    bench.film(camera, lambda: below.publish(info(0, 100)) or (infos and infos[-1].k[0] == 100))
    bench.film(camera, lambda: below.publish(info(0, 100, width=213)) or bench.status("another shape"))
    bench.wait(lambda: not infos[-1].k.any())
