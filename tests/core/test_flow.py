"""Finding and undoing the camera's motion, on which all averaging over frames rests."""

import functools

import numpy as np
import pytest

from uw_restore_core.rendering.flow import FlowFinder
from uw_restore_core.rendering.plain_alignment import aligned, moments, overview

SIDE = 256


def sand(right=0.0, down=0.0):
    """Texture of every size, as it was when each place lay so far right and down."""
    rows, columns = np.fft.fftfreq(SIDE)[:, None], np.fft.fftfreq(SIDE)
    frequency = np.hypot(rows, columns)
    phases = np.random.default_rng(0).random((SIDE, SIDE)) - right * columns - down * rows
    picture = np.fft.ifft2(np.exp(2j * np.pi * phases) * (frequency < 0.3) / (frequency + 0.02)).real
    return (100 + 12 * picture / picture.std()).astype("f4")


def flow_between(now, past):
    """On the second frame of a steady motion."""
    find_flow, shadows, compare = FlowFinder(), overview([now] * 3, past)[3:], functools.partial(moments, now, past)
    return find_flow(shadows, find_flow(shadows, None, compare), compare)


@pytest.mark.parametrize("shift", [(0, 0), (0.3, -0.2), (-1.5, 0.5), (2.6, 2.2), (-7.25, 4.4), (13.7, -9.1), (30, 3)])
def test_motion_is_found_to_a_small_part_of_a_pixel_through_noise_and_a_change_of_light(shift):
    now = sand() + np.random.default_rng(1).normal(5, 3, (SIDE, SIDE)).astype("f4")
    errors = np.hypot(*(flow_between(now, sand(*shift))[:, 2:-2, 2:-2] - np.array(shift)[:, None, None]))
    assert np.median(errors) < 0.15


@pytest.mark.parametrize(
    "picture", [np.zeros((SIDE, SIDE)), 255 * np.tri(SIDE), 255 * (np.indices((SIDE, SIDE))[0] % 4 < 2)]
)
def test_a_still_picture_without_corners_has_no_motion(picture):
    assert np.abs(flow_between(*[picture.astype("f4")] * 2)).max() < 0.01


def test_texture_outlasts_being_moved_again_and_again():
    planes = [sand(), *np.zeros((2, SIDE // 2, SIDE // 2), "f4")]
    for _ in range(10):
        planes = aligned(planes, *np.full((2, SIDE // 16, SIDE // 16), 0.4, "f4"), np.ones((1, 1), "f4"))
    assert np.std((planes[0] - sand(-4, -4))[16:-16, 16:-16]) < 0.2 * sand().std()  # Two taps lose 0.5.
