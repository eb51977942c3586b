"""The authors' weights are not available to these tests, which generate weights under the authors' names."""

import os
import zlib

import numpy as np
import pytest
import torch

from uw_restore_core import RestoreError
from uw_restore_core.media.reef import render_scene
from uw_restore_training import loop
from uw_restore_training.data.folders import to_batch
from uw_restore_training.methods.supervised import build_network
from uw_restore_training.networks.aimnet import AimNet
from uw_restore_training.networks.attention import HashedAttention, PooledAttention
from uw_restore_training.published import PublishedAimNet, import_checkpoint, our_name, rename_tensors


def their_layers():
    block = ["body.0", "body.2", "gcnet.conv_mask", "gcnet.channel_add_conv.0", "gcnet.channel_add_conv.2"]
    fusion = ["local_att.0", "local_att.2", "global_att.1", "global_att.3"]
    dilated = ["conv", *(f"atrous_layers.{i}" for i in range(4)), *(f"att.{name}" for name in fusion)]
    guidance = ["dcn", "dcn.conv_offset_mask", *(f"sft.conv_{kind}.{i}" for kind in ("gamma", "beta") for i in (0, 2))]
    families = {
        "dau_top.0 dau_top.1 dau_mid.0 dau_mid.1 dau_bot.0 dau_bot.1 b_block_1 b_block_2": block,
        "atb_top atb_mid atb_bot": dilated,
        "aff_top aff_mid aff_final": fusion,
        "nl_mid nl_bot": ["conv_match", "conv_assembly"],
        "down2 down4.0 down4.1": ["body.0.bot.1"],
        "up21_1 up21_2 up32_1 up32_2": ["body.0.bot.0"],
        "igb_layer": guidance,
    }
    nested = [
        f"{parent}.{child}"
        for parents, children in families.items()
        for parent in parents.split()
        for child in children
    ]
    return [*nested, "conv_in", "conv_mid", "conv_out", "grad_out", "b_concat_1", "b_concat_2"]


def draw(name, shape):
    scale = 0.05 if len(shape) == 1 else 0.8 / np.sqrt(np.prod(shape[1:]))
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape) * scale).float()


def generated_weights(attention=True):
    ours = AimNet().state_dict()
    names = [
        name for layer in their_layers() for name in (f"{layer}.weight", f"{layer}.bias") if our_name(name) in ours
    ]
    return {name: draw(name, ours[our_name(name)].shape) * (attention or "conv_assembly" not in name) for name in names}


def silent_network(attention):
    network = AimNet(attention).requires_grad_(False)
    network.load_state_dict(rename_tensors(generated_weights(attention=False)))
    return network


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    unused = {name: torch.ones(3) for name in ("nl_top.conv_match.bias", "b_fea_conv.bias", "get_gradient.weight_h")}
    tensors = {f"module.{name}": tensor for name, tensor in (generated_weights() | unused).items()}
    torch.save({"arch": "DataParallel", "epoch": 200, "state_dict": tensors}, folder / "model.pth")
    import_checkpoint(folder / "model.pth", folder / "semi_uir.safetensors")
    return folder / "semi_uir.safetensors"


@pytest.mark.parametrize("attention", [PooledAttention, HashedAttention])
def test_aimnet_matches_the_authors_outputs(attention):
    if "AIMNET_REFERENCE" not in os.environ:
        pytest.skip("AIMNET_REFERENCE does not name an .npz of the authors' outputs, which is not distributed")
    reference = np.load(os.environ["AIMNET_REFERENCE"])
    output = silent_network(attention)(*(to_batch([reference[name]]) / 255 for name in ("image", "illumination")))
    for name in ("restored", "gradient"):
        np.testing.assert_allclose(getattr(output, name)[0], reference[name], atol=1e-3)


def test_aimnet_still_gives_the_values_it_gave_when_it_matched_the_authors():
    output = silent_network(PooledAttention)(*draw("inputs", (2, 1, 3, 24, 32)).mul(20).sigmoid())
    np.testing.assert_allclose(output.restored[0, :, 5, 7], [-0.73632, -0.65267, -1.77165], atol=1e-3)
    np.testing.assert_allclose(output.gradient[0, :, 23, 0], [0.58866, -0.29585, 0.30558], atol=1e-3)


def test_hashed_attention_gives_the_authors_values():
    """From their module with the same rotations and a stable sort, on a size that needs padding."""
    layer = HashedAttention(16).requires_grad_(False)
    layer.load_state_dict({name: draw(name, tensor.shape) for name, tensor in layer.state_dict().items()})
    features = draw("features", (1, 16, 28, 30)) * 400
    added = layer(features) - features
    np.testing.assert_allclose(added[0, 9, ::9, 11], [0.10847, -0.04616, -0.14464, -0.10562], atol=1e-4)
    assert torch.equal(layer(features), layer(features))


@pytest.mark.parametrize("size", [(61, 50), (9, 5)])
def test_an_imported_network_restores_any_size(imported, size):
    images = to_batch([render_scene(*size)]) / 255
    assert PublishedAimNet(imported).restore(images).shape == images.shape


def test_an_imported_network_teaches_and_starts_a_deployable_one(imported, recipe, data, tmp_path):
    start = recipe("network.architecture=aimnet", f"network.start_from={imported}").network
    assert torch.equal(build_network(start).backbone.stem.weight, generated_weights()["conv_in.weight"])
    taught = recipe("supervised.weight=0", f"distillation.teacher={imported}", "optimiser.steps=2")
    assert loop.train(taught, data, tmp_path).is_file()


def test_a_checkpoint_with_code_in_it_is_refused_without_running_it(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesAFolder()}, tmp_path / "model.pth")
    with pytest.raises(RestoreError, match="holds code"):
        import_checkpoint(tmp_path / "model.pth", tmp_path / "out.safetensors")
    assert [path.name for path in tmp_path.iterdir()] == ["model.pth"]


def test_another_network_is_refused(tmp_path, command):
    torch.save({"state_dict": {"module.conv_in.weight": torch.ones(2)}}, tmp_path / "model.pth")
    with pytest.raises(RestoreError, match="is not AIM-Net"):
        command("import-semi-uir", tmp_path / "model.pth", "--output", tmp_path / "out.safetensors")
