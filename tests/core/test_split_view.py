import numpy as np
import pytest

from uw_restore_core.planes import Planes
from uw_restore_core.split_view import split_view


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("kind", ["rgb", "planes", "mixed"])
def test_the_original_is_on_the_left_as_shown_and_neither_frame_changes(kind, turns):
    random = np.random.default_rng(turns)
    height, width = 4 * random.integers(1, 20, 2)
    sides = [(height, width), *[(height // 2, width // 2)] * 2]
    original, restored = (Planes(*(random.integers(0, 256, each, np.uint8) for each in sides)) for _ in range(2))
    left, right = original[:, :], restored[:, :]
    frames = {"rgb": (left.copy(), right.copy()), "planes": (original, restored), "mixed": (original, right.copy())}
    result = split_view(*frames[kind], turns)
    assert isinstance(result, Planes) == (kind == "planes")
    shown = np.rot90(result[:, :], turns)
    half = shown.shape[1] // 2
    np.testing.assert_array_equal(shown[:, :half], np.rot90(left, turns)[:, :half])
    np.testing.assert_array_equal(shown[:, half:], np.rot90(right, turns)[:, half:])
    np.testing.assert_array_equal([frame[:, :] for frame in frames[kind]], [left, right])
