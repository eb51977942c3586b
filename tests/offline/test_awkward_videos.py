"""Videos whose clocks jump, that are damaged, or that carry more than pictures and sound."""

import struct

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import Lock

from .make_videos import SCENE, decode, ffmpeg, make_video, needs_ffmpeg, sound_packets

pytestmark = needs_ffmpeg
H264 = ("-c:v", "libx264", "-pix_fmt", "yuv420p")
CLIPS = {}


def clip(path, *options, sound="aac", rate=48000):
    """Two seconds, with a flash and a beep together at 1.0 s."""
    beep = ("-f", "lavfi", "-i", f"aevalsrc='sin(3000*t)*between(t,1,1.1)':d=2:s={rate}", "-c:a", sound)
    flash = ("-vf", "drawbox=c=white:t=fill:enable='between(t,0.99,1.09)'")
    if (key := (path.suffix, options, sound, rate)) not in CLIPS:
        CLIPS[key] = ffmpeg(path, *beep, *flash, *H264, "-g", "10", *options, seconds=2).read_bytes()
    path.write_bytes(CLIPS[key])
    return path


@pytest.fixture
def unchanged(tmp_path):
    """Keeps the levels as --strength 0 does, without running the network on each frame."""
    Lock(np.eye(3, 4)).write(tmp_path / "unchanged.json")
    return f"--lock={tmp_path / 'unchanged.json'}"


def onsets(times, levels):
    return [time for time, before, now in zip(times[1:], levels, levels[1:], strict=False) if now and not before]


def assert_in_step(path, count):
    frames, times = decode(path)
    flashes = onsets([time / 1000 for time in times], [frame.min() > 200 for frame in frames])
    with av.open(str(path)) as container:
        sound = list(container.decode(audio=0))
    beeps = onsets([frame.time for frame in sound], [np.abs(frame.to_ndarray()).max() > 0.3 for frame in sound])
    assert len(flashes) == count and beeps == pytest.approx(flashes, abs=0.08)
    return times


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    ("later", "sound"),
    [
        ({}, "aac"),
        ({"options": ("-output_ts_offset", "5000")}, "aac"),
        ({"options": ("-mpegts_start_pid", "0x300")}, "aac"),
        ({"rate": 44100}, "mp2"),
    ],
    ids=["restart", "forward", "other track numbers", "converted"],
)
def test_joined_clips_follow_on_with_their_sound(cli, unchanged, tmp_path, later, sound, suffix):
    first = clip(tmp_path / "a.ts", sound=sound).read_bytes()
    second = clip(tmp_path / "b.ts", *later.get("options", ()), sound=sound, rate=later.get("rate", 48000)).read_bytes()
    (tmp_path / "in.ts").write_bytes(first + second + first)
    assert "its clock jumps" in cli("enhance", tmp_path / "in.ts", tmp_path / f"out{suffix}", unchanged)
    times = assert_in_step(tmp_path / f"out{suffix}", 3)
    assert len(times) == 150 and set(np.diff(times)) == {40}


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_repeated_stamp_in_the_sound_loses_nothing(cli, unchanged, tmp_path, suffix):
    source = clip(tmp_path / "in.mkv", "-bsf:a", r"setts=ts=if(eq(N\,20)\,PREV_OUTDTS\,TS)")
    assert sound_packets(source)[19][0] == sound_packets(source)[20][0]
    assert "repeated" in cli("enhance", source, tmp_path / f"out{suffix}", unchanged)
    assert_in_step(tmp_path / f"out{suffix}", 1)
    assert [data for _, data in sound_packets(tmp_path / f"out{suffix}")] == [data for _, data in sound_packets(source)]


@pytest.mark.parametrize("fraction", [0.15, 0.3, 0.75])
def test_a_transport_stream_with_sound_and_a_hole_is_salvaged(cli, tmp_path, fraction):
    stored = bytearray(
        clip(tmp_path / "in.ts", "-af", "aeval=val(0)+random(0)/20:c=same", "-b:a", "256k", "-crf", "1").read_bytes()
    )
    at = int(len(stored) * fraction)
    stored[at : at + 8192] = bytes(8192)
    (tmp_path / "in.ts").write_bytes(stored)
    assert "salvaged" in cli("enhance", tmp_path / "in.ts", tmp_path / "out.mp4", "--strength", 0, status=3)
    assert len(assert_in_step(tmp_path / "out.mp4", 1)) >= 35


@pytest.mark.parametrize("sound", [None, "pcm_s16le"])
def test_an_avi_cut_in_half_is_said_to_be(cli, tmp_path, sound):
    source = make_video(tmp_path / "in.avi", times=range(0, 2000, 40), codec="mjpeg", pixels="yuvj420p", sound=sound)
    cli("enhance", source, tmp_path / "whole.mp4")
    source.write_bytes(b"00dc".join(source.read_bytes().split(b"00dc")[:26]))
    assert "of 2.0 s" in cli("enhance", source, tmp_path / "out.mp4", status=3)
    assert 15 < len(decode(tmp_path / "out.mp4")[0]) < 35


