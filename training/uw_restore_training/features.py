"""Frozen features for the perceptual and contrastive losses: ImageNet's, or a ranker's, which can be open."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from uw_restore_core.errors import RestoreError
from uw_restore_training.losses import Extractor
from uw_restore_training.recipe import Features
from uw_restore_training.scorers import load_ranker, ranker_path

# VGG-16's relu1_2, relu2_2 and relu3_3; VGG-19's relu1_1 to relu5_1; ResNet's stem and first two layers.
_STAGE_ENDS = {"vgg16": (4, 9, 16), "vgg19": (2, 7, 12, 21, 30), "resnet18": (3, 5, 6)}


def load_features(settings: Features, scorer: str, root: Path, device: torch.device) -> Extractor:
    if settings.name != "scorer":
        return FeatureExtractor(settings, root).to(device)
    if (path := ranker_path(scorer)) is None:
        raise RestoreError(f"features.name is scorer, but '{scorer}' has no features. Set semi_uir.scorer to a ranker.")
    encoder = load_ranker(path).to(device).encoder
    return lambda images: encoder.judge(images).features


class FeatureExtractor(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: Features, root: Path) -> None:
        super().__init__()
        try:
            layers = _layers(settings.name, None if settings.weights is None else root / settings.weights)
        except (OSError, RuntimeError, SafetensorError) as error:
            raise RestoreError(
                f"The weights of {settings.name} could not be loaded ({str(error).splitlines()[0]}). Connect to the "
                "internet once, or set features.weights to a safetensors file of them."
            ) from error
        ends = _STAGE_ENDS[settings.name]
        self.stages = nn.ModuleList(
            nn.Sequential(*layers[start:end]) for start, end in zip((0, *ends), ends, strict=False)
        )
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225])[:, None, None])
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def _layers(name: str, weights: Path | None) -> list[nn.Module]:
    if name == "resnet18":
        import timm

        network = timm.create_model("resnet18.a1_in1k", pretrained=weights is None)
        used = nn.ModuleDict(dict(list(network.named_children())[: _STAGE_ENDS[name][-1]]))
        layers = list(used.values())
    else:
        from torchvision.models import get_model_weights, vgg

        layers = list(vgg.make_layers(vgg.cfgs["D" if name == "vgg16" else "E"]))[: _STAGE_ENDS[name][-1]]
        used = nn.ModuleDict({"features": nn.Sequential(*layers)})
        if weights is None:
            _load_used(used, get_model_weights(name)["IMAGENET1K_V1"].get_state_dict(weights_only=True))
    if weights is not None:
        _load_used(used, load_file(weights))
    return layers


def _load_used(used: nn.Module, tensors: dict[str, Tensor]) -> None:
    missing = used.load_state_dict(tensors, strict=False).missing_keys
    if missing:
        raise RuntimeError(f"{missing[0]} is missing")
