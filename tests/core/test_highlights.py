"""What becomes of bright pixels: in the definition, and through the public interface."""

import colorsys

import numpy as np
import pytest

from uw_restore_core import Lock, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_core.rendering.highlights import LEAST_LEADS, roll_off

RANDOM = np.random.default_rng(0)
# It makes red out of green, as corrections of green water do.
WATER_LOCK = Lock(np.array([[1.8, 0.9, 0, -0.3], [0, 1.1, 0, -0.2], [0, 0, 1.0, -0.15]]))


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime")


def rolled(raw, restored):
    return roll_off(*np.broadcast_arrays(np.array(raw, "f4", ndmin=2), np.array(restored, "f4", ndmin=2)), LEAST_LEADS)


def with_light(spread, colour):
    rows, columns = np.mgrid[:180, :320]
    glow = np.exp(-((columns - 200) ** 2 + (rows - 90) ** 2) / (2 * spread**2))[..., None]
    return (
        (np.clip((render_scene(320, 180) / 255) ** 2.2 + glow * colour, 0, 1) ** (1 / 2.2) * 255).round().astype("u1")
    )


def test_nothing_below_the_knee_changes():
    raw, restored = RANDOM.uniform(0, 224, (2, 500, 3))
    assert np.allclose(rolled(raw, restored), restored, atol=1e-3)


def test_what_the_camera_kept_never_burns_and_keeps_its_hue():
    raw, restored = RANDOM.uniform(0, 224, (500, 3)), RANDOM.uniform(0, 3000, (500, 3))
    ours = rolled(raw, restored)
    assert ours.max() < 249.5
    hues = np.array([[colorsys.rgb_to_hsv(*colour)[0] for colour in each] for each in (ours, restored)])
    assert np.abs(hues[0] - hues[1]).max() < 1e-3


def test_an_overdriven_surface_keeps_its_detail_and_pales_towards_white():
    ours = rolled([100, 100, 100], np.linspace(200, 500, 7)[:, None] * [1, 0.75, 0.5])
    assert (np.diff(ours.mean(axis=1)) > 3).all()
    assert (np.diff(ours.min(axis=1)[1:] / ours.max(axis=1)[1:]) > 0).all()


def test_the_identity_survives_for_every_bright_colour():
    raw = RANDOM.choice([0, 60, 200, 224, 230, 240, 249, 252, 255], (2000, 3))
    assert np.allclose(rolled(raw, raw), raw, atol=1e-2)


def test_clipped_white_is_white_whatever_the_correction_made_of_it():
    assert np.allclose(rolled([255, 255, 255], [[190, 170, 160], [400, 210, 200]]), 255)


def test_a_lamps_clipped_rim_is_not_pink():
    assert np.ptp(rolled([200, 255, 255], [330, 215, 205])) < 1


@pytest.mark.parametrize("lock", [None, WATER_LOCK], ids=["unlocked", "locked"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_lamp_stays_white_and_lasers_keep_their_colours(restorer, lock, dtype):
    def centre(spread, colour):
        scale, frame = np.iinfo(dtype).max // 255, with_light(spread, colour).astype(dtype)
        return (restorer.apply_lock(frame * scale, lock) if lock else restorer(frame * scale))[90, 200] / scale

    assert centre(20, (2, 3, 3)).min() >= 250
    red, green, blue = centre(2, (0.02, 3, 0.02))
    assert green - max(red, blue) >= 60
    red, green, blue = centre(2, (3, 0.02, 0.02))
    assert red - max(green, blue) >= 60


def test_a_broad_pool_of_clipped_green_is_restored_and_not_taken_for_a_laser(restorer):
    frame = np.full((180, 320, 3), (50, 140, 90), np.uint8)
    frame[40:140, 100:220] = (110, 255, 170)
    red, green, _ = restorer.apply_lock(frame, WATER_LOCK)[90, 160].astype(int)
    assert abs(green - red) < 10


def test_a_stored_lock_keeps_its_colours_short_of_white_and_apply_matrix_stays_exact(restorer):
    frame = RANDOM.integers(0, 225, (64, 64, 3), np.uint8)
    exact, ours = restorer.apply_matrix(frame, WATER_LOCK.matrix), restorer.apply_lock(frame, WATER_LOCK)
    assert np.abs(ours.astype(int) - exact)[exact.max(axis=2) <= 227].max() <= 1
    assert ours.max() < 250 and exact.max() == 255
