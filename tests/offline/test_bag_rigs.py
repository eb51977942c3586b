"""Stereo pairs, calibrations, locks and shrinking in bags."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from uw_restore_core import Frame, Lock
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.bags.calibration import focal_pixels
from uw_restore_tools.footage import open_footage, recordings_in

from .make_bags import (
    IMAGE,
    INFO,
    PERIOD,
    ROS1,
    ROS2,
    START,
    compressed,
    header,
    image,
    info,
    originals,
    pack,
    parsed,
    timed,
    write_mcap,
    write_ros1,
    write_ros2,
    write_split,
)

WIDE = render_scene(80, 48)
WIDE[12:, :14] = (170, 220, 210)  # a pale rock that only the left camera sees
VIEWS = {"/left/image_raw": WIDE[:, :64], "/right/image_raw": WIDE[:, 16:]}


def changed(message, **fields):
    kind, data = message
    return kind, pack(replace(ROS2.deserialize_cdr(data, kind), **fields), ROS2)


def stamped(nanoseconds, frame_id="optical"):
    plain = header(0, ROS2)
    sec, nanosec = divmod(nanoseconds, 10**9)
    return replace(plain, stamp=replace(plain.stamp, sec=sec, nanosec=nanosec), frame_id=frame_id)


def stereo(count=6):
    return timed({name: image(index, view) for name, view in VIEWS.items()} for index in range(count))


def pictures(topics, name):
    return [each.data.reshape(each.height, each.width, 3).astype(int) for each in topics[name]]


def apart(bag):
    left, right = (pictures(parsed(bag), f"/{side}/restored/image")[-1] for side in ("left", "right"))
    return np.abs(left[:, 16:] - right[:, :48]).mean()


def focals(bag, name="/cam/restored/camera_info"):
    return [each.k[0] for each in parsed(bag)[name]]


def test_a_shared_correction_gives_one_colour_and_keeps_the_order(cli, tmp_path):
    source = write_ros2(tmp_path / "in", stereo())
    cli("bag", source, tmp_path / "alone")
    cli("bag", source, tmp_path / "shared", "--share-correction")
    assert apart(tmp_path / "shared") < 0.1 and apart(tmp_path / "alone") > 2
    assert originals(tmp_path / "shared") == stereo()


@pytest.mark.parametrize("clock", ["shared", "own", "unset"])
def test_pairs_are_found_when_one_camera_is_recorded_late(cli, restorer, tmp_path, clock):
    views = [[(view * (1, 1 - 0.08 * index, 1)).astype(np.uint8) for view in VIEWS.values()] for index in range(5)]
    messages = []
    for index, pair in enumerate(views):
        time = START + index * PERIOD
        stamps = {"shared": (time, time), "own": (time, 10**9 + index * PERIOD), "unset": (0, 0)}[clock]
        lags = 0, 2 * PERIOD + 9 if clock == "shared" else 9
        for name, view, stamp, lag in zip(VIEWS, pair, stamps, lags, strict=True):
            messages.append((name, IMAGE, time + lag, changed(image(index, view), header=stamped(stamp))[1]))
    source = write_ros2(tmp_path / "in", sorted(messages, key=lambda message: message[2]))
    cli("bag", source, tmp_path / "out", "--share-correction", "--smoothing", 0)
    group, topics = restorer.group(2, smoothing=0), parsed(tmp_path / "out")
    expected = [group([Frame(view, index / 25) for view in pair]) for index, pair in enumerate(views)]
    for camera, side in enumerate(("left", "right")):
        assert np.array_equal(pictures(topics, f"/{side}/restored/image"), [pair[camera].rgb for pair in expected])


def test_a_camera_that_stops_costs_the_other_no_frame(cli, tmp_path):
    messages = [each for index, each in enumerate(stereo(10)) if index not in (4, 9, 11, 13, 15, 17, 19)]
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out", "--share-correction")
    topics = parsed(tmp_path / "out")
    for name in VIEWS:
        restored = topics[name.replace("image_raw", "restored/image")]
        assert [each.header for each in restored] == [each.header for each in topics[name]]


def test_a_lock_is_fitted_once_and_applied_to_every_camera(cli, restorer, tmp_path):
    sources, lock = [write_ros2(tmp_path / name, stereo(2)) for name in "ab"], tmp_path / "site.json"
    cli("bag", *sources, tmp_path / "out", "--lock", lock)
    for name, view in VIEWS.items():
        restored = pictures(parsed(tmp_path / "out/b"), name.replace("image_raw", "restored/image"))
        assert np.array_equal(restored[-1], restorer.apply_lock(view, Lock.read(lock)))
    assert "2 skipped" in cli("bag", *sources, tmp_path / "out", "--lock", lock, "--report", tmp_path / "run.html")
    assert (tmp_path / "run.html").read_text().count("data:image/") >= 4
    assert "--lock" in cli("bag", *sources, tmp_path / "out", status=1)


@pytest.mark.parametrize("lag", [-2 * PERIOD - 9, -9, 9, 3 * PERIOD + 9])
@pytest.mark.parametrize("stamp_error", [0, 300_000])
def test_each_frame_gets_the_calibration_of_its_own_stamp(cli, tmp_path, lag, stamp_error):
    messages = timed({"/cam/image_raw": image(index)} for index in range(6))
    for index in range(6):
        own = changed(info(index, 100.0 + index), header=stamped(START + index * PERIOD - 5 + stamp_error))
        messages.append(("/cam/camera_info", INFO, START + index * PERIOD + lag, own[1]))
    cli("bag", write_ros2(tmp_path / "in", sorted(messages, key=lambda message: message[2])), tmp_path / "out")
    assert focals(tmp_path / "out") == list(range(100, 106))


def test_a_calibration_that_is_sent_only_when_it_changes_holds_until_then(cli, tmp_path):
    changes = {1: {"/cam/camera_info": info(1, 100.0)}, 4: {"/cam/camera_info": info(4, 200.0)}}
    messages = timed({"/cam/image_raw": image(index), **changes.get(index, {})} for index in range(6))
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out")
    assert focals(tmp_path / "out") == [100] * 4 + [200] * 2


def test_without_stamps_the_calibration_goes_by_when_it_was_recorded(cli, tmp_path):
    messages = timed(
        {"/cam/Scene": image(index), "/cam/Scene/camera_info": changed(info(0, 100.0 + index), header=stamped(0))}
        for index in range(3)
    )
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out")
    assert focals(tmp_path / "out") == [100, 101, 102]


def test_cameras_that_share_an_info_topic_get_their_own(cli, tmp_path):
    messages = []
    for index in range(3):
        for order, name in enumerate(("fore", "aft")):
            time = START + index * PERIOD
            own = {"header": stamped(time, name)}
            messages.append((f"/{name}", IMAGE, time + 2 * order, changed(image(index), **own)[1]))
            messages.append(("/camera_info", INFO, time + 2 * order + 1, changed(info(0, 100.0 + order), **own)[1]))
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out")
    assert [focals(tmp_path / "out", f"/{name}/restored/camera_info") for name in ("fore", "aft")] == [
        [100] * 3,
        [101] * 3,
    ]


def test_a_calibration_of_another_shape_is_not_passed_on(cli, tmp_path):
    messages = timed({"/cam/image_raw": image(index, WIDE), "/cam/camera_info": info(index)} for index in range(2))
    assert cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out").count("another shape") == 1
    assert focals(tmp_path / "out") == [0, 0]


@pytest.mark.parametrize("store", [ROS1, ROS2])
@pytest.mark.parametrize("in_place", [False, True])
def test_the_calibration_follows_max_height(cli, tmp_path, store, in_place):
    messages = timed({"/cam/camera_info": info(n, 100.0, store), "/cam/image": image(n, store=store)} for n in range(2))
    source = write_ros1(tmp_path / "in.bag", messages) if store is ROS1 else write_ros2(tmp_path / "in", messages)
    out = source.with_stem("out")
    cli("bag", source, out, "--max-height", 24, *["--replace"] * in_place)
    topics, prefix = parsed(out), "/cam" if in_place else "/cam/restored"
    assert [(each.width, each.height) for each in topics[f"{prefix}/image"] + topics[f"{prefix}/camera_info"]] == [
        (32, 24)
    ] * 4
    for each in topics[f"{prefix}/camera_info"]:
        assert list(each.K if store is ROS1 else each.k) == [50, 0, 15.5, 0, 50, 11.5, 0, 0, 1]


def test_shrinking_in_place_never_spoils_another_topics_calibration(cli, tmp_path):
    grey = WIDE[:, :64, 1]
    messages = timed([{"/image_color": image(0), "/image_mono": image(0, grey, "mono8"), "/camera_info": info(0)}])
    source = write_mcap(tmp_path / "in.mcap", messages)
    assert "/image_mono" in cli("bag", source, tmp_path / "out", "--replace", "--max-height", 24, status=1)


@pytest.mark.parametrize(
    ("other", "stamp_of", "is_rig"),
    [
        ("/right/image/compressed", lambda time: time + 20_000, True),
        ("/right/image/compressed", lambda time: time + 3_000_000, False),
        ("/right/image/compressed", lambda _: START, False),
        ("/left/image/compressed", lambda time: time, False),
        ("/left/image/h264", lambda time: time, False),
        ("/left/h264", lambda time: time, False),
    ],
)
def test_which_cameras_count_as_triggered_together(tmp_path, other, stamp_of, is_rig):
    messages = timed(
        {"/left/image": image(n), other: changed(compressed(n), header=stamped(stamp_of(START + n * PERIOD - 5)))}
        for n in range(8)
    )
    instants = list(open_footage(write_mcap(tmp_path / "a.mcap", messages)).instants())
    assert len(instants) == (8 if is_rig else 16)


def dated(folder, numbers):
    write_split(folder, "mcap", len(numbers))
    for index, number in enumerate(numbers):
        (folder / f"dive_{index}.mcap").rename(folder / f"{number}_rosbag2_2024_06_01-10_15_{index:02}.mcap")
    return folder


def test_dated_splits_without_metadata_are_one_bag(cli, tmp_path):
    (tmp_path / "all").mkdir()
    bag = dated(tmp_path / "dive", [9, 10, 11]).rename(tmp_path / "all/renamed")
    assert recordings_in(tmp_path / "all") == [bag]
    cli("bag", bag, tmp_path / "out")
    assert [each.header for each in parsed(tmp_path / "out")["/cam/restored/image"]] == [
        header(n, ROS2) for n in range(3)
    ]


@pytest.mark.parametrize(
    ("numbers", "status", "words"), [([0, 2], 3, "1 files are missing"), ([0, 0], 1, "more than one")]
)
def test_dated_splits_that_are_not_one_whole_bag(cli, tmp_path, numbers, status, words):
    assert words in cli("bag", dated(tmp_path / "dive", numbers), tmp_path / "out", status=status)


@pytest.mark.parametrize(
    ("camera", "focal"), [("/a/image_rect_color", 400), ("/a/rectified", 400), ("/a/colour_corrected", 500)]
)
def test_only_a_rectified_picture_has_the_focal_length_of_p(camera, focal):
    assert focal_pixels(SimpleNamespace(k=[500], p=[400], binning_x=0), camera) == focal
