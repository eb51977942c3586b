"""The raw recording holds the camera's own pictures, bit for bit, at the camera's own times."""

import threading
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest

from uw_restore_core.live.parameter_sets import ParameterSets
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.relay.inputs.file import FileInput
from uw_restore_tools.relay.packet import JPEG, Packet
from uw_restore_tools.relay.recording.clock import Clock
from uw_restore_tools.relay.recording.evidence import Evidence
from uw_restore_tools.relay.recording.recorder import Recorder

MOVING = [np.roll(render_scene(160, 96), 3 * number, axis=1) for number in range(30)]
JPEGS = [(cv2.imencode(".jpg", rgb)[1].tobytes(), number / 30) for number, rgb in enumerate(MOVING)]


def packets_of(frames, codec, start=5000.0, session=0):
    sets = ParameterSets(codec)
    return [Packet(data, codec, start + at, codec == JPEG or sets.complete(data)[1], session) for data, at in frames]


def record(path, packets):
    recorder = Recorder(path, reordered=True)
    for packet in packets:
        recorder.add(packet)
    recorder.close()
    assert not recorder.problem


def played(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return [each.to_ndarray().tobytes() for each in frames], np.array([each.time for each in frames])


def decoded(frames, codec):
    decoder = av.CodecContext.create(codec, "r")
    packets = [*(av.Packet(data) for data, _ in frames), None]
    return [each.to_ndarray().tobytes() for packet in packets for each in decoder.decode(packet)]


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("settings", ["bframes=0", "bframes=3"])
def test_video_is_kept_from_its_first_key_frame(tmp_path, encode, suffix, codec, settings):
    frames = encode(MOVING, codec, settings)
    record(tmp_path / f"raw{suffix}", packets_of(frames, codec)[4:])
    pictures, times = played(tmp_path / f"raw{suffix}")
    assert pictures == decoded(frames, codec)[10:]
    assert np.diff(times) == pytest.approx(1 / 30, abs=0.0011)
    assert suffix == ".ts" or times[0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("given", "made"), [("a.mkv", "a.mkv"), ("a.mp4", "a.mp4"), ("a.ts", "a.2.mkv")])
def test_jpeg_is_kept_in_a_file_that_can_hold_it(tmp_path, given, made):
    record(tmp_path / given, packets_of(JPEGS, JPEG))
    assert [path.name for path in tmp_path.iterdir()] == [made] and played(tmp_path / made)[0] == decoded(JPEGS, JPEG)


@pytest.mark.parametrize(("start", "session"), [(0.0, 1), (0.0, 0), (40_000.0, 0)])
def test_time_runs_on_through_a_restart_or_a_jump_of_the_cameras_clock(tmp_path, encode, start, session):
    frames = encode(MOVING, settings="bframes=2")
    record(tmp_path / "raw.mkv", packets_of(frames, "h264") + packets_of(frames, "h264", start, session))
    pictures, times = played(tmp_path / "raw.mkv")
    assert pictures == 2 * decoded(frames, "h264") and (np.diff(times) > 0).all() and times[-1] < 60


def stepped(packets, at, seconds):
    return [replace(each, seconds=each.seconds + seconds * (number >= at)) for number, each in enumerate(packets)]


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
def test_a_small_step_back_of_the_cameras_clock_is_not_taken_for_b_frames(tmp_path, encode, suffix):
    frames = encode(MOVING)
    record(tmp_path / f"raw{suffix}", stepped(packets_of(frames, "h264"), 15, -0.3))
    pictures, times = played(tmp_path / f"raw{suffix}")
    assert pictures == decoded(frames, "h264") and (np.diff(times) > 0).all() and times[-1] - times[0] > 0.9


@pytest.mark.parametrize(
    ("codec", "settings"),
    [
        *((codec, f"bframes={count}") for codec in ("h264", "hevc") for count in (0, 1, 3)),
        ("h264", "bframes=3:open-gop=1"),
        ("h264", "bframes=2:interlaced=1:keyint=300"),
        ("hevc", "bframes=3:open-gop=1:temporal-layers=2"),
    ],
)
def test_times_follow_the_pictures_order_wherever_the_clock_steps(encode, codec, settings):
    packets = packets_of(encode(MOVING, codec, settings), codec)
    true = np.array([each.seconds - packets[0].seconds for each in packets])

    def times(packets):
        clock = Clock(packets[0], 1.0)
        return np.array([clock(each, number / 30) for number, each in enumerate(packets)])

    assert times(packets) == pytest.approx(true)
    assert times([*packets[:12], replace(packets[14], after_loss=True), *packets[15:]])[-1] == pytest.approx(true[-1])
    for at in range(1, len(packets)):
        for seconds in (-5.0, -0.7, -0.1, -0.05, -1 / 30, -0.01, 0.05, 0.5, 40.0):
            in_order = times(stepped(packets, at, seconds))[np.argsort(true)]
            assert np.diff(in_order).min() > 0.00099, (at, seconds)
            assert 0.8 < in_order[-1] < 1.6, (at, seconds)


def test_a_recording_that_is_moved_goes_on_and_is_not_said_to_be_where_it_was(tmp_path, deck):
    evidence, packets = Evidence(tmp_path), packets_of(JPEGS, JPEG)
    evidence.record("raw", tmp_path / "raw.mkv")
    evidence.keep_raw(packets[0])
    deck.wait(lambda: evidence.recorders["raw"].paths)
    (tmp_path / "raw.mkv").rename(tmp_path / "moved.mkv")
    for packet in packets[1:]:
        evidence.keep_raw(packet)
    files, (remark,) = evidence.stop_recording()
    assert not files and "has been moved" in remark and played(tmp_path / "moved.mkv")[0] == decoded(JPEGS, JPEG)


def test_a_new_codec_goes_on_in_a_new_file_and_over_none(tmp_path, encode):
    frames = encode(MOVING)
    (tmp_path / "raw.2.mkv").write_text("an earlier dive")
    record(tmp_path / "raw.mkv", packets_of(frames, "h264") + packets_of(JPEGS, JPEG))
    assert played(tmp_path / "raw.mkv")[0] == decoded(frames, "h264")
    assert played(tmp_path / "raw.3.mkv")[0] == decoded(JPEGS, JPEG)
    assert (tmp_path / "raw.2.mkv").read_text() == "an earlier dive"


@pytest.mark.parametrize(("codec", "name"), [("libx264", "dive.mp4"), ("mpeg4", "dive.avi"), ("rawvideo", "dive.nut")])
def test_a_files_own_packets_are_kept(tmp_path, codec, name):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 30, width=160, height=96, pix_fmt="yuv420p")
        for rgb in [*MOVING[:12], None]:
            container.mux(stream.encode(None if rgb is None else av.VideoFrame.from_ndarray(rgb, format="rgb24")))
    packets = []
    assert len(list(FileInput(tmp_path / name).read(threading.Event(), packets.append))) == 12
    record(tmp_path / "raw.mkv", packets)
    assert played(tmp_path / "raw.mkv")[0] == played(tmp_path / name)[0]
