import csv
import shutil

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from uw_restore_core import Lock
from uw_restore_core.media.reef import render_scene
from uw_restore_core.stream import Stream
from uw_restore_tools.footage import iter_frames
from uw_restore_tools.stills.sharpness import sharpness

from .make_bags import PERIOD, START, compressed, cut, image, timed, write_ros2
from .make_photos import save
from .make_videos import SCENE, ffmpeg, make_video, needs_ffmpeg

SHARP = [3, 19, 20]
FRAMES = [SCENE if index in SHARP else cv2.GaussianBlur(SCENE, (0, 0), 1.5) for index in range(30)]
TIMES = [40 * index for index in range(30)]


@pytest.fixture
def video(tmp_path):
    return make_video(tmp_path / "dive.mp4", FRAMES, TIMES, movflags="faststart")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def pixels(path):
    with Image.open(path) as opened:
        return np.asarray(opened)


def exif(path):
    with Image.open(path) as opened:
        return opened.getexif().get_ifd(ExifTags.IFD.Exif)


@pytest.mark.parametrize("seed", range(4))
def test_noise_snow_and_streaks_are_not_sharpness(seed):
    random = np.random.default_rng(seed)
    sharp = np.roll(render_scene(640, 360), 100 * seed, 1)
    soft = cv2.GaussianBlur(sharp, (0, 0), 1.5)
    noisy = np.clip(soft + random.normal(0, 8, (360, 640, 1)), 0, 255).astype(np.uint8)
    blocky = cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)
    snowy = soft.copy()
    for x, y, radius in random.integers((0, 0, 1), (640, 360, 3), (300, 3)).tolist():
        cv2.circle(snowy, (x, y), radius, (240, 240, 240), -1)
    brighter = cv2.convertScaleAbs(soft, alpha=1.3)
    for worse in (soft, brighter, noisy, blocky, snowy, cv2.blur(sharp, (7, 1)), cv2.blur(sharp, (1, 7))):
        assert sharpness(worse) < sharpness(sharp)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (48, 64)])
def test_a_blank_frame_of_any_size_has_no_sharpness(shape):
    assert sharpness(np.zeros((*shape, 3), np.uint8)) == 0


def test_the_sharpest_frame_of_each_interval(cli, video, out):
    cli("stills", video, out, "--every", 0.4, "--png")
    expected = ["dive_0000003_00h00m00.120s.png", "dive_0000019_00h00m00.760s.png", "dive_0000020_00h00m00.800s.png"]
    assert names(out) == ["dive.csv", "dive.stills.txt", "raw", "restored"]
    assert names(out / "raw") == names(out / "restored") == expected
    rows = [(row["still"], row["source"], int(row["frame"]), row["utc"]) for row in table(out / "dive.csv")]
    assert rows == [(name, "dive.mp4", number, "") for name, number in zip(expected, SHARP, strict=True)]
    assert np.array_equal(pixels(out / "raw" / expected[1]), list(iter_frames(video))[19])
    assert not exif(out / "raw" / expected[0])


def test_each_camera_of_a_bag_has_its_stills_with_their_time(cli, tmp_path, out):
    cameras = (
        {"/down/image": image(index, FRAMES[index]), "/front/image/compressed": compressed(index, FRAMES[index + 1])}
        for index in range(10)
    )
    bag = write_ros2(tmp_path / "2024-06-01", timed(cameras))
    cli("stills", bag, out, "--every", 1)
    down, front = table(out / "2024-06-01.csv")
    assert down["still"] == "2024-06-01_down_image_0000003_20231114T221320.120Z.jpg"
    assert (down["source"], down["utc"]) == ("./2024-06-01/", "2023-11-14T22:13:20.120Z")
    assert int(down["stamp_ns"]) == START + 3 * PERIOD - 5
    assert (front["camera"], front["frame"], front["seconds"]) == ("/front/image/compressed", "2", "0.08")
    for kind in ("raw", "restored"):
        assert sorted(exif(out / kind / down["still"]).values()) == ["+00:00", "120", "2023:11:14 22:13:20"]
    cli("stills", bag, out, "--every", 1, "--topic", "front/image", "--overwrite")
    assert names(out / "raw") == [front["still"]]


