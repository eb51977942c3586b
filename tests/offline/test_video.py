import json
import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest

from uw_restore_tools.footage import iter_frames

from .make_videos import SCENE, STEADY, decode, ffmpeg, make_video, needs_ffmpeg, sound_packets


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("dive.MOV", "libx264", "yuv420p"),
        ("dive.mp4", "libx265", "yuv420p10le"),
        ("dive.mov", "prores_ks", "yuv422p10le"),
        ("12:30.mkv", "libx264", "yuv444p"),
        ("dive.avi", "mjpeg", "yuvj420p"),
        ("dive.avi", "libx264", "yuv420p"),
        ("dive.ts", "libx264", "yuv420p"),
    ],
)
def test_any_source_becomes_ordinary_h264_with_its_colours_and_times(cli, tmp_path, monkeypatch, name, codec, pixels):
    source = make_video(tmp_path / name, codec=codec, pixels=pixels)
    monkeypatch.chdir(tmp_path)
    cli("enhance", name, "out.mp4", "--strength", 0)
    with av.open("out.mp4") as container:
        stream = container.streams.video[0].codec_context
        assert (stream.name, stream.pix_fmt, stream.colorspace) == ("h264", "yuv420p", 1)
    frames, times = decode("out.mp4")
    assert [time - times[0] for time in times] == STEADY and times[0] <= 80
    for written, original in zip(frames, decode(source)[0], strict=True):
        assert cv2.PSNR(written, original) > 30
        assert np.abs(written.mean((0, 1)) - original.mean((0, 1))).max() < 3
    stored = (tmp_path / "out.mp4").read_bytes()
    assert stored.index(b"moov") < stored.index(b"mdat")


def test_variable_timing_sound_rotation_and_tags_are_kept(cli, tmp_path):
    times = [0, 33, 50, 200, 210, 600, 633, 900]
    source = make_video(tmp_path / "in.mov", times=times, sound="aac", rotation=-90)
    cli("enhance", source, tmp_path / "out.mp4")
    assert decode(tmp_path / "out.mp4")[1] == times
    assert sound_packets(tmp_path / "out.mp4") == sound_packets(source)
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert next(container.decode(video=0)).rotation == -90
        assert container.metadata["title"] == "Dive 7"


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs FFmpeg's ffprobe")
def test_ffprobe_accepts_the_result(cli, tmp_path):
    cli("enhance", make_video(tmp_path / "in.mov", sound="aac", rotation=90), tmp_path / "out.mp4")
    command = ["ffprobe", "-v", "error", "-count_frames", "-show_streams", "-of", "json", tmp_path / "out.mp4"]
    probe = subprocess.run(command, capture_output=True, text=True, check=True)
    video, audio = json.loads(probe.stdout)["streams"]
    assert probe.stderr == ""
    assert (video["nb_read_frames"], video["avg_frame_rate"], video["duration"]) == ("12", "25/1", "0.480000")
    assert (video["side_data_list"][0]["rotation"], audio["codec_name"]) == (90, "aac")


def test_pcm_sound_is_converted_for_mp4_and_copied_for_mov(cli, tmp_path):
    source = make_video(tmp_path / "in.mov", sound="pcm_s16le")
    assert "converted to AAC" in cli("enhance", source, tmp_path / "out.mp4")
    with av.open(str(tmp_path / "out.mp4")) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.abs(np.fft.rfft(samples, 48000)).argmax() == 440
    assert abs(len(samples) - 48 * STEADY[-1]) <= 1024
    cli("enhance", source, tmp_path / "out.mov")
    copied, original = (b"".join(data for _, data in sound_packets(path)) for path in (tmp_path / "out.mov", source))
    assert copied == original


@pytest.mark.parametrize(("size", "written"), [((161, 95), (96, 162)), ((3840, 2160), (2160, 3840))])
def test_odd_sizes_and_4k(cli, tmp_path, size, written):
    source = make_video(tmp_path / "in.mkv", [cv2.resize(SCENE, size)] * 2, [0, 40], "ffv1", "yuv444p")
    cli("enhance", source, tmp_path / "out.mp4")
    assert [frame.shape[:2] for frame in decode(tmp_path / "out.mp4")[0]] == [written] * 2


