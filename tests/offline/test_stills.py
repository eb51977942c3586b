import csv
import json
import shutil
from datetime import datetime

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from uw_restore_core import Group, Lock
from uw_restore_core.atomic import unfinished_name
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.footage import iter_frames, open_footage
from uw_restore_tools.stills.sharpness import sharpness

from .make_bags import PERIOD, START, compressed, cut, image, info, timed, write_ros2
from .make_gopros import write_clip, write_gopro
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
        {"/down/image": image(n, FRAMES[n]), "/front/image/compressed": compressed(n + 100, FRAMES[n + 1])}
        for n in range(10)
    )
    bag = write_ros2(tmp_path / "2024-06-01", timed(cameras))
    cli("stills", bag, out, "--every", 1)
    down, front = table(out / "2024-06-01.csv")
    assert down["still"] == "2024-06-01_down_image_0000003_20231114T221320.120Z.jpg"
    assert (down["source"], down["utc"]) == ("./2024-06-01/", "2023-11-14T22:13:20.120Z")
    assert int(down["stamp_ns"]) == START + 3 * PERIOD - 5
    assert (front["camera"], front["frame"], front["seconds"]) == ("/front/image/compressed", "2", "0.08")
    for kind in ("raw", "restored"):
        assert sorted(exif(out / kind / down["still"]).values()) == ["+00:00", "120", "120", "2023:11:14 22:13:20"]
    cli("stills", bag, out, "--every", 1, "--topic", "front/image", "--overwrite")
    assert names(out / "raw") == [front["still"]]


def test_the_stream_sees_the_frames_before_each_still_once(cli, video, out, monkeypatch):
    seen, real = [], Group.__call__

    def restore(group, shots):
        seen.append((group, round(25 * shots[0].seconds)))
        return real(group, shots)

    monkeypatch.setattr(Group, "__call__", restore)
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
    deleted.rename(deleted.with_name(unfinished_name(deleted) + ".jpg"))  # As a kill leaves it.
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
    def interrupt(group, shots):
        if shots[0].seconds > 0.78:
            raise KeyboardInterrupt
        return shots

    monkeypatch.setattr(Group, "__call__", interrupt)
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


def test_triggered_cameras_have_stills_of_one_instant_and_one_colour(cli, tmp_path, out):
    soft, softer = (cv2.GaussianBlur(SCENE, (0, 0), sigma) for sigma in (0.6, 3))
    left, right = ([softer] * 8 for _ in "lr")
    left[1], right[2], left[4], right[4], left[6] = SCENE, SCENE, soft, soft, SCENE
    messages = timed(
        {"/left": image(n, left[n][:, :120]), "/down": image(n + 100, FRAMES[n])}
        | ({"/right": image(n, right[n][:, 40:])} if n != 6 else {})
        for n in range(8)
    )
    assert "equal stamps" in cli("stills", write_ros2(tmp_path / "rig", messages), out, "--every", 1, "--png")
    rows = table(out / "rig.csv")
    assert [(row["camera"], row["frame"]) for row in rows] == [("/down", "3"), ("/left", "4"), ("/right", "4")]
    left, right = (pixels(out / "restored" / row["still"]).astype(int) for row in rows[1:])
    assert np.abs(left[:, 40:] - right[:, :80]).mean() < 0.1


def test_a_still_names_its_camera_and_lens(cli, tmp_path, out):
    tags = {"make": "Acme", "model": "Phone 9", "camera.focal_length.35mm_equivalent": "26"}
    clip = write_clip(tmp_path / "a.mp4", 2, {f"com.apple.quicktime.{key}": value for key, value in tags.items()})
    cli("stills", clip, out, "--every", 1)
    for still in (next((out / kind).iterdir()) for kind in ("raw", "restored")):
        with Image.open(still) as opened:
            assert [opened.getexif()[tag] for tag in (ExifTags.Base.Make, ExifTags.Base.Model)] == ["Acme", "Phone 9"]
        assert exif(still) == {ExifTags.Base.FocalLengthIn35mmFilm: 26}


def test_a_bags_calibration_gives_the_focal_length_at_the_stills_size(cli, tmp_path, out):
    messages = timed({"/cam/image": image(n, SCENE[:, :128]), "/cam/camera_info": info(n, 50.0 + n)} for n in range(2))
    cli("stills", write_ros2(tmp_path / "bag", messages), out, "--every", 0.01)
    for still, focal in zip(sorted((out / "restored").iterdir()), (100, 102), strict=True):
        tags = exif(still)
        in_pixels = float(tags[ExifTags.Base.FocalLength]) * float(tags[ExifTags.Base.FocalPlaneXResolution]) / 10
        assert in_pixels == pytest.approx(focal, abs=0.01)
        assert tags[ExifTags.Base.FocalPlaneResolutionUnit] == 3 and tags[ExifTags.Base.ExifImageWidth] == 128


