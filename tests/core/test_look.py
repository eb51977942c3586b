import math

import numpy as np
import pytest

from uw_restore_core import Lock, Look, RestoreError, Restorer
from uw_restore_core.look import SETTINGS
from uw_restore_core.media.reef import render_scene

NUMBERS = [name for name, setting in SETTINGS.items() if isinstance(setting.default, float)]


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime", smoothing=3)


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("value", [None, math.nan, math.inf, "0.5", [1], "below"])
def test_a_wrong_number_is_refused_by_name_and_changes_nothing(restorer, name, value):
    stream = restorer.stream()
    with pytest.raises(RestoreError, match=f"^{name} is"):
        setattr(stream, name, SETTINGS[name].limits[0] - 0.1 if value == "below" else value)
    assert stream.look == restorer.look


@pytest.mark.parametrize("name", NUMBERS)
def test_a_live_setting_belongs_to_its_stream(restorer, name):
    stream = restorer.stream()
    setattr(stream, name, np.float32(0.25))
    assert getattr(stream, name) == getattr(stream.look, name) == 0.25 and name in dir(stream)
    assert restorer.stream().look == Look(smoothing=3)


@pytest.mark.parametrize("change", [{"borders": False}, {"cleaner": "gpu"}])
def test_the_others_are_fixed_for_a_stream(restorer, change):
    stream = restorer.stream()
    with pytest.raises(RestoreError, match="cannot change while a stream runs"):
        stream.look = stream.look.changed(**change)


def test_a_misspelt_setting_lists_the_real_ones():
    with pytest.raises(RestoreError, match=r"no setting 'denoize'.*denoise"):
        Restorer(denoize=1)


@pytest.mark.parametrize(
    ("matrix", "field"),
    [
        (np.eye(3), None),
        (np.full((3, 4), 1e60), None),
        ("text", None),
        (np.eye(3, 4), np.ones((2, 9, 9))),
        (np.eye(3, 4), np.ones((1, 9, 9, 3))),
        (np.eye(3, 4), np.ones((2, 0, 9, 3))),
        (np.eye(3, 4), np.full((2, 9, 9, 3), np.nan)),
    ],
)
def test_a_malformed_lock_cannot_be_made(matrix, field):
    with pytest.raises(RestoreError, match="lock cannot be made"):
        Lock(matrix, field)


SCENE = render_scene(160, 120, 0)
LUMA = np.array([0.299, 0.587, 0.114])


def pictures(restorer, mode, **last_word):
    streams = restorer.stream(), restorer.stream()
    streams[1].look = streams[1].look.changed(**last_word)
    for stream in streams:
        stream.uniform, stream.locked = mode == "uniform", mode == "locked"
        if mode == "flat field":
            gain = np.linspace(0.8, 1.2, 12).reshape(2, 2, 3)
            stream.lock = Lock(np.eye(3, 4), np.stack([gain, 0 * gain]))
    plain, adjusted = (stream(SCENE).astype(float) for stream in streams)
    assert mode == "live" or np.array_equal(streams[0].matrix, streams[1].matrix)
    return plain, adjusted


@pytest.mark.parametrize("mode", ["live", "uniform", "locked", "flat field"])
def test_the_last_word_shapes_the_picture_but_never_the_matrix(restorer, mode):
    plain, darker = pictures(restorer, mode, exposure=-1)
    assert np.median(np.abs(darker - plain * 0.5 ** (1 / 2.2))) < 0.6

    plain, warmer = pictures(restorer, mode, warmth=0.5)
    red, _, blue = warmer.mean((0, 1)) / plain.mean((0, 1))
    assert red > 1.05 and blue < 0.95

    for saturation in (0, 0.5, 1.5):
        plain, result = pictures(restorer, mode, saturation=saturation)
        grey = (plain @ LUMA)[..., None]
        error = np.abs(result - np.clip(grey + saturation * (plain - grey), 0, 255))
        assert np.median(error) < 1 and (saturation or np.ptp(result, axis=2).max() <= 1)
