import shutil
import sqlite3
from contextlib import closing

import av
import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType
from ruamel.yaml import YAML

from uw_restore_tools.footage import iter_frames

from .make_bags import (
    COMPRESSED,
    DVL,
    LATCHED,
    PERIOD,
    ROS1,
    ROS2,
    SCENE,
    START,
    compressed,
    connection,
    cut,
    dive,
    header,
    image,
    info,
    metadata,
    originals,
    parsed,
    read,
    read_mcap,
    storage_file,
    timed,
    write_mcap,
    write_ros1,
    write_ros2,
    write_split,
)


def assert_restored_like_a_stream(restorer, before, after):
    stream = restorer.stream()
    for source, result in zip(before, after, strict=True):
        seconds = (source.header.stamp.sec * 10**9 + source.header.stamp.nanosec) / 1e9
        assert (result.header, result.encoding, result.step) == (source.header, "rgb8", 3 * source.width)
        assert np.array_equal(result.data, stream(source.data.reshape(48, 64, 3), seconds).ravel())


KINDS = [("mcap", mode) for mode in ("NONE", "FILE", "MESSAGE", "STORAGE")] + [
    ("sqlite3", mode) for mode in ("NONE", "FILE", "MESSAGE")
]


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize(("storage", "mode"), KINDS)
def test_ros2_bags_keep_their_kind_and_every_byte(cli, restorer, fingerprint, tmp_path, storage, mode, has_metadata):
    source, out = write_ros2(tmp_path / "in", dive(), storage, mode, version=9), tmp_path / "out"
    if not has_metadata:
        (source / "metadata.yaml").unlink()
    before = fingerprint(source)
    cli("bag", source, out)

    assert fingerprint(source) == before
    assert originals(out) == dive()
    topics = parsed(out)
    assert_restored_like_a_stream(restorer, topics["/cam/image_raw"], topics["/cam/restored/image"])
    assert [each.header for each in topics["/cam/restored/camera_info"]] == [header(i, ROS2) for i in range(4)]
    assert connection(out, "/dvl").ext.offered_qos_profiles == [LATCHED]
    assert connection(out, "/dvl").msgdef.data == "uint8[37] beams"
    assert connection(out, "/silent").msgcount == 0

    described = metadata(out)
    assert (described["version"], described["storage_identifier"], described["message_count"]) == (8, storage, 20)
    assert described["compression_mode"] == (mode if mode in ("FILE", "MESSAGE") else "")
    qos = {each["topic_metadata"]["name"]: each["topic_metadata"] for each in described["topics_with_message_count"]}
    assert YAML(typ="safe").load(qos["/dvl"]["offered_qos_profiles"])[0]["durability"] == 1
    if storage == "mcap" and mode != "FILE":
        with storage_file(out).open("rb") as file:
            reader = make_reader(file, validate_crcs=True)
            assert len(list(reader.iter_messages())) == 20
            assert reader.get_summary().chunk_indexes[0].compression == ("zstd" if mode == "STORAGE" else "")


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", ".mcap"), ("sqlite3", ".db3")])
@pytest.mark.parametrize("mode", ["NONE", "FILE", "MESSAGE"])
def test_a_bare_file_becomes_a_bare_file_or_a_folder(cli, tmp_path, storage, suffix, mode):
    bare = storage_file(write_ros2(tmp_path / "in", dive(), storage, mode)).rename(tmp_path / f"50% #1?{suffix}")
    for out in (tmp_path / f"out{suffix}", tmp_path / "folder"):
        cli("bag", bare, out)
        assert out.is_dir() == (not out.suffix)
        assert originals(out) == dive()


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1_bags(cli, restorer, tmp_path, compression):
    messages, out = dive(70, ROS1), tmp_path / "out.bag"  # several chunks
    cli("bag", write_ros1(tmp_path / "in.bag", messages, compression), out)
    assert originals(out) == messages
    topics = parsed(out)
    assert_restored_like_a_stream(restorer, topics["/cam/image_raw"], topics["/cam/restored/image"])
    assert len(topics["/cam/restored/camera_info"]) == 70
    assert (connection(out, "/dvl").ext, connection(out, "/dvl").digest) == (("/dvl_driver", 1), "f" * 32)
    assert f"compression={(compression or 'none').lower()}".encode() in out.read_bytes()


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_splits_are_read_in_numeric_order_as_one_stream(cli, restorer, tmp_path, storage):
    (tmp_path / "out").mkdir()
    cli("bag", write_split(tmp_path / "in", storage), tmp_path / "out")
    assert originals(tmp_path / "out") == dive(12)
    assert len(metadata(tmp_path / "out")["relative_file_paths"]) == 12
    topics = parsed(tmp_path / "out")
    assert_restored_like_a_stream(restorer, topics["/cam/image_raw"], topics["/cam/restored/image"])