def test_local_time_is_in_the_table_but_never_passes_for_utc(cli, tmp_path, out):
    cli("stills", write_gopro(tmp_path / "a.mp4", datetime(2024, 6, 1, 10), frames=1), out, "--every", 1)
    (row,) = table(out / "a.csv")
    assert (row["still"], row["utc"]) == ("a_0000000_00h00m00.000s.jpg", "")
    assert row["camera_time"] == "2024-06-01T10:00:00.000"
    assert not exif(out / "raw" / row["still"])


ENCODED = {}  # Once for each kind of file: x264 does not always encode the same frames alike.


def lossy_video(path, b_frames, is_lost):
    """A key frame starts each ten frames, and the sixth packet of each is lost or has a hole."""
    grain = np.random.default_rng(0).integers(-30, 30, SCENE.shape)
    with av.open(str(path), "w") as file:
        options = {"x264-params": f"keyint=10:scenecut=0:bframes={b_frames}:b-adapt=0:threads=1", "crf": "15"}
        video = file.add_stream("libx264", 25, width=160, height=96, options=options)
        soft = cv2.GaussianBlur(np.clip(SCENE + grain, 0, 255).astype(np.uint8), (0, 0), 1)
        frames = [av.VideoFrame.from_ndarray(np.roll(soft, n * n, 1), "rgb24") for n in range(20)]
        encoded = [each for frame in [*frames, None] for each in video.encode(frame)]
        fields = [(bytes(each), each.pts, each.dts, each.time_base, each.is_keyframe) for each in encoded]
        for number, (payload, *rest) in enumerate(ENCODED.setdefault((path.suffix, b_frames), fields)):
            packet = av.Packet(payload[: len(payload) // 3] if number % 10 == 5 and is_lost is not None else payload)
            packet.pts, packet.dts, packet.time_base, packet.is_keyframe, packet.stream = *rest, video
            if number % 10 != 5 or not is_lost:
                file.mux(packet)
    return path


@pytest.mark.parametrize("name", ["a.h264", "a.mkv"])
@pytest.mark.parametrize(("b_frames", "is_lost"), [(0, False), (0, True), (3, False), (3, True)])
def test_frames_that_differ_from_the_cameras_are_marked_until_the_next_key_frame(tmp_path, name, b_frames, is_lost):
    whole = list(open_footage(lossy_video(tmp_path / f"whole_{name}", b_frames, None)).frames())
    assert not any(shot.smeared for shot in whole)
    shots = list(open_footage(lossy_video(tmp_path / name, b_frames, is_lost)).frames())
    differs = [not any(np.array_equal(shot.rgb, each.rgb) for each in whole) for shot in shots]
    assert any(differs) and all(shot.smeared for shot, wrong in zip(shots, differs, strict=True) if wrong)
    assert sum(not shot.smeared for shot in shots) == 10


def test_an_interval_with_only_smeared_frames_has_no_still(cli, tmp_path, out):
    told = cli("stills", lossy_video(tmp_path / "a.mkv", 0, True), out, "--every", 0.2, status=3)
    assert "2 intervals have no whole frame" in told
    assert [float(row["seconds"]) // 0.2 for row in table(out / "a.csv")] == [0, 2]


@pytest.fixture
def growing(cli, tmp_path, out):
    """A cut-off video has given a still. The rest of it, now copied, holds a sharper frame."""
    whole = make_video(tmp_path / "dive.mp4", FRAMES[4:20], TIMES[:16], movflags="faststart").read_bytes()
    cut(tmp_path / "dive.mp4", 0.75)
    cli("stills", tmp_path / "dive.mp4", out, "--every", 2, status=3)
    (tmp_path / "dive.mp4").write_bytes(whole)
    return tmp_path / "dive.mp4"


def test_a_still_that_is_no_longer_chosen_goes_unless_it_was_edited(cli, growing, out, tmp_path):
    (earlier,) = names(out / "raw")
    shutil.copytree(out, tmp_path / "unedited")
    cli("stills", growing, tmp_path / "unedited", "--every", 2)
    (later,) = names(tmp_path / "unedited/restored")
    (out / "restored" / earlier).write_bytes(b"edited")
    assert "no longer chosen" in cli("stills", growing, out, "--every", 2)
    assert names(out / "raw") == names(out / "restored") == [earlier, later]
    assert (out / "restored" / earlier).read_bytes() == b"edited"
    cli("stills", growing, out, "--every", 2, "--overwrite")
    assert names(out / "raw") == names(out / "restored") == [later]


def test_a_list_of_version_1_opens_and_its_stills_are_neither_lost_nor_doubled(cli, video, out):
    cli("stills", video, out, "--every", 0.4)
    origin, listing = (out / "dive.stills.txt").read_text().splitlines()
    stills = [name.replace("00h00m", "20240601T1000") for name in names(out / "raw")]
    for kind in ("raw", "restored"):
        for old, new in zip(names(out / kind), stills, strict=True):
            (out / kind / old).rename(out / kind / new)
    listing = {"format_version": 1, "table": json.loads(listing)["table"], "stills": stills}
    (out / "dive.stills.txt").write_text(f"{origin}\n{json.dumps(listing)}\n")
    assert "1 skipped" in cli("stills", video, out, "--every", 0.4)
    (out / "restored" / stills[0]).write_bytes(b"edited")
    (out / "raw" / stills[1]).unlink()
    cli("stills", video, out, "--every", 0.4)
    assert names(out / "raw") == names(out / "restored") == [row["still"] for row in table(out / "dive.csv")] == stills
    assert (out / "restored" / stills[0]).read_bytes() == b"edited"


def test_naming_the_inputs_another_way_takes_no_still_twice(cli, tmp_path, out):
    for day, frames in (("day1", FRAMES[:4]), ("day2", FRAMES[4:8])):
        (tmp_path / day).mkdir()
        make_video(tmp_path / day / "dive.mp4", frames, TIMES[:4])
    cli("stills", tmp_path / "day1", out, "--every", 1)
    cli("stills", tmp_path / "day1", tmp_path / "day2", out, "--every", 1)
    assert "2 skipped" in cli("stills", tmp_path, out, "--every", 1, "--report", tmp_path / "run.html")
    assert len(names(out / "raw")) == 2
    assert (tmp_path / "run.html").read_text().count("data:image/") >= 4


def test_an_input_that_is_named_twice_or_renamed_gives_no_still_twice(cli, tmp_path, out):
    bag = write_ros2(tmp_path / "day1/dive", timed([{"/cam/image": image(0)}]))
    assert "1 restored;" in cli("stills", bag.parent, bag, out, "--every", 1)
    assert "1 skipped" in cli("stills", bag / "dive.mcap", out, "--every", 1)
    assert "1 skipped" in cli("stills", bag.rename(tmp_path / "wreck"), out, "--every", 1)
    assert len(names(out / "raw")) == 1


@pytest.mark.parametrize("name", ["re\u0301cif", "\u0921\u0941\u092c\u0915\u0940", "\u0e14\u0e33\u0e19\u0e49\u0e33"])
def test_names_keep_their_combining_marks(cli, tmp_path, out, name):
    clip = write_clip(tmp_path / f"{name}.mp4", 1)
    cli("stills", clip, out, "--every", 1)
    assert names(out / "raw") == [f"{name}_0000000_00h00m00.000s.jpg"]
    assert "1 skipped" in cli("stills", clip, out, "--every", 1)


@pytest.mark.parametrize("rotation", [90, 180])
def test_a_flat_field_from_upright_stills_lies_the_right_way_on_their_video(cli, tmp_path, out, rotation):
    lamp = np.linspace(0.3, 1, 160)[:, None]
    frames = [(np.roll(SCENE, 20 * n, 1) * lamp).astype(np.uint8) for n in range(8)]
    video, lock = make_video(tmp_path / "a.mp4", frames, TIMES[:8], rotation=rotation), tmp_path / "site.json"
    cli("stills", video, tmp_path / "first", "--every", 0.04, "--png")
    cli("enhance", tmp_path / "first/raw", tmp_path / "photos", "--lock", lock, "--clarity", 1)
    assert Lock.read(lock).flat_field is not None
    cli("stills", video, out, "--every", 0.04, "--png", "--lock", lock)
    for name in names(out / "restored"):
        assert np.abs(pixels(out / "restored" / name).astype(int) - pixels(tmp_path / "photos" / name)).mean() < 1
