import cv2
import numpy as np
import pytest

from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering import plain
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.highlights import LEAST_LEADS, roll_off

SIZES = [(1, 1), (1, 700), (700, 1), (7, 9), (8, 8), (33, 481), (67, 2051), (360, 640), (1081, 963)]


def random_case(height, width):
    random = np.random.default_rng(height * width)
    maps = (*random.choice([1, 2, 16, 64], 2), 3)
    parts = np.eye(3, 4) + random.normal(0, 0.4, (3, 4)), random.normal(1, 0.5, maps), random.normal(0, 0.2, maps)
    return random.integers(0, 256, (height, width, 3), np.uint8), Correction(*(p.astype(np.float32) for p in parts))


def assert_same_but_for_rounding(ours, theirs):
    difference = np.abs(ours.astype(int) - theirs)
    assert difference.max() <= 1
    assert (difference > 0).sum() <= 1 + difference.size // 100


@pytest.mark.parametrize(("height", "width"), SIZES)
def test_the_plain_path_follows_the_contract(height, width):
    rgb, correction = random_case(height, width)
    maps = np.dstack([correction.gain, correction.offset]).transpose(2, 0, 1).copy()
    gain, offset = np.dsplit(np.dstack([cv2.resize(plane, (width, height)) for plane in maps]), 2)
    expected = gain * (rgb / 255 @ correction.matrix[:, :3].T + correction.matrix[:, 3]) + offset
    expected = roll_off(rgb.reshape(-1, 3) * 1.0, 255 * expected.reshape(-1, 3), LEAST_LEADS).reshape(rgb.shape)
    assert_same_but_for_rounding(plain.correct(rgb, Grade(correction)), expected.clip(0, 255).round())


def test_sixteen_bits_agree_with_eight():
    rgb, correction = random_case(50, 70)
    deep = plain.correct(rgb.astype(np.uint16) * 257, Grade(correction))
    assert_same_but_for_rounding((deep / 257).round(), plain.correct(rgb, Grade(correction)))


def test_the_identity_changes_nothing():
    rgb, correction = random_case(50, 70)
    assert np.array_equal(plain.correct(rgb, Grade(correction.weakened(0))), rgb)
