import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, RestoreError, Restorer
from uw_restore_core.media.reef import render_scene


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime")


def scene(time=0.0, seed=0, light=1.0):
    return (render_scene(320, 180, seed, time) * np.array(light)).clip(0, 255).round().astype(np.uint8)


def flicker(frames):
    return np.abs(np.diff([frame.mean((0, 1)) for frame in frames], 2, axis=0)).mean()


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


def hunting_exposure():
    random = np.random.default_rng(0)
    return [scene(index / 30, light=1 + random.normal(0, 0.008, 3)) for index in range(45)]


def test_the_output_flickers_less_than_a_hunting_camera(restorer):
    frames, stream = hunting_exposure(), restorer.stream()
    steadied = flicker([stream(frame) for frame in frames])
    assert steadied < flicker(frames)
    assert steadied < flicker([restorer(frame) for frame in frames]) / 3


def test_steadying_hides_how_a_blinking_lamp_moves_the_exposure(restorer):
    frames, stream = [scene() for _ in range(45)], restorer.stream()
    for frame in frames[::2]:
        frame[20:34, 40:54] = 255
    steadied, alone = ([show(frame)[50:] for frame in frames] for show in (stream, restorer))
    assert flicker(steadied) < flicker(alone) / 12


def test_the_first_frame_and_no_smoothing_equal_the_plain_call(restorer):
    frames, stream = hunting_exposure()[:4], restorer.stream(smoothing=0)
    assert np.array_equal(restorer.stream()(frames[0]), restorer(frames[0]))
    assert all(np.array_equal(stream(frame), restorer(frame)) for frame in frames)


