"""On any NVIDIA machine: check the deployed FP16 graph against FP32, and time it, transfers included.

The network runs through TensorRT where that is installed, else the training network does, as one CUDA graph.
Everything else (pinned buffers, the apply kernel, steadying) is the deployed code either way. PyTorch fuses no
operators and chooses its own precisions, so its figures are not TensorRT's. Exits 1 if a model falls short of 40 dB.
The cleaners are checked and timed by `uw-restore doctor --report`.
"""

import argparse
import functools
import importlib.util
import itertools
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from uw_restore_core import RestoreError, Stream
from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.model import INPUT_NAME, OUTPUT_NAMES, SHIPPED_MODELS, Model, load_model
from uw_restore_core.gpu.agreement import REQUIRED_DB, measure_agreement
from uw_restore_core.gpu.device import Device, Gpu, find_gpu
from uw_restore_core.gpu.engine import load_tensorrt
from uw_restore_core.gpu.graph import deployed_graph
from uw_restore_core.gpu.pipeline import BindNetwork, Pipeline, tensor_shapes
from uw_restore_core.look import Look
from uw_restore_core.media.reef import render_scene
from uw_restore_core.picture.chain import Chain
from uw_restore_core.rendering.renderer import Renderer

FORMAT_VERSION = 1
SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}


def timed(step: Callable[[], object], seconds: float) -> dict[str, float]:
    step()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - start))
    return {"median_ms": float(np.median(times)), "p99_ms": float(np.percentile(times, 99)), "frames": len(times)}


def time_frames(restore: Callable[[np.ndarray], np.ndarray], size: str, seconds: float) -> dict[str, float]:
    frames = itertools.cycle([render_scene(*SIZES[size], time=number / 30) for number in range(4)])
    return timed(lambda: restore(next(frames)), seconds)


def prepare_network(model: Model, use_tensorrt: bool) -> BindNetwork:
    if use_tensorrt:
        plan = load_tensorrt().build(deployed_graph(model, "fp16").SerializeToString())
        return functools.partial(load_tensorrt().bind, plan)
    return functools.partial(bind_with_pytorch, model)


def bind_with_pytorch(model: Model, device: Device, addresses: Mapping[str, int]) -> Callable[[], None]:
    """What ``TensorRT.bind`` does, with the training network in its place: queue it as one CUDA graph."""
    import torch

    from uw_restore_training.export import load_network

    def tensor_at(address: int, shape: tuple[int, ...]) -> torch.Tensor:
        interface = {"shape": shape, "typestr": "<f4", "data": (address, False), "strides": None, "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")

    network = load_network(model.name).to("cuda").eval().requires_grad_(False)
    tensors = {name: tensor_at(addresses[name], shape) for name, shape in tensor_shapes(model).items()}

    def run() -> None:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            prediction = network(tensors[INPUT_NAME])
        for name in OUTPUT_NAMES:
            tensors[name].copy_(getattr(prediction, name))

    device.synchronize()
    capture_stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(capture_stream):
        run()
    with torch.cuda.graph(graph, stream=capture_stream):
        run()
    torch.cuda.synchronize()

    def replay(weights: torch.nn.Module = network) -> None:  # The graph reads the weights but does not keep them alive.
        with torch.cuda.stream(torch.cuda.ExternalStream(int(device.stream))):
            graph.replay()

    return replay


def check_model(model: Model, gpu: Gpu, bind: BindNetwork, seconds: float) -> Iterator[dict]:
    networks = []

    def bind_and_keep(device: Device, addresses: dict[str, int]) -> Callable[[], None]:
        networks.append(bind(device, addresses))
        return networks[-1]

    with closing(Device(gpu)) as device:
        pipeline = Pipeline(device, model, bind_and_keep)
        frame, worst = min(measure_agreement(model, pipeline).items(), key=lambda item: item[1])
        # JSON has no infinities.
        yield {"what": f"{model.name}: FP16 against FP32, worst on '{frame}'", "db": float(np.clip(worst, 0, 100))}
        yield {"what": f"{model.name}: network alone", **timed(lambda: (networks[0](), device.synchronize()), seconds)}
        for size in SIZES:
            stream = Stream(Chain(pipeline), Renderer(pipeline.correct, start_cleaning=None), Look())
            yield {"what": f"{model.name}: {size}", **time_frames(stream, size, seconds)}
        pipeline = Pipeline(device, model, bind_and_keep, bands=1)
        stream = Stream(Chain(pipeline), Renderer(pipeline.correct, start_cleaning=None), Look())
        yield {"what": f"{model.name}: 1080p without overlapped copies", **time_frames(stream, "1080p", seconds)}


