import shlex

import numpy as np
import pytest

from uw_restore_core.media.reef import render_scene
from uw_restore_tools.preview import choices as preview
from uw_restore_tools.preview.sheet import make_sheet

from .make_bags import dive, write_ros2
from .make_photos import save
from .make_videos import make_video
from .test_stills import pixels


@pytest.fixture
def blocks(monkeypatch):
    """The captioned cells of the whole frames, and of the crops."""
    made = []
    monkeypatch.setattr(preview, "make_sheet", lambda cells, *rest: made.append(cells) or make_sheet(cells, *rest))
    monkeypatch.setattr(preview, "PLACES", 2)
    return made


def holds(picture, crop):
    corners = np.argwhere((picture == crop[0, 0]).all(axis=2))
    return any(np.array_equal(picture[y : y + crop.shape[0], x : x + crop.shape[1]], crop) for y, x in corners)


def test_each_label_typed_gives_its_crop_pixel_for_pixel(cli, tmp_path, blocks):
    scene = render_scene(480, 320)
    save(photo := tmp_path / "a.png", scene)
    cli("preview", photo, tmp_path / "sheet.png", "--strength", 0.8, "--no-borders")
    wholes, crops = blocks
    assert [caption.removesuffix(" --no-borders") for caption, _ in wholes] == [
        "raw",
        *(f"--model {name} --strength 0.8" for name in ("retinex", "open", "open-aimnet", "aimnet")),
        "--model retinex",
        "--model retinex --strength 0.8 --clarity 1",
    ]
    assert holds(scene, crops[0][1][0])
    for label, (crop,) in crops[1:]:
        cli("enhance", photo, tmp_path / "typed.png", "--overwrite", *shlex.split(label))
        assert holds(pixels(tmp_path / "typed.png"), crop)
    assert holds(pixels(tmp_path / "sheet.png"), crop)


def test_labels_say_how_the_videos_colours_were_read(cli, tmp_path, blocks):
    make_video(tmp_path / "a.mp4")
    flags = "--exposure -0.3333333 --colour-matrix bt2020 --colour-range full"
    cli("preview", tmp_path / "a.mp4", tmp_path / "sheet.png", *flags.split())
    labels = [caption for block in blocks for caption, _ in block if not caption.startswith("raw")]
    assert labels and all(label.startswith("--model") and label.endswith(flags) for label in labels)


def test_a_phone_video_and_a_bag_in_a_folder(cli, tmp_path, blocks):
    make_video(tmp_path / "a.mp4", rotation=90)
    write_ros2(tmp_path / "b", dive())
    cli("preview", tmp_path, tmp_path / "sheet.png")
    assert [caption for caption, _ in blocks[0][::7]] == ["raw: a.mp4 0:00:00", "raw: b 22:13:20 UTC /cam/image_raw"]
    height, width, _ = blocks[0][0][1][0].shape
    assert height > width
    assert "--overwrite" in cli("preview", tmp_path, tmp_path / "sheet.png", status=1)
    cli("preview", tmp_path, tmp_path / "sheet.png", "--overwrite")
    assert [caption for caption, _ in blocks[2]] == [caption for caption, _ in blocks[0]]


def test_refusals_change_nothing(cli, tmp_path, fingerprint):
    save(photo := tmp_path / "a.png")
    (tmp_path / "broken.mp4").write_bytes(b"rubbish")
    (tmp_path / "empty").mkdir()
    before = fingerprint(tmp_path)
    for source, output, words in [
        (photo, photo, "would change an input"),
        (tmp_path, photo, "would change an input"),
        (photo, "sheet.jpg", "Name a .png"),
        ("broken.mp4", "sheet.png", "broken.mp4: The video cannot be opened"),
        ("empty", "sheet.png", "empty: No frame"),
        ("absent.mp4", "sheet.png", "does not exist"),
    ]:
        assert words in cli("preview", tmp_path / source, tmp_path / output, "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


def test_a_long_caption_is_wrapped_and_not_cut():
    picture = np.full((176, 256, 3), 9, np.uint8)
    short, long = (make_sheet([(caption, [picture])], 1) for caption in ("a", "--clarity 1 " * 9 + "礁"))
    assert len(long) > len(short) and np.array_equal(long[-176:, :256], picture)
    assert not long[:, 256:].any()
