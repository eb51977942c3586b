import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.border_watch import BorderWatch
from uw_restore_core.picture.borders import find_borders
from uw_restore_core.picture.outline import NO_BORDERS


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime")


def bars(width, height, top=0, bottom=0, left=0, right=0):
    hidden = np.ones((height, width), bool)
    hidden[top : height - bottom, left : width - right] = False
    return hidden


def dome(width, height, radius, x=0.5, y=0.5):
    return np.hypot(np.arange(width) - x * width, np.arange(height)[:, None] - y * height) > radius * width


def blacked(frame, hidden, level=0):
    return np.where(hidden[..., None], np.uint8(level), frame)


def through_jpeg(frame, quality=80):
    return cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def found_in(frame):
    height, width = frame.shape[:2]
    return find_borders(frame).cover(np.arange(width), np.arange(height)[:, None], width, height)


@pytest.mark.parametrize("seed", range(24))
def test_any_bars_are_found_to_the_pixel(seed):
    random = np.random.default_rng(seed)
    width, height = (int(side) for side in random.integers(200, 900, 2))
    depths = (random.integers(3, 60, 4) * (random.permutation(4) < random.integers(1, 5))).tolist()
    frame = render_scene(width, height, seed % 2) // random.choice([1, 1, 6]).astype(np.uint8)
    black = random.choice([0, 16]) if frame.mean() > 50 else 0
    frame = blacked(frame, bars(width, height, *depths), black)
    assert find_borders(through_jpeg(frame) if seed % 3 == 0 and frame.mean() > 50 else frame)[:5] == (*depths, None)


@pytest.mark.parametrize("seed", range(16))
def test_any_dome_is_found_with_or_without_bars_and_blur(seed):
    random = np.random.default_rng(seed)
    hidden = dome(640, 360, random.uniform(0.26, 0.52), *random.uniform(0.48, 0.52, 2))
    if seed % 4 == 0:
        hidden |= bars(640, 360, 20, 20)
    opening = cv2.GaussianBlur(1 - hidden.astype(np.float32), (0, 0), 2 if seed % 4 == 1 else 0.1)
    frame = through_jpeg((render_scene(640, 360, seed % 2) * opening[..., None]).round().astype(np.uint8))
    assert (found_in(frame) != hidden).mean() < 0.015


