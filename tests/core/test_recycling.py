import numpy as np
import pytest

from uw_restore_core.rendering.recycling import empty_like

FRAME = np.empty((2160, 3840, 3), np.uint8)


def test_a_dropped_result_lends_its_memory_to_the_next():
    first = empty_like(np.empty((4000, 4000, 3), np.uint8))
    first[0, 0] = 1, 2, 3
    del first
    assert empty_like(np.empty((3990, 3990, 3), np.uint8))[0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("keep", [lambda rgb: rgb, lambda rgb: rgb[5:9, ::2].T, memoryview, np.ravel])
def test_memory_that_is_still_in_view_is_never_lent(keep):
    kept = keep(empty_like(FRAME))
    later = [empty_like(FRAME) for _ in range(3)]
    assert not any(np.may_share_memory(np.asarray(kept), each) for each in later)
    assert not np.may_share_memory(*later[:2])


@pytest.mark.parametrize("frame", [FRAME[:2], FRAME, np.empty((1201, 1921, 3), np.uint16)[::-1]])
def test_it_is_a_writable_contiguous_frame_of_the_same_kind(frame):
    result = empty_like(frame)
    assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
    assert result.flags.c_contiguous and result.flags.writeable
