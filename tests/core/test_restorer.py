import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene


@pytest.fixture(scope="module", params=["open", "open-aimnet", "retinex", "aimnet"])
def restorer(request):
    return Restorer(request.param, "onnxruntime")


@pytest.fixture(scope="module")
def retinex():
    return Restorer("retinex", "onnxruntime")


def with_noise(picture, sigma):
    return (picture + np.random.default_rng(0).normal(0, sigma, picture.shape)).clip(0, 255).round().astype(np.uint8)


def test_a_scene_loses_its_cast_and_gains_contrast(restorer):
    raw = render_scene(640, 360)
    restored = restorer(raw)
    assert np.ptp(restored.mean((0, 1))) < 0.6 * np.ptp(raw.mean((0, 1)))
    assert restored.mean(2).std() > 1.3 * raw.mean(2).std()


def test_a_gripper_entering_the_frame_hardly_moves_the_scene(restorer):
    moved = []
    for seed in range(4):
        raw = render_scene(640, 360, seed=seed)
        gripping = raw.copy()
        gripping[280:, 260:380] = (255, 120, 10)
        moved.append(np.abs(restorer(gripping).astype(int) - restorer(raw))[:260].mean())
    # The target is a mean. Only open needs it to be: it moves one of these scenes by 5.8.
    assert (np.mean(moved) if restorer.model_name == "open" else max(moved)) < 5


@pytest.mark.parametrize("size", [(1, 1), (2, 1), (1, 4001), (5003, 1), (129, 127), (1001, 333)])
def test_any_size_comes_back_the_same_size(retinex, size):
    raw = render_scene(*size)
    restored = retinex(raw)
    assert (restored.shape, restored.dtype) == (raw.shape, np.uint8)


def test_a_hundred_megapixels_need_little_more_than_the_output(retinex):
    raw = render_scene(12500, 8000)
    tracemalloc.start()
    restored = retinex(raw)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * raw.nbytes
    assert cv2.PSNR(cv2.resize(restored, (1250, 800)), retinex(render_scene(1250, 800))) > 32


def test_more_is_refused_before_allocating(retinex):
    huge = np.broadcast_to(np.uint8(7), (1_000_000, 1_000_000, 3))
    with pytest.raises(RestoreError, match="100 megapixels"):
        retinex(huge)


def test_single_pixel_detail_survives(restorer):
    raw = render_scene(1280, 720)
    marked = raw.copy()
    marked[401, 603] += 25
    change = restorer(marked).astype(int).sum(2) - restorer(raw).astype(int).sum(2)
    assert change[401, 603] > 50
    change[401, 603] = 0
    assert np.abs(change).max() <= 6


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (5, 90, 140), (20, 160, 70)])
@pytest.mark.parametrize("noise", [0, 4, 10])
def test_a_featureless_frame_is_left_alone(restorer, colour, noise):
    raw = with_noise(np.full((360, 640, 3), colour, float), noise)
    assert np.array_equal(restorer(raw), raw)


def test_open_water_gains_neither_noise_nor_red(restorer):
    fall_off = np.linspace(1.3, 0.5, 360)[:, None, None] * np.ones((1, 640, 1))
    raw = with_noise(fall_off * (4, 100, 160), 3)
    assert np.array_equal(restorer(raw), raw)


def test_grey_stays_grey_and_is_still_restored(restorer):
    grey = render_scene(640, 360)[..., [1, 1, 1]]
    restored = restorer(grey)
    assert np.ptp(restored, axis=2).max() == 0
    assert np.abs(restored.astype(int) - grey).mean() > 3


def test_results_repeat_belong_to_the_caller_and_leave_the_input_alone(restorer):
    raw = render_scene(320, 200)
    raw.flags.writeable = False
    first = restorer(raw)
    kept = first.copy()
    restorer(render_scene(320, 200, seed=1))
    assert np.array_equal(first, kept)
    assert np.array_equal(restorer(raw), kept)


def test_threads_can_share_a_restorer(retinex):
    frames = [render_scene(1280, 720, time=time) for time in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(retinex, frames))
    assert all(np.array_equal(ours, retinex(frame)) for ours, frame in zip(together, frames, strict=True))