@pytest.mark.parametrize(("storage", "name"), [("mcap", "dive_2.mcap"), ("sqlite3", "dive_2.db3")])
def test_an_empty_last_split_and_empty_metadata_lose_nothing_else(cli, tmp_path, storage, name):
    source = write_split(tmp_path / "in", storage, 2)
    (source / name).touch()
    (source / "metadata.yaml").touch()
    assert name in cli("bag", source, tmp_path / "out", status=3)
    assert originals(tmp_path / "out") == dive(2)


def test_a_missing_split_is_reported(cli, tmp_path):
    cli("bag", write_split(tmp_path / "in", "mcap", 3), tmp_path / "whole", "--replace")
    (tmp_path / "whole" / "whole_1.mcap").unlink()
    text = cli("bag", tmp_path / "whole", tmp_path / "out", status=3)
    assert "salvaged 6 of 9 messages; whole_1.mcap is missing" in text


def test_a_humble_database_without_definitions_or_a_checkpoint(cli, fingerprint, tmp_path):
    """After a power loss the newest messages are only in the write-ahead log."""
    (tmp_path / "live").mkdir()
    with closing(sqlite3.connect(tmp_path / "live" / "dive_0.db3")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format, offered_qos_profiles);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data);"
        )
        for index, (topic, kind, time, data) in enumerate(dive()):
            database.execute("INSERT OR IGNORE INTO topics VALUES (?, ?, ?, 'cdr', '')", (index % 3, topic, kind))
            database.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?)", (index % 3, time, data))
        database.commit()
        source = shutil.copytree(tmp_path / "live", tmp_path / "in")
    before = fingerprint(source)
    cli("bag", source, tmp_path / "out")
    assert originals(tmp_path / "out") == dive()
    assert fingerprint(source) == before


@pytest.mark.parametrize("options", [{"compression": CompressionType.LZ4}, {"use_chunking": False}])
def test_mcap_keeps_publish_times_attachments_and_undefined_types(cli, tmp_path, options):
    source = write_mcap(tmp_path / "in.mcap", dive(), **options)
    cli("bag", source, tmp_path / "out.mcap")
    assert read_mcap(tmp_path / "out.mcap") == read_mcap(source)
    with (tmp_path / "out.mcap").open("rb") as file:
        reader = make_reader(file)
        assert [each.data for each in reader.iter_attachments()] == [b"fx: 500"]
        assert {"site": "reef"} in [each.metadata for each in reader.iter_metadata()]


def test_a_corrupt_chunk_costs_only_its_own_messages(cli, tmp_path):
    source = write_mcap(tmp_path / "in.mcap", dive(10), chunk_size=9000, compression=CompressionType.NONE)
    whole, stored = read_mcap(source), bytearray(source.read_bytes())
    stored[stored.index(dive(10)[15][3]) + 500] ^= 0xFF
    source.write_bytes(stored)
    assert "checksum" in cli("bag", source, tmp_path / "out.mcap", status=3)
    assert read_mcap(tmp_path / "out.mcap") == whole[:13] + whole[16:]


@pytest.mark.parametrize("fraction", [0.31, 0.6, 0.93])
@pytest.mark.parametrize(("storage", "mode"), [*KINDS, ("ros1", None), ("ros1", "LZ4")])
def test_a_cut_off_bag_is_salvaged_with_its_own_status(cli, tmp_path, storage, mode, fraction):
    noise, store = np.random.default_rng(2), ROS1 if storage == "ros1" else ROS2
    frames = (noise.integers(0, 256, (96, 128, 3), np.uint8) for _ in range(40))
    messages = timed({"/cam/image": image(index, rgb, store=store)} for index, rgb in enumerate(frames))
    if storage == "ros1":
        source, out = write_ros1(tmp_path / "in.bag", messages, mode), tmp_path / "out.bag"
    else:
        source, out = write_ros2(tmp_path / "in", messages, storage, mode), tmp_path / "out"
    cut(source if source.is_file() else storage_file(source), fraction)
    text = cli("bag", source, out, status=3)
    saved = originals(out)
    assert saved == messages[: len(saved)]
    assert len(saved) >= 40 * fraction - 5  # One zstd block holds up to four of these frames.
    assert f"salvaged {len(saved)} " in text
    assert len(parsed(out)["/cam/restored/image"]) == len(saved)


def test_rows_that_sqlite_can_no_longer_reach_are_salvaged(cli, tmp_path):
    """With this many pages the table's tree has a level that is written late, and so is cut off."""
    messages = dive(1) + [("/dvl", DVL, START + PERIOD + index, bytes(3000)) for index in range(700)]
    file = storage_file(write_ros2(tmp_path / "in", messages, "sqlite3"))
    cut(file, 0.5)
    cli("bag", file, tmp_path / "out", status=3)
    saved = originals(tmp_path / "out")
    assert len(saved) > 330 and saved == messages[: len(saved)]


