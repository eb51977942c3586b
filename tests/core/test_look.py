import math

import numpy as np
import pytest

from uw_restore_core import Lock, Look, RestoreError, Restorer
from uw_restore_core.look import SETTINGS

NUMBERS = [name for name, setting in SETTINGS.items() if isinstance(setting.default, float)]


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime", smoothing=3)


@pytest.mark.parametrize("name", NUMBERS)
@pytest.mark.parametrize("value", [-0.1, math.nan, math.inf, "0.5", None, [1]])
def test_a_wrong_number_is_refused_by_name_and_changes_nothing(restorer, name, value):
    stream = restorer.stream()
    with pytest.raises(RestoreError, match=f"^{name} is"):
        setattr(stream, name, value)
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