def test_a_view_with_strides_is_restored_like_its_copy(retinex):
    view = render_scene(320, 200)[::-1, ::2, ::-1]
    assert np.array_equal(retinex(view), retinex(view.copy()))


def test_sixteen_bits_keep_their_depth(retinex):
    raw = render_scene(320, 200)
    deep = retinex(raw.astype(np.uint16) * 257)
    assert len(np.unique(deep)) > 1000
    assert np.abs(deep / 257 - retinex(raw)).mean() < 1


def test_strength_runs_from_the_input_to_the_full_correction():
    raw = render_scene(320, 200)
    change = [np.abs(Restorer("retinex", strength=s)(raw).astype(int) - raw).mean() for s in (0, 0.5, 1)]
    assert change[0] == 0
    assert 0.35 < change[1] / change[2] < 0.65


def test_a_fitted_matrix_is_close_to_the_model_and_the_same_everywhere(retinex):
    frames = [render_scene(320, 200, time=time) for time in range(3)]
    matrix = retinex.fit_matrix(iter(frames))
    whole = retinex.apply_matrix(frames[0], matrix)
    assert cv2.PSNR(whole, retinex(frames[0])) > cv2.PSNR(frames[0], retinex(frames[0])) + 6
    assert np.array_equal(retinex.apply_matrix(frames[0][50:90, 16:144], matrix), whole[50:90, 16:144])


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (np.zeros((4, 4), np.uint8), "HxWx3"),
        (np.zeros((4, 4, 4), np.uint8), "HxWx3"),
        (np.zeros((4, 4, 3), np.float32), "float32"),
        (np.zeros((0, 4, 3), np.uint8), "empty"),
        (None, "NoneType"),
    ],
)
def test_a_wrong_frame_is_explained(retinex, frame, complaint):
    with pytest.raises(RestoreError, match=complaint):
        retinex(frame)


@pytest.mark.parametrize(
    "arguments",
    [{"strength": 1.5}, {"strength": float("nan")}, {"strength": "1"}, {"model": "aim"}, {"backend": "gpu"}],
)
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(RestoreError, match=str(*arguments.values())):
        Restorer(**arguments)


def test_the_core_needs_neither_torch_nor_ros():
    script = (
        "import sys, uw_restore_core as c; c.Restorer('retinex'); sys.exit(bool({'torch', 'rclpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_wrong_kind_of_argument_is_explained(retinex):
    frame, stream = render_scene(64, 48), retinex.stream()
    with pytest.raises(RestoreError, match="neither a shipped model nor a file"):
        Restorer(None)
    with pytest.raises(RestoreError, match="number of seconds"):
        stream(frame, "12:30")
    with pytest.raises(RestoreError, match="uniform or locked"):
        retinex.apply_matrix(frame, stream.matrix)


@pytest.mark.parametrize("name", ["retinex", "aimnet"])
def test_a_dim_frame_is_restored_like_a_bright_one_without_red_fog(name):
    restorer, raw = Restorer(name, "onnxruntime"), render_scene(640, 360)
    bright, dim = restorer(raw), restorer(cv2.convertScaleAbs(raw, alpha=1 / 8))
    assert cv2.PSNR(dim, bright) > 19
    shadows = dim[dim.sum(2) <= np.percentile(dim.sum(2), 5)].mean(0)
    assert shadows[0] - shadows[1:].mean() < 8


FORKING = """
import multiprocessing, os, pickle, sys
import numpy as np
from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene

frame = render_scene(1280, 720)
for model in ("retinex", "aimnet"):
    restorer = Restorer(model, "onnxruntime", clarity=0.5, mask=np.tri(9, 16, 12))
    expected = restorer(frame)
    assert np.array_equal(pickle.loads(pickle.dumps(restorer))(frame), expected)
    for use in (True, False):
        if not (child := os.fork()):
            sys.exit(use and not np.array_equal(restorer(frame), expected))
        assert os.waitpid(child, 0)[1] == 0
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply(restorer, [frame]), expected)
    assert np.array_equal(restorer(frame), expected)
"""


def test_a_restorer_that_has_run_survives_fork_and_pickling():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=300)
