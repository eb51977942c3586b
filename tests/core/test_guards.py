"""Open water, unlit frames and overlays, and what counts as a change of scene."""

import functools

import av
import cv2
import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.frames import shrink
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.cells import to_cells
from uw_restore_core.picture.continuity import Continuity

SHAPE = (180, 320, 3)
FALL_OFF = np.linspace(1.25, 0.65, 180)[:, None, None]
NOISE = np.random.default_rng(0).normal(0, 1, (7, *SHAPE)).astype(np.float32)
SMALL_MODELS = [model for model in SHIPPED_MODELS if "aimnet" not in model]


@functools.cache
def restorer(model):
    return Restorer(model, "onnxruntime")


def shot(picture, noise=1.0, index=0):
    return (picture + noise * NOISE[index % len(NOISE)]).clip(0, 255).round().astype(np.uint8)


def water(colour, index=0):
    return shot(FALL_OFF * colour, 1, index)


def fish(frame, index):
    return cv2.ellipse(frame, (9 * index - 40, 60), (17, 6), 0, 0, 360, (frame[60, 0] * 0.55).tolist(), -1)


def flakes(frame, index):
    random = np.random.default_rng(index)
    for x, y, radius in random.integers((0, 0, 1), (320, 110, 5), (random.poisson(2), 3)).tolist():
        cv2.circle(frame, (x, y), radius, (frame[y, x] * 1.5 + 20).tolist(), -1)
    return frame


def text(frame, colour=(255, 255, 255), scale=0.35):
    return cv2.putText(frame, "12:03:44  23.5m", (5, 14), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)


def display(frame):
    for row in (14, 28, 172):
        cv2.putText(frame, "DEPTH 1284.6 m  HDG 213  ALT 1.8", (5, row), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3)
    return cv2.drawMarker(frame, (160, 70), (255, 255, 255), markerSize=30, thickness=2)


OVERLAYS = {
    "text": text,
    "small grey text": lambda frame: text(frame, (150, 150, 150), 0.25),
    "green text": lambda frame: text(frame, (0, 255, 0)),
    "boxed text": lambda frame: text(cv2.rectangle(frame, (2, 3), (110, 18), (0, 0, 0), -1)),
    "a display": display,
    "a status lamp": lambda frame: cv2.circle(frame, (290, 20), 6, (255, 0, 0), -1),
    "a logo": lambda frame: cv2.rectangle(frame, (240, 10), (310, 60), (240, 200, 40), -1),
}


@pytest.mark.parametrize("model", SMALL_MODELS)
@pytest.mark.parametrize("draw", [fish, flakes])
@pytest.mark.parametrize("colour", [(40, 130, 80), (5, 90, 160), (6, 18, 16)], ids=["green", "blue", "dim"])
def test_open_water_stays_steady_while_things_drift_through(model, draw, colour):
    stream = restorer(model).stream()
    means = [cv2.mean(stream(draw(water(colour, index), index))[125:]) for index in range(50)]
    assert np.abs(np.diff(means, axis=0)).max() < 6


@pytest.mark.parametrize(("uniform", "most"), [(False, 12), (True, 15)], ids=["maps", "one matrix for the animal too"])
def test_a_pale_animal_does_not_switch_dim_water_to_black_and_back(uniform, most):
    stream, means = restorer("retinex").stream(), []
    stream.uniform = uniform
    for index in range(40):
        frame = shot(render_scene(320, 180) / 10, 1, index)
        cv2.ellipse(frame, (16 * index - 120, 55), (70, 30), 0, 0, 360, (170, 190, 180), -1)
        means.append(cv2.mean(stream(frame)[125:]))
    assert np.abs(np.diff(means, axis=0)).max() < most


def test_lit_snow_neither_shakes_a_dim_scene_nor_makes_it_drift():
    stream, means, random = restorer("retinex").stream(), [], np.random.default_rng(0)
    for index in range(40):
        frame = shot(render_scene(320, 180) / 8, 1, index)
        for x, y in random.integers(0, (320, 110), (8 * bool(index), 2)).tolist():
            cv2.circle(frame, (x, y), 2, (200, 220, 210), -1)
        means.append(cv2.mean(stream(frame)[125:]))
    assert np.ptp(means, axis=0).max() < 10


def test_a_scene_that_emerges_from_open_water_is_restored_within_seconds():
    stream, scene = restorer("retinex").stream(), render_scene(320, 180)
    for index, share in enumerate(np.minimum(np.arange(40) / 20, 1)):
        restored = stream(shot(scene.mean((0, 1)) * (1 - share) + scene * share), 1 + index / 10)
    assert np.abs(restored.astype(int) - restorer("retinex")(shot(scene))).mean() < 1


