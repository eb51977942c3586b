import logging
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from uw_restore_core import Frame, Lock, RestoreError, Restorer
from uw_restore_core import restorer as restorer_module
from uw_restore_core.errors import MaskError
from uw_restore_core.media.reef import render_scene
from uw_restore_core.planes import BT709, Planes
from uw_restore_core.shrinking import shrunk, shrunk_size

SCENE = render_scene(220, 120, 0)
SCENE[30:, :40] = np.minimum(SCENE[30:, :40] * (2.5, 1.4, 1.3), 220)
LEFT, RIGHT = SCENE[:, :160].copy(), SCENE[:, 60:].copy()


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime")


def planes_of(rgb):
    luma = np.empty(rgb.shape[:2], np.uint8)
    return Planes(luma, luma[::2, ::2], luma[::2, ::2], BT709).encoded(rgb)


def apart(left, right):
    return np.abs(left[:, 60:].astype(int) - right[:, :100])


def test_one_colour_comes_out_the_same_in_both_views(restorer):
    assert apart(restorer(LEFT), restorer(RIGHT)).mean() > 3
    left, right = restorer.group(2)([Frame(LEFT), Frame(RIGHT)])
    assert apart(left.rgb, right.rgb).max() <= 1 and np.abs(left.rgb.astype(int) - LEFT).mean() > 10


def test_the_matrix_is_fitted_to_all_the_views(restorer):
    group = restorer.group(2)
    group([Frame(LEFT), Frame(RIGHT)])
    assert np.allclose(group.matrix, restorer.fit_matrix([LEFT, RIGHT]), atol=1e-4)


def test_a_subclass_keeps_its_fields_and_planes_stay_planes(restorer):
    @dataclass(frozen=True, eq=False, kw_only=True)
    class Numbered(Frame):
        number: int

    left, right = restorer.group(2)([Numbered(LEFT, 1.5, 7, number=3), Frame(planes_of(RIGHT))])
    assert (left.seconds, left.stamp, left.number, left.size) == (1.5, 7, 3, (160, 120))
    assert isinstance(right.pixels, Planes) and right.pixels.shares == BT709


def test_a_camera_that_is_slower_leaves_or_rejoins_makes_no_step(restorer):
    group, other, means = restorer.group(2), (RIGHT * (0.5, 1, 0.6)).astype(np.uint8), []
    for index in range(60):
        sends = index % 3 == 0 and not 10 < index < 42
        left, right = group([Frame(LEFT, 1 + index / 12), Frame(other, 1 + index / 12) if sends else None])
        assert (right is None) != sends
        means.append(cv2.mean(left.rgb))
        if index == 40:
            assert np.allclose(group.matrix, restorer.fit_matrix([LEFT]), atol=1e-3)
    assert np.ptp(means[:20], axis=0).max() < 0.1
    assert np.abs(np.diff(means, axis=0)).max() < 0.3 * np.ptp(means, axis=0).max()


def test_a_camera_that_fell_silent_while_the_cleaner_loaded_does_not_keep_the_group_loading(restorer, monkeypatch):
    ready = []
    monkeypatch.setattr(restorer.backend, "cleaner_is_ready", lambda _: bool(ready))
    group, both = restorer.group(2), [Frame(LEFT), Frame(RIGHT)]
    group(both)
    group.look = group.look.changed(denoise=1)
    group(both)
    assert group.loading
    ready.append(True)
    group([Frame(LEFT), None])
    assert not group.loading


def test_a_covered_camera_stays_black_and_leaves_the_other_restored(restorer):
    left, right = restorer.group(2)([Frame(LEFT), Frame(np.zeros_like(LEFT))])
    assert right.rgb.max() <= 4 and np.abs(left.rgb.astype(int) - LEFT).mean() > 10


