import numpy as np
import pytest
from PIL import Image

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene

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