def test_text_in_a_bar_does_not_hide_it():
    frame = blacked(render_scene(640, 360), bars(640, 360, 40, 40))
    cv2.putText(frame, "DEPTH 1284.6 m  HDG 213", (4, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert find_borders(frame)[:5] == (40, 40, 0, 0, None)


@pytest.mark.parametrize("seed", range(12))
def test_a_lamp_in_black_water_is_no_border(seed):
    random = np.random.default_rng(seed)
    distance = np.hypot(np.arange(640) - random.uniform(280, 360), np.arange(360)[:, None] - random.uniform(150, 300))
    light = np.exp(-((distance / random.uniform(80, 200)) ** 2))[..., None]
    frame = render_scene(640, 360) * light + random.normal(0, seed % 3, (360, 640, 3))
    assert find_borders(frame.clip(0, 255).round().astype(np.uint8)) == NO_BORDERS


@pytest.mark.parametrize("hidden", [bars(640, 360, left=80, right=80), dome(640, 360, 0.45)], ids=["bars", "dome"])
@pytest.mark.parametrize("clarity", [0, 1])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_a_border_stays_black_and_leaves_no_halo(hidden, clarity, scale):
    restorer, frame = Restorer("retinex", "onnxruntime", clarity=clarity), render_scene(640, 360)
    restored = restorer(blacked(frame, hidden).astype(scale.dtype) * scale) / scale
    assert restored[hidden].mean() < 0.2
    moved = restored - restorer(frame)
    beside = cv2.dilate(hidden.astype(np.uint8), np.ones((31, 31))) > cv2.dilate(
        hidden.astype(np.uint8), np.ones((5, 5))
    )
    assert np.abs(moved[~hidden]).mean() < 6
    # Clarity follows the rocks nearby, some of which the border hides. That moves places both ways, and a halo one way.
    assert abs(moved[beside].mean()) < 9 if clarity else np.abs(moved[beside]).mean() < 9


def test_between_bars_a_frame_is_restored_as_it_is_without_them(restorer):
    frame = render_scene(480, 360)
    assert cv2.PSNR(restorer(np.pad(frame, ((0, 0), (80, 80), (0, 0))))[:, 80:-80], restorer(frame)) > 44


def test_a_stream_keeps_its_borders_through_darkness_and_drops_them_with_the_bars():
    watch, hidden, random = BorderWatch(), dome(640, 360, 0.45) | bars(640, 360, 30, 30), np.random.default_rng(0)
    seen = set()
    for index, light in enumerate(np.abs(np.linspace(-1, 1, 61)) ** 2):
        frame = render_scene(640, 360, time=index / 10) * light + random.normal(0, 1, (360, 640, 3))
        seen.add(watch(blacked(frame.clip(0, 255).astype(np.uint8), hidden)))
    assert len(seen) == 1 and NO_BORDERS not in seen
    assert watch(render_scene(640, 360)) == NO_BORDERS


def noisy(picture, deviation, random):
    return (picture + random.normal(0, deviation, picture.shape)).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize(("black", "noise"), [(0, 2), (16, 1), (18, 3), (20, 4), (22, 4), (24, 3)])
def test_noisy_bars_do_not_come_and_go(restorer, black, noise):
    stream, random, hidden = restorer.stream(), np.random.default_rng(black), bars(320, 180, left=40, right=40)
    frames = (noisy(blacked(render_scene(320, 180), hidden, black), noise, random) for _ in range(60))
    passed = [np.array_equal(stream(frame)[hidden], frame[hidden]) for frame in frames]
    assert np.count_nonzero(np.diff(passed)) <= 1 and passed[-1]


@pytest.mark.parametrize("speed", [1, 4, -2])
@pytest.mark.parametrize("light", [1, 6])
def test_the_dark_side_of_a_moving_wall_is_given_up_once_and_no_wall_is_left_raw(speed, light):
    restorer, watch, seen = Restorer("retinex", "onnxruntime"), BorderWatch(), []
    stream = restorer.stream()
    for edge in range(170, 170 - 40 * speed, -speed):
        frame = blacked(render_scene(640, 180) // light, bars(640, 180, left=edge), 2)
        seen.append(watch(frame).left)
        assert not (stream(frame) == frame)[:, edge:].all(axis=(0, 2)).any()
    assert seen == [170] + [0 if speed > 0 else 170] * 39


@pytest.mark.parametrize("dark", [render_scene(640, 360)[..., [1, 1, 1]] // 9, np.full((360, 640, 3), (1, 8, 14))])
def test_a_dark_scene_with_texture_or_colour_is_no_border(dark):
    frame = np.where(bars(640, 360, left=200)[..., None], dark, render_scene(640, 360)).astype(np.uint8)
    assert find_borders(frame) == NO_BORDERS


@pytest.mark.parametrize("hidden", [bars(640, 360, left=200), dome(640, 360, 0.3)], ids=["bar", "dome"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_a_fish_that_swims_into_a_border_is_restored_at_once(restorer, hidden, scale):
    stream, frame = restorer.stream(), blacked(render_scene(640, 360), hidden, 2).astype(scale.dtype) * scale
    stream(frame)
    fish = np.zeros_like(hidden)
    fish[200:206, 50:70] = True
    frame[fish] = np.array([10, 60, 70]) * int(scale)
    unchanged = (stream(frame) == frame).all(axis=2)
    assert not unchanged[fish].any() and unchanged[:, :100][~fish[:, :100]].all()


def test_a_locked_stream_keeps_its_bars_black_when_the_scene_goes_nearly_dark(restorer):
    stream, hidden = restorer.stream(), bars(320, 180, 20, 20)
    stream.lock = Lock(np.c_[np.eye(3), [0.07, 0.04, 0.02]])
    for light in np.linspace(1, 0, 40) ** 3:
        restored = stream(blacked((render_scene(320, 180) * light).astype(np.uint8), hidden))
        assert restored[hidden].max() == 0 and restored[~hidden].min() > 0


def test_the_search_can_be_turned_off():
    frame, lift = blacked(render_scene(320, 180), bars(320, 180, 20, 20)), Lock(np.c_[np.eye(3), [0.1] * 3])
    assert Restorer("retinex", "onnxruntime", borders=False).apply_lock(frame, lift).min() > 20


def test_the_search_reads_only_a_small_part_of_a_frame():
    class Counted:
        def __init__(self, pixels):
            self._pixels, self.shape, self.dtype, self.read = pixels, pixels.shape, pixels.dtype, 0

        def __getitem__(self, index):
            self.read += self._pixels[index].size
            return self._pixels[index]

    pixels = blacked(render_scene(1920, 1080), dome(1920, 1080, 0.45) | bars(1920, 1080, 60, 60))
    frame = Counted(pixels)
    assert BorderWatch()(frame).dome and frame.read < 0.2 * pixels.size