def test_the_stream_sees_the_frames_before_each_still_once(cli, video, out, monkeypatch):
    seen, real = [], Stream.__call__
    monkeypatch.setattr(Stream, "__call__", lambda *call: seen.append((call[0], round(25 * call[2]))) or real(*call))
    cli("stills", video, out, "--every", 0.4)
    assert [number for _, number in seen] == [*range(4), *range(11, 21)]
    assert [stream is seen[-1][0] for stream, _ in seen] == [False] * 4 + [True] * 10


def test_a_still_is_cleaned_as_in_the_whole_video(cli, tmp_path, out, restorer):
    random = np.random.default_rng(0)
    noisy = [np.clip(frame + random.normal(0, 5, frame.shape), 0, 255).astype(np.uint8) for frame in [SCENE] * 20]
    noisy[10:19] = [cv2.GaussianBlur(frame, (0, 0), 0.7) for frame in noisy[10:19]]
    video = make_video(tmp_path / "dive.mp4", noisy, TIMES[:20])
    cli("stills", video, out, "--every", 0.4, "--png", "--denoise", 1)
    row = table(out / "dive.csv")[-1]
    assert row["frame"] == "19"

    def restored(frames):
        stream = restorer.stream()
        stream.denoise = 1
        return [stream(rgb) for rgb in frames][-1].astype(int)

    frames, still = list(iter_frames(video)), pixels(out / "restored" / row["still"])
    assert np.abs(still - restored(frames)).mean() < 0.5 * np.abs(still - restored(frames[-1:])).mean()


def test_long_smoothing_gives_the_frames_of_the_whole_video(cli, tmp_path, out, restorer):
    fading = [(frame * [1 - index / 60, 1, 1]).astype(np.uint8) for index, frame in enumerate(FRAMES)]
    video = make_video(tmp_path / "dive.mp4", fading, TIMES)
    cli("stills", video, out, "--every", 0.4, "--png", "--smoothing", 3)
    stream = restorer.stream(3)
    whole = [stream(rgb, index / 25) for index, rgb in enumerate(iter_frames(video))]
    for row in table(out / "dive.csv"):
        assert np.array_equal(pixels(out / "restored" / row["still"]), whole[int(row["frame"])])


def test_a_lock_is_fitted_stored_and_applied(cli, video, out, tmp_path, restorer):
    lock = tmp_path / "site.json"
    cli("stills", video, out, "--every", 2, "--png", "--lock", lock)
    (name,) = names(out / "raw")
    raw, restored = (pixels(out / kind / name) for kind in ("raw", "restored"))
    assert np.array_equal(restored, restorer.apply_lock(raw, Lock.read(lock)))
    assert np.abs(restored.astype(int) - raw).mean() > 5
    assert "which is new" in cli("stills", video, out, "--every", 2, "--png", "--lock", tmp_path / "b.json", status=1)


def test_a_phone_video_comes_upright_with_its_mask_as_stored(cli, tmp_path, out):
    mask = np.full_like(SCENE, 255)
    mask[:, :40] = 0
    save(tmp_path / "mask.png", mask)
    video = make_video(tmp_path / "phone.mp4", rotation=90)
    cli("stills", video, out, "--every", 1, "--png", "--mask", tmp_path / "mask.png")
    raw, restored = (pixels(next((out / kind).iterdir())) for kind in ("raw", "restored"))
    assert raw.shape == (160, 96, 3)
    assert np.array_equal(raw[-40:], restored[-40:]) and not np.array_equal(raw[:40], restored[:40])


@needs_ffmpeg
def test_wide_pixels_become_square(cli, tmp_path, out):
    cli("stills", ffmpeg(tmp_path / "hdv.mp4", "-vf", "setsar=3/2"), out, "--every", 1)
    assert pixels(next((out / "raw").iterdir())).shape == (48, 96, 3)


def test_a_wrong_colour_tag_can_be_overridden(cli, video, out):
    cli("stills", video, out, "--every", 2, "--png")
    tagged = pixels(next((out / "raw").iterdir()))
    assert "another --colour-range" in cli("stills", video, out, "--every=2", "--png", "--colour-range=full", status=1)
    cli("stills", video, out, "--every", 2, "--png", "--colour-range=full", "--overwrite")
    assert pixels(next((out / "raw").iterdir()))[..., 1].std() < 0.9 * tagged[..., 1].std()