def time_published_aimnet(seconds: float) -> Iterator[dict]:
    """With its hashed attention and untrained weights. Its illumination prior is moved to the GPU, in its favour."""
    import torch

    from uw_restore_training.networks.aimnet import AimNet
    from uw_restore_training.networks.attention import HashedAttention
    from uw_restore_training.networks.priors import IlluminationPrior

    network = AimNet(HashedAttention).eval().to("cuda")

    @torch.no_grad()
    def restore(prior: IlluminationPrior, half: bool, rgb: np.ndarray) -> np.ndarray:
        image = torch.from_numpy(rgb).to("cuda").permute(2, 0, 1)[None] / 255
        with torch.autocast("cuda", torch.float16, enabled=half):
            restored = network(image, prior(image)).restored
        return (restored[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte().contiguous().cpu().numpy()

    for size in ("720p", "1080p"):
        prior = IlluminationPrior(*reversed(SIZES[size])).to("cuda")
        for precision in ("FP32", "FP16"):
            what = f"AIM-Net at full resolution, PyTorch {precision}: {size}"
            try:
                yield {
                    "what": what,
                    **time_frames(functools.partial(restore, prior, precision == "FP16"), size, seconds),
                }
            except torch.cuda.OutOfMemoryError:
                yield {"what": what, "failed": "out of GPU memory"}


def describe(row: dict) -> str:
    if "db" in row:
        return f"{row['db']:.1f} dB"
    return row.get("failed") or f"{row['median_ms']:.2f} ms, p99 {row['p99_ms']:.2f}, {row['frames']} frames"


def run(arguments: argparse.Namespace) -> bool:
    gpu, has_torch = find_gpu(), importlib.util.find_spec("torch") is not None
    use_tensorrt = not arguments.pytorch and any(map(importlib.util.find_spec, ("tensorrt", "tensorrt_rtx")))
    if not (use_tensorrt or has_torch):
        raise RestoreError("Neither TensorRT nor PyTorch is installed. See docs/tensorrt.md.")
    runner = load_tensorrt().name if use_tensorrt else "PyTorch with CUDA graphs (not TensorRT)"
    print(f"{gpu}, through {runner}. Frames are uint8 in host memory, in and out.\n\n| What | Result |\n|---|---|")

    def measure() -> Iterator[dict]:
        for model in map(load_model, arguments.models):
            yield from check_model(model, gpu, prepare_network(model, use_tensorrt), arguments.seconds)
        if has_torch:
            yield from time_published_aimnet(arguments.seconds)
        else:
            yield {"what": "AIM-Net at full resolution", "failed": "not run: it needs PyTorch"}

    rows = []
    for row in measure():
        rows.append(row)
        print(f"| {row['what']} | {describe(row)} |", flush=True)
    if arguments.json:
        document = {"format_version": FORMAT_VERSION, "gpu": str(gpu), "runner": runner, "rows": rows}
        with atomic_path(arguments.json) as temporary:
            temporary.write_text(json.dumps(document, indent=2) + "\n")
    return all(row["db"] >= REQUIRED_DB for row in rows if "db" in row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=SHIPPED_MODELS)
    parser.add_argument("--pytorch", action="store_true", help="use PyTorch even where TensorRT is installed")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time each row")
    parser.add_argument("--json", type=Path, help="also write the results here")
    try:
        if not run(parser.parse_args()):
            sys.exit(f"Error: an FP16 graph is under {REQUIRED_DB:.0f} dB of its FP32 original.")
    except RestoreError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
