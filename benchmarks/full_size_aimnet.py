"""Time AIM-Net as published, on whole frames, with PyTorch on an NVIDIA GPU: what judging a thumbnail saves.

It has its hashed attention and untrained weights. Its illumination prior is moved to the GPU, in its favour.
"""

import functools
import sys
import time

import torch

from uw_restore_core.frames import Array
from uw_restore_tools.bench.subjects import Subject
from uw_restore_tools.bench.timing import SIZES, measure, rendered_frames, resized
from uw_restore_training.networks.aimnet import AimNet
from uw_restore_training.networks.attention import HashedAttention
from uw_restore_training.networks.priors import IlluminationPrior


@torch.no_grad()
def restore(network: AimNet, prior: IlluminationPrior, half: bool, rgb: Array) -> Array:
    image = torch.from_numpy(rgb).to("cuda").permute(2, 0, 1)[None] / 255
    with torch.autocast("cuda", torch.float16, enabled=half):
        restored = network(image, prior(image)).restored
    return (restored[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte().contiguous().cpu().numpy()


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("Error: PyTorch finds no NVIDIA GPU. Check `nvidia-smi`.")
    network, frames = AimNet(HashedAttention).eval().to("cuda"), rendered_frames()
    print(f"{torch.cuda.get_device_name()}. Frames are 8-bit, in host memory, in and out.")
    for width, height in (SIZES["720p"], SIZES["1080p"]):
        prior = IlluminationPrior(height, width).to("cuda")
        for precision in ("FP32", "FP16"):
            subject = Subject(precision, "pytorch", functools.partial(restore, network, prior, precision == "FP16"))
            try:
                timing = measure(subject, resized(frames, width, height), 1.0, time.time())
                result = f"median {timing.median_ms:.0f} ms, {timing.frames} frames"
            except torch.cuda.OutOfMemoryError:
                result = "out of GPU memory"
            print(f"{width}x{height} in {precision}: {result}", flush=True)


if __name__ == "__main__":
    main()
