import numpy as np
import pytest
import torch

from uw_restore_core.media.reef import render_scene
from uw_restore_training import losses
from uw_restore_training.data.colourist import Colourist
from uw_restore_training.data.robot import lamp_light
from uw_restore_training.data.sampler import Sampler
from uw_restore_training.recipe import load_recipe

CPU = torch.device("cpu")
grade = Colourist(load_recipe("open").grading, CPU)


def colour(*levels):
    return torch.tensor(levels).view(1, 3, 1, 1) / 255


def reef():
    return torch.from_numpy(render_scene(128, 128)).permute(2, 0, 1)[None] / 255


def grain(seed, size=128):
    return torch.randn(1, 1, size, size, generator=torch.Generator().manual_seed(seed))


def test_a_hazy_reef_loses_its_cast_and_gains_contrast():
    raw = reef()
    graded = grade(raw)
    assert np.ptp(graded.mean((0, 2, 3)).numpy()) < 0.6 * np.ptp(raw.mean((0, 2, 3)).numpy())
    assert graded.mean(1).std() > 1.5 * raw.mean(1).std()


def test_a_dim_frame_comes_out_as_a_dimmer_one_does():
    assert losses.psnr(grade(reef() / 4), grade(reef() / 8)) > 35


def test_blue_water_above_a_reef_stays_blue_and_never_turns_violet():
    raw = colour(10, 150, 160) + 0.12 * grain(0) * colour(20, 255, 200)
    raw[..., :64, :] = colour(4, 140, 230)
    red, green, blue = grade(raw.clamp(0, 1))[0, :, :40].mean((1, 2))
    assert red < green < blue


def test_the_edge_of_a_red_hull_gets_no_new_hue():
    nearness = torch.linspace(-1, 3, 128).clamp(0, 1)
    raw = torch.lerp(colour(25, 100, 125), colour(225, 95, 65), nearness) + 0.01 * grain(2)
    red, green, blue = grade(raw)[0].mean(1)
    assert (green - torch.maximum(red, blue)).max() < 0.03


def test_on_lamp_lit_mud_the_texture_is_stretched_and_the_fall_off_hardly():
    torch.manual_seed(3)
    light = lamp_light(reef(), 128).flip(2).minimum(lamp_light(reef(), 128)).sqrt()
    raw = (colour(110, 140, 125) * light * (1 + 0.02 * grain(1))).clamp(0, 1)
    graded = grade(raw)
    assert losses.unevenness(graded) < 1.25 * losses.unevenness(raw)
    assert graded.diff().abs().mean() > 2.5 * raw.diff().abs().mean()


@pytest.mark.parametrize("size", [32, 64, 96])
def test_any_picture_gives_a_picture(size):
    torch.manual_seed(size)
    flat = [
        colour(*levels).expand(1, 3, size, size) for levels in ((0, 0, 0), (255, 255, 255), (0, 255, 0), (255, 0, 0))
    ]
    noisy = torch.rand(12, 3, size, size) ** (8 * torch.rand(12, 3, 1, 1))
    raw = torch.cat([*flat, noisy])
    graded = grade(raw, raw.flip(0), 0.5)
    assert graded.shape == raw.shape and graded.min() >= 0 and graded.max() <= 1


def test_the_pairs_are_the_same_for_every_process_and_leave_its_random_numbers_alone(recipe, data):
    made = []
    for seed in (1, 2):
        sampler = Sampler(recipe("grading={pairs: 20, real: 0.3, truth: 0.25}", "augment.synthetic=1"), data, CPU)
        torch.manual_seed(seed)
        made.append((sampler.graded.images, torch.rand(1)))
        torch.manual_seed(seed)
        assert made[-1][1] == torch.rand(1)
    assert torch.equal(made[0][0], made[1][0])
    raw, reference = sampler.synthetic_batch(16, 8)
    assert raw.shape == reference.shape == (16, 3, 8, 8)
    assert reference.std((2, 3)).mean() > 1.3 * raw.std((2, 3)).mean()
