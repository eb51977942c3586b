import cv2
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.cells import to_cells
from uw_restore_core.picture.correction import Correction
from uw_restore_core.picture.extremes import keep_extremes

ROWS, COLUMNS = np.mgrid[:360, :640]
LAMP = np.clip(1.6 - np.hypot((COLUMNS - 330) / 160, (ROWS - 300) / 90), 0, 1) ** 2
MODELS = SHIPPED_MODELS


def night(seed=0, black=0):
    noise = np.random.default_rng(seed).normal(black, min(black, 1.5), (360, 640, 3))
    return (render_scene(640, 360, seed) * 0.6 * LAMP[..., None] + noise).clip(0, 255).round().astype(np.uint8)


def with_gain(frame, gain):
    """Without the renderer's roll-off, which would hide a failure."""
    plain = Correction.from_matrix(np.eye(3, 4, dtype=np.float32) * gain)
    kept = keep_extremes(to_cells(frame / np.float32(255)), plain)
    scale, shift = (cv2.resize(each, frame.shape[1::-1]) for each in (kept.gain, kept.offset))
    return (gain * scale * frame + 255 * shift).clip(0, 255).round().astype(np.uint8)


def detail(picture, where):
    grey = picture.mean(axis=2)
    return (grey - cv2.GaussianBlur(grey, (0, 0), 3))[where].std()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("clarity", "black"), [(0, 0), (0.5, 4), (1, 9)])
def test_black_water_stays_black_and_the_pool_is_lifted(model, clarity, black):
    frame = night(black=black)
    restored = Restorer(model, "onnxruntime", clarity=clarity)(frame)
    assert restored[LAMP == 0].mean() < black + 4
    assert restored[LAMP > 0.5].mean() > 1.5 * frame[LAMP > 0.5].mean()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("clarity", [0, 1])
def test_a_fitted_lock_keeps_black_water_black(model, clarity):
    restorer, frame = Restorer(model, "onnxruntime", clarity=clarity), night(black=4)
    restored = restorer.apply_lock(frame, restorer.fit_lock([frame, night(1, black=4)]))
    assert restored[LAMP == 0].mean() < 9
    assert restored[LAMP > 0.5].mean() > 1.5 * frame[LAMP > 0.5].mean()


@pytest.mark.parametrize("model", MODELS)
def test_a_dim_frame_is_not_black_water_even_under_white_text(model):
    frame = render_scene(640, 360) // 10
    cv2.putText(frame, "DEPTH 1284.6 m  HDG 213", (4, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert Restorer(model, "onnxruntime")(frame)[60:].mean() > 5 * frame[60:].mean()


def test_an_overdriven_pool_is_lowered_and_keeps_its_detail():
    frame, pool = night(), LAMP > 0.5
    clipped, kept = cv2.convertScaleAbs(frame, alpha=4), with_gain(frame, 4)
    assert (kept.max(axis=2)[pool] >= 250).mean() < 0.15 < 0.5 < (clipped.max(axis=2)[pool] >= 250).mean()
    assert detail(kept, LAMP == 1) > 1.5 * detail(frame, LAMP == 1)


def test_an_overdriven_rock_keeps_its_detail_and_gets_no_halo():
    distance = np.hypot(COLUMNS - 320, ROWS - 180)
    grain = cv2.resize(np.random.default_rng(0).normal(0, 5, (90, 160)), (640, 360))
    frame = np.dstack([np.where(distance < 90, 170 + grain, 60)] * 3).astype(np.uint8)
    restored = with_gain(frame, 2)
    assert 215 < restored[distance < 60].mean() < 240
    assert detail(restored, distance < 80) > 0.8 * detail(frame, distance < 80)
    assert np.abs(restored[distance > 92].astype(int) - 120).max() < 16
    assert (restored[distance > 200] == 120).all()


def test_what_the_camera_had_bright_or_black_is_left_so():
    frame = np.dstack([COLUMNS * 223 // 639] * 3).astype(np.uint8)
    assert np.array_equal(with_gain(frame, 1), frame)