@pytest.mark.parametrize("harm", ["cut", "zeroed tail"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.ts", ()),
        ("in.m2ts", ()),
        ("in.mkv", ()),
        ("in.avi", ()),
        ("in.mp4", ("-movflags", "frag_keyframe+empty_moov")),
    ],
)
def test_losing_only_the_last_few_frames_is_said_too(cli, tmp_path, name, options, harm):
    source = ffmpeg(tmp_path / name, *H264, "-g", "1", *options, seconds=0.8)
    cli("enhance", source, tmp_path / "whole.mp4")
    with av.open(str(source)) as container:
        stored, at = source.read_bytes(), list(container.demux())[-6].pos + 2
    source.write_bytes(stored[:at] + bytes(len(stored) - at if harm == "zeroed tail" else 0))
    assert "salvaged" in cli("enhance", source, tmp_path / "out.mp4", status=3)


def test_a_hole_that_matroska_skips_in_silence_is_said(cli, tmp_path):
    source = make_video(
        tmp_path / "in.mkv", times=range(0, 2000, 40), codec="mjpeg", pixels="yuvj420p", cluster_time_limit="200"
    )
    with av.open(str(source)) as container:
        at = list(container.demux())[20].pos - 3
    stored = source.read_bytes()
    source.write_bytes(stored[:at] + bytes(512) + stored[at + 512 :])
    assert "frames are missing" in cli("enhance", source, tmp_path / "out.mp4", status=3)


def test_a_recording_that_starts_long_before_a_key_frame(cli, tmp_path):
    whole = ffmpeg(tmp_path / "whole.ts", *H264, "-g", "250", "-sc_threshold", "0", "-bf", "0", seconds=11)
    with av.open(str(whole)) as container:
        stored, at = whole.read_bytes(), list(container.demux())[10].pos
    (tmp_path / "in.ts").write_bytes(stored[at:])
    assert "240 frames before its first key frame" in cli("enhance", tmp_path / "in.ts", tmp_path / "out.mp4")
    assert decode(tmp_path / "out.mp4")[1] == list(range(0, 1000, 40))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.h265", ("-c:v", "libx265", "-x265-params", "log-level=none", "-f", "hevc")),
        ("in.HEVC", ("-c:v", "libx265", "-x265-params", "log-level=none", "-f", "hevc")),
        ("in.webm", ("-c:v", "libvpx", "-b:v", "1M")),
        ("in.mpg", ("-c:v", "mpeg2video", "-q:v", "1")),
        ("in.wmv", ("-c:v", "wmv2", "-q:v", "1")),
        ("in.264", (*H264, "-f", "h264")),
        ("in.MXF", ("-f", "lavfi", "-i", "sine=d=0.4:r=48000", "-c:v", "mpeg2video", "-q:v", "1", "-f", "mxf")),
    ],
)
def test_other_kinds_become_mp4_in_a_folder(cli, tmp_path, name, options):
    source = ffmpeg(tmp_path / "in" / name, *options, "-pix_fmt", "yuv420p", seconds=0.4)
    cli("enhance", source.parent, tmp_path / "out", "--strength", 0)
    frames, times = decode(tmp_path / "out" / "in.mp4")
    assert times == list(range(0, 400, 40))
    with av.open(str(source)) as container:
        assert cv2.PSNR(frames[0], next(container.decode(video=0)).to_ndarray(format="rgb24")) > 22


def test_12_bits_in_16_bit_words(cli, tmp_path):
    grey = np.vstack([SCENE[:-2, :, 1], np.full((2, 160), 255, np.uint8)])
    with av.open(str(tmp_path / "in.mkv"), "w") as container:
        video = container.add_stream("ffv1", 25, width=160, height=96, pix_fmt="gray16le")
        words = np.rint(grey * (4095 / 255)).astype(np.uint16)
        container.mux(video.encode(av.VideoFrame.from_ndarray(words, "gray16le")) + video.encode(None))
    assert "assumed to hold 12 bits" in cli("enhance", tmp_path / "in.mkv", tmp_path / "out.mp4", "--strength", 0)
    assert cv2.PSNR(decode(tmp_path / "out.mp4")[0][0][..., 1].copy(), grey) > 30


def test_copied_sound_that_changes_its_rate_is_said_to(cli, tmp_path):
    (tmp_path / "in.ts").write_bytes(
        b"".join(clip(tmp_path / f"{rate}.ts", rate=rate).read_bytes() for rate in (48000, 32000))
    )
    assert "sound changes rate" in cli("enhance", tmp_path / "in.ts", tmp_path / "out.mp4")