@pytest.mark.parametrize("rate", [10, 30, 60])
def test_a_small_change_of_light_settles_in_half_a_second(restorer, rate):
    stream, dimmed = restorer.stream(), scene(light=(1.2, 0.92, 0.97))
    stream(scene(), 100)
    errors = [distance(stream(dimmed, 100 + index / rate), restorer(dimmed)) for index in range(1, rate // 2 + 1)]
    assert errors[0] > 0.5
    assert errors[-1] < errors[0] / 8


@pytest.mark.parametrize(
    ("frame", "timestamp"),
    [
        (scene(light=1.3), 10.03),
        (scene(seed=3)[::-1] // 2 * np.array([2, 2, 1], np.uint8), 10.03),
        (scene(light=0.95), 15.0),
        (scene(light=0.95), 3.0),
    ],
    ids=["lamp switched on", "cut", "gap in time", "time runs backwards"],
)
def test_a_new_scene_starts_afresh(restorer, frame, timestamp):
    stream = restorer.stream()
    stream(scene(), 10.0)
    assert np.array_equal(stream(frame, timestamp), restorer(frame))


@pytest.mark.parametrize("timestamp", [0.0, 1234.5, float("nan")])
def test_useless_stamps_count_as_thirty_a_second(restorer, timestamp):
    stamped, unstamped = restorer.stream(), restorer.stream()
    assert all(np.array_equal(stamped(frame, timestamp), unstamped(frame)) for frame in hunting_exposure()[:6])


def test_a_moving_object_leaves_no_ghost(restorer):
    stream, before, after = restorer.stream(), scene(), scene()
    before[60:90, 100:130] = after[60:90, 200:230] = (90, 200, 200)
    for _ in range(5):
        stream(before)
    residue = stream(after).astype(float) - restorer(after)
    assert np.abs(residue[60:90, 100:130].mean((0, 1)) - residue.mean((0, 1))).max() < 1.5


def test_streams_keep_their_own_state_and_take_a_change_of_size(restorer):
    ours, alone, other = restorer.stream(), restorer.stream(), restorer.stream()
    for index, frame in enumerate(hunting_exposure()[:4]):
        frame = cv2.resize(frame, (300 + index, 171))
        other(scene(seed=2))
        assert np.array_equal(ours(frame), alone(frame))


def test_a_locked_stream_gives_each_colour_one_result_until_unlocked(restorer):
    stream, darker = restorer.stream(), scene(2.0, light=0.7)
    stream.locked = True
    stream(scene())
    matrix = stream.matrix
    assert np.array_equal(stream(darker), restorer.apply_lock(darker, Lock(matrix)))
    stream.locked = False
    assert np.array_equal(stream(darker), restorer(darker))
    assert stream.matrix is None


def test_a_uniform_stream_adapts_and_can_be_followed(restorer):
    leader, matrices = restorer.stream(), []
    leader.uniform = True
    for frame in (scene(), scene(light=0.7)):
        assert np.array_equal(leader(frame), restorer.apply_lock(frame, Lock(leader.matrix)))
        matrices.append(leader.matrix)
    assert not np.allclose(*matrices, atol=0.05)


def test_strength_changes_at_once(restorer):
    stream = restorer.stream()
    stream(scene())
    stream.strength = 0
    assert np.array_equal(stream(scene(0.03)), scene(0.03))


@pytest.mark.parametrize(("name", "value"), [("strength", -0.1), ("smoothing", -1), ("smoothing", float("inf"))])
def test_a_wrong_setting_is_refused(restorer, name, value):
    with pytest.raises(RestoreError, match=name):
        setattr(restorer.stream(), name, value)


@pytest.mark.parametrize("model", ["open", "open-aimnet", "retinex"])
@pytest.mark.parametrize("switch", ["locked", "uniform"])
def test_one_matrix_holds_nothing_of_the_clarity_that_it_switches_off(model, switch):
    matrices = []
    for clarity in (0, 1):
        stream = Restorer(model, "onnxruntime", clarity=clarity).stream()
        for _ in range(5):
            stream(scene())
        setattr(stream, switch, True)
        stream(scene())
        matrices.append(stream.matrix)
    np.testing.assert_allclose(*matrices, atol=1e-3)


def crossed(background, colour, places):
    return [cv2.ellipse(background.copy(), (int(x), 55), (110, 48), 0, 0, 360, colour, -1) for x in places]


@pytest.mark.parametrize("colour", [(150, 140, 135), (35, 30, 30)], ids=["pale", "dark"])
@pytest.mark.parametrize("background", [scene(), np.full((180, 320, 3), (20, 90, 110), np.uint8)], ids=["reef", "open"])
def test_a_large_animal_crossing_leaves_the_rest_alone(restorer, background, colour):
    stream, frames = restorer.stream(), crossed(background, colour, np.linspace(-120, 440, 60))
    settled = stream(background)[135:]
    moved = max(distance(stream(frame)[135:], settled) for frame in frames)
    assert moved < 9 and moved < 0.6 * distance(restorer(frames[30])[135:], settled)


def test_what_comes_to_stay_is_accepted_in_the_end(restorer):
    stream, frames = restorer.stream(), crossed(scene(), (35, 30, 30), np.linspace(-120, 160, 30))
    for index, frame in enumerate(frames):
        held = stream(frame, 1 + index / 30)
    late = [stream(frames[-1], 2 + index * 0.9) for index in range(25)][-1]
    assert distance(late, restorer(frames[-1])) < 1 < 5 < distance(held, restorer(frames[-1]))


def test_new_water_is_followed_although_an_animal_is_in_view(restorer):
    stream = restorer.stream()
    for index, share in enumerate(np.clip(np.arange(-20, 30) / 15, 0, 1)):
        water = scene(light=(1, 1 + 0.2 * share, 1 - 0.3 * share))
        (frame,) = crossed(water, (35, 30, 30), [min(10 * index - 120, 60)])
        restored = stream(frame)
    assert distance(restored, restorer(frame)) < 2


def test_a_pan_is_followed(restorer):
    stream, world = restorer.stream(), render_scene(640, 480)
    frames = [world[top : top + 180, top : top + 320] for top in [*range(0, 300, 5), *[300] * 15]]
    assert distance([stream(frame) for frame in frames][-1], restorer(frames[-1])) < 1
