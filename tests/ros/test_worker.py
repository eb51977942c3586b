"""The worker without ROS: messages are plain objects, and publishing puts them on a queue."""

import itertools
import queue
import subprocess
import sys
import threading
import time
from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import Group, RestoreError
from uw_restore_core.live import backlog, decoding, feed, supervisor
from uw_restore_core.live.health import Level
from uw_restore_core.live.source import Arrival
from uw_restore_core.lock import Lock
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.correction import IDENTITY_MATRIX
from uw_restore_ros import sharing
from uw_restore_ros.settings import Settings
from uw_restore_ros.worker import Worker

SCENE = render_scene(64, 48)
GREENER = SCENE[..., [0, 2, 1]] // np.uint8([1, 1, 2])
UNLIT = np.zeros_like(SCENE)
MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4) / 7


def image(rgb, stamp=0):
    height, width = rgb.shape[:2]
    fields = {"encoding": f"rgb{8 * rgb.itemsize}", "step": 3 * width * rgb.itemsize, "is_bigendian": 0}
    return Arrival(SimpleNamespace(width=width, height=height, data=rgb.tobytes(), **fields), stamp)


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Running:
    def __init__(self, settings, leader):
        self.outputs = queue.Queue()
        self.worker = Worker(settings, lambda camera, *output: self.outputs.put(output), leader)
        self.health = self.worker.loop.feeds[0].health
        self.worker.loop.start()

    def set(self, **values):
        self.worker.configure(replace(self.worker.settings, **values))

    def __call__(self, rgb, stamp=0):
        self.worker.loop.receive(image(rgb, stamp))
        return self.outputs.get(timeout=60)[2]

    def shows(self, text=""):
        return [each.level for each in self.worker.loop.conditions() if text in each.text]

    def count(self, name):
        return int(self.worker.figures().get(name, 0))


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(supervisor, "PATIENCE_SECONDS", 600)
    monkeypatch.setattr(supervisor, "FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(feed, "UNDECODED_SECONDS", 600)
    started = []

    def start(leader=None, **settings):
        started.append(Running(Settings(**settings), leader))
        return started[-1]

    yield start
    assert all(each.worker.loop.stop(60) for each in started)


def test_the_newest_frame_wins_and_the_rest_are_counted(start, monkeypatch):
    busy, release = threading.Event(), threading.Event()
    monkeypatch.setattr(Group, "__call__", lambda _, frames: (busy.set(), release.wait(), frames)[-1])
    node = start()
    node.worker.loop.receive(image(SCENE, 0))
    assert busy.wait(60)
    for stamp in range(1, 10):
        node.worker.loop.receive(image(SCENE, stamp))
    wait(lambda: node.count("frames_skipped") == 8)
    release.set()
    assert [node.outputs.get(timeout=60)[0].stamp for _ in range(2)] == [0, 9]


def test_where_every_frame_is_late_some_are_still_shown(start, monkeypatch):
    ticks, release = itertools.count(), threading.Event()
    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 10))
    node = start(bypass=True)
    source = node.worker.sources[0]
    source.late_seconds, source.stands_alone = 0.1, lambda frame: False
    source.decode = lambda frame, after_gap: release.wait() and [frame]
    for stamp in range(10):
        node.worker.loop.receive(replace(image(SCENE, stamp), received_at=-1.0))
    release.set()
    assert [node.outputs.get(timeout=60)[0].stamp for _ in range(4)] == [2, 5, 8, 9]


