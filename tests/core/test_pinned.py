"""Each step of the picture, held to a recorded result, so that no change to it goes unnoticed.

After a change that is meant, look at the pictures, and then record again: `python tests/core/test_pinned.py`.
"""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.backends.model import Model
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture import continuity, extremes, fitting, guards, steady

RECORD = Path(__file__).with_name("pinned.json")
WIDTH, HEIGHT = 320, 180
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
# Libraries and processors round differently.
TOLERANCE = 2


@functools.cache
def restorer(model="retinex", **settings):
    return Restorer(model, "onnxruntime", **settings)


def shot(picture, noise=0.0):
    noise = np.random.RandomState(0).normal(0, noise, picture.shape)  # The one generator that NumPy keeps fixed.
    return (picture + noise).clip(0, 255).round().astype(np.uint8)


def scene(light=1.0, time=0.0, seed=0):
    return shot(render_scene(WIDTH, HEIGHT, seed, time) * np.array(light))


def pool(reach):
    return np.exp(-((np.hypot(COLUMNS - 170, ROWS - 110) / reach) ** 2))[..., None]


def lamp_lit(time=0.0):
    return scene(0.25 + 1.1 * pool(100), time)


def faded(contrast):
    return scene() * contrast + (1 - contrast) * np.array([30, 120, 130])


def last(frames, times=None, clarity=0.0, **attributes):
    stream = restorer(clarity=clarity).stream()
    for name, value in attributes.items():
        setattr(stream, name, value)
    return [stream(frame, time) for frame, time in zip(frames, times or [None] * len(frames), strict=True)][-1]


def masked():
    frame, shown = scene(), (ROWS < 110) | (np.abs(COLUMNS - 160) > 60)
    frame[~shown] = (250, 120, 20)
    return Restorer("retinex", "onnxruntime", mask=shown)(frame)


def for_ordinary_light():
    """As the first releases' models, which are shown a dim frame brightened."""
    older = Restorer("retinex", "onnxruntime")
    del older.backend.model.metadata["exposure"]
    return older


def survey_lock(clarity, floor=True):
    fitter = restorer(clarity=clarity)
    photos = [shot(np.roll(scene(), 20 * step * floor, axis=0) * (0.25 + 1.1 * pool(100))) for step in range(9)]
    return fitter.apply_lock(lamp_lit(1.0), fitter.fit_lock(photos))


TINTED = (1.2, 0.92, 1.05)
CASES = {
    "retinex": lambda: restorer()(scene()),
    "aimnet": lambda: restorer("aimnet")(scene()),
    "open": lambda: restorer("open")(scene()),
    "open-aimnet": lambda: restorer("open-aimnet")(scene()),
    "strength": lambda: restorer(strength=0.4)(scene()),
    "bars": lambda: restorer()(scene(((COLUMNS >= 50) & (ROWS < 160))[..., None])),
    "dome": lambda: restorer()(scene((np.hypot(COLUMNS - 160, ROWS - 90) < 140)[..., None])),
    "mask": masked,
    "dim": lambda: restorer()(scene(0.12)),
    "dim, brightened for the model": lambda: for_ordinary_light()(scene(0.12)),
    "guard: nearly unlit": lambda: restorer()(scene(0.028)),
    "guard: dark, with little relief": lambda: restorer()(scene(0.035)),
    "guard: nearly featureless": lambda: restorer()(shot(faded(0.05))),
    "guard: grey": lambda: restorer()(scene()[..., [1, 1, 1]]),
    "clarity: half": lambda: restorer(clarity=0.5)(lamp_lit()),
    "clarity: full": lambda: restorer(clarity=1.0)(lamp_lit()),
    "clarity: faint and noisy": lambda: restorer(clarity=1.0)(shot(faded(0.3), 5)),
    "clarity: black water": lambda: restorer(clarity=1.0)(scene(pool(60))),
    "steadying": lambda: last([scene(), *[scene(TINTED)] * 3]),
    "steadying: slow frames": lambda: last([scene(), scene(TINTED)], [1.0, 1.2]),
    "steadying: an animal": lambda: last(
        [scene(np.where(((x > COLUMNS) & (ROWS < 90))[..., None], 0.3, 1)) for x in range(0, 200, 20)]
    ),
    "headroom": lambda: restorer()(scene(np.where(pool(40) > 0.5, 1.2, 0.35))),
    "darkness": lambda: restorer()(scene(0.6 * pool(70))),
    "lock: black water": lambda: last([scene(0.6 * pool(70))], locked=True),
    "continuity: a lamp": lambda: last([scene(), scene(1.25)]),
    "continuity: a cut": lambda: last([lamp_lit(), scene(1.2 - 1.1 * pool(100), seed=1)]),
    "continuity: a gap": lambda: last([scene(), scene(TINTED)], [5.0, 1.0]),
    "uniform": lambda: last([lamp_lit()], uniform=True),
    "locked": lambda: last([scene(), scene(0.7, 3.0)], locked=True),
    "lock: a matrix": lambda: survey_lock(0.0),
    "lock: a flat field": lambda: survey_lock(1.0),
    "lock: a flat field, looking ahead": lambda: survey_lock(1.0, floor=False),
    "last word": lambda: restorer(exposure=0.5, warmth=-0.5, saturation=1.4)(scene()),
}


def summary(picture):
    """For each of 4x3 cells, the mean of each channel and the deviation of brightness."""
    cells = picture.reshape(3, HEIGHT // 3, 4, WIDTH // 4, 3).astype(float)
    return np.dstack([cells.mean((1, 3)), cells.mean(4).std((1, 3))]).ravel()


@pytest.mark.parametrize("name", CASES)
def test_the_picture_is_as_recorded(name):
    np.testing.assert_allclose(summary(CASES[name]()), json.loads(RECORD.read_text())[name], atol=TOLERANCE, rtol=0)


STEPS = {
    "dim, brightened for the model": (Model, "least_light", 0.0),
    "guard: nearly unlit": (guards, "_UNLIT", (-1, 0)),
    "guard: dark, with little relief": (guards, "_RELIEF", (-1, 0)),
    "guard: nearly featureless": (guards, "_structure", lambda *_: 1.0),
    "guard: grey": (guards, "_FAINT", (-1, 0)),
    "headroom": (extremes, "_dimming", lambda *_: None),
    "darkness": (extremes, "blackness", lambda *_: None),
    "lock: black water": (fitting, "_BLACK_WEIGHT", 0),
    "steadying: an animal": (steady, "SLOWING", 1),
    "continuity: a lamp": (continuity, "_differ", lambda *_: False),
    "continuity: a cut": (continuity, "_CUT", 9),
}


@pytest.mark.parametrize("name", STEPS)
def test_the_record_depends_on_the_step_that_it_is_named_for(name, monkeypatch):
    monkeypatch.setattr(*STEPS[name])
    assert np.abs(summary(CASES[name]()) - json.loads(RECORD.read_text())[name]).max() > TOLERANCE + 1


if __name__ == "__main__":
    results = {name: summary(case()).round().astype(int).tolist() for name, case in CASES.items()}
    RECORD.write_text(json.dumps(results, separators=(",", ":")).replace("],", "],\n") + "\n")
