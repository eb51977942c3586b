import json

import cv2
import numpy as np
import pytest

from uw_restore_core import Lock, RestoreError, Restorer
from uw_restore_core.media.reef import render_scene

LAMP = 0.3 + 0.8 * np.exp(-((np.hypot(np.arange(240) - 130, np.arange(180)[:, None] - 90) / 90) ** 2))[..., None]
FLOOR = np.hstack([np.roll(render_scene(480, 180, index % 2), 45 * index, axis=0) for index in range(4)])
FLOOR_AHEAD = np.hstack([render_scene(300, 180, seed) for seed in range(4)])
SURVEY = [(FLOOR[:, left : left + 240] * LAMP).astype(np.uint8) for left in range(0, 1680, 100)]


@pytest.fixture(scope="module")
def restorer():
    return Restorer("retinex", "onnxruntime")


def seam(photos):
    return np.abs(photos[4][:, 100:].astype(float) - photos[5][:, :-100]).mean() / photos[4].std((0, 1)).mean()


def test_with_clarity_a_lock_holds_a_flat_field_that_closes_the_seams(restorer, tmp_path):
    Restorer("retinex", "onnxruntime", clarity=1).fit_lock(iter(SURVEY)).write(tmp_path / "lock.json")
    lock = Lock.read(tmp_path / "lock.json")
    assert seam([restorer.apply_lock(photo, lock) for photo in SURVEY]) < 0.4 * seam(SURVEY)

    stream = restorer.stream()
    stream.lock = lock
    assert stream.locked and np.array_equal(stream(SURVEY[0]), restorer.apply_lock(SURVEY[0], lock))


def test_without_clarity_it_is_a_matrix_and_its_model(restorer, tmp_path):
    restorer.fit_lock(SURVEY).write(tmp_path / "lock.json")
    stored = json.loads((tmp_path / "lock.json").read_text())
    source = {"model": "retinex", "terms": "non-commercial"}
    assert stored == {"format_version": 3, "matrix": restorer.fit_matrix(SURVEY).tolist(), **source}
    lock, stream = Lock.read(tmp_path / "lock.json"), restorer.stream()
    stream.locked = True
    stream(SURVEY[0])
    assert (lock.model, lock.terms) == (stream.lock.model, stream.lock.terms) == tuple(source.values())


@pytest.mark.parametrize("field", [None, {"gain": [[[2, 2, 2]]], "offset": [[[0, 0, 0]]]}])
def test_an_older_lock_applies_with_unknown_terms(restorer, tmp_path, field):
    stored = {"format_version": 2, "flat_field": field} if field else {"format_version": 1}
    (tmp_path / "lock.json").write_text(json.dumps(stored | {"matrix": (np.eye(3, 4) / 2).tolist()}))
    lock = Lock.read(tmp_path / "lock.json")
    assert (lock.model, lock.terms) == ("", "unknown")
    assert restorer.apply_lock(np.full((8, 8, 3), 100, np.uint8), lock).mean() == (100 if field else 50)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_that_notepad_saved_still_opens(tmp_path, encoding):
    text = json.dumps({"format_version": 1, "matrix": np.eye(3, 4).tolist()}, indent=1)
    (tmp_path / "lock.json").write_text(text.replace("\n", "\r\n"), encoding)
    assert np.array_equal(Lock.read(tmp_path / "lock.json").matrix, np.eye(3, 4))


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"format_version": 4}, "Upgrade"),
        ({"format_version": 3, "model": "open", "terms": "free"}, "the terms are not"),
        ({"matrix": [[1]]}, "3 rows"),
        ({"format_version": 2}, "flat_field"),
        ({"format_version": 2, "flat_field": {"gain": [[1]], "offset": [[0]]}}, "flat field"),
    ],
)
def test_a_faulty_lock_is_explained(tmp_path, changes, complaint):
    (tmp_path / "lock.json").write_text(json.dumps({"format_version": 1, "matrix": np.eye(3, 4).tolist()} | changes))
    with pytest.raises(RestoreError, match=complaint):
        Lock.read(tmp_path / "lock.json")


def test_a_stream_waits_for_the_lamps_before_it_locks(restorer):
    stream, dark = restorer.stream(), np.random.default_rng(0).integers(0, 3, (180, 240, 3), np.uint8)
    dark[5:12, 10:200:3] = 255
    stream.locked = True
    assert np.array_equal(stream(dark), dark)
    assert stream.untouched and stream.lock is None
    stream(SURVEY[0])
    assert not stream.untouched and np.allclose(stream.lock.matrix, restorer.fit_matrix(SURVEY[:1]))


def test_unlocking_and_locking_between_two_frames_locks_anew(restorer):
    stream = restorer.stream()
    stream.locked = True
    stream(SURVEY[0])
    stream.locked = False
    stream.locked = True
    stream(SURVEY[8] // 2)
    assert np.allclose(stream.matrix, restorer.fit_matrix([SURVEY[8] // 2]))


def hues(pictures):
    small = [cv2.resize(picture, (16, 9), interpolation=cv2.INTER_AREA) / np.float32(255) for picture in pictures]
    return np.array([cv2.cvtColor(each, cv2.COLOR_RGB2Lab)[..., 1:] for each in small])


@pytest.mark.parametrize("turns", [0, 1, 2])
@pytest.mark.parametrize("water", [0.6, 1.4], ids=["dark water", "bright water"])
def test_water_above_a_reef_is_not_taken_for_the_lamps(restorer, caplog, turns, water):
    light = np.linspace(water, 1, 180)[:, None, None]
    photos = [
        np.rot90((FLOOR_AHEAD[:, left : left + 240] * light).astype(np.uint8), turns) for left in range(0, 960, 80)
    ]
    locks = restorer.fit_lock(photos), Restorer("retinex", "onnxruntime", clarity=1).fit_lock(photos)
    plain, evened = (hues(restorer.apply_lock(photo, lock) for photo in photos[::4]) for lock in locks)
    assert np.linalg.norm(plain - evened, axis=-1).mean() < 3 and "share scenery" in caplog.text


def test_a_lamp_is_still_evened_out_where_the_camera_looks_ahead():
    photos = [(FLOOR_AHEAD[:, left : left + 240] * LAMP).astype(np.uint8) for left in range(0, 960, 80)]
    gain = Restorer("retinex", "onnxruntime", clarity=1).fit_lock(photos).flat_field[0]
    assert gain[16, 0, 0] > 1.3 * gain[16, 16, 0]


def test_red_that_fades_with_an_off_centre_lamp_is_evened_out(restorer, caplog):
    lamp = np.roll(LAMP, 30, axis=1)[:, 30:] ** (1.8, 1, 0.9)
    photos = [(FLOOR[:, left : left + 210] * lamp).clip(0, 255).astype(np.uint8) for left in range(0, 1680, 100)]
    lock = Restorer("retinex", "onnxruntime", clarity=1).fit_lock(photos)
    assert "share scenery" not in caplog.text and np.abs(lock.flat_field[1]).max() > 0.02
