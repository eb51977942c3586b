"""The cleaner shows nothing that is not there and hides nothing that is, on scenes that it never trained on."""

import dataclasses
import functools

import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, Restorer
from uw_restore_core.backends import cleaner_file
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend, CpuCleaners
from uw_restore_core.rendering.cleaning import CleaningStream
from uw_restore_core.rendering.noise import NoiseMeter

from .. import unseen_scenes
from ..unseen_scenes import Scene, kept_and_invented

Y, X = np.mgrid[:160, :256].astype(np.float32)
WATER = np.float32([20, 70, 80])
draw = functools.cache(unseen_scenes.draw)


@pytest.fixture(scope="module", params=SHIPPED_CLEANERS)
def restorer(request):
    return Restorer("open", "onnxruntime", denoise=1, cleaner=request.param)


def play(restorer, frames, desnow=0):
    """In grey."""
    stream = restorer.stream()
    stream.desnow, stream.lock = desnow, Lock(np.eye(3, 4))
    return [stream(frame).mean(2) for frame in frames]


def with_noise(clip, deviation, channels=3):
    random = np.random.default_rng(0)
    noisy = (frame + random.normal(0, deviation, (*frame.shape[:2], channels)) for frame in clip)
    return [frame.round().clip(0, 255).astype(np.uint8) for frame in noisy]


def gravel(step, speed=1):
    """Texture down to the pixels, with a mean of 0 and a deviation of 1."""
    grains = np.random.default_rng(2).normal(0, 1, (2, len(Y), 400)).astype(np.float32)
    ground = cv2.GaussianBlur(grains[0], (0, 0), 1) + 6 * cv2.GaussianBlur(grains[1], (0, 0), 8)
    return (ground / ground.std())[:, speed * step :][:, : X.shape[1], None]


def thick_snow(step):
    random = np.random.default_rng(step)
    flakes = cv2.GaussianBlur(600.0 * (random.random(X.shape) < 0.004), (0, 0), 1.5)
    return (flakes + cv2.GaussianBlur(random.normal(4, 14, X.shape), (0, 0), 1).clip(0))[..., None]


# The last four are faint enough that noise, if it passed for flakes, would let the past fill their gaps.
@pytest.mark.parametrize("seed", [*range(30), 111, 343, 357, 369])
def test_what_stands_out_of_the_noise_stays_and_what_is_missing_stays_missing(restorer, seed):
    scene = draw(seed)
    for frames, desnow in ((scene.frames, 0), (scene.frames, 1), (scene.frames[-1:], 1)):
        kept, invented = kept_and_invented(scene, play(restorer, frames, desnow)[-1])
        assert kept >= 0.7 or (desnow and scene.like_flakes), scene.about
        assert invented <= 0.25, scene.about


@pytest.mark.parametrize("habit", ["trusts the past", "blurs"])
def test_the_bounds_hold_for_a_network_that_always_lies(monkeypatch, habit):
    head = np.zeros_like(cleaner_file.load_cleaner("cpu").head)
    head[:, -1] = [6, 0, 0, 0, -9, 0, 0, *[-1.6] * 24] if habit == "trusts the past" else [-6, *[0] * 30]
    liar = dataclasses.replace(cleaner_file.load_cleaner("cpu"), head=head)
    monkeypatch.setattr(cleaner_file, "load_cleaner", lambda name: liar)
    restorer = Restorer("open", "onnxruntime", denoise=1)
    for scene in map(draw, range(12)):
        kept, invented = kept_and_invented(scene, play(restorer, scene.frames)[-1])
        assert kept >= 0.7 and invented <= 0.25, scene.about


@pytest.mark.parametrize("desnow", [0, 1])
@pytest.mark.parametrize(("pitch", "speed", "contrast", "noise"), [(8, 8, 12, 5), (12, 11.6, -18, 4), (9, 18, 14, 5)])
def test_a_net_that_passes_at_whole_meshes_a_frame_stays_torn(restorer, desnow, pitch, speed, contrast, noise):
    def net(step, whole=False):
        return contrast * unseen_scenes.net(None, pitch, 0.7)(X - 128 + speed * step, Y - 80, whole)

    frames = with_noise([WATER + net(step)[..., None] for step in range(-11, 1)], noise)
    scene = Scene("net", frames, net(0), net(0, whole=True) - net(0), False)
    kept, invented = kept_and_invented(scene, play(restorer, frames, desnow)[-1])
    assert kept >= 0.7 and invented <= 0.25


@pytest.mark.parametrize(("exposure", "dtype"), [(1, np.uint8), (1 / 8, np.uint8), (1 / 32, np.uint16)])
def test_clean_footage_keeps_its_fine_detail_at_any_exposure(restorer, exposure, dtype):
    def detail(grey):
        return grey - cv2.GaussianBlur(grey, (0, 0), 2)

    level = exposure * np.iinfo(dtype).max / 255
    frames = [((WATER + 30 + 8 * gravel(step)) * level).round().astype(dtype) for step in range(6)]
    raw, shown = detail(frames[-1].mean(2)), detail(play(restorer, frames)[-1])
    assert (raw * shown).sum() / (raw * raw).sum() > 0.85


