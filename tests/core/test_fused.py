"""The C kernel against the plain arithmetic, in every version that this processor can run."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uw_restore_core.frames import shrink
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import BT601, BT709, BT2020, Planes
from uw_restore_core.rendering import fused, plain
from uw_restore_core.rendering.grade import Grade

from ..cleaning_cases import as_planes

pytestmark = pytest.mark.skipif(not fused.available(), reason="uw_restore was installed without a C compiler")

LEADS = np.array([45, 90, 130], np.float32)
# Around each width of vector, and of a tile.
SIZES = [(1, 1), (1, 700), (700, 1), (7, 9), (8, 8), (9, 16), (5, 31), (70, 32), (33, 481), (9, 1923), (37, 2051)]


@pytest.fixture
def apply(kernels):
    return lambda rgb, correction: fused.correct(rgb, Grade(correction, LEADS))


def random_case(height, width, matrix=1, gain=1, offset=1, seed=0):
    random = np.random.default_rng([height, width, seed])
    maps = (*random.choice([1, 2, 16, 64], 2), 3)
    parts = (
        matrix * (np.eye(3, 4) + random.normal(0, 0.4, (3, 4))),
        gain * random.normal(1, 0.5, maps),
        offset * random.normal(0, 0.2, maps),
    )
    return random.integers(0, 256, (height, width, 3), np.uint8), Correction(*(p.astype(np.float32) for p in parts))


def difference(apply, rgb, correction):
    return apply(rgb, correction).astype(int) - plain.correct(rgb, Grade(correction, LEADS))


@pytest.mark.parametrize("matrix", [1, 40], ids=["daylight", "dark"])
@pytest.mark.parametrize(("height", "width"), SIZES)
def test_every_size_is_within_a_level(apply, height, width, matrix):
    assert np.abs(difference(apply, *random_case(height, width, matrix))).max() <= 1


@pytest.mark.parametrize("matrix", [1, 12], ids=["daylight", "dark"])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("height", "width"), [(2, 2), (6, 18), (70, 34), (38, 1920), (10, 1922), (36, 2052)])
def test_a_decoders_planes_are_corrected_as_they_are(apply, height, width, full_range, matrix):
    rgb, correction = random_case(height, width, matrix)
    frame = as_planes(rgb // 2, full_range)
    ours, theirs = apply(frame, correction), plain.correct(frame, Grade(correction, LEADS))
    assert (ours.shares, ours.full_range) == (frame.shares, full_range)
    assert np.abs(ours.i420().astype(int) - theirs.i420()).max() <= 1 + matrix // 12


@pytest.mark.parametrize("shares", [BT601, BT709, BT2020])
@pytest.mark.parametrize("full_range", [False, True])
def test_samples_that_no_rgb_colour_has_are_read_as_numpy_reads_them(apply, shares, full_range):
    random, correction = np.random.default_rng(0), random_case(64, 96)[1].weakened(0.3)
    planes = [random.choice([0, 3, 16, 90, 128, 200, 240, 255], (64 // step, 96 // step)) for step in (1, 2, 2)]
    for plane in planes:  # Flat patches too, since between two samples the extremes cancel.
        plane[::2], plane[:, ::2] = plane[1::2], plane[:, 1::2]
    frame = Planes(*(plane.astype(np.uint8) for plane in planes), shares, full_range)
    ours, theirs = apply(frame, correction), plain.correct(frame, Grade(correction, LEADS))
    assert np.abs(ours.i420().astype(int) - theirs.i420()).max() <= 1


@pytest.mark.parametrize("width", [1921, 1936, 3839, 3848, 5761])
def test_a_few_columns_more_do_not_cost_a_frame_its_fixed_point(apply, width):
    """The arithmetics round differently, which shows the one that ran."""
    rgb, correction = random_case(4, width)
    correction = Correction.from_matrix(correction.matrix / 2)
    assert np.array_equal(apply(rgb, correction)[:, :1920], apply(rgb[:, :1920].copy(), correction))


def test_no_correction_overflows(apply):
    """Across the limit of fixed point, for each part of the correction, and with the extreme colours in view."""
    for seed in range(150):
        random = np.random.default_rng(seed)
        scales = np.exp(random.uniform(-3, 3, 3)) * random.choice([-1, 1, 1, 1], 3)
        rgb, correction = random_case(12, 96, *scales, seed=seed)
        rgb[::2] = 255 * (rgb[::2] > 127)
        assert np.abs(difference(apply, rgb, correction)).max() <= 1, scales


@pytest.mark.parametrize("matrix", [0.5, 1, 2, 4])
def test_rounding_neither_brightens_nor_darkens(apply, matrix):
    errors = difference(apply, *random_case(90, 160, matrix))
    assert abs(errors.mean()) < 0.03 and np.abs(errors).mean() < 0.1


def test_the_identity_changes_nothing(apply):
    rgb, correction = random_case(50, 70)
    assert np.array_equal(apply(rgb, correction.weakened(0)), rgb)


def test_a_gain_of_zero_gives_the_offset(apply):
    rgb, correction = random_case(20, 70, matrix=1000, gain=0)
    assert np.abs(difference(apply, rgb, correction)).max() <= 1


@pytest.mark.parametrize("cores", [2, 7])
@pytest.mark.parametrize(("height", "width"), [(541, 1963), (2, 400_040)])
def test_neither_the_cores_nor_other_callers_change_the_pixels(cores, height, width, monkeypatch):
    rgb, correction = random_case(height, width)
    monkeypatch.setattr(fused, "usable_cores", lambda: 1)
    alone = fused.correct(rgb, Grade(correction))
    monkeypatch.setattr(fused, "usable_cores", lambda: cores)
    with ThreadPoolExecutor(3) as callers:
        # Copied at once, so that a helper that was still writing would show.
        for restored in callers.map(lambda _: fused.correct(rgb, Grade(correction)).copy(), range(6)):
            assert np.array_equal(restored, alone)


def test_a_crop_is_shrunk_without_being_copied():
    crop = random_case(720, 1280)[0][90:-90, 160:-160]
    tracemalloc.start()
    thumbnail = shrink(crop, 64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < crop.nbytes / 4
    assert np.array_equal(thumbnail, shrink(crop.copy(), 64))
