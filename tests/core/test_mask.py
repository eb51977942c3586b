import cv2
import numpy as np
import pytest
from PIL import Image

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.mask import Mask

FRAME = render_scene(320, 180)
SCENE = np.ones((180, 320), bool)
SCENE[120:, 130:190] = SCENE[10:20, 10:150] = False
WHITE = SCENE.astype(np.uint8) * 255


def restore(mask, frame=FRAME, **settings):
    return Restorer("retinex", "onnxruntime", mask=mask, **settings)(frame)


@pytest.mark.parametrize("seed", range(6))
def test_what_is_masked_is_passed_through_and_not_judged(seed):
    random = np.random.default_rng(seed)
    width, height = (int(side) for side in random.integers(70, 700, 2))
    frame, scene = render_scene(width, height), np.ones((height, width), bool)
    for top, left in random.uniform(0, 0.9, (3, 2)) * (height, width):
        scene[int(top) : int(top) + height // 5, int(left) : int(left) + width // 6] = False
    other = np.where(scene[..., None], frame, random.integers(30, 256, frame.shape, np.uint8))
    restorer = Restorer("retinex", "onnxruntime", clarity=seed % 2, mask=scene)
    stream = restorer.stream()
    stream.uniform = True
    for show in (restorer, stream):
        ours, theirs = show(frame), show(other)
        assert np.array_equal(theirs[~scene], other[~scene])
        assert np.array_equal(ours[scene], theirs[scene]) and not np.array_equal(ours, frame)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(WHITE)),
        ("one bit.png", Image.fromarray(SCENE)),
        ("palette.gif", Image.fromarray(WHITE).convert("P")),
        ("photo.JPG", Image.fromarray(WHITE).convert("RGB")),
        ("deep.png", Image.fromarray(WHITE.astype(np.uint16) * 257)),
        ("ones.png", Image.fromarray(SCENE.astype(np.uint8))),
        ("half size.png", Image.fromarray(WHITE[::2, ::2])),
        ("transparent layer.png", Image.fromarray(np.dstack([0 * WHITE] * 3 + [255 - WHITE]))),
        ("painted screenshot.png", Image.fromarray(FRAME * SCENE[..., None])),
    ],
)
def test_a_mask_as_people_save_it_gives_the_same_picture(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(restore(tmp_path / name), restore(SCENE))


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        ("absent.png", "absent.png cannot be read"),
        (__file__, "cannot be read"),
        (np.zeros((180, 320)), "black nearly all over"),
        (np.ones((240, 320)), "320x240, and the frame 320x180"),
        (np.full((180, 320), np.nan), "not finite"),
        ([[1, 0]], "neither"),
    ],
)
def test_a_wrong_mask_is_explained(mask, complaint):
    with pytest.raises(RestoreError, match=complaint):
        restore(mask)


def painted(frame):
    frame = frame.copy()
    cv2.putText(frame, "212 m", (230, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    return frame * SCENE[..., None]


DIM = FRAME // 6
GRAIN = np.random.default_rng(0).normal(4, 1.5, FRAME.shape).clip(0).astype(np.uint8)
BAND = (np.abs(np.arange(180) - 70) < 25)[:, None, None]
DARK_FRAMES = {
    "lit": FRAME,
    "dim": DIM,
    "dim, with a lamp": cv2.circle(DIM.copy(), (240, 70), 35, (200, 230, 230), -1),
    "black water": np.where(BAND, FRAME, np.uint8(5)),
    "noisy black water": np.where(BAND, FRAME, GRAIN),
    "a white wall in black water": np.where(BAND, 240, 5).astype(np.uint8) + 0 * FRAME,
}


@pytest.mark.parametrize("name", DARK_FRAMES)
@pytest.mark.parametrize(("ending", "wrong"), [("png", 0.002), ("jpg", 0.02), ("webp", 0.02)])
def test_in_a_painted_frame_only_the_paint_counts(tmp_path, name, ending, wrong):
    Image.fromarray(painted(DARK_FRAMES[name])).save(tmp_path / f"mask.{ending}", quality=85)
    assert (Mask(tmp_path / f"mask.{ending}").hidden(320, 180) == SCENE).mean() <= wrong


@pytest.mark.parametrize(
    "drawing",
    [cv2.GaussianBlur(WHITE, (0, 0), 1), np.where(SCENE, 240, 35), SCENE * 0.5, np.where(SCENE, 128, 0)],
    ids=["soft brush", "rich black", "floats", "on grey"],
)
def test_a_drawing_need_not_be_pure_black_and_white(drawing):
    assert (Mask(drawing).hidden(320, 180) == SCENE).mean() < 0.001


@pytest.mark.parametrize(
    ("mask", "level", "said"),
    [
        (SCENE, "INFO", "hides 8.7% of the frame"),
        (FRAME * BAND, "WARNING", "hides 72.8% of the frame. If that is more than you painted"),
        (np.where(SCENE[..., None], FRAME, np.uint8([255, 0, 0])), "WARNING", "hides nothing"),
    ],
)
def test_it_says_how_much_is_masked(caplog, mask, level, said):
    with caplog.at_level("INFO", "uw_restore"):
        Restorer("retinex", "onnxruntime", mask=mask)
    assert [record.levelname for record in caplog.records if said in record.message] == [level]