def test_a_change_of_size_is_said(cli, tmp_path):
    parts = [
        make_video(tmp_path / f"{width}.ts", [cv2.resize(SCENE, (width, width // 2))] * 12) for width in (160, 320)
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert "from 160x80 to 320x160" in cli("enhance", tmp_path / "in.ts", tmp_path / "out.mp4")
    assert [frame.shape for frame in decode(tmp_path / "out.mp4")[0]] == [(80, 160, 3)] * 24


@pytest.mark.parametrize("suffix", [".mov", ".mp4", ".mkv"])
def test_a_phones_keys_and_chapters_are_kept(cli, tmp_path, suffix):
    tags = {
        "com.apple.quicktime.location.ISO6709": "+10.0000-020.0000/",
        "com.apple.quicktime.make": "Maker",
        "title": "Dive",
    }
    lines = [
        ";FFMETADATA1",
        *map("=".join, tags.items()),
        "[CHAPTER]",
        "TIMEBASE=1/1000",
        "START=0",
        "END=100",
        "title=Descent",
    ]
    (tmp_path / "tags.txt").write_text(
        "\n".join([*lines, "[CHAPTER]", "TIMEBASE=1/1000", "START=100", "END=200", "title=Wreck\n"])
    )
    source = ffmpeg(
        tmp_path / "in.mov", "-i", tmp_path / "tags.txt", "-map_metadata", "1", "-movflags", "use_metadata_tags"
    )
    assert "keep the original" not in cli("enhance", source, tmp_path / f"out{suffix}")
    with av.open(str(tmp_path / f"out{suffix}")) as result:
        kept = {key.lower(): value for key, value in result.metadata.items()}
        chapters = [(float(each["start"] * each["time_base"]), each["metadata"]["title"]) for each in result.chapters()]
    assert kept.items() >= {key.lower(): value for key, value in tags.items()}.items()
    assert chapters == [(0, "Descent"), (0.1, "Wreck")]


def test_a_tag_that_the_result_lacks_is_named(cli, tmp_path, monkeypatch):
    source = ffmpeg(tmp_path / "in.mkv", "-metadata", "VEHICLE=BlueROV2")
    monkeypatch.setattr("uw_restore_tools.videos.writer._BOXED_TAGS", {"vehicle"})  # which MP4 has no box for
    assert "lacks its tags VEHICLE" in cli("enhance", source, tmp_path / "out.mp4")


def test_a_track_that_is_not_copied_is_named(cli, tmp_path):
    (tmp_path / "depth.srt").write_text("1\n00:00:00,000 --> 00:00:00,100\n12 m\n")
    source = ffmpeg(tmp_path / "in.mkv", "-i", tmp_path / "depth.srt")
    assert "1 further tracks (subtitle)" in cli("enhance", source, tmp_path / "out.mkv")


def make_spherical(path):
    """Add Google's first kind of 360-degree tag to the only track. The index is last, so no offset moves."""
    xml = b"<GSpherical:StitchingSoftware>x<GSpherical:Spherical>true<GSpherical:Stitched>true"
    xml += b"<GSpherical:ProjectionType>equirectangular"
    box = struct.pack(">I4s", 24 + len(xml), b"uuid") + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml
    stored = bytearray(path.read_bytes())
    for name in (b"moov", b"trak"):
        at = stored.rindex(name) - 4
        size = int.from_bytes(stored[at : at + 4], "big")
        stored[at : at + 4] = (size + len(box)).to_bytes(4, "big")
    path.write_bytes(stored[: at + size] + box + stored[at + size :])
    return path


@pytest.mark.parametrize(
    ("codec", "pixels", "suffix", "kept"),
    [
        ("libx264", "yuv420p", ".mp4", True),
        ("libx264", "yuv422p10le", ".mkv", True),
        ("libx265", "yuv420p", ".mp4", False),
    ],
)
def test_a_projection_is_kept_or_said_to_be_lost(cli, tmp_path, codec, pixels, suffix, kept):
    source = make_spherical(make_video(tmp_path / "in.mp4", codec=codec, pixels=pixels))
    text = cli("enhance", source, tmp_path / f"out{suffix}", "--strength", 0)
    assert ("lacks its 360-degree projection" in text) != kept
    with av.open(str(tmp_path / f"out{suffix}")) as result:
        frames = list(result.decode(video=0))
    assert (frames[0].side_data.get("SPHERICAL") is not None) == kept
    assert (len(frames), frames[0].format.name) == (12, "yuv420p")
    assert cv2.PSNR(frames[0].to_ndarray(format="rgb24"), SCENE) > 30


def test_h265_keeps_its_projection_in_h265(cli, tmp_path):
    source = make_spherical(make_video(tmp_path / "in.mp4", codec="libx265"))
    assert "lacks" not in cli("enhance", source, tmp_path / "out.mp4", "--strength", 0, "--codec", "h265")
    with av.open(str(tmp_path / "out.mp4")) as result:
        frames = list(result.decode(video=0))
    assert frames[0].side_data.get("SPHERICAL") is not None
    assert cv2.PSNR(frames[-1].to_ndarray(format="rgb24"), decode(source)[0][-1]) > 28
