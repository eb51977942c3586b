"""A file's content decides what it is, whatever it is called."""

import shutil
import wave
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from uw_restore_tools.files.kinds import BAG, kind_of

from .make_bags import ROS1, dive, write_ros1, write_ros2
from .make_photos import DEEP_SCENE, SCENE, load, save
from .make_videos import decode, make_video


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


@pytest.mark.parametrize(
    ("made_as", "codec", "name", "result"),
    [
        ("a.asf", "wmv2", "a.asf", "a.mp4"),
        ("a.flv", "flv", "a.flv", "a.mp4"),
        ("a.ts", "libx264", "dive.001", "dive.001.mp4"),
        ("a.h264", "libx264", "capture", "capture.mp4"),
        ("a.mp4", "libx264", "a.jpg", "a.mp4"),
        ("a.mjpeg", "mjpeg", "a.mjpeg", "a.mp4"),
    ],
)
def test_a_video_under_any_name(cli, made_as, codec, name, result):
    make_video(Path(made_as), codec=codec, pixels="yuvj420p" if codec == "mjpeg" else "yuv420p").rename(f"in/{name}")
    cli("enhance", "in", "out")
    assert len(decode(Path("out", result))[0]) == 12
    assert "1 skipped" in cli("enhance", "in", "out")


@pytest.mark.parametrize(
    ("format", "name", "result"),
    [
        ("JPEG", "a.jfif", "a.jpg"),
        ("JPEG", "a.mp4", "a.jpg"),
        ("JPEG", "a.png", "a.png"),
        ("PNG", "frame", "frame.png"),
        ("TIFF", "a.dat", "a.tif"),
        ("PPM", "a.ppm", "a.png"),
        ("JPEG2000", "a.jp2", "a.png"),
        ("GIF", "a.gif", "a.png"),
    ],
)
def test_a_photo_under_any_name(cli, format, name, result):
    source = save(Path("in", name), format=format)
    cli("enhance", "in", "out", "--strength", 0)
    with Image.open(source) as original:
        assert cv2.PSNR(load(Path("out", result)), np.asarray(original.convert("RGB"))) > 38


@pytest.mark.parametrize(("name", "samples"), [("a.ppm", DEEP_SCENE), ("a.pgm", DEEP_SCENE[..., 1])])
def test_a_machine_vision_cameras_16_bits_stay_16(cli, name, samples):
    cv2.imwrite(name, samples)
    cli("enhance", name, "out.png", "--strength", 0)
    assert np.abs(cv2.imread("out.png", cv2.IMREAD_UNCHANGED).astype(int) - samples).max() <= 1


def test_what_only_resembles_footage_is_left_alone(cli):
    save(Path("in/a.jpg")), save(Path("in/a.THM"), format="JPEG")
    Path("in/notes.txt").write_text("Dive 7: reef, 12 m.\n" * 900)
    Path("in/sonar.bin").write_bytes(np.random.default_rng(0).bytes(160_000))
    shutil.copy(make_video(Path("a.mp4")), "in/.a.mp4")
    Path("in/list.ffconcat").write_text("ffconcat version 1.0\nfile .a.mp4\n")
    tifffile.imwrite("in/a.NEF", SCENE, subfiletype=1)
    tifffile.imwrite("in/a.DNG", SCENE, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    with wave.open("in/hydrophone.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    text = cli("enhance", "in", "out")
    assert "1 restored" in text and "ignoring 7 files" in text


def test_a_bag_under_another_name(cli):
    bag = write_ros1(Path("a.bag"), dive(store=ROS1)).rename("a.mp4")
    assert kind_of(bag) == BAG and "uw-restore bag" in cli("enhance", bag, "out.mp4", status=1)
    cli("bag", bag, "out.bag")


def test_asking_a_recording_for_a_photo_names_stills(cli):
    assert "uw-restore stills" in cli("bag", write_ros2(Path("dive"), dive()), "frames.png", status=1)
    assert "uw-restore stills" in cli("enhance", make_video(Path("a.mp4")), "frames.png", status=1)
    assert not Path("frames.png").exists()


def test_tags_that_are_not_utf_8(cli):
    path = make_video(Path("a.mkv"))
    path.write_bytes(path.read_bytes().replace(b"Dive 7", b"R\xe9cif7"))
    cli("enhance", path, "out.mkv")
    assert "R\ufffdcif7".encode() in Path("out.mkv").read_bytes()


def test_a_whole_disk_is_read_without_its_systems_folders(cli, tmp_path):
    for folder in ("DCIM", "lost+found", "$RECYCLE.BIN"):
        save(tmp_path / "disk" / folder / "a.png")
    cli("enhance", tmp_path / "disk", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["DCIM"]
