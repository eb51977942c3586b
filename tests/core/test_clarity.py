import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene

DISTANCE = np.hypot(np.arange(640) - 320, np.arange(360)[:, None] - 200)[..., None]


@pytest.fixture(scope="module")
def at():
    return {clarity: Restorer("retinex", "onnxruntime", clarity=clarity) for clarity in (0, 0.5, 1)}


def shot(picture, noise=0.0, seed=0):
    return (picture + np.random.default_rng(seed).normal(0, noise, picture.shape)).clip(0, 255).round().astype(np.uint8)


def lamp_lit(frame):
    return shot(frame * (0.25 + 0.9 * np.exp(-((DISTANCE / 200) ** 2))))


@pytest.mark.parametrize("channels", [[0, 1, 2], [1, 1, 1]], ids=["colour", "grey"])
def test_it_evens_out_a_lamp_by_degrees(at, channels):
    frame = lamp_lit(render_scene(640, 360)[..., channels])
    results = [restorer(frame) for restorer in at.values()]
    off, half, full = (cv2.resize(each, (6, 4), interpolation=cv2.INTER_AREA).mean(2).std() for each in results)
    assert off > half > full and full < 0.6 * off
    assert (np.ptp(results[2], axis=2).max() == 0) == (channels == [1, 1, 1])


def test_it_shows_a_gate_in_a_frame_that_counts_as_featureless(at):
    water = np.full((360, 640, 3), (60.0, 150, 160))
    water[100:260, 300:308] += 2
    frame = shot(water, 1)

    def gate(picture):
        return picture[110:250, 301:307].mean() - picture[110:250, 312:320].mean()

    assert np.array_equal(at[0](frame), frame)
    assert gate(at[1](frame)) > 3 * gate(frame)


@pytest.mark.parametrize("noise", [2, 5, 10, 20])
def test_noise_limits_it_and_gains_no_colour(at, noise):
    frame = shot(np.full((360, 640, 3), (60.0, 130, 140)), noise)
    restored = at[1](frame).astype(float)
    assert restored.mean(2).std() < max(16, 1.1 * frame.mean(2).std())
    assert (restored[..., 0] - restored[..., 1]).std() < 2.2 * noise * 2**0.5


def test_black_water_stays_black(at):
    frame = shot(render_scene(640, 360) * np.exp(-((DISTANCE / 110) ** 4)), 1)
    assert at[1](frame)[DISTANCE[..., 0] > 280].mean() < at[0](frame)[DISTANCE[..., 0] > 280].mean() + 8
    assert at[1](0 * frame).max() == 0


def test_it_is_steady_under_noise_and_changes_at_once(at):
    stream, scene = at[1].stream(), lamp_lit(render_scene(640, 360))
    cells = [cv2.resize(stream(shot(scene, 2, seed)), (8, 6), interpolation=cv2.INTER_AREA) for seed in range(12)]
    assert np.abs(np.diff(np.array(cells, float), axis=0)).mean() < 0.8
    stream.clarity = 0
    assert np.array_equal(stream(scene), at[0](scene))


@pytest.mark.parametrize("seed", range(10))
def test_any_frame_comes_back_whole(at, seed):
    random = np.random.default_rng(seed)
    dtype, shape = [np.uint8, np.uint16][seed % 2], (*random.choice([1, 2, 3, 31, 200], 2), 3)
    frame = random.integers(0, random.choice([1, 3, np.iinfo(dtype).max]), shape, dtype, endpoint=True)
    with np.errstate(all="raise"):
        restored = at[1](frame)
    assert (restored.shape, restored.dtype) == (frame.shape, frame.dtype)


@pytest.mark.parametrize("clarity", [-0.1, 1.1, "1", float("nan")])
def test_a_wrong_clarity_is_refused(at, clarity):
    with pytest.raises(RestoreError, match="clarity"):
        Restorer(clarity=clarity)
    with pytest.raises(RestoreError, match="clarity"):
        at[0].stream().clarity = clarity