def test_a_ros1_bag_that_was_still_recording(cli, tmp_path):
    messages = dive(3, ROS1)
    stored = bytearray(write_ros1(tmp_path / "in.bag", messages).read_bytes())
    position, size = stored.index(b"index_pos=") + 10, stored.index(b"size=") + 5
    stored[position : position + 8] = stored[size : size + 8] = bytes(8)
    (tmp_path / "in.bag.active").write_bytes(stored[: stored.index(messages[-1][3]) + 10])
    cli("bag", tmp_path / "in.bag.active", tmp_path / "out.bag", status=3)
    assert originals(tmp_path / "out.bag") == messages[:-1]


def test_a_bag_cut_anywhere_gives_a_result_or_a_sentence(cli, tmp_path):
    sources = [storage_file(write_ros2(tmp_path / kind, dive(2), kind)) for kind in ("mcap", "sqlite3")]
    for source in [*sources, write_ros1(tmp_path / "in.bag", dive(2, ROS1))]:
        whole = source.read_bytes()
        for size in (0, 5, 20, 100, 700, 4200, 5000):
            source.write_bytes(whole[:size])
            assert "1 failed" in cli("bag", source, tmp_path / f"out{source.suffix}", status=1)


def test_a_database_with_other_columns_is_refused(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "in.db3")) as database:
        database.executescript("CREATE TABLE messages(topic_id); CREATE TABLE topics AS SELECT 1 AS id;")
    assert "not rosbag2's" in cli("bag", tmp_path / "in.db3", tmp_path / "out", status=1)


def vehicle():
    depth, green = np.full((48, 64), 1200, np.uint16), (SCENE * (0.4, 1, 0.5)).astype(np.uint8)
    return timed(
        {
            "/left/image_raw": image(index),
            "/left/image_raw/compressed": compressed(index),
            "/left/camera_info": info(index, 500.0 + index),
            "/left/image_mono": image(index, SCENE[..., 0], "mono8"),
            "/left/range": image(index, depth, "16UC1"),
            "/left/range/compressedDepth": compressed(index, depth, "16UC1; compressedDepth png", ".png"),
            "/right/image_raw": image(index, green),
            "/depth_cam/color/image/compressed": compressed(index, SCENE * (index > 0), "png", ".png"),
            "/depth_cam/depth/preview": image(index),
            "/oculus/drawn_sonar": image(index, SCENE, "bgr8"),
        }
        for index in range(3)
    )


def test_colour_cameras_are_found_and_each_has_its_own_stream(cli, restorer, tmp_path):
    text = cli("bag", write_ros2(tmp_path / "in", vehicle()), tmp_path / "out")
    topics = parsed(tmp_path / "out")
    assert {name: len(messages) for name, messages in topics.items() if "restored" in name} == {
        "/left/restored/image": 3,
        "/left/restored/image/compressed": 3,
        "/left/restored/camera_info": 3,
        "/right/restored/image": 3,
        "/depth_cam/color/restored/image/compressed": 3,
    }
    for side in ("left", "right"):
        assert_restored_like_a_stream(restorer, topics[f"/{side}/image_raw"], topics[f"/{side}/restored/image"])
    assert [each.k[0] for each in topics["/left/restored/camera_info"]] == [500, 501, 502]
    assert topics["/left/restored/image/compressed"][0].format == "rgb8; jpeg compressed bgr8"
    assert topics["/depth_cam/color/restored/image/compressed"][0].format == "rgb8; png compressed bgr8"
    assert "leaving /oculus/drawn_sonar alone" in text


def test_topic_chooses_and_replace_swaps_in_place(cli, restorer, tmp_path):
    source = write_ros2(tmp_path / "in", vehicle())
    cli(
        "bag",
        source,
        tmp_path / "out",
        "--replace",
        "--topic",
        "oculus/drawn_sonar",
        "--topic",
        "/depth_cam/color/image",
    )
    changed = {new[0] for old, new in zip(vehicle(), read(tmp_path / "out"), strict=True) if old != new}
    assert changed == {"/oculus/drawn_sonar", "/depth_cam/color/image/compressed"}
    swapped = parsed(tmp_path / "out")["/oculus/drawn_sonar"][0]
    assert swapped.encoding == "bgr8"
    assert np.array_equal(swapped.data, restorer.stream()(SCENE[..., ::-1])[..., ::-1].ravel())


