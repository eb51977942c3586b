import shutil
from datetime import datetime, timedelta, timezone
from fractions import Fraction

import av
import numpy as np
import pytest

from uw_restore_tools.bags import excerpts
from uw_restore_tools.bags.reader import Bag
from uw_restore_tools.footage import open_footage, recordings_in

from .make_bags import (
    COMPRESSED,
    PERIOD,
    ROS1,
    ROS2,
    START,
    cut,
    dive,
    header,
    image,
    pack,
    storage_file,
    timed,
    write_mcap,
    write_ros1,
    write_ros2,
    write_split,
)
from .make_photos import save
from .make_videos import SCENE, make_video

COUNT = 200
GRAIN = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def numbered(index):
    """Its top half shows its number, and its bottom half takes up bytes."""
    rgb = np.roll(GRAIN, 7 * index, 1)
    rgb[:24] = 20 + index
    return rgb


def numbers(glimpses):
    return [[round(frame.rgb[:16].mean()) - 20 for frame in glimpse.frames] for glimpse in glimpses]


def assert_spread(runs, count=COUNT, slack=22):
    assert np.allclose([run[0] for run in runs], np.array([1, 3, 5, 7]) * count / 8, atol=slack), runs
    assert all(len(run) == 3 and 0 < run[-1] - run[0] <= 4 for run in runs), runs


def numbered_video(path, key_every=10, codec="libx264", **options):
    with av.open(str(path), "w", options=options) as container:
        video = container.add_stream(codec, rate=25, width=64, height=48, bit_rate=2_000_000)
        video.options = {"g": str(key_every), "sc_threshold": "0", "preset": "veryfast"} if "264" in codec else {}
        for index in range(COUNT):
            frame = av.VideoFrame.from_ndarray(numbered(index), "rgb24")
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return path