@pytest.mark.parametrize("slope", [0.2, 0.63, 1.7])
def test_a_line_that_sways_in_thick_snow_stays_while_the_snow_goes(restorer, slope):
    across = [(X - 128 - slope * (Y - 80) - 25 * np.sin(0.3 * step)) / np.hypot(1, slope) for step in range(12)]
    lines = [25 * np.exp(-(each**2) / (2 * 0.8**2)) for each in across]
    snowy = [WATER + thick_snow(step) for step in range(12)]
    without = play(restorer, with_noise(snowy, 1), desnow=1)
    shown = play(restorer, with_noise([each + line[..., None] for each, line in zip(snowy, lines, strict=True)], 1), 1)
    kept = [((a - b) * line).sum() / (line * line).sum() for a, b, line in zip(shown, without, lines, strict=True)]
    assert min(kept) > 0.7
    assert without[-1].std() < 0.5 * snowy[-1].mean(2).std()


@pytest.mark.parametrize("lit", [1, np.exp(-((X - 128) ** 2 + (Y - 80) ** 2) / 5000)], ids=["exposure", "lamp"])
def test_rising_light_is_not_taken_for_snow(restorer, lit):
    gains = [1 + (1.04 ** max(step - 3, 0) - 1) * lit * np.ones_like(X) for step in range(14)]
    frames = with_noise([(WATER + 40 + 14 * gravel(step)) * gain[..., None] for step, gain in enumerate(gains)], 1)
    changes = [shown - frame.mean(2) for shown, frame in zip(play(restorer, frames, desnow=1), frames, strict=True)]
    assert max(-cv2.blur(change, (31, 31)).min() for change in changes) < 6


@pytest.mark.parametrize(("deviation", "channels"), [(8, 1), (12, 3)])
def test_noise_goes_and_the_brightness_stays(restorer, deviation, channels):
    water = WATER + 35 + X[..., None] / 64
    frames = with_noise([water] * 12, deviation, channels)
    shown = np.array(play(restorer, frames)[6:])
    assert abs(shown.mean() - np.mean(frames[6:])) < 0.15
    assert (shown - water.mean(2)).std() < 0.2 * deviation


def noise_found(frames):
    stream = CleaningStream(CpuCleaners().start("cpu", *frames[0].shape[1::-1]))
    return [stream(frame, True, 0).noise[0] for frame in frames][-1]


@pytest.mark.parametrize("bars", [0, 24])
def test_noise_is_measured_apart_from_texture_bars_and_a_repeated_frame(bars):
    random, meter = np.random.default_rng(0), NoiseMeter()
    past = random.normal(100, 12, (48, 48, 32)).astype(np.float32)
    now = past + random.normal(0, 4, past.shape).astype(np.float32)
    now[:bars] = past[:bars] = 0
    for tiles in ([now, past], [now, 0.75 * past + 0.25 * now]):  # The past has taken in some of the frame.
        assert meter(np.array(tiles), np.full((1, 1), 100), has_past=True)[0, 0, 0] == pytest.approx(4, rel=0.1)


def test_noise_that_grows_with_the_light_is_measured_in_each_part():
    random, light = np.random.default_rng(0), cv2.resize(np.float32([[25, 25, 200, 200]]), (384, 256))[..., None]
    frames = [(light + random.normal(0, 0.3 * light**0.5) + WATER / 10).astype(np.uint8) for _ in range(6)]
    found = noise_found(frames)
    assert found[:, 0].mean() == pytest.approx(1.5, rel=0.2) and found[:, -1].mean() > 2.5


def test_a_running_stream_goes_on_uncleaned_until_its_cleaner_is_ready(monkeypatch):
    ready, frames = [], with_noise([WATER + 0 * X[..., None]] * 3, 5)
    monkeypatch.setattr(CpuBackend, "cleaner_is_ready", lambda self, name: bool(ready))
    restorer = Restorer("open", "onnxruntime", strength=0)
    running, new = restorer.stream(), restorer.stream()
    running(frames[0])
    running.denoise = new.denoise = 1
    assert np.array_equal(running(frames[1]), frames[1]) and running.loading
    assert not np.array_equal(new(frames[1]), frames[1]) and not new.loading
    ready.append(True)
    assert not np.array_equal(running(frames[2]), frames[2]) and not running.loading


def test_stills_load_their_cleaner_once(monkeypatch):
    loads, load = [], cleaner_file.load_cleaner
    monkeypatch.setattr(cleaner_file, "load_cleaner", lambda name: loads.append(name) or load(name))
    restorer = Restorer("open", "onnxruntime", denoise=1)
    for frame in draw(0).frames[:3]:
        restorer(frame)
    assert loads == ["cpu"]