def test_frames_go_through_one_stream_which_damps_flicker(cli, tmp_path):
    frames = [(SCENE * (1 - 0.06 * (index % 2))).astype(np.uint8) for index in range(12)]
    source = make_video(tmp_path / "in.mp4", frames)
    cli("enhance", source, tmp_path / "out.mp4", "--smoothing", 1)
    before, after = (
        np.abs(np.diff([frame.mean() for frame in decode(path)[0]])).mean() for path in (source, tmp_path / "out.mp4")
    )
    assert after < 0.5 * before


@pytest.mark.parametrize("rotation", [0, 90, 180])
def test_compare_shows_the_original_on_the_viewers_left(cli, tmp_path, rotation):
    source = make_video(tmp_path / "in.mp4", rotation=rotation)
    cli("enhance", source, tmp_path / "split.mp4", "--compare")
    cli("enhance", source, tmp_path / "whole.mp4")
    split, original, whole = (
        np.hsplit(list(iter_frames(tmp_path / name))[-1], 2) for name in ("split.mp4", "in.mp4", "whole.mp4")
    )
    assert cv2.PSNR(split[0], original[0]) > cv2.PSNR(split[0], whole[0]) + 3
    assert cv2.PSNR(split[1], whole[1]) > cv2.PSNR(split[1], original[1]) + 3


@pytest.mark.parametrize(("name", "options"), [("in.mkv", {}), ("in.mp4", {"movflags": "faststart"})])
def test_a_cut_off_video_is_salvaged_with_its_own_status(cli, tmp_path, name, options):
    source = make_video(tmp_path / name, times=range(0, 4000, 40), codec="mjpeg", pixels="yuvj420p", **options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 6 // 10])
    text = cli("enhance", source, tmp_path / "out.mp4", status=3)
    count = len(decode(tmp_path / "out.mp4")[0])
    assert 30 < count < 70 and f"salvaged {count} frames" in text


def test_an_mp4_without_its_index_fails_and_the_next_video_is_done(cli, fingerprint, tmp_path):
    (tmp_path / "in").mkdir()
    whole = make_video(tmp_path / "in" / "b.avi").read_bytes()
    cut = make_video(tmp_path / "in" / "a.mp4")
    cut.write_bytes(cut.read_bytes()[:2000])
    assert "has no index" in cli("enhance", tmp_path / "in", tmp_path / "out", status=1)
    assert set(fingerprint(tmp_path / "out")) == {"b.mp4"}
    assert (tmp_path / "in" / "b.avi").read_bytes() == whole


@needs_ffmpeg
@pytest.mark.parametrize("name", ["GX01.MP4", "GX01.mkv"])
def test_another_cards_video_of_the_same_name_is_not_skipped(cli, tmp_path, name):
    for day in (1, 2):
        ffmpeg(tmp_path / f"day{day}" / name, "-metadata", f"creation_time=2024-06-0{day}T09:00:00.25Z")
    cli("enhance", tmp_path / "day1", tmp_path / "out")
    assert "1 skipped" in cli("enhance", tmp_path / "day1", tmp_path / "out")
    assert "another time" in cli("enhance", tmp_path / "day2", tmp_path / "out", status=1)


@needs_ffmpeg
def test_interlacing_is_mentioned(cli, tmp_path):
    woven = ffmpeg(tmp_path / "a.mts", "-vf", "setfield=tff", "-flags", "+ildct+ilme")
    assert "interlaced" in cli("enhance", woven, tmp_path / "a.mp4")
    assert "interlaced" not in cli("enhance", ffmpeg(tmp_path / "b.mts"), tmp_path / "b.mp4")


def test_the_colour_flags_override_what_a_video_says(cli, tmp_path):
    source = make_video(tmp_path / "in.mp4", [np.full((48, 64, 3), 16, np.uint8)], [0])  # Its luma is 30.
    cli("enhance", source, tmp_path / "out.mp4", "--strength", 0, "--colour-range", "full")
    assert abs(decode(tmp_path / "out.mp4")[0][0].mean() - 30) <= 2
