"""Cameras that are not plain 8-bit images: video, TIFF, deep samples, and messages with bytes to spare."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uw_restore_core.media.reef import render_scene
from uw_restore_tools.footage import iter_frames

from .make_bags import (
    COMPRESSED,
    DVL,
    IMAGE,
    PERIOD,
    ROS1,
    ROS2,
    SCENE,
    START,
    compressed,
    connection,
    dive,
    header,
    image,
    info,
    originals,
    pack,
    parsed,
    read,
    storage_file,
    timed,
    write_ros1,
    write_ros2,
)
from .make_videos import decode, needs_ffmpeg

PACKET, FOXGLOVE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo"
FRAMES = [np.roll(render_scene(128, 96), 6 * index, 1) for index in range(14)]
TOPICS = {COMPRESSED: "/cam/image_raw/compressed", PACKET: "/cam/image_raw/ffmpeg", FOXGLOVE: "/cam/image_raw/foxglove"}


def store_with_video(base, packet_fields, time):
    store = get_typestore(base)
    store.register(get_types_from_msg(f"std_msgs/Header header\n{packet_fields}\nuint8[] data", PACKET))
    store.register(get_types_from_msg(f"{time} timestamp\nstring frame_id\nuint8[] data\nstring format", FOXGLOVE))
    return store


VIDEO2 = store_with_video(
    Stores.ROS2_HUMBLE,
    "int32 width\nint32 height\nstring encoding\nuint64 pts\nuint8 flags\nbool is_bigendian",
    "builtin_interfaces/Time",
)
VIDEO1 = store_with_video(
    Stores.ROS1_NOETIC, "uint32 img_width\nuint32 img_height\nstring encoding\nuint64 pts\nuint8 flags", "time"
)


def camera_packets(codec, b_frames=0):
    """Each packet with the number of its frame. Every fifth is a key frame."""
    encoder = av.CodecContext.create({"h264": "libx264", "hevc": "libx265"}[codec], "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 128, 96, "yuv420p", 25
    tuning = f"keyint=5:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop=0:repeat-headers=1"
    encoder.options = {
        "crf": "12",
        "preset": "veryfast",
        "x264-params": tuning,
        "x265-params": f"{tuning}:log-level=none",
    }
    packets = []
    for number, rgb in enumerate(FRAMES):
        frame = av.VideoFrame.from_ndarray(rgb).reformat(format="yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    return [(packet.pts, packet) for packet in packets + encoder.encode(None)]


def video_messages(kind, format, packets, ros1=False):
    store, groups = VIDEO1 if ros1 else VIDEO2, []
    for number, packet in packets:
        head, data = header(number, ROS1 if ros1 else ROS2), np.frombuffer(bytes(packet), np.uint8)
        fields = {
            COMPRESSED: (head, format, data),
            PACKET: (head, 128, 96, format, number, int(packet.is_keyframe), *([] if ros1 else [False]), data),
            FOXGLOVE: (head.stamp, head.frame_id, data, format),
        }[kind]
        stored = (store.serialize_ros1 if ros1 else store.serialize_cdr)(store.types[kind](*fields), kind)
        groups.append(
            {TOPICS[kind]: (kind, bytes(stored)), "/cam/camera_info": info(number, store=ROS1 if ros1 else ROS2)}
        )
    return timed(groups)


def on_topic(path, name):
    unpack = VIDEO1.deserialize_ros1 if path.suffix == ".bag" else VIDEO2.deserialize_cdr
    return [unpack(data, kind) for topic, kind, _, data in read(path) if topic == name]


def stamps(messages):
    times = [message.header.stamp if hasattr(message, "header") else message.timestamp for message in messages]
    return [(time.sec * 10**9 + time.nanosec + 5 - START) // PERIOD for time in times]


def played_by_ffmpeg(messages, codec):
    command = ["ffmpeg", "-v", "error", "-f", codec, "-i", "-", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    played = subprocess.run(
        command, input=b"".join(map(bytes, (each.data for each in messages))), capture_output=True, check=True
    )
    assert played.stderr == b""
    return np.frombuffer(played.stdout, np.uint8).reshape(-1, 96, 128, 3)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("kind", "format", "codec", "storage", "b_frames"),
    [
        (COMPRESSED, "h264", "h264", "mcap", 2),
        (COMPRESSED, "h265", "hevc", "ros1", 0),
        (PACKET, "libx264", "h264", "ros1", 0),
        (PACKET, "hevc_nvenc", "hevc", "sqlite3", 2),
        (PACKET, "h264;yuv420p;bgr8;bgr8", "h264", "humble", 0),
        (FOXGLOVE, "h264", "h264", "humble", 0),
        (FOXGLOVE, "h264", "h264", "ros1", 2),
        (FOXGLOVE, "h265", "hevc", "mcap", 0),
    ],
)
def test_a_video_topic_keeps_its_type_its_codec_and_each_frames_header(
    cli, restorer, tmp_path, kind, format, codec, storage, b_frames
):
    packets = camera_packets(codec, b_frames)
    assert ([number for number, _ in packets] != list(range(14))) == bool(b_frames)
    messages = video_messages(kind, format, packets, ros1=storage == "ros1")
    if storage == "ros1":
        source, out = write_ros1(tmp_path / "in.bag", messages, store=VIDEO1), tmp_path / "out.bag"
    else:
        source, out = (
            write_ros2(tmp_path / "in", messages, storage.replace("humble", "sqlite3"), store=VIDEO2),
            tmp_path / "out",
        )
    if storage == "humble":
        with closing(sqlite3.connect(storage_file(source))) as database:
            database.execute("DROP TABLE message_definitions")
    cli("bag", source, out)

    name = TOPICS[kind].replace("image_raw", "restored/image")
    restored = on_topic(out, name)
    assert originals(out) == messages and connection(out, name).msgtype == kind
    assert stamps(restored) == stamps(on_topic(out, "/cam/restored/camera_info")) == list(range(14))
    assert [time for topic, _, time, _ in read(out) if topic == name] == [time for _, _, time, _ in messages[::2]]
    assert {each.encoding if kind == PACKET else each.format for each in restored} == {format}
    assert kind != PACKET or [each.flags for each in restored] == [number % 5 == 0 for number in range(14)]
    stream = restorer.stream()
    for number, (shown, raw) in enumerate(zip(played_by_ffmpeg(restored, codec), FRAMES, strict=True)):
        assert cv2.PSNR(shown, stream(raw, number / 25)) > max(24, cv2.PSNR(shown, raw) + 4)


@needs_ffmpeg
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_joining_late_and_a_lost_packet_cost_the_picture_until_the_next_key_frame(cli, tmp_path, codec):
    packets = camera_packets(codec)
    messages = video_messages(COMPRESSED, codec, packets[2:7] + packets[8:])
    source = write_ros2(tmp_path / "in", messages)
    text = cli("bag", source, tmp_path / "out")
    assert "3 messages on /cam/image_raw/compressed come before its first key frame" in text
    assert "breaks 1 times" in text and "2 messages could not be decoded" in text
    restored = on_topic(tmp_path / "out", "/cam/restored/image/compressed")
    assert stamps(restored) == [5, 6, 10, 11, 12, 13] and len(played_by_ffmpeg(restored, codec)) == 6
    assert originals(tmp_path / "out") == messages

    assert "left out" in cli("bag", source, tmp_path / "replaced", "--replace", status=3)
    replaced = on_topic(tmp_path / "replaced", TOPICS[COMPRESSED])
    assert stamps(replaced) == [2, 3, 4, 5, 6, 10, 11, 12, 13]
    assert [bytes(each.data) for each in replaced[3:]] == [bytes(each.data) for each in restored]


def test_a_video_topic_is_exported_and_read_as_footage_in_display_order(cli, tmp_path):
    source = write_ros2(tmp_path / "in", video_messages(PACKET, "libx264", camera_packets("h264", 2)), store=VIDEO2)
    cli("bag", source, tmp_path / "out.mp4", "--strength", 0, "--topic", "cam/image_raw")
    exported, times = decode(tmp_path / "out.mp4")
    assert times == list(range(0, 560, 40))
    for frames in (exported, iter_frames(source)):
        assert min(cv2.PSNR(shown, raw) for shown, raw in zip(frames, FRAMES, strict=True)) > 28


def test_video_without_a_key_frame_or_in_another_codec_is_explained(cli, tmp_path):
    packets = camera_packets("h264")
    write_ros2(tmp_path / "late", video_messages(COMPRESSED, "h264", packets[1:4]))
    vp9 = av.Packet(b"\x82\x49\x83\x42" + bytes(40))
    write_ros2(tmp_path / "vp9", video_messages(FOXGLOVE, "vp9", [(0, vp9)]), store=VIDEO2)
    assert "no key frame" in cli("bag", tmp_path / "late", tmp_path / "out", status=1)
    assert "'vp9' is not supported" in cli("bag", tmp_path / "vp9", tmp_path / "out", status=1)


def test_video_beside_a_raw_camera_does_not_take_its_name(cli, tmp_path):
    video = [
        (topic.replace("image_raw/compressed", "h264"), *rest)
        for topic, *rest in video_messages(COMPRESSED, "h264", camera_packets("h264")[:2])
    ]
    cli("bag", write_ros2(tmp_path / "in", dive(2)[::3] + video), tmp_path / "out")
    assert {"/cam/restored/image", "/cam/h264/restored/image/compressed"} <= set(parsed(tmp_path / "out"))


def test_a_tiff_topic_is_restored_without_loss(cli, restorer, tmp_path):
    messages = timed([{"/cam/image_raw/compressed": compressed(0, SCENE, "bgr8; tiff compressed ", ".tif")}])
    cli("bag", write_ros2(tmp_path / "in", messages), tmp_path / "out")
    (restored,) = parsed(tmp_path / "out")["/cam/restored/image/compressed"]
    assert np.array_equal(cv2.imdecode(restored.data, cv2.IMREAD_COLOR)[..., ::-1], restorer.stream()(SCENE))


@pytest.mark.parametrize("with_camera", [False, True])
def test_a_camera_that_is_left_alone_is_named(cli, tmp_path, with_camera):
    with (tmp_path / "in.mcap").open("wb") as file:
        writer = McapWriter(file)
        writer.start("")
        topics = [
            ("/front", "protobuf", "foxglove.CompressedImage", b"\x12\x02\xff\xd8"),
            ("/cam/image", "cdr", *image(0)),
        ]
        for name, encoding, kind, data in topics[: 1 + with_camera]:
            writer.add_message(
                writer.register_channel(name, encoding, writer.register_schema(kind, "", b"")), 1, data, 1
            )
        writer.finish()
    text = cli("bag", tmp_path / "in.mcap", tmp_path / "out.mcap", status=0 if with_camera else 1)
    assert "/front" in text and "foxglove.CompressedImage in protobuf" in text


@pytest.mark.parametrize("store", [ROS1, ROS2], ids=["ros1", "ros2"])
def test_bytes_after_the_last_field_are_ignored_as_ros_does(cli, restorer, tmp_path, store):
    spare = b"\1\2\3\4" * 3
    messages = [(*message[:3], message[3] + spare) for message in dive(1, store)[:2]]
    source, out = (
        (write_ros1(tmp_path / "in.bag", messages), tmp_path / "out.bag")
        if store is ROS1
        else (write_ros2(tmp_path / "in", messages), tmp_path / "out")
    )
    cli("bag", source, out)
    added = {topic: data for topic, _, _, data in read(out)}
    assert added["/cam/restored/image"] == image(0, restorer.stream()(SCENE), store=store)[1] + spare * (store is ROS1)
    assert originals(out) == messages and "/cam/restored/camera_info" in added


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_sensors_bits_in_16_bit_words_give_the_8_bit_picture_steadily(cli, tmp_path, bits):
    frames = [np.dstack([SCENE[..., :2], np.full((48, 64), 250, np.uint8)]), SCENE // 8]
    words = [np.rint(rgb * ((2**bits - 1) / 255)).astype("<u2") for rgb in frames]
    source = write_ros2(
        tmp_path / "in", timed({"/image": image(index, each, "rgb16")} for index, each in enumerate(words))
    )
    assert cli("bag", source, tmp_path / "out", "--strength", 0).count(f"assumed to hold {bits} bits") == 1
    for restored, rgb in zip(parsed(tmp_path / "out")["/restored/image"], frames, strict=True):
        assert np.array_equal(restored.data, rgb.ravel())


def with_fields(index, **changes):
    return IMAGE, pack(replace(ROS2.deserialize_cdr(image(index)[1], IMAGE), **changes), ROS2)


def test_a_buffer_longer_than_its_rows_is_reported_with_the_numbers(cli, tmp_path):
    source = write_ros2(
        tmp_path / "in", timed({"/image": with_fields(index, width=60, step=180)} for index in range(2))
    )
    assert cli("bag", source, tmp_path / "out").count("needs 8640 bytes but has 9216") == 1


def test_restoring_nothing_is_a_failure_and_leaving_out_frames_is_not_a_success(cli, tmp_path):
    bad = [with_fields(index, step=128) for index in range(3)]
    write_ros2(tmp_path / "none", timed({"/image": each} for each in bad))
    assert "step of at least 192" in cli("bag", tmp_path / "none", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()
    write_ros2(tmp_path / "one", timed({"/a/image": each, "/b/image": image(0)} for each in bad))
    assert "0 frames of /a/image" in cli("bag", tmp_path / "one", tmp_path / "out", status=3)
    write_ros2(tmp_path / "some", timed({"/image": each} for each in [image(0), bad[1], image(2)]))
    assert "left out" in cli("bag", tmp_path / "some", tmp_path / "out.mp4", status=3)


def test_a_services_definition_is_kept_and_a_foreign_table_is_named(cli, tmp_path):
    source = storage_file(write_ros2(tmp_path / "in", dive(1), "sqlite3"))
    row = ("rov_msgs/srv/SetLights", "ros2msg", "float32 level\n---\nbool ok\n", "RIHS01_ab")
    with closing(sqlite3.connect(source)) as database, database:
        database.execute("INSERT INTO message_definitions VALUES (NULL, ?, ?, ?, ?)", row)
        database.execute("CREATE TABLE notes(text)")
    assert "lacks its table notes" in cli("bag", source, tmp_path / "out.db3")
    with closing(sqlite3.connect(tmp_path / "out.db3")) as database:
        assert row in [stored[1:] for stored in database.execute("SELECT * FROM message_definitions")]


@pytest.mark.parametrize("jump", [1_700_000_000, 7200, 300, -3600, -0.3])
def test_an_export_closes_a_jump_of_the_clock(cli, tmp_path, jump):
    messages = [
        (topic, kind, time - round(jump * 1e9) * (index < 15), data)
        for index, (topic, kind, time, data) in enumerate(dive(10))
    ]
    text = cli("bag", write_ros2(tmp_path / "in", messages, "sqlite3"), tmp_path / "out.mp4")
    assert f"its clock jumps (by {jump:+,.1f} s at 0.2 s)" in text
    assert decode(tmp_path / "out.mp4")[1] == list(range(0, 400, 40))


def test_an_export_keeps_a_pause_in_which_the_vehicle_went_on_recording(cli, tmp_path):
    later = [(topic, kind, time + 100 * 10**9, data) for topic, kind, time, data in dive(3)]
    between = [("/dvl", DVL, START + second * 10**9, b"") for second in range(1, 100)]
    assert "pauses" in cli("bag", write_ros2(tmp_path / "in", dive(3) + between + later), tmp_path / "out.mp4")
    assert decode(tmp_path / "out.mp4")[1] == [0, 40, 80, 100_000, 100_040, 100_080]


def test_an_oaks_h265_is_found_under_its_label_and_gets_a_true_one(cli, tmp_path):
    write_ros2(tmp_path / "in", video_messages(PACKET, "libx264", camera_packets("hevc")[2:]), store=VIDEO2)
    text = cli("bag", tmp_path / "in", tmp_path / "out")
    assert text.count("hold H.265") == text.count("BT.601 in limited range is assumed") == 1
    assert "3 messages" in text and "breaks" not in text
    restored = on_topic(tmp_path / "out", "/cam/restored/image/ffmpeg")
    assert stamps(restored) == list(range(5, 14)) and {message.encoding for message in restored} == {"hevc"}


def test_the_colour_flags_reach_the_frames_and_the_record(cli, tmp_path):
    grey = np.dstack([np.full((48, 64), level, np.uint8) for level in (128, 30)])
    inputs = [write_ros2(tmp_path / name, timed([{"/cam/image": image(0, grey, "uyvy")}])) for name in "ab"]
    for flags, out, level in ([], "limited", 16), (["--colour-range", "full"], "full", 30):
        assert ("assumed" in cli("bag", *inputs, tmp_path / out, "--strength", 0, *flags)) != bool(flags)
        assert set(parsed(tmp_path / out / "a")["/cam/restored/image"][0].data) == {level}
    assert "another --colour-range" in cli("bag", *inputs, tmp_path / "full", "--strength", 0, status=1)
    assert "bt709" in cli("bag", *inputs, tmp_path / "new", "--colour-matrix", "709", status=1)


def test_jpeg_in_a_raw_image_and_in_a_packet_of_video(cli, tmp_path):
    jpeg = cv2.imencode(".jpg", SCENE[..., ::-1])[1].tobytes()
    padded = np.frombuffer(jpeg.ljust(48 * 64 * 2, b"\0"), np.uint8).reshape(48, 64, 2)
    write_ros2(tmp_path / "raw", timed([{"/cam/image": image(0, padded, "yuv422")}]))
    assert "hold JPEG" in cli("bag", tmp_path / "raw", tmp_path / "a", "--strength", 0)
    assert cv2.PSNR(parsed(tmp_path / "a")["/cam/restored/image"][0].data.reshape(48, 64, 3), SCENE) > 30
    write_ros2(tmp_path / "oak", video_messages(PACKET, "mjpeg", [(0, av.Packet(jpeg))]), store=VIDEO2)
    cli("bag", tmp_path / "oak", tmp_path / "b", "--strength", 0)
    (restored,) = on_topic(tmp_path / "b", "/cam/restored/image/ffmpeg")
    assert restored.encoding == "mjpeg" and cv2.PSNR(cv2.imdecode(restored.data, 1), SCENE[..., ::-1].copy()) > 30