def test_a_backlog_gives_up_on_old_packets_and_says_so(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(backlog, "time", SimpleNamespace(monotonic=lambda: now[0]))
    packets = backlog.Backlog(most=3, seconds=1.0)
    for number, now[0] in enumerate([0, 0, 0, 0, 0, 2, 2]):
        packets.put(number)
    packets.close()
    assert list(packets) == [(5, True), (6, False)] and packets.discarded == 5


def test_a_slow_frame_counts_as_loading_only_if_it_is_the_first_of_its_kind(start, monkeypatch):
    node, seen = start(), []
    loop = node.worker.loop
    monkeypatch.setattr(Group, "__call__", lambda _, frames: seen.append(loop.loading) or frames)
    for rgb, denoise in [(SCENE, 0), (SCENE, 0), (SCENE[:20], 0), (SCENE[:20], 1), (SCENE[:20], 1)]:
        node.set(denoise=denoise)
        node(rgb)
    assert seen == [True, False, True, True, False] and not loop.loading


def test_a_lock_survives_a_failure_of_the_back_end(start, monkeypatch):
    node = start(locked=True)
    locked = node(SCENE).matrix
    with monkeypatch.context() as broken:
        broken.setattr(Group, "__call__", lambda *_: 1 / 0)
        np.testing.assert_array_equal(node(SCENE).pixels, SCENE)
    wait(lambda: not node.shows())
    np.testing.assert_array_equal(node(GREENER).matrix, locked)
    assert node.count("backend_failures") == 1


@pytest.mark.parametrize("share_correction", [False, True])
def test_unlocking_and_locking_between_two_frames_locks_anew(start, share_correction):
    node = start(locked=True, smoothing=0.0, share_correction=share_correction)
    first = node(SCENE).matrix
    node.set(strength=1.0)
    np.testing.assert_array_equal(node(GREENER).matrix, first)
    node.set(locked=False)
    node.set(locked=True)
    second = node(GREENER).matrix
    assert np.abs(second - first).max() > 0.1
    np.testing.assert_array_equal(node(SCENE).matrix, second)


def test_a_lock_takes_the_next_frame_and_not_one_from_before_a_pause(start):
    node = start(smoothing=0.0, share_correction=True)
    on_deck = node(SCENE).matrix
    node.set(locked=True)
    at_depth = node(GREENER).matrix
    assert np.abs(at_depth - on_deck).max() > 0.1
    np.testing.assert_array_equal(node(SCENE).matrix, at_depth)


def test_a_lock_file_from_a_non_commercial_model_says_so(start, tmp_path, caplog):
    Lock(MATRIX, None, "retinex", "non-commercial").write(path := tmp_path / "dive.json")
    start(model="open", locked=True, lock_file=str(path))
    assert "fitted with retinex, so it and its results are for non-commercial use" in caplog.text


@pytest.mark.parametrize("following", [False, True])
def test_locking_in_the_dark_waits_for_light_and_says_so(start, tmp_path, following):
    leader, path = sharing.Leader(0, 600), tmp_path / "dive.json"
    node = start(leader if following else None, locked=True, lock_file=str(path))
    leader.add(0, IDENTITY_MATRIX)
    assert node(UNLIT).counter == "frames_untouched"
    assert node.shows("worth locking on") == [Level.WARN] and not path.exists()
    leader.add(0, MATRIX)
    lit = node(SCENE)
    assert lit.counter == "frames_restored" and cv2.absdiff(lit.pixels, SCENE).mean() > 10 and not node.shows()
    leader.add(0, 2 * MATRIX)
    np.testing.assert_array_equal(node(GREENER).matrix, lit.matrix)
    np.testing.assert_array_equal(Lock.read(path).matrix, MATRIX if following else lit.matrix)


def test_a_lock_file_is_applied_as_it_is_and_kept_when_a_new_lock_replaces_it(start, tmp_path):
    path, halving = tmp_path / "survey.json", np.float32([np.full((2, 2, 3), 0.5), np.zeros((2, 2, 3))])
    Lock(IDENTITY_MATRIX, halving).write(path)
    survey = path.read_bytes()
    node = start(locked=True, lock_file=str(path))
    assert cv2.absdiff(node(SCENE).pixels, SCENE // 2).max() <= 1 and list(tmp_path.iterdir()) == [path]
    for rgb in (SCENE, GREENER):
        node.set(locked=False)
        node.set(locked=True)
        np.testing.assert_array_equal(node(rgb).matrix, Lock.read(path).matrix)
    assert (tmp_path / "survey.1.json").read_bytes() == survey and len(list(tmp_path.iterdir())) == 3


def test_a_lock_that_cannot_be_saved_still_holds(start, tmp_path):
    (tmp_path / "file").touch()
    node = start(locked=True, lock_file=str(tmp_path / "file/dive.json"))
    np.testing.assert_array_equal(node(SCENE).matrix, node(GREENER).matrix)
    assert node.shows("dive.json cannot be written") == [Level.ERROR] and not node.count("backend_failures")


def test_the_stream_is_given_the_cameras_stamps_and_the_live_settings(start, monkeypatch):
    seen = []
    monkeypatch.setattr(
        Group,
        "__call__",
        lambda me, frames: seen.append((frames[0].seconds, me.look.smoothing, me.look.clarity)) or frames,
    )
    node = start()
    for stamp, smoothing, clarity in [(1_500_000_000, 0.5, 1.0), (0, 0.0, 0.25)]:
        node.set(smoothing=smoothing, clarity=clarity)
        node(SCENE, stamp)
    assert seen == [(1.5, 0.5, 1.0), (0.0, 0.0, 0.25)]


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_sensors_depth_is_found_and_holds_through_a_dark_frame(start, bits):
    node = start(bypass=True)
    for rgb in (SCENE, SCENE // 32):
        words = np.rint(rgb / 255 * (2**bits - 1)).astype(np.uint16)
        np.testing.assert_array_equal(node(words).pixels, rgb)
    assert node.count("sample_bits") == bits


def video(codec, kind):
    """Thirty packets with B-frames and a key frame every ten. A frame's stamp is also its grey level."""
    name = {"h264": "264", "h265": "265"}[codec]
    encoder = av.CodecContext.create(f"libx{name}", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 64, "yuv420p", Fraction(1, 30)
    quiet = ":log-level=none" * (codec == "h265")
    encoder.options = {f"x{name}-params": f"keyint=10:scenecut=0:b-adapt=0:open-gop=0:bframes=2:qp=10{quiet}"}
    packets = []
    for number in range(30):
        picture = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 8 * number, np.uint8), format="rgb24")
        picture.pts = number
        packets += encoder.encode(picture)
    fields = {
        "CompressedImage": {"format": codec},
        "CompressedVideo": {"format": codec, "timestamp": None},
        "FFMPEGPacket": {"encoding": f"libx{name}", "width": 64, "height": 64},
    }[kind]
    return [
        Arrival(SimpleNamespace(data=bytes(each), **fields), 8 * each.pts) for each in packets + encoder.encode(None)
    ]


def numbers_shown(node, last):
    numbers = []
    while not numbers or numbers[-1] < last:
        frame, original, _ = node.outputs.get(timeout=60)
        assert abs(original[:, :].mean() - frame.stamp) < 3
        numbers.append(frame.stamp // 8)
    return numbers


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("kind", ["CompressedImage", "CompressedVideo", "FFMPEGPacket"])
@pytest.mark.parametrize("bypass", [False, True])
def test_every_packet_is_decoded_and_each_frame_keeps_its_own_stamp(start, codec, kind, bypass):
    node = start(bypass=bypass)
    for frame in video(codec, kind):
        node.worker.loop.receive(frame)
    numbers = numbers_shown(node, last=27)
    assert numbers == (list(range(28)) if bypass else sorted(set(numbers)))
    assert node.count("frames_dropped") == node.count("video_breaks") == 0


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_joining_late_and_a_lost_packet_cost_the_picture_until_a_key_frame(start, monkeypatch, codec):
    monkeypatch.setattr(decoding, "WINDOW_SECONDS", 0)
    node, packets = start(bypass=True), video(codec, "CompressedImage")
    for frame in packets[4:10]:
        node.worker.loop.receive(frame)
    wait(lambda: node.shows("Waiting for a key frame") == [Level.WARN])
    for frame in packets[10:14] + packets[15:]:
        node.worker.loop.receive(frame)
    assert numbers_shown(node, last=27) == [*range(10, 14), *range(20, 28)]
    assert (node.count("frames_dropped"), node.count("video_breaks")) == (11, 1) and not node.shows()


def test_no_frame_from_before_an_idle_spell_comes_out_after_it(start):
    node, packets = start(bypass=True), video("h264", "CompressedImage")
    for frame in packets[:10]:
        node.worker.loop.receive(frame)
    assert numbers_shown(node, last=7) == list(range(8))
    node.worker.sources[0].decoder.restart()
    for frame in packets[20:]:
        node.worker.loop.receive(frame)
    assert numbers_shown(node, last=27) == list(range(20, 28))


def test_a_mask_of_the_wrong_shape_is_named_once_and_is_no_failure_of_the_back_end(start, tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.full((48, 48), 255, np.uint8))
    node = start(mask=str(tmp_path / "mask.png"))
    for _ in range(3):
        assert node(SCENE).counter == "frames_raw"
    assert node.shows() == node.shows("mask.png is 48x48, and the frame 64x48") == [Level.ERROR]
    assert node(SCENE[:, :48].copy()).counter == "frames_restored"
    assert not node.shows() and node.count("backend_failures") == 0


def test_where_stamps_stand_still_the_stream_is_told_the_time_between_arrivals(start, monkeypatch):
    seen = []
    monkeypatch.setattr(Group, "__call__", lambda _, frames: seen.append(frames[0].seconds) or frames)
    node = start()
    for stamp, received_at in [(0, 50.0), (0, 50.25), (0, 51.0), (7 * 10**9, 51.5), (9 * 10**9, 51.75)]:
        node.worker.loop.receive(replace(image(SCENE, stamp), received_at=received_at))
        node.outputs.get(timeout=60)
    assert seen == [0.0, 0.25, 1.0, 7.0, 9.0]


@pytest.mark.parametrize(("denoise", "cleaning_seconds", "blamed"), [(1, 1.0, True), (1, 1e-6, False), (0, 0.0, False)])
def test_overload_skips_to_the_newest_stamp_and_names_the_cleaner_only_if_it_is_the_cause(
    start, monkeypatch, denoise, cleaning_seconds, blamed
):
    seen, turns = queue.Queue(), threading.Semaphore(0)
    monkeypatch.setattr(Group, "__call__", lambda _, frames: (seen.put(frames[0].seconds), turns.acquire(), frames)[-1])
    monkeypatch.setattr(Group, "cleaning_seconds", cleaning_seconds)
    node = start(denoise=denoise)
    node.worker.loop.receive(image(SCENE, 0))
    for newest in range(0, 12, 3):
        assert seen.get(timeout=60) == newest
        for late in range(1, 4):
            node.worker.loop.receive(image(SCENE, (newest + late) * 10**9))
        wait(lambda skipped=2 * (newest // 3 + 1): node.count("frames_skipped") == skipped)
        turns.release()
    turns.release()
    wait(lambda: node.outputs.qsize() == 5)
    wait(lambda: not node.worker.loop.busy_seconds)
    assert node.shows("The cleaner cannot keep up") == [Level.WARN] * blamed


@pytest.mark.parametrize("colours", [{}, {"colour_range": "full"}])
def test_the_colour_override_reaches_the_decoder_while_running(start, colours):
    node = start(bypass=True)
    node.set(**colours)
    grey = SimpleNamespace(width=2, height=2, step=4, encoding="uyvy", is_bigendian=0, data=bytes([128, 30] * 4))
    node.worker.loop.receive(Arrival(grey, 0))
    assert abs(node.outputs.get(timeout=60)[1].mean() - (30 if colours else 16)) <= 1


def test_raw_and_jpeg_topics_need_neither_pyav_nor_pillow_heif():
    pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")
    program = """
import queue, sys
sys.modules["av"] = sys.modules["pillow_heif"] = None
from std_msgs.msg import Header
import uw_restore_ros.enhance_node, uw_restore_ros.node
from uw_restore_core.live.source import Arrival
from uw_restore_core.media.reef import render_scene
from uw_restore_ros.messages import compressed_message, image_message
from uw_restore_ros.settings import Settings
from uw_restore_ros.worker import Worker

results = queue.Queue()
loop = Worker(Settings(), lambda camera, frame, rgb, result: results.put(result.counter)).loop
loop.start()
for message in (image_message, compressed_message):
    while loop.receive(Arrival(message(render_scene(64, 48), Header()), 0)) or results.get(timeout=60) == "frames_raw":
        pass
assert loop.stop(60)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_another_codec_is_named(start):
    node = start()
    node.worker.loop.receive(Arrival(SimpleNamespace(data=b"\x82I", format="vp9", timestamp=None), 0))
    wait(node.health.drop_condition)
    assert "'vp9' is not supported; send H.264 or H.265" in node.health.drop_condition().text


def test_a_shared_correction_survives_the_wire_exactly():
    stamp = 1_798_218_506_709_071_581
    unpacked_stamp, matrix = sharing.unpack([sharing.FORMAT], sharing.pack(stamp, MATRIX))
    assert unpacked_stamp == stamp
    np.testing.assert_array_equal(matrix, MATRIX)


@pytest.mark.parametrize(
    ("label", "values"),
    [("uw_restore/correction/2", [0.0] * 14), (sharing.FORMAT, [0.0] * 12), (sharing.FORMAT, [np.nan] * 14)],
)
def test_a_foreign_correction_is_refused(label, values):
    with pytest.raises(RestoreError, match="set correction_from"):
        sharing.unpack([label], values)


def test_a_follower_waits_for_the_same_stamp():
    leader = sharing.Leader(wait_seconds=600, silence_seconds=600)
    leader.add(1, MATRIX)
    threading.Timer(0.05, leader.add, (2, 2 * MATRIX)).start()
    matrix, same_stamp = leader.matrix_for(2)
    assert same_stamp and (matrix == 2 * MATRIX).all()


def test_a_follower_never_waits_for_a_skipped_frame_or_an_unsynchronised_leader(monkeypatch):
    leader = sharing.Leader(silence_seconds=600)
    waits = []
    monkeypatch.setattr(leader._arrived, "wait_for", lambda ready, _: waits.append(not ready()))
    leader.add(100, MATRIX)
    for stamp in (97, 98, 99, 101, 102):
        assert leader.matrix_for(stamp) == (MATRIX, False)
    assert not any(waits)


def test_a_follower_gives_up_on_a_silent_leader_and_takes_it_back():
    leader = sharing.Leader(wait_seconds=0, silence_seconds=0)
    leader.add(1, MATRIX)
    assert [leader.matrix_for(stamp)[0] is None for stamp in (2, 3, 4)] == [False, False, True]
    leader.add(5, MATRIX)
    assert leader.matrix_for(5) == (MATRIX, True)
