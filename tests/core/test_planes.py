"""A decoder's planes take the same path as RGB, without being converted."""

import numpy as np
import pytest

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.gpu.agreement import psnr
from uw_restore_core.media.pictures import for_encoder, from_decoder
from uw_restore_core.media.reef import render_scene
from uw_restore_core.media.video_codec import RgbConverter
from uw_restore_core.planes import Planes

from ..cleaning_cases import as_planes

SCENE = render_scene(320, 180)


@pytest.mark.parametrize("key", [np.s_[:, :], np.s_[3:77, 9:200], np.s_[5:8, 1:4], np.s_[[1, 4]], np.s_[::179, [0, 7]]])
def test_planes_read_as_rgb(key):
    planes = as_planes(SCENE)
    whole = planes[np.arange(180)]
    assert psnr(whole, SCENE) > 36
    assert np.abs(planes[key].astype(int) - whole[key]).max() <= 1


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("settings", [{}, {"clarity": 0.5, "denoise": 1}])
def test_planes_are_restored_as_their_rgb_is(full_range, settings):
    restorer, planes = Restorer("retinex", "onnxruntime", **settings), as_planes(SCENE, full_range)
    ours, theirs = restorer.stream(), restorer.stream()
    for _ in range(2):
        restored, expected = ours(planes), planes.encoded(theirs(planes.levels().round().astype(np.uint8)))
    assert psnr(restored.i420(), expected.i420()) > 38


def test_bars_and_the_mask_pass_through_in_every_plane():
    framed, mask = SCENE.copy(), np.full(SCENE.shape[:2], 255, np.uint8)
    framed[:, :40] = framed[:, -40:] = 0
    mask[101:, 131:177] = 0
    planes = as_planes(framed)
    restored = Restorer("retinex", "onnxruntime", mask=mask).stream()(planes)
    for box in np.s_[:, :40], np.s_[:, -40:], np.s_[101:, 131:177]:
        assert np.array_equal(restored[box], planes[box])
    assert psnr(restored[:100, 50:270], planes[:100, 50:270]) < 25


def test_planes_that_do_not_fit_together_never_reach_a_kernel():
    planes = as_planes(SCENE)
    with pytest.raises(RestoreError, match="not 8-bit 4:2:0"):
        Restorer("retinex", "onnxruntime").stream()(planes.like(planes.luma, planes.cb[:-1], planes.cr))


@pytest.mark.parametrize(("width", "height"), [(2, 2), (160, 90), (162, 88), (34, 270)])
def test_planes_of_any_even_size_reach_an_encoder_whole(width, height):
    random = np.random.default_rng(height)
    planes = Planes(*(random.integers(0, 256, (height // step, width // step), np.uint8) for step in (1, 2, 2)))
    picture, _ = for_encoder(planes)
    back = from_decoder(picture, RgbConverter())
    assert all(np.array_equal(*pair) for pair in zip(back.planes, planes.planes, strict=True))
    from_rgb, _ = for_encoder(np.full((height, width, 3), (40, 120, 200), np.uint8))
    assert np.abs(RgbConverter()(from_rgb).astype(int) - (40, 120, 200)).max() <= 3 and from_rgb.height == height
