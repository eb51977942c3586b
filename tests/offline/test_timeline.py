from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uw_restore_tools.files.timeline import SoundTimeline, Timeline


def mend(times, timeline=None):
    timeline = timeline or Timeline(1.0)
    placed = [each for index, time in enumerate(times) for each in timeline.add(time, index)] + list(timeline.flush())
    assert [index for _, index in placed] == list(range(len(times)))
    return [time for time, _ in placed]


@pytest.mark.parametrize(
    ("recorded", "mended"),
    [
        ([5, 5.1, 5.15, 5.6, 35.6, 35.7], [0, 0.1, 0.15, 0.6, 30.6, 30.7]),
        ([0, 120, 240, 360], [0, 120, 240, 360]),
        ([0, 0.1, 0.2, 1.7e9, 1.7e9 + 0.1], [0, 0.1, 0.2, 0.3, 0.4]),
        ([3, 1.7e9, 1.7e9 + 0.1, 1.7e9 + 0.2], [0, 0.1, 0.2, 0.3]),
        ([0, 0.1, 0.2, 1.7e9], [0, 0.1, 0.2, 0.3]),
        ([0, 0.1, 0.2, 0, 0.1, 0.2], [0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        ([9, 9.1, 9.2, 0, 0.1, 0.2, 500, 500.1], [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]),
        ([0, 0.1, 9999, 0.3, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([7, 7.1, 0, 7.3, 7.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([0, 0.1, 0.1, 0.3, 0.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([4, 4, 4, 4], [0, 1, 2, 3]),
        ([None, None, None], [0, 1, 2]),
    ],
    ids=[
        "uneven",
        "time-lapse",
        "1970",
        "after-one",
        "at-the-end",
        "short-clips",
        "both-ways",
        "stray",
        "zero",
        "repeated",
        "stuck",
        "none",
    ],
)
def test_real_spacing_is_kept_and_the_clocks_faults_are_not(recorded, mended):
    assert mend(recorded) == pytest.approx(mended, abs=1e-5)


@pytest.mark.parametrize(("pause", "kept"), [(3000, 3000), (4000, 0.1)])
def test_a_pause_with_other_messages_in_it_is_kept_up_to_an_hour(pause, kept):
    timeline = Timeline(0.1)
    for second in range(pause):
        timeline.witness(second)
    assert mend([0, 0.1, 0.1 + pause, 0.2 + pause], timeline) == pytest.approx([0, 0.1, 0.1 + kept, 0.2 + kept])


def test_times_in_decoding_order_do_not_stretch_the_video():
    times = [0] + [(3 * group + each) / 25 for group in range(50) for each in (3, 1, 2)]
    assert mend(times, Timeline(1 / 25))[-1] == pytest.approx(6, abs=0.2)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.none() | st.floats(-2e9, 2e9) | st.integers(0, 20).map(lambda tenths: tenths / 10), max_size=30))
def test_any_times_come_out_rising_and_with_no_gap_that_a_container_refuses(times):
    assert all(0 < after - before <= 3601 for before, after in pairwise(mend(times)))


def follow(frame_times, sound_times):
    frames = Timeline(0.1, start=0.0)
    mend(frame_times, frames)
    sound = SoundTimeline(frames)
    return [sound.place(time, 0.1) for time in sound_times]


def tenths(count, start=0.0):
    return [start + index / 10 for index in range(count)]


@pytest.mark.parametrize(
    ("frames", "sound", "mended"),
    [
        (tenths(10) * 3, tenths(10) * 3, tenths(30)),
        (tenths(30) * 2, tenths(8) * 2, tenths(8) + tenths(8, 3)),
        (tenths(10) * 2, tenths(13) + tenths(10), [*tenths(13), None, None, 1.3, *tenths(7, 1.4)]),
        (tenths(10) + tenths(10, 900), tenths(10) + tenths(10, 900), tenths(20)),
        (tenths(20), tenths(10) + tenths(10, 5000), tenths(20)),
        (tenths(20), tenths(5) + tenths(5, 1.5), tenths(5) + tenths(5, 1.5)),
        (tenths(20), [0, 0.1, 0.1, 0.3, 777, 0.5, None], tenths(7)),
    ],
    ids=["joined", "short sound", "long sound", "both jump", "sound jumps", "silence", "strays"],
)
def test_sound_stays_in_step(frames, sound, mended):
    assert follow(frames, sound) == pytest.approx(mended)