def test_cameras_that_share_a_namespace_do_not_share_an_output(cli, tmp_path):
    cli("bag", write_ros2(tmp_path / "in", timed([{"/fore": image(0), "/aft": image(0)}])), tmp_path / "out")
    assert set(parsed(tmp_path / "out")) == {"/fore", "/aft", "/fore/restored/image", "/aft/restored/image"}
    assert "already has" in cli("bag", tmp_path / "out", tmp_path / "again", status=1)


def test_a_grey_camera_counts_when_it_is_the_only_one(cli, tmp_path):
    grey = image(0, SCENE[..., 1], "mono8")
    cli("bag", write_ros2(tmp_path / "in", timed([{"/image": grey, "/sonar/fan": grey}])), tmp_path / "out")
    assert set(parsed(tmp_path / "out")) == {"/image", "/sonar/fan", "/restored/image"}


@pytest.mark.parametrize("replace", [[], ["--replace"]])
def test_undecodable_messages_are_kept_and_counted(cli, tmp_path, replace):
    good = compressed(1)
    messages = timed({"/cam/compressed": each} for each in [(COMPRESSED, b"\0\1\0\0junk"), good, good, good])
    messages[2] = (*messages[2][:3], good[1].replace(b"\xff\xd8", b"??"))
    text = cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out", *replace)
    assert "2 messages on /cam/compressed could not be decoded" in text and "2 frames of" in text
    assert originals(tmp_path / "out")[::2] == messages[::2]


def test_a_camera_is_exported_with_its_timing(cli, tmp_path):
    messages = [message for index, message in enumerate(dive(5)) if index != 6]
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out.mp4")
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert [round(1000 * frame.time) for frame in container.decode(video=0)] == [0, 40, 120, 160]


def test_many_bags_carry_on_past_a_bad_one_and_a_rerun_skips(cli, tmp_path):
    (tmp_path / "bad.mcap").write_text("not a bag")
    inputs = [tmp_path / "bad.mcap", write_ros2(tmp_path / "a", dive()), write_ros1(tmp_path / "b.bag", dive(2, ROS1))]
    assert "2 restored, 1 failed" in cli("bag", *inputs, tmp_path / "out", status=1)
    assert originals(tmp_path / "out" / "a") == dive()
    assert "0 restored, 2 skipped" in cli("bag", *inputs[1:], tmp_path / "out")
    cli("bag", *inputs[1:], tmp_path / "out", "--overwrite", "--replace")
    assert len(read(tmp_path / "out" / "a")) == len(dive())
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a", "b.bag"]


@pytest.mark.parametrize(
    ("arguments", "wording"),
    [
        ("in in --overwrite", "would change an input"),
        ("in in/out", "would change an input"),
        ("in/in.mcap in --overwrite", "would change an input"),
        ("in papers", "--overwrite"),
        ("in papers --overwrite", "thesis.tex"),
        ("in out.db3", "same kind"),
        ("old.bag out", "Name a .bag file"),
        ("in out.avi --topic /left/image_raw", ".mp4"),
        ("in out --topic /typo", "/left/image_raw"),
        ("in out --topic /left/range", "16UC1"),
        ("in out.mp4", "one camera"),
        ("papers out", "no .mcap or .db3"),
        ("in/metadata.yaml out", "Pass its folder"),
        ("blind out", "No camera"),
    ],
)
def test_refusals_change_nothing(cli, fingerprint, tmp_path, monkeypatch, arguments, wording):
    monkeypatch.chdir(tmp_path)
    write_ros2(tmp_path / "in", vehicle())
    write_ros2(tmp_path / "blind", dive()[2:3])
    write_ros1(tmp_path / "old.bag", dive(2, ROS1))
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "thesis.tex").write_text("years of work")
    before = fingerprint(tmp_path)
    assert wording in cli("bag", *arguments.split(), status=1)
    assert fingerprint(tmp_path) == before


def test_footage_is_the_colour_cameras_frames(tmp_path):
    frames = list(iter_frames(write_ros2(tmp_path / "in", dive(3), "sqlite3")))
    assert np.array_equal(frames, [np.roll(SCENE, index, 1) for index in range(3)])


@pytest.mark.parametrize("storage", ["mcap", "sqlite3", "ros1"])
def test_a_forgotten_output_does_not_cost_the_last_dive(cli, fingerprint, tmp_path, storage):
    if storage == "ros1":
        dives = [write_ros1(tmp_path / f"dive{n}.bag", dive(4, ROS1)[4 * n :]) for n in range(2)]
    else:
        dives = [write_ros2(tmp_path / f"dive{n}", dive()[4 * n :], storage) for n in range(2)]
    before = fingerprint(tmp_path)
    for options in ([], ["--overwrite"]):
        text = cli("bag", *dives, *options, status=1)
        assert "another time" in text and "--overwrite" not in text
    assert fingerprint(tmp_path) == before