def test_each_camera_has_its_own_mask_and_a_wrong_one_names_its_camera(restorer):
    mask = np.ones((120, 160))
    mask[:20] = 0
    left, right = restorer.group([None, mask])([Frame(LEFT), Frame(RIGHT)])
    assert np.array_equal(right.rgb[:20], RIGHT[:20]) and not np.array_equal(left.rgb[:20], LEFT[:20])
    with pytest.raises(MaskError) as raised:
        restorer.group([None, mask])([Frame(LEFT), Frame(SCENE)])
    assert raised.value.camera == 1


def test_locks_share_a_matrix_and_keep_their_flat_fields(restorer):
    group = restorer.group(3)
    group.look = group.look.changed(clarity=1)
    lamp = np.exp(-((np.hypot(np.arange(160) - 80, np.arange(120)[:, None] - 60) / 90) ** 2))[..., None]
    floor = [np.roll(SCENE, (17 * step, 31 * step), (0, 1))[:, :160] for step in range(12)]
    lit, even, unseen = group.fit_locks([[(each * lamp).astype(np.uint8) for each in floor], floor, []])
    assert np.array_equal(lit.matrix, even.matrix) and np.array_equal(lit.matrix, unseen.matrix)
    assert lit.flat_field[0, 0, 0, 0] > 1.5 and unseen.flat_field is None
    group.locks = [lit, None, None]
    left, right, _ = group([Frame(LEFT), Frame(RIGHT), None])
    assert np.array_equal(left.rgb, restorer.apply_lock(LEFT, lit))
    assert np.array_equal(right.rgb, restorer.apply_lock(RIGHT, Lock(lit.matrix)))
    group.locks = [None] * 3
    assert not group.locked


@pytest.mark.parametrize("frames", [[Frame(LEFT)], [LEFT, RIGHT], Frame(LEFT)])
def test_wrong_frames_are_explained(restorer, frames):
    with pytest.raises(RestoreError, match=r"for each camera|Pass Frame"):
        restorer.group(2)(frames)


@pytest.mark.parametrize("kind", [np.asarray, planes_of])
def test_tall_frames_are_shrunk_and_the_mask_still_applies(kind):
    mask = np.ones((120, 160))
    mask[:30] = 0
    stream = Restorer("retinex", "onnxruntime", mask=mask, max_height=80).stream()
    result, raw = Frame(stream(kind(LEFT))), Frame(shrunk(kind(LEFT), 80))
    assert result.size == shrunk_size(160, 120, 80) == (106, 80)
    assert np.array_equal(result.rgb[:18], raw.rgb[:18]) and not np.array_equal(result.rgb[22:], raw.rgb[22:])
    assert stream(kind(LEFT[:60, :80])).shape == (60, 80, 3)


def test_shrinking_is_close_to_an_area_average_at_any_size():
    random = np.random.default_rng(0)
    for _ in range(40):
        width, height = random.integers(1, 400, 2).tolist()
        limit, noise = int(random.integers(2, 300)), random.integers(0, 256, (height, width, 3), np.uint8)
        small = shrunk(noise, limit)
        assert small.shape[1::-1] == shrunk_size(width, height, limit) and len(small) == min(height, limit)
        exact = cv2.resize(noise, small.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert small.size < 300 or small.std() < 1.25 * exact.std()
    assert shrunk(planes_of(LEFT), 75).checked().shape == (74, 98, 3)


@pytest.mark.parametrize("max_height", [-1, 1, 2.5, "720", None, True])
def test_a_wrong_max_height_is_refused(max_height):
    with pytest.raises(RestoreError, match=r"^max_height is"):
        Restorer(max_height=max_height)


def test_a_non_commercial_model_is_named_once(caplog):
    restorer_module._say_non_commercial.cache_clear()
    with caplog.at_level(logging.WARNING, "uw_restore"):
        terms = [Restorer(model, "onnxruntime").model_terms for model in ("retinex", "open", "retinex")]
    assert terms == ["non-commercial", "commercial", "non-commercial"]
    assert len(caplog.messages) == 1 and "retinex is for non-commercial use" in caplog.messages[0]
