"""The shipped cleaners through the public interface: what must go, what must stay, and what must not linger."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, RestoreError, Restorer
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS, cleaner_path
from uw_restore_core.backends.model import model_path
from uw_restore_core.media.reef import render_scene
from uw_restore_core.rendering import fused

UNCHANGED = Lock(np.eye(3, 4))
SCENE = render_scene(640, 360)[180:308, 200:392].copy()
WATER = np.full_like(SCENE, (14, 30, 36))


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime", denoise=1, desnow=1)


def as_bytes(levels):
    return levels.round().clip(0, 255).astype(np.uint8)


def noisy(scene=SCENE, count=8, deviation=4):
    random = np.random.default_rng(0)
    return [as_bytes(scene + random.normal(0, deviation, scene.shape)) for _ in range(count)]


def snowy(scene, count=8, density=0.002):
    seeds = np.random.default_rng(1).random((scene.shape[0] + 9 * count, scene.shape[1])) < density
    flakes = cv2.GaussianBlur(seeds * 900.0, (0, 0), 1.4)[..., None]
    return [as_bytes(scene + flakes[9 * step :][: len(scene)]) for step in range(count)]


def run(restorer, frames, times=None, **settings):
    stream = restorer.stream()
    stream.look, stream.lock = stream.look.changed(**settings), UNCHANGED
    return [stream(frame, times and times[number]) for number, frame in enumerate(frames)]


def error(frame, truth=SCENE):
    return np.sqrt(np.mean((frame - truth.astype(float)) ** 2))


@pytest.mark.parametrize("cleaner", SHIPPED_CLEANERS)
def test_noise_and_snow_go_and_a_faint_rope_stays(cleaner):
    restorer = Restorer("retinex", "onnxruntime", denoise=1, desnow=1, cleaner=cleaner)
    first, *_, last = run(restorer, noisy())
    assert error(last) < error(first) < 0.8 * error(noisy()[0])
    assert error(last) < 0.65 * error(noisy()[0])

    rope = cv2.line(np.zeros(WATER.shape[:2], np.uint8), (60, 20), (130, 100), 255, 3, cv2.LINE_AA)
    truth = WATER + rope[..., None] * (12 / 255)
    frames = snowy(truth)
    last = run(restorer, frames)[-1]
    assert error(last, truth) < 0.5 * error(frames[-1], truth)
    assert (last - WATER.astype(float))[rope == 255].mean() > 0.7 * 12


THINGS = {
    "fish": ((150, 160, 160), lambda on, step: cv2.ellipse(on, (20 + 12 * step, 64), (22, 8), 0, 0, 360, 255, -1)),
    "dark fish": ((4, 4, 4), lambda on, step: cv2.ellipse(on, (20 + 12 * step, 64), (22, 8), 0, 0, 360, 255, -1)),
    "new digit": ((255, 255, 255), lambda on, step: cv2.putText(on, f"{step // 3}", (90, 70), 0, 0.6, 255, 1)),
    "laser dot": ((60, 255, 90), lambda on, step: cv2.circle(on, (96, 64), 3, 255, -1)),
    "tether": ((150, 150, 90), lambda on, step: cv2.line(on, (60 + 4 * step, 0), (40 + 4 * step, 127), 255, 3)),
}


@pytest.mark.parametrize("cleaner", SHIPPED_CLEANERS)
@pytest.mark.parametrize("thing", THINGS)
def test_what_moves_or_changes_in_thick_snow_stays_and_leaves_no_trail(cleaner, thing):
    (colour, draw), ground = THINGS[thing], SCENE * 0.4 + 20
    covers = [draw(np.zeros(SCENE.shape[:2], np.uint8), step) > 0 for step in range(10)]
    clouds = snowy(np.zeros_like(SCENE), len(covers), density=0.015)
    frames = [as_bytes(np.where(cover[..., None], colour, ground) + clouds[step]) for step, cover in enumerate(covers)]
    shown = run(Restorer("retinex", "onnxruntime", denoise=1, desnow=1, cleaner=cleaner), frames)[-1] - ground

    def contrast(where):
        return (shown * (colour - ground))[where].sum() / np.square(colour - ground)[where].sum()

    assert 0.75 < contrast(covers[-1]) < 1.25
    assert thing == "laser dot" or contrast(covers[-2] & ~covers[-1]) < 0.25


def test_each_setting_does_its_own_job_by_degrees(restorer):
    errors = [error(run(restorer, noisy(), denoise=share, desnow=0)[-1]) for share in (0, 0.01, 0.5, 1)]
    assert errors[0] - 0.1 < errors[1] and errors[1] > errors[2] > errors[3]
    errors = [error(run(restorer, snowy(WATER), desnow=share)[-1], WATER) for share in (0, 0.5, 1)]
    assert errors[0] > 0.8 * error(snowy(WATER)[-1], WATER) and errors[0] > errors[1] > errors[2]

    grain = noisy(WATER, deviation=1.5)
    assert error(run(restorer, grain, denoise=0)[-1], grain[-1]) < 0.5
    assert error(run(restorer, snowy(WATER), denoise=0)[-1], WATER) < 0.5 * errors[0]


@pytest.mark.parametrize(
    ("after", "seconds"),
    [(noisy(255 - SCENE)[0], 0.03), (noisy()[1], 1.0), (noisy()[1], -0.5), (noisy()[1][:100, :150], 0.03)],
    ids=["cut", "dropped second", "time runs backwards", "another size"],
)
def test_nothing_of_the_past_outlasts_a_break(restorer, after, seconds):
    last = run(restorer, [*noisy(count=3), after], times=[5.0, 5.03, 5.06, 5.06 + seconds])[-1]
    assert np.array_equal(last, restorer.apply_lock(after, UNCHANGED))


def test_a_fast_object_leaves_no_trail(restorer):
    frames = [cv2.circle(SCENE.copy(), (50 * step - 10, 64), 18, (200, 210, 200), -1) for step in range(4)]
    assert np.abs(cv2.blur(run(restorer, frames)[-1] - frames[-1].astype("f4"), (16, 16))).max() < 8


def test_the_past_counts_without_smoothing_and_across_a_change_of_clarity_or_a_lock(restorer):
    stream, frames = restorer.stream(smoothing=0), noisy()
    stream.strength = 0
    for number, frame in enumerate(frames[:-1]):
        stream.clarity = number / 10
        stream(frame)
    stream.lock = UNCHANGED
    assert np.array_equal(stream(frames[-1]), run(restorer, frames)[-1])


def test_switched_off_it_costs_nothing_and_forgets(restorer):
    stream, frames = restorer.stream(), noisy()
    stream.lock = UNCHANGED
    stream(frames[0])
    assert stream.group.cleaning_seconds > 0
    stream.denoise = stream.desnow = 0
    assert np.array_equal(stream(frames[1]), frames[1]) and stream.group.cleaning_seconds == 0
    stream.denoise = stream.desnow = 1
    assert np.array_equal(stream(frames[2]), restorer.apply_lock(frames[2], UNCHANGED))


def test_a_long_stream_does_not_drift(restorer):
    results = run(restorer, noisy(SCENE[:64, :96], count=300))
    assert error(results[-1], SCENE[:64, :96]) < 1.15 * error(results[20], SCENE[:64, :96])
    assert np.abs((results[-1] - SCENE[:64, :96].astype(float)).mean((0, 1))).max() < 1


def test_the_cleaned_frame_reaches_the_correction_unrounded(restorer):
    ramp = np.broadcast_to(np.linspace(100, 106, 192)[:, None], SCENE.shape)
    stream = restorer.stream()
    stream.lock = Lock(np.c_[8 * np.eye(3), [-2.8] * 3])
    assert len(np.unique([stream(frame) for frame in noisy(ramp, 4, 1)][-1] % 8)) == 8


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_and_deep_frames_keep_their_kind(restorer, dtype):
    scale = np.iinfo(dtype).max // 255
    frames = [np.ascontiguousarray(frame[..., [1, 1, 1]]).astype(dtype) * scale for frame in noisy(count=3)]
    last = run(restorer, frames)[-1]
    assert last.dtype == dtype and not np.ptp(last, axis=2).any()
    assert error(last / scale, SCENE[..., 1:2]) < 0.75 * error(frames[-1] / scale, SCENE[..., 1:2])
    assert scale == 1 or (last % scale).any()
    assert not np.ptp(restorer(frames[0]), axis=2).any()


def test_what_is_masked_passes_through():
    mask, frame = np.full(SCENE.shape[:2], 255, np.uint8), noisy()[0]
    mask[90:, 50:120] = 0
    restored = Restorer("retinex", "onnxruntime", mask=mask, denoise=1)(frame)
    assert np.array_equal(restored[mask == 0], frame[mask == 0])


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 3), (31, 33), (65, 260)])
def test_any_size_is_cleaned(restorer, size):
    frames = noisy(cv2.resize(SCENE, size), count=2)
    assert run(restorer, frames)[-1].shape == frames[0].shape


def test_stills_are_the_same_across_threads_pickling_and_without_a_compiler(restorer, monkeypatch):
    frames = noisy(count=4)
    expected = [restorer(frame) for frame in frames]
    with ThreadPoolExecutor(4) as callers:
        assert all(map(np.array_equal, callers.map(restorer, frames), expected))
    assert np.array_equal(pickle.loads(pickle.dumps(restorer))(frames[0]), expected[0])
    monkeypatch.setattr(fused, "library", lambda: None)
    assert np.abs(restorer(frames[0]).astype(int) - expected[0]).max() <= 2


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda whole: None, "neither a shipped size nor a file"),
        (lambda whole: whole[:5000], "cut short"),
        (lambda whole: model_path("retinex").read_bytes(), "not a uw_restore cleaner"),
        (lambda whole: whole.replace(b'"format": 1', b'"format": 2'), "version 2.*Upgrade"),
        (lambda whole: whole.replace(b'"stem"', b'"stam"'), "breaks the cleaner's format"),
    ],
)
def test_a_faulty_cleaner_is_refused_at_the_start(tmp_path, content, complaint):
    if (faulty := content(cleaner_path("cpu").read_bytes())) is not None:
        (tmp_path / "mine.onnx").write_bytes(faulty)
    with pytest.raises(RestoreError, match=complaint):
        Restorer("retinex", "onnxruntime", cleaner=tmp_path / "mine.onnx")


def test_clarity_lifts_further_once_the_noise_is_gone():
    def contrast(denoise):
        stream = Restorer("retinex", "onnxruntime", clarity=1, denoise=denoise).stream(smoothing=0)
        last = [stream(frame) for frame in noisy(SCENE / 4 + 80, deviation=6)][-1].mean(axis=2)
        return (cv2.blur(last, (5, 5)) - cv2.blur(last, (25, 25))).std()

    assert contrast(1) > 1.15 * contrast(0)
