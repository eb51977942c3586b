"""A very large still is cleaned in strips, in far less memory and with the same picture."""

import tracemalloc

import numpy as np
import pytest

from uw_restore_core import Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_core.rendering import strips

WIDTH, HEIGHT = 130, 1501


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_strips_match_the_whole_and_leave_no_seam(monkeypatch, kind):
    level = np.iinfo(kind).max // 255
    noisy = render_scene(WIDTH, HEIGHT) + np.random.default_rng(0).normal(0, 4, (HEIGHT, WIDTH, 3))
    rgb = (noisy.clip(0, 255) * level).astype(kind)
    restorer = Restorer("retinex", "onnxruntime", clarity=1, denoise=1, desnow=1)
    whole = restorer(rgb).astype(float) / level

    monkeypatch.setattr(strips, "MOST_PIXELS", WIDTH * 700)
    error = np.abs(restorer(rgb) / level - whole).mean(axis=(1, 2))
    assert error.max() < 0.3


def test_they_take_a_fraction_of_the_memory(monkeypatch):
    rgb, restorer = render_scene(WIDTH, 3 * HEIGHT) * np.uint16(257), Restorer("retinex", "onnxruntime", denoise=1)

    def peak():
        tracemalloc.start()
        restorer(rgb)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    whole = peak()
    monkeypatch.setattr(strips, "MOST_PIXELS", WIDTH * 700)
    assert peak() < 0.4 * whole