def tagged(path, **tags):
    source = make_video(path.with_name("untagged.mp4"))
    with av.open(str(source)) as old, av.open(str(path), "w", options={"movflags": "use_metadata_tags"}) as new:
        new.metadata.update(tags)
        track = new.add_stream_from_template(old.streams.video[0])
        for packet in (packet for packet in old.demux() if packet.size):
            packet.stream = track
            new.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.h264", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("never_closed.mkv", {"live": "1"}),
        ("one_key_frame.mp4", {"key_every": 1000}),
    ],
)
def test_glimpses_come_from_across_a_video(tmp_path, name, options):
    runs = numbers(open_footage(numbered_video(tmp_path / name, **options)).glimpses(4, 3))
    assert_spread(runs, slack=30)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_glimpses_keep_to_what_is_left_of_a_cut_off_video(tmp_path, name, options):
    cut(numbered_video(tmp_path / name, **options), 0.5)
    assert_spread(numbers(open_footage(tmp_path / name).glimpses(4, 3)), COUNT // 2)


def test_a_video_is_not_decoded_between_glimpses(tmp_path, monkeypatch):
    from uw_restore_tools.videos.reader import VideoReader

    decoded, real = [], VideoReader._rgb
    monkeypatch.setattr(VideoReader, "_rgb", lambda *arguments: decoded.append(1) or real(*arguments))
    glimpses = list(open_footage(numbered_video(tmp_path / "a.mp4")).glimpses(4, 3))
    assert [glimpse.place for glimpse in glimpses] == ["0:00:00", "0:00:02", "0:00:04", "0:00:06"]
    assert len(decoded) == 12


def numbered_bag(folder, kind):
    store = ROS1 if kind.startswith("ros1") else ROS2
    messages = timed({"/cam/image_raw": image(index, numbered(index), store=store)} for index in range(COUNT))
    if kind.startswith("ros1"):
        return write_ros1(folder / "a.bag", messages, "LZ4" if "lz4" in kind else None)
    if kind.startswith("mcap"):
        return write_mcap(folder / "a.mcap", messages, chunk_size=50_000, use_chunking="plain" not in kind)
    return write_ros2(folder / "a", messages, "sqlite3", {"packed": "FILE", "messages": "MESSAGE"}.get(kind, "NONE"))


@pytest.mark.parametrize("kind", ["ros1", "ros1 lz4", "mcap", "mcap plain", "sqlite", "messages"])
def test_a_large_bag_is_not_read_between_glimpses(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(excerpts, "_LEAST_TO_SEEK_IN", 0)
    monkeypatch.setattr(excerpts, "_SAMPLE_RECORDS", 5)
    read, real = [], Bag.records
    monkeypatch.setattr(Bag, "records", lambda *arguments: (read.append(1) or each for each in real(*arguments)))
    assert_spread(numbers(open_footage(numbered_bag(tmp_path, kind)).glimpses(4, 3)))
    assert len(read) < COUNT / 4


@pytest.mark.parametrize("kind", ["ros1", "mcap", "sqlite"])
def test_glimpses_of_a_cut_off_bag(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(excerpts, "_LEAST_TO_SEEK_IN", 0)
    bag = numbered_bag(tmp_path, kind)
    cut(storage_file(bag) if bag.is_dir() else bag, 0.5)
    assert_spread(numbers(open_footage(bag).glimpses(4, 3)), COUNT // 2, slack=12)


@pytest.mark.parametrize("kind", ["packed", "mcap"])
def test_a_packed_or_small_bag_is_read_through(tmp_path, kind):
    assert_spread(numbers(open_footage(numbered_bag(tmp_path, kind)).glimpses(4, 3)), slack=0)


@pytest.mark.parametrize("least_to_seek_in", [0, 2**30])
def test_cameras_take_turns_and_h264_waits_for_a_key_frame(tmp_path, monkeypatch, least_to_seek_in):
    monkeypatch.setattr(excerpts, "_LEAST_TO_SEEK_IN", least_to_seek_in)
    with av.open(str(numbered_video(tmp_path / "a.h264"))) as video:
        packets = [np.frombuffer(bytes(packet), np.uint8) for packet in video.demux() if packet.size]
    messages = timed(
        {
            "/down/image_raw": image(index, numbered(index)),
            "/front/h264": (COMPRESSED, pack(ROS2.types[COMPRESSED](header(index, ROS2), "h264", packet), ROS2)),
        }
        for index, packet in enumerate(packets)
    )
    glimpses = list(open_footage(write_mcap(tmp_path / "a.mcap", messages, chunk_size=50_000)).glimpses(4, 3))
    assert_spread(numbers(glimpses))
    assert [glimpse.place.split()[-1] for glimpse in glimpses] == ["/down/image_raw", "/front/h264"] * 2


def test_a_folder_passes_over_what_cannot_be_read(tmp_path):
    for index in range(8):
        save(tmp_path / f"{index}.png", numbered(index))
    (tmp_path / "3.png").write_bytes(b"rubbish")
    told = []
    glimpses = list(open_footage(tmp_path, tell=told.append).glimpses(4, 3))
    assert [glimpse.place for glimpse in glimpses] == ["1.png", "4.png", "5.png", "7.png"]
    assert numbers(glimpses) == [[1], [4], [5], [7]]
    assert len(told) == 1 and told[0].startswith("3.png: ")


def test_a_large_folder_is_sampled_and_its_results_are_left_out(tmp_path, cli):
    for index in range(COUNT):
        save(tmp_path / f"{index}.png", numbered(index))
    cli("enhance", tmp_path / "0.png", tmp_path / "restored/0.png")
    for index in range(1, COUNT):
        shutil.copy(tmp_path / "restored/0.png", tmp_path / f"restored/{index}.png")
    assert np.allclose(numbers(open_footage(tmp_path).glimpses(4)), [[25], [75], [125], [175]], atol=7)


def test_a_split_bag_is_one_recording_even_without_its_metadata(tmp_path):
    (tmp_path / "all").mkdir()
    split = write_split(tmp_path / "dive", "mcap", 3).rename(tmp_path / "all/dive")
    loose = [write_mcap(tmp_path / f"all/{name}.mcap", dive()) for name in ("a", "b")]
    assert recordings_in(tmp_path / "all") == [*loose, split]


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    times = [0, 40, 80, 500, 520, 540, 2000, 2040]
    frames = list(open_footage(make_video(tmp_path / "a.mp4", times=times)).frames())
    assert [(frame.number, round(1000 * frame.seconds)) for frame in frames] == list(enumerate(times))
    assert {frame.utc for frame in frames} == {None}


@pytest.mark.parametrize(
    ("tags", "hour"),
    [
        ({"creation_time": "2024-06-01T10:00:00Z"}, 10),
        ({"creation_time": "2025-01-01T00:00:00Z", "com.apple.quicktime.creationdate": "2024-06-01T10:00:00+0200"}, 8),
        ({"creation_time": "1970-01-01T00:10:00Z"}, None),
    ],
)
def test_a_video_has_a_time_of_day_if_its_clock_was_set(tmp_path, tags, hour):
    frame = list(open_footage(tagged(tmp_path / "a.mp4", **tags)).frames())[5]
    assert frame.utc == (hour and datetime(2024, 6, 1, hour, tzinfo=timezone.utc) + timedelta(seconds=0.2))


def test_a_bag_whose_clock_is_set_during_the_dive(tmp_path):
    unset = -START // PERIOD
    indexes = [*range(unset + 1, unset + 6), *range(5)]
    messages = [("/cam/image_raw", image(0)[0], START + index * PERIOD, image(index)[1]) for index in indexes]
    told = []
    frames = list(open_footage(write_mcap(tmp_path / "a.mcap", messages), tell=told.append).frames())
    assert np.allclose([frame.seconds for frame in frames], 0.04 * np.arange(10))
    assert [frame.utc and frame.utc.year for frame in frames] == [None] * 5 + [2023] * 5
    assert "its clock jumps" in told[0]


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_upright_is_what_a_player_shows(tmp_path, degrees, mirrored):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        video = container.add_stream("png", rate=25, width=160, height=96, pix_fmt="rgb24")
        video.set_display_rotation(degrees, hflip=mirrored)
        container.mux(video.encode(av.VideoFrame.from_ndarray(SCENE, "rgb24")) + video.encode(None))
    (frame,) = open_footage(tmp_path / "a.mov").frames()
    turned = np.rot90(SCENE, degrees // 90)
    assert np.array_equal(frame.rgb, SCENE)
    assert np.array_equal(frame.upright(), turned[:, ::-1] if mirrored else turned)
