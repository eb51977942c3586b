"""Pairs for a model that may see no real ones: a wide range of underwater pictures, each with the colourist's version.

The references follow from the pictures alone, so those need only be as varied as real ones, not true to physics.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from uw_restore_training.data.augment import Framing, chance, change_water, coordinates, smooth_noise, uniform
from uw_restore_training.data.colourist import Colourist
from uw_restore_training.data.folders import to_bytes
from uw_restore_training.data.robot import camera_noise, in_levels, lamp_light
from uw_restore_training.data.synthesis import Sea
from uw_restore_training.recipe import Augment, Grading

_FRAMING = Augment(min_crop=0.45)
_AT_ONCE = {"cpu": 8, "cuda": 512}
"""Few enough to stay in a CPU's cache, and enough to keep a GPU busy."""
_BARE_SHARE = 0.25
_LAMP_SHARE_IF_BARE, _LAMP_SHARE = 0.7, 0.08
_BALANCED_SHARE, _SNOWY_SHARE = 0.4, 0.25


@torch.no_grad()
def graded_pairs(scenes: Tensor, real: Tensor | None, settings: Grading, size: int, seed: int) -> Tensor:
    """Nx6xSxS bytes, each picture before its reference, from scenes and real underwater photos as bytes."""
    device = scenes.device
    sea, colourist = Sea(device), Colourist(settings, device)
    pairs = torch.empty(settings.pairs, 6, size, size, dtype=torch.uint8, device=device)

    def crops(images: Tensor, count: int) -> Tensor:
        return Framing(images[torch.randint(len(images), (count,), device=device)] / 255, _FRAMING).thumbnail(size)

    # The same pairs in every process, and in a run that resumes.
    with torch.random.fork_rng([device] if scenes.is_cuda else []), torch.autocast(device.type, enabled=False):
        torch.manual_seed(seed)
        for part in pairs.split(_AT_ONCE[device.type]):
            raw, truth = sea(crops(scenes, len(part)))
            is_real = chance(raw, settings.real)
            if real is not None:
                raw = torch.where(is_real, change_water(crops(real, len(part)), 0.6), raw)
            bare = chance(raw, _BARE_SHARE)
            raw = torch.where(bare, _bare_ground(raw), raw)
            lit = torch.where(bare, chance(raw, _LAMP_SHARE_IF_BARE), chance(raw, _LAMP_SHARE))
            raw = _through_a_camera(raw * torch.where(lit, _lamps(raw), _daylight(raw)))
            reference = colourist(raw, truth, settings.truth * ~(is_real | bare | lit))
            part.copy_(to_bytes(torch.cat([raw, reference], 1)))
    return pairs


def _bare_ground(pictures: Tensor) -> Tensor:
    """Mud or open water: a trace of the picture's texture, and perhaps a few things that stand out from it."""
    size = pictures.shape[-1]
    patches = torch.where(chance(pictures, 0.5), smooth_noise(pictures, 5, size), smooth_noise(pictures, 14, size))
    things = ((patches - uniform(pictures, 0.7, 2.2)) * uniform(pictures, 3, 15)).clamp(0, 1)
    ground = pictures.mean((2, 3), keepdim=True)
    broad = F.interpolate(F.adaptive_avg_pool2d(pictures, 8), size=(size, size), mode="bilinear")
    mud = ground + (pictures - torch.lerp(ground, broad, uniform(pictures, 0.5, 1))) * uniform(pictures, 0.05, 0.7)
    # Near a lamp, an animal or a tool keeps colours that the water round it has lost.
    paint = torch.lerp(uniform(pictures, 0.6, 1).expand(-1, 3, -1, -1), uniform(pictures, 0, 1, 3), 0.6)
    painted = paint * (0.5 + pictures.mean(1, keepdim=True))
    thing = torch.where(chance(pictures, 0.3), painted, pictures * uniform(pictures, -1, 0.6).exp())
    return torch.lerp(mud, thing, things)


def _lamps(pictures: Tensor) -> Tensor:
    """The further from the pool, the more water the light has crossed, so its colour changes too."""
    depth = uniform(pictures, 0.3, 1.5) * uniform(pictures, 0.85, 1.15, 3)
    return lamp_light(pictures, pictures.shape[-1]) ** depth * uniform(pictures, 0.7, 1.5)


def _daylight(pictures: Tensor) -> Tensor:
    x, y = coordinates(pictures, pictures.shape[-1])
    slope = (0.5 - y) * uniform(pictures, -0.4, 1.0) * uniform(pictures, 0.6, 1.4, 3)
    vignette = ((x - 0.5) ** 2 + (y - 0.5) ** 2) * uniform(pictures, -0.5, 1.0).clamp(min=0)
    return (slope - vignette).exp()


def _through_a_camera(pictures: Tensor) -> Tensor:
    """Its white balance, which often half works, and its exposure, curve, saturation, sharpening and noise."""
    pictures = pictures.clamp(min=0)
    mean = pictures.mean((2, 3), keepdim=True) + 0.03
    balancing = chance(pictures, _BALANCED_SHARE) * uniform(pictures, 0.2, 1)
    gains = (mean.mean(1, keepdim=True) / mean) ** balancing * (uniform(pictures, -0.15, 0.15, 3) * balancing).exp()
    pictures = (pictures * gains * uniform(pictures, -0.15, 0.4).exp()).clamp(0, 1)
    pictures = pictures ** uniform(pictures, -0.2, 0.45).exp()
    pictures = torch.lerp(pictures.mean(1, keepdim=True), pictures, uniform(pictures, 0.75, 1.3))
    soft = F.avg_pool2d(F.pad(pictures, (1,) * 4, mode="replicate"), 3, 1)
    pictures = torch.lerp(soft, pictures, uniform(pictures, 0.3, 2.2))
    flakes = (torch.rand_like(pictures[:, :1]) < uniform(pictures, 0, 0.1) ** 2) & chance(pictures, _SNOWY_SHARE)
    noise, blocks = camera_noise(pictures)
    return in_levels(pictures * (1 + flakes * torch.rand_like(pictures[:, :1])) + noise + blocks)
