import numpy as np
import pytest
from PIL import Image, ImageOps

from uw_restore_core import Lock
from uw_restore_core.media.reef import render_scene
from uw_restore_tools.locks.grey_card import parse_box

from .make_photos import save, survey_exif
from .make_videos import make_video

BOX = "20,60,40,80"
LUMA = [0.299, 0.587, 0.114]


def with_card(colour=(70, 150, 140)):
    scene = render_scene(160, 96).copy()
    scene[56:84, 16:44] = colour
    return scene


def shown(path):
    with Image.open(path) as opened:
        return np.asarray(ImageOps.exif_transpose(opened))


def cast(path):
    return np.ptp(shown(path)[60:80, 20:40].mean((0, 1)))


@pytest.fixture
def enhance(cli, tmp_path):
    def run(name, *options, status=0):
        lock, out = tmp_path / f"{name}.json", tmp_path / name
        return cli("enhance", tmp_path / "card.png", out, "--model", "retinex", "--lock", lock, *options, status=status)

    return run


@pytest.mark.parametrize(("colour", "clarity"), [((40, 150, 110), 0), ((0, 130, 150), 0), ((40, 150, 110), 1)])
def test_the_card_becomes_neutral_and_brightness_stays(enhance, tmp_path, colour, clarity):
    save(tmp_path / "card.png", with_card(colour))
    enhance("plain", "--clarity", clarity)
    enhance("grey", "--clarity", clarity, "--grey", BOX)
    assert cast(tmp_path / "plain/card.png") > 10
    assert cast(tmp_path / "grey/card.png") < 2
    plain, grey = (Lock.read(tmp_path / f"{name}.json").matrix for name in ("plain", "grey"))
    assert np.allclose(LUMA @ plain, LUMA @ grey, atol=1e-4)
    assert np.array_equal(plain[:, 3], grey[:, 3])


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (8, 3), (3, 2)])
def test_the_box_is_where_a_viewer_shows_it(enhance, tmp_path, orientation, turns):
    save(tmp_path / "card.png", np.ascontiguousarray(np.rot90(with_card(), turns)), exif=survey_exif(orientation))
    enhance("grey", "--grey", BOX, "--clarity", 1)
    assert cast(tmp_path / "grey/card.png") < 2


@pytest.mark.parametrize(
    ("colour", "box", "words"),
    [
        ((90, 255, 240), BOX, "is clipped"),
        ((2, 12, 14), BOX, "is nearly black"),
        ((0, 22, 33), BOX, "is far darker than the photo"),
        ((150, 240, 240), "30,60,60,80", "is uneven"),
        ((70, 150, 140), "150,60,170,80", "is outside the photo, which is 160x96"),
        ((70, 150, 140), "-5,60,40,80", "is outside the photo"),
        ((70, 150, 140), "20,60,20,20", "not its width and height"),
        ((70, 150, 140), "0.1,0.6,0.3,0.8", "in pixels"),
        ((70, 150, 140), "20,60,40", "not LEFT,TOP,RIGHT,BOTTOM"),
        ((70, 150, 140), "", "not LEFT,TOP,RIGHT,BOTTOM"),
    ],
)
def test_a_bad_box_is_refused_by_name(enhance, tmp_path, colour, box, words):
    save(tmp_path / "card.png", with_card(colour))
    text = enhance("grey", f"--grey={box}", status=1)
    assert words in text and f"--grey {box}" in text
    assert [path.name for path in tmp_path.iterdir()] == ["card.png"]


@pytest.mark.parametrize("text", ["20, 60, 40, 80", "[20, 60, 40, 80]", " 20 60 40 80\n", "20.0;60.2;39.8;80"])
def test_a_box_as_people_paste_it(text):
    assert parse_box(text) == (20, 60, 40, 80)


def test_a_stored_lock_is_never_changed_but_a_rerun_goes_on(enhance, tmp_path, fingerprint):
    save(tmp_path / "card.png", with_card())
    enhance("plain")
    enhance("grey", "--grey", BOX)
    before = fingerprint(tmp_path)
    assert "1 skipped" in enhance("grey", "--grey", BOX)
    assert "was not made with --grey" in enhance("plain", "--grey", BOX, "--overwrite", status=1)
    assert fingerprint(tmp_path) == before


def test_it_needs_a_lock_and_a_photo(cli, tmp_path):
    arguments = "enhance", make_video(tmp_path / "a.mp4"), tmp_path / "out", "--grey", BOX
    assert "--lock survey.json" in cli(*arguments, status=1)
    assert "there is none" in cli(*arguments, "--lock", tmp_path / "a.json", status=1)
