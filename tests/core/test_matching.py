import numpy as np
import pytest

from uw_restore_core.matching import Matcher

MS = 10**6


def matched(stamps, delays=None, matcher=None):
    """Instants of stamps in milliseconds, and the longest that a frame waited, in arrival order."""
    matcher, instants, waits = matcher or Matcher(len(stamps)), [], []
    delays = delays or [0] * len(stamps)
    for now, camera, stamp in sorted((t + delays[c], c, t) for c, own in enumerate(stamps) for t in own):
        for instant in matcher.add(camera, int(stamp * MS), stamp, now / 1000):
            instants.append(instant)
            waits.append(now - min(t + delays[c] for c, t in enumerate(instant) if t is not None))
    return instants + matcher.flush(), waits


TICKS = list(range(0, 3000, 33))


@pytest.mark.parametrize("delays", [(0, 0), (0, 100), (70, 0)])
def test_equal_stamps_go_together_however_they_arrive(delays):
    assert matched([TICKS, TICKS], delays)[0] == [[tick, tick] for tick in TICKS]


def test_a_lost_frame_leaves_its_partner_alone_and_no_other():
    instants, _ = matched([TICKS, TICKS[1:9] + TICKS[10:]])
    assert instants == [[tick, None if index in (0, 9) else tick] for index, tick in enumerate(TICKS)]


@pytest.mark.parametrize(("offset", "nearest"), [(5, 5), (14, 14), (25, -8)])
def test_free_running_cameras_are_matched_to_the_nearest_frame(offset, nearest):
    instants, _ = matched([TICKS, [tick + offset for tick in TICKS]])
    pairs = [right - left for left, right in instants if None not in (left, right)]
    assert set(pairs) == {nearest} and len(pairs) >= len(TICKS) - 1


def test_a_slower_camera_is_not_waited_for_between_its_frames():
    instants, waits = matched([TICKS, TICKS[::6]], (0, 3))
    assert [right for left, right in instants if left == right] == TICKS[::6]
    assert max(waits[13:]) <= 3  # It takes two gaps to tell.


def test_a_silent_camera_holds_up_the_others_once_and_rejoins():
    matcher = Matcher(2)
    _, waits = matched([TICKS[:40], TICKS[:10]], (0, 5), matcher)
    assert matcher.silent == [1] and max(waits) < 300 and max(waits[20:]) == 0
    instants, _ = matched([TICKS[40:], TICKS[40:]], (0, 5), matcher)
    assert matcher.silent == [] and instants[2:] == [[tick, tick] for tick in TICKS[41:]]


def test_the_last_frame_leaves_when_it_is_due():
    matcher = Matcher(2)
    assert matcher.add(0, 5, "a", 0.0) == matcher.due(0.2) == [] and matcher.due(0.3) == [["a", None]]


def test_a_camera_that_lags_far_behind_is_not_waited_for():
    _, waits = matched([TICKS, TICKS], (0, 600))
    assert max(waits[30:]) == 0


def test_stamps_that_stand_still_or_jump_back_still_pair():
    matcher = Matcher(2)
    for stamp in [0, 0, 0, 500, 533, 566, 0, 33, 33, 66]:
        assert matcher.add(0, stamp * MS, "l", 0) + matcher.add(1, stamp * MS, "r", 0) == [["l", "r"]]


@pytest.mark.parametrize("seed", range(20))
def test_every_frame_comes_out_once_and_in_order(seed):
    random = np.random.default_rng(seed)
    stamps = [np.cumsum(random.exponential(random.uniform(10, 200), 60)).tolist() for _ in range(3)]
    instants, _ = matched(stamps, random.uniform(0, 400, 3).tolist())
    assert [[stamp for stamp in own if stamp is not None] for own in zip(*instants, strict=True)] == stamps
