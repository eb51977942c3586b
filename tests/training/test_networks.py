import cv2
import numpy as np
import pytest
import torch
import torchvision

from uw_restore_core import Restorer
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.media.reef import render_scene
from uw_restore_training.data.folders import to_batch, to_pictures
from uw_restore_training.export import export_model, load_network
from uw_restore_training.methods.supervised import build_network
from uw_restore_training.networks import ARCHITECTURES
from uw_restore_training.networks.aimnet import AimNet
from uw_restore_training.networks.blocks import DeformableConv
from uw_restore_training.networks.priors import IlluminationPrior
from uw_restore_training.recipe import Network


def test_aimnet_has_the_published_parameters_that_are_used():
    assert sum(parameter.numel() for parameter in AimNet().parameters()) == 1_662_665


def test_the_deformable_convolution_matches_torchvision():
    torch.manual_seed(0)
    layer, features, guide = DeformableConv(4), torch.randn(2, 4, 9, 13), torch.randn(2, 4, 9, 13)
    torch.nn.init.normal_(layer.offsets_and_masks.weight, std=0.3)
    offsets, masks = layer.offsets_and_masks(torch.cat([features, guide], 1)).split([18, 9], 1)
    expected = torchvision.ops.deform_conv2d(features, offsets, layer.weight, padding=1, mask=masks.sigmoid())
    torch.testing.assert_close(layer(features, guide), expected, atol=1e-4, rtol=0)


def test_the_illumination_prior_matches_opencv_blurs():
    image = render_scene(88, 60)
    blurs = [cv2.GaussianBlur(image.astype(np.float32), (6 * sigma + 1,) * 2, sigma) for sigma in (15, 60, 90)]
    logarithm = np.log10(np.maximum(blurs, 1)).mean(0)
    ours = IlluminationPrior(60, 88)(to_batch([image]) / 255)[0].permute(1, 2, 0)
    np.testing.assert_allclose(ours, (logarithm - logarithm.min()) / np.ptp(logarithm), atol=1e-3)


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_a_shipped_model_reloads_and_agrees_with_the_runtime(name):
    raw = render_scene(427, 241)
    with torch.no_grad():
        (in_torch,) = to_pictures(load_network(name).restore(to_batch([raw]) / 255))
    # The runtime lowers highlights, by more the brighter a model's picture is.
    unbent = in_torch.max(axis=2) < 198
    assert unbent.mean() > 0.5 and cv2.PSNR(in_torch[unbent], Restorer(name, "onnxruntime")(raw)[unbent]) > 45


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("revision", [1, 2, 3])
def test_export_keeps_every_weight_even_equal_and_unused_ones(name, revision, tmp_path):
    network = ARCHITECTURES[name](32, 16, revision)
    export_model(network, "{}", tmp_path / "model.onnx")
    torch.testing.assert_close(load_network(tmp_path / "model.onnx").state_dict(), network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("name", SHIPPED_MODELS)
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_flat_thumbnails_give_finite_corrections_and_gradients(name, level):
    network, flat = load_network(name), torch.full((1, 3, 64, 64), level)
    restored = network.predict(flat).apply(flat)
    restored.sum().backward()
    assert restored.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters() if parameter.grad is not None)


def test_the_restored_image_is_reflectance_times_illumination():
    network = load_network("retinex")
    thumbnail = to_batch([render_scene(network.working_size, network.working_size)]) / 255
    prediction = network(thumbnail)
    restored = prediction.apply(network.to_map_size(thumbnail))
    torch.testing.assert_close(restored, prediction.reflectance * prediction.illumination)


def test_aimnet_started_from_a_retinex_unet_begins_with_its_matrix():
    lender = load_network("retinex")
    settings = Network(architecture="aimnet", working_size=lender.working_size, map_size=16, start_from="retinex")
    images = to_batch([render_scene(64, 64)]) / 255
    prediction = build_network(settings).predict(images)
    torch.testing.assert_close(prediction.matrix, lender.predict(images).matrix)
    assert prediction.gradient.shape[-2:] == (16, 16)
