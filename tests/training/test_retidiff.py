import json

import pytest
import torch
from diffusers import AutoencoderKL

from uw_restore_core import RestoreError, Restorer
from uw_restore_core.media.reef import render_scene
from uw_restore_training import loop, losses
from uw_restore_training.networks.diffusion import DiffusionPrior


def random_prior(settings):
    torch.manual_seed(0)
    prior = DiffusionPrior(settings, torch.device("cpu"))
    for parameter in prior.denoiser.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return prior


def test_the_sds_gradient_is_equation_1_and_the_transformer_gets_none(recipe):
    prior = random_prior(recipe().prior)
    theta, underwater = torch.tensor([0.7, 0.1], requires_grad=True), torch.rand(3, 3, 8, 8)
    timesteps, noise = torch.tensor([50, 500, 900]), torch.randn(3, 3, 8, 8)
    prior.score_distillation(theta[0] * underwater + theta[1], underwater, timesteps, noise).backward()
    assert all(parameter.grad is None for parameter in prior.denoiser.parameters())

    with torch.no_grad():
        signal = prior.scheduler.alphas_cumprod[timesteps].reshape(3, 1, 1, 1)
        noisy = signal.sqrt() * (4 * (theta[0] * underwater + theta[1]) - 2) + (1 - signal).sqrt() * noise
        clean = signal.sqrt() * noisy - (1 - signal).sqrt() * prior.denoiser(noisy, timesteps, 4 * underwater - 2)
        predicted_noise = (noisy - signal.sqrt() * clean) / (1 - signal).sqrt()
        pull = (1 - signal) * (predicted_noise - noise)
    torch.testing.assert_close(theta.grad, torch.stack([(pull * 4 * underwater).mean(), (pull * 4).mean()]))


def test_the_icr_penalties_are_equations_2_and_3():
    reflectance = torch.tensor([[1.0, 0.0], [1.0, 0.0]]).expand(1, 3, 2, 2)
    with_the_edge, across_it = torch.tensor([[[[0.5, 0.0], [0.5, 0.0]]]]), torch.tensor([[[[1.0, 1.0], [0.0, 0.0]]]])
    assert [float(losses.icr_cosine(reflectance, light)) for light in (with_the_edge, across_it)] == pytest.approx(
        [1, 0.5]
    )
    assert [float(losses.icr_gradient(reflectance, light)) for light in (with_the_edge, across_it)] == [0.5, 0]


def test_the_prior_works_in_a_vaes_latent_space(recipe, tmp_path):
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    AutoencoderKL(block_out_channels=(8, 8), norm_num_groups=4, **blocks).save_pretrained(tmp_path)
    prior = random_prior(recipe(f"prior.vae={tmp_path}", "prior.size=16").prior)
    restored = torch.rand(2, 3, 32, 32, requires_grad=True)
    prior.score_distillation(restored, restored.detach(), torch.tensor([300, 600]), torch.randn(2, 4, 8, 8)).backward()
    assert restored.grad.any()
    assert prior.sample(restored.detach(), steps=2).shape == (2, 3, 16, 16)


def test_distilling_without_a_prior_is_explained(recipe, data):
    with pytest.raises(RestoreError, match=r"set retidiff\.prior"):
        loop.build_method(recipe("method=retidiff"), data)


def test_the_whole_chain_in_miniature(command, data, tmp_path):
    def train(name, *settings):
        overrides = [part for setting in settings for part in ("--set", setting)]
        command("train", data / "recipe.yaml", "--data", data, "--output", tmp_path / name, *overrides)

    prior, model = tmp_path / "prior/prior.safetensors", tmp_path / "student/model.onnx"
    train("prior", "method=prior", "optimiser.steps=400", "optimiser.learning_rate=5e-3", "data.batch_size=16")
    train("teacher", "network.architecture=aimnet", "optimiser.steps=2", "augment.synthetic=1")
    train(
        "student", "method=retidiff", f"retidiff.prior={prior}", f"distillation.teacher={tmp_path}/teacher/model.onnx"
    )
    assert Restorer(model)(render_scene(50, 30)).shape == (30, 50, 3)

    report = tmp_path / "report"
    command("evaluate", "--model", model, "--scenes", data / "scenes", "--prior", prior, "--output", report)
    samples = json.loads((report / "scores.json").read_text())["sets"]["prior samples"]["mean"]
    assert samples["psnr"] > samples["input_psnr"] + 2