@pytest.mark.parametrize("black", [0, 16])
def test_a_fade_ends_in_black_at_once(black):
    stream, scene = restorer("retinex").stream(), render_scene(320, 180)
    for index, share in enumerate(np.maximum(1 - np.arange(46) / 30, 0)):
        restored = stream(shot(black + (scene - np.float32(black)) * share, 1, index))
    assert restored.mean() < black + 8


@pytest.mark.parametrize("model", SHIPPED_MODELS)
@pytest.mark.parametrize("overlay", OVERLAYS)
@pytest.mark.parametrize(("black", "noise"), [((0, 0, 0), 1), ((6, 8, 12), 1), ((16, 16, 16), 1), ((20, 22, 24), 3)])
def test_an_unlit_frame_stays_black_under_an_overlay(model, overlay, black, noise):
    restored = restorer(model)(OVERLAYS[overlay](shot(np.full(SHAPE, black), noise)))
    assert max(cv2.mean(restored[100:150])) < max(black) + 5


def through_jpeg(frame):
    return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], cv2.IMREAD_COLOR)


def through_h264(frame):
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width, encoder.pix_fmt, encoder.options = *frame.shape[:2], "yuv420p", {"qp": "26"}
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(frame, "rgb24")) + encoder.encode(None)
    return (decoder.decode(packet) + decoder.decode(None))[0].to_ndarray(format="rgb24")


def through_a_demosaic(frame):
    return cv2.cvtColor(np.ascontiguousarray(frame[..., 0]), cv2.COLOR_BayerBG2RGB)


@pytest.mark.parametrize("clotted", [through_jpeg, through_h264])
@pytest.mark.parametrize("overlay", [np.asarray, text], ids=["plain", "under text"])
@pytest.mark.parametrize(("black", "noise"), [(4, 2), (6, 4), (10, 3), (16, 6)])
def test_an_unlit_frame_stays_black_when_a_codec_has_clotted_its_noise(clotted, overlay, black, noise):
    for sensor in np.random.default_rng(0).normal(black, noise, (7, 360, 640, 1)):
        frame = clotted(overlay(through_a_demosaic(sensor.clip(0).round().astype(np.uint8))))
        assert max(cv2.mean(restorer("open")(frame)[100:150])) < black + 5


@pytest.mark.parametrize("clotted", [through_jpeg, through_h264])
def test_a_scene_as_dark_as_that_is_still_lifted(clotted):
    frame = clotted(through_a_demosaic(shot(render_scene(320, 180)[..., [1, 1, 1]] / 12, 2)))
    assert frame.mean() < 16 and restorer("open")(frame).mean() > 3 * frame.mean()


@pytest.mark.parametrize("overlay", [text, display])
def test_text_is_no_reason_to_restore_open_water_or_to_lock(overlay):
    stream, frame = restorer("retinex").stream(), overlay(water((40, 130, 80)))
    stream.locked = True
    assert np.array_equal(stream(frame), frame) and stream.untouched and stream.lock is None


def test_coloured_text_does_not_tint_a_grey_camera():
    frame = text(render_scene(320, 180)[..., [1, 1, 1]].copy(), (255, 40, 0), 0.6)
    assert np.ptp(restorer("retinex")(frame)[40:], axis=2).max() == 0


def cuts(frames):
    continuity = Continuity()
    return [index for index, frame in enumerate(frames) if continuity(to_cells(shrink(frame, 64)), None).cut]


@pytest.mark.parametrize("exposure", [1, 1 / 4, 1 / 12])
@pytest.mark.parametrize("overlay", [np.asarray, display], ids=["plain", "under text"])
def test_the_same_changes_are_cuts_at_any_exposure(exposure, overlay):
    scene = render_scene(320, 180)
    other = scene[::-1] * np.linspace(0.3, 1.7, 320)[:, None]
    shots = [scene, scene * 1.04, np.roll(scene, 4, 1), other, other, other * 0.7, other * (0.7, 0.45, 0.7)]
    assert cuts(overlay(shot(each * exposure, 1, index)) for index, each in enumerate(shots)) == [0, 3, 5, 6]


@pytest.mark.parametrize("noise", [0.5, 3, 15])
def test_neither_noise_nor_a_blinking_lamp_is_a_cut_in_the_dark(noise):
    frames = [shot(np.full(SHAPE, 2), noise, index) for index in range(7)]
    assert cuts(OVERLAYS["a logo"](frame) if index % 2 else frame for index, frame in enumerate(frames)) == [0]


def test_after_a_cut_in_dim_footage_nothing_of_the_last_scene_lingers():
    stream, before = restorer("retinex").stream(), shot(render_scene(320, 180) / 8)
    after = shot(render_scene(320, 180, 1)[::-1] * (0.2, 0.1, 0.07))
    stream(before)
    assert np.array_equal(stream(after), restorer("retinex")(after))
