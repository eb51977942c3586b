"""Several cameras in one loop: whole instants, one colour, and no camera holding up another."""

import queue
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from uw_restore_core import Group, RestoreError
from uw_restore_core.live import feed, overload, supervisor
from uw_restore_core.live.instants import RateLimit
from uw_restore_core.live.source import Arrival
from uw_restore_core.lock import Lock
from uw_restore_core.media.pixels import decode_image
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.settings import Settings
from uw_restore_ros.sharing import Leader
from uw_restore_ros.worker import Worker

LEFT = render_scene(64, 48)
RIGHT = np.hstack([LEFT[:, :32], LEFT[:, 32:, ::-1] // 2])
PERIOD = 33_000_000


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Pair:
    def __init__(self, leader=None, **settings):
        self.outputs = queue.Queue()
        self.worker = Worker(Settings(partners=("/right",), **settings), lambda *all: self.outputs.put(all), leader)
        self.loop = self.worker.loop
        self.loop.start()

    def send(self, number, cameras=(0, 1)):
        for camera in cameras:
            data = (LEFT, RIGHT)[camera].tobytes()
            message = SimpleNamespace(width=64, height=48, step=192, encoding="rgb8", is_bigendian=0, data=data)
            self.loop.receive(Arrival(message, number * PERIOD), camera)

    def results(self, number):
        self.send(number)
        return [result for *_, result in sorted((self.outputs.get(timeout=60) for _ in "lr"), key=lambda all: all[0])]

    def shown(self, count):
        outputs = (self.outputs.get(timeout=60) for _ in range(count))
        return [(frame.stamp // PERIOD, camera) for camera, frame, *_ in outputs]

    def set(self, **values):
        self.worker.configure(replace(self.worker.settings, **values))


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(supervisor, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(feed, "UNDECODED_SECONDS", 600)
    started = []
    yield lambda *leader, **settings: started.append(Pair(*leader, **settings)) or started[-1]
    assert all(each.loop.stop(60) for each in started)


def test_under_load_whole_instants_are_skipped_and_a_part_never_displaces_a_whole(start, monkeypatch):
    busy, release = threading.Event(), threading.Event()
    monkeypatch.setattr(Group, "__call__", lambda _, frames: (busy.set(), release.wait(), frames)[-1])
    pair = start()
    pair.send(0)
    assert busy.wait(60)
    for number in range(1, 10):
        pair.send(number, (1, 0) if number % 2 else (0, 1))
    pair.send(10, [0])
    wait(lambda: [each.skipped for each in pair.loop.feeds] == [9, 8])
    release.set()
    assert pair.shown(4) == [(0, 0), (0, 1), (9, 0), (9, 1)]


def test_a_silent_camera_holds_up_nothing_and_rejoins(start):
    pair = start()
    pair.results(0)
    for number in range(1, 4):
        pair.send(number, [1])
        assert pair.shown(1) == [(number, 1)] and pair.loop.silent == [0]
    pair.send(4, [0])
    wait(lambda: 0 not in pair.loop.silent)
    pair.send(4, [1])
    assert sorted(pair.shown(2)) == [(4, 0), (4, 1)]


def test_one_colour_comes_out_alike_in_both_views_and_under_their_locks(start, tmp_path):
    paths = [tmp_path / "left.json", tmp_path / "right.json"]
    pair = start(lock_file=str(paths[0]), partner_lock_files=(str(paths[1]),))
    for number, locked in enumerate([False, True]):
        pair.set(locked=locked)
        left, right = pair.results(number)
        assert cv2.absdiff(left.pixels, right.pixels)[:, :32].max() <= 1 and cv2.absdiff(left.pixels, LEFT).mean() > 5
    for path in paths:
        np.testing.assert_array_equal(Lock.read(path).matrix, left.matrix)


def test_a_partners_mask_is_its_own_and_a_wrong_one_costs_only_that_camera(start, tmp_path):
    cv2.imwrite(str(tmp_path / "square.png"), np.full((48, 48), 255, np.uint8))
    pair = start(partner_masks=(str(tmp_path / "square.png"),))
    assert [each.counter for each in pair.results(0)] == ["frames_restored", "frames_raw"]
    assert not pair.loop.conditions(0) and "square.png" in pair.loop.conditions(1)[0].text


@pytest.mark.parametrize("bypass", [False, True])
def test_frames_are_shrunk_whether_restored_or_raw(start, bypass):
    for result in start(max_height=24, bypass=bypass).results(0):
        assert (result.pixels.shape, result.camera_size) == ((24, 32, 3), (64, 48))


def test_a_change_that_cannot_take_effect_is_refused_and_one_at_the_start_is_said_once(start, caplog):
    pair = start(clarity=0.5)
    assert caplog.text.count("clarity has no effect with partners") == 1
    with pytest.raises(RestoreError, match="clarity has no effect with partners"):
        pair.set(clarity=1.0)
    pair.set(clarity=0.0, locked=True)
    pair.results(0)
    with pytest.raises(RestoreError, match="strength has no effect under a lock"):
        pair.set(strength=0.5)
    pair.set(exposure=1.0, strength=1.0)
    pair.set(strength=0.5, locked=False)
    with pytest.raises(RestoreError, match="smoothing has no effect on a follower"):
        start(Leader(), correction_from="/far/restored/correction").set(smoothing=1.0)


@pytest.mark.parametrize(("camera_rate", "limit", "expected"), [(30, 10, 10), (30, 20, 20), (30, 30, 30), (5, 10, 5)])
def test_max_rate_holds_through_jitter(camera_rate, limit, expected):
    times = np.arange(20 * camera_rate) / camera_rate + np.random.default_rng(0).uniform(0, 0.008, 20 * camera_rate)
    gate = RateLimit(limit)
    assert sum(gate.admits([Arrival(None, 0, received_at=at)]) for at in times) == pytest.approx(20 * expected, abs=1)


@pytest.mark.parametrize("phase", range(3))
def test_max_rate_does_not_starve_a_slower_partner(phase):
    gate, frames = RateLimit(10), [Arrival(None, 0, received_at=number / 30) for number in range(600)]
    passed = [*filter(gate.admits, ([each, each if n % 6 == phase else None] for n, each in enumerate(frames)))]
    assert len(passed) == pytest.approx(200, abs=2) and sum(slow is not None for _, slow in passed) == 100


@pytest.mark.parametrize(
    ("cleaning", "rest", "remedy"), [(0.035, 0.01, "720"), (0.065, 0.01, "540"), (0.04, 0.1, "rate")]
)
def test_an_overloaded_cleaner_is_given_a_height_that_fits(cleaning, rest, remedy):
    load = overload.Overload()
    for skipped in range(10):
        load.note(1080, skipped, cleaning, cleaning + rest, fixed=rest / 2)
    assert remedy in load.advice(30) and load.advice(1) is None


def test_a_real_pair_has_its_own_topics_calibrations_and_statuses(bench):
    from diagnostic_msgs.msg import DiagnosticStatus
    from sensor_msgs.msg import CameraInfo

    cameras = [bench.publisher(f"{side}/image_raw") for side in ("left", "right")]
    calibration = bench.publisher("right/camera_info", CameraInfo)
    left, right, infos = bench.listen(), bench.listen("right/restored/image"), []
    bench.node.create_subscription(CameraInfo, "right/restored/camera_info", infos.append, 10)
    node = bench.start({"partners": "[right/image_raw]", "max_height": 24}, {"image": "left/image_raw"})
    frames, info = [bench.frame(LEFT), bench.frame(RIGHT)], CameraInfo(width=64, height=48)
    info.p[[0, 3]] = 100, -12

    def film(count=2):
        bench.restamp(*frames, info)
        for camera, frame in zip(cameras[:count], frames, strict=False):
            camera.publish(frame)
        calibration.publish(info)

    def both_restoring():
        return bench.status("Restoring") and bench.status("Restoring", "right/enhance")

    bench.wait(both_restoring, film)
    left.clear()
    views = bench.wait(lambda: [(a, b) for a in left for b in right if a.header == b.header], film)[-1]
    assert cv2.absdiff(*map(decode_image, views))[:, :15].max() <= 1 and views[1].height == 24
    bench.wait(lambda: infos, film)
    assert (infos[-1].width, infos[-1].p[0], infos[-1].p[3]) == (32, 50, -6)
    assert "no effect with partners" in bench.set("clarity", 1.0).reason

    status = bench.wait(lambda: bench.status(f"No frames from {cameras[1].topic_name}"), lambda: film(1))
    assert status.level == DiagnosticStatus.WARN
    bench.restored(cameras[0], left, frames[0])
    bench.wait(both_restoring, film)
    bench.node.destroy_publisher(cameras[1])
    status = bench.wait(lambda: bench.status("any more", "right/enhance"), lambda: film(1))
    assert status.level == DiagnosticStatus.ERROR and node.stop() == 0