def test_reruns(cli, video, out, fingerprint):
    cli("stills", video, out, "--every", 0.4)
    geotagged, deleted, _ = sorted((out / "restored").iterdir())
    geotagged.write_bytes(b"edited")
    (out / "dive.csv").write_text("my notes")
    (out / "raw/mine.jpg").write_bytes(b"mine")
    before = fingerprint(out)
    assert "1 skipped" in cli("stills", video, out, "--every", 0.4)
    assert "another --every" in cli("stills", video, out, "--every", 2, status=1)
    deleted.unlink()
    assert "1 restored" in cli("stills", video, out, "--every", 0.4)
    assert fingerprint(out) == before
    cli("stills", video, out, "--every", 2, "--overwrite")
    (row,) = table(out / "dive.csv")
    assert (names(out / "raw"), names(out / "restored")) == ([row["still"], "mine.jpg"], [row["still"]])


@pytest.mark.parametrize("name", ["dive.csv", "dive.stills.txt", "raw/dive_0000019_00h00m00.760s.jpg"])
def test_a_file_in_the_way_is_left_alone(cli, video, out, fingerprint, name):
    (out / "raw").mkdir(parents=True)
    (out / name).write_text("mine")
    before = fingerprint(out)
    assert str(out / name) in cli("stills", video, out, "--every", 0.4, status=1)
    assert fingerprint(out) == before


def test_a_cut_off_video_is_salvaged_and_done_again_once_whole(cli, video, out):
    whole = video.read_bytes()
    cut(video, 0.6)
    assert "salvaged" in cli("stills", video, out, "--every", 0.4, status=3)
    assert len(names(out / "raw")) < 3
    video.write_bytes(whole)
    cli("stills", video, out, "--every", 0.4)
    assert [int(name.split("_")[1]) for name in names(out / "raw")] == SHARP


def test_an_interruption_keeps_nothing(cli, video, out, monkeypatch):
    def interrupt(stream, rgb, seconds):
        if seconds > 0.78:
            raise KeyboardInterrupt
        return rgb

    monkeypatch.setattr(Stream, "__call__", interrupt)
    cli("stills", video, out, "--every", 0.4, status=130)
    assert names(out) == []


def test_odd_names_stay_apart_and_stay_text(cli, video, tmp_path, out):
    odd = ["=1+1.mp4", "-a, b;@c.mp4", "récif.mp4", "récif.mov", "x" * 200 + ".mp4"]
    (folder := tmp_path / "in").mkdir()
    for name in odd:
        shutil.copy(video, folder / name)
    (folder / "broken.mp4").write_bytes(b"rubbish")
    assert "5 restored, 1 failed" in cli("stills", folder, out, "--every", 2, status=1)
    rows = [row for path in out.glob("*.csv") for row in table(path)]
    assert sorted(row["still"] for row in rows) == names(out / "raw")
    assert sorted((folder / row["source"]).name for row in rows) == sorted(odd)
    assert not any(text.startswith(tuple("=+-@")) for row in rows for text in row.values())


def test_two_cards_with_the_same_names(cli, video, tmp_path, out):
    for card in ("monday", "tuesday"):
        (tmp_path / card).mkdir()
        shutil.copy(video, tmp_path / card)
    cli("stills", tmp_path / "monday", tmp_path / "tuesday", out, "--every", 2)
    assert table(out / "tuesday_dive.csv")[0]["source"] == "tuesday/dive.mp4"
    assert len(names(out / "raw")) == 2


@needs_ffmpeg
def test_joined_clips_have_no_time_of_day_after_the_jump(cli, tmp_path, out):
    jump = "setpts='PTS+gte(N,25)*500/TB'", "-vsync", "passthrough"
    video = ffmpeg(tmp_path / "a.mkv", "-vf", *jump, "-metadata", "creation_time=2024-06-01T10:00:00Z", seconds=2)
    assert "its clock jumps" in cli("stills", video, out, "--every", 1)
    assert [row["utc"][:19] for row in table(out / "a.csv")] == ["2024-06-01T10:00:00", ""]


@pytest.mark.parametrize("every", ["0", "-1", "nan", "inf"])
def test_an_interval_that_is_none(cli, video, out, every):
    assert "--every is" in cli("stills", video, out, f"--every={every}", status=1)


def test_a_photo_or_a_file_for_the_folder(cli, video, tmp_path, out):
    save(tmp_path / "a.jpg")
    assert "uw-restore enhance" in cli("stills", tmp_path / "a.jpg", out, "--every", 1, status=1)
    assert "end with a folder" in cli("stills", video, tmp_path / "b.mp4", "--every", 1, status=1)
