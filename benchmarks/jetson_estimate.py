"""ESTIMATE the time per frame on Jetson Orin modules, from the deployed graph's operations and bytes.

Nothing here is measured on a Jetson. On one, run `uw-restore doctor --report FILE` instead.

Each kernel takes the longer of its arithmetic and its memory traffic, plus a launch. No tensor is assumed to stay in
cache. "Fused" merges element-wise operators into their producer, as TensorRT does; "unfused" merges nothing.
"""

import argparse
import math
from collections import defaultdict
from dataclasses import dataclass

import onnx

from uw_restore_core.backends.cleaner_file import HEAD_OUTPUTS, SHIPPED_CLEANERS, STEM_INPUTS, Cleaner, load_cleaner
from uw_restore_core.backends.model import SHIPPED_MODELS, load_model
from uw_restore_core.gpu.graph import deployed_body, deployed_graph, tensor_types


@dataclass(frozen=True)
class Module:
    name: str
    fp16_flops: float
    fp32_flops: float
    bytes_per_second: float


# NVIDIA's rates at full power, without JetPack 6.2's faster Super modes. Dense FP16 is a quarter of the GPU's sparse
# INT8 figure (40, 60 and 170 TOPS); FP32 is two operations per CUDA core per clock.
MODULES = (
    Module("Orin Nano 8GB", 10e12, 2 * 1024 * 625e6, 68e9),
    Module("Orin NX 16GB", 15e12, 2 * 1024 * 918e6, 102.4e9),
    Module("AGX Orin 64GB", 42.5e12, 2 * 2048 * 1.3e9, 204.8e9),
)

# Assumptions, not measurements.
ARITHMETIC_EFFICIENCY = 0.3
MEMORY_EFFICIENCY = 0.7
LAUNCH_SECONDS = 3e-6
CPU_COPY_BYTES_PER_SECOND = 6e9
STEADYING_SECONDS = 1e-3
FLOW_SECONDS = 8e-3  # The CPU's part at 1080p: the flow, the noise and the bounds.
APPLY_OPERATIONS_PER_PIXEL = 250
WARP_OPERATIONS_PER_PIXEL = 350

BUDGET_SECONDS = 1 / 30 / 2

_VIEWS = {"Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"}
_ELEMENTWISE = {"Abs", "Add", "Cast", "Clip", "Div", "Exp", "LeakyRelu", "Log", "Mul", "Neg", "Relu", "Sigmoid"}
_ELEMENTWISE |= {"Sqrt", "Sub", "Tanh"}


@dataclass
class Kernel:
    fp16_operations: float = 0
    fp32_operations: float = 0
    traffic: float = 0


def count_kernels(graph: onnx.GraphProto, fuse: bool) -> list[Kernel]:
    types = tensor_types(graph)
    kernels: list[Kernel] = []
    origin: dict[str, str] = {}  # A view's underlying tensor.
    producer: dict[str, int] = {}
    readers: dict[str, set[int]] = defaultdict(set)

    def size(name: str) -> int:
        return math.prod(types[name][1]) * onnx.helper.tensor_dtype_to_np_dtype(types[name][0]).itemsize

    for node in graph.node:
        inputs = [origin.get(name, name) for name in node.input if name]
        if node.op_type in _VIEWS:
            origin[node.output[0]] = inputs[0]
            continue
        latest = max((name for name in inputs if name in producer), key=producer.__getitem__, default=None)
        same_extent = latest is not None and math.prod(types[latest][1]) == math.prod(types[node.output[0]][1])
        if fuse and node.op_type in _ELEMENTWISE and same_extent:
            index = producer[latest]
        else:
            index = len(kernels)
            kernels.append(Kernel())
        producer.update(dict.fromkeys(node.output, index))
        for name in inputs:
            readers[name].add(index)
        if node.op_type.startswith("Conv") and types[node.output[0]][0] == onnx.TensorProto.FLOAT16:
            kernels[index].fp16_operations += _operations(node, types)
        else:
            kernels[index].fp32_operations += _operations(node, types)

    for name, indices in readers.items():
        outside = indices - {producer.get(name)}
        for index in outside:
            kernels[index].traffic += size(name)
        if outside and name in producer:
            kernels[producer[name]].traffic += size(name)
    return kernels


def _operations(node: onnx.NodeProto, types: dict) -> float:
    outputs = math.prod(types[node.output[0]][1])
    if node.op_type.startswith("Conv"):
        return 2 * outputs * math.prod(types[node.input[1]][1][1:])
    if node.op_type in ("Gemm", "MatMul"):
        return 2 * outputs * types[node.input[0]][1][-1]
    return outputs * (8 if node.op_type in ("GridSample", "Resize") else 1)


def kernel_seconds(kernel: Kernel, module: Module, scale: float = 1.0) -> float:
    arithmetic = kernel.fp16_operations / module.fp16_flops + kernel.fp32_operations / module.fp32_flops
    memory = kernel.traffic / module.bytes_per_second
    return LAUNCH_SECONDS + scale * max(arithmetic / ARITHMETIC_EFFICIENCY, memory / MEMORY_EFFICIENCY)


def frame_seconds(pixels: int, module: Module) -> float:
    """All but the network: two copies by the CPU and two by the GPU, the apply kernel, and steadying."""
    apply = Kernel(fp32_operations=APPLY_OPERATIONS_PER_PIXEL * pixels, traffic=6 * 3 * pixels)
    return 2 * 3 * pixels / CPU_COPY_BYTES_PER_SECOND + kernel_seconds(apply, module) + STEADYING_SECONDS


def cleaning_kernels(cleaner: Cleaner, fuse: bool, width: int = 1920, height: int = 1088) -> list[Kernel]:
    """The body's, and our own around it. Planes are floats."""
    body = deployed_body(cleaner, "fp16")
    for side, length in zip(body.graph.input[0].type.tensor_type.shape.dim[2:], (height, width), strict=True):
        side.dim_value = length // 4
    del body.graph.value_info[:]
    body.graph.output[0].type.CopyFrom(body.graph.input[0].type)
    samples, features = 1.5 * width * height, cleaner.width * width * height / 16
    pixels, answer = width * height, 4 * HEAD_OUTPUTS * width * height / 16
    return [
        Kernel(fp32_operations=20 * samples, traffic=6 * samples),
        Kernel(fp32_operations=10 * samples, traffic=4 * (samples + pixels)),
        *(Kernel(fp32_operations=50 * guesses * pixels, traffic=8 * guesses * pixels) for guesses in (3, 1)),
        Kernel(fp32_operations=WARP_OPERATIONS_PER_PIXEL * pixels, traffic=8 * samples),
        Kernel(fp32_operations=150 * pixels + 2 * STEM_INPUTS * features, traffic=8 * samples + 4 * features),
        *count_kernels(onnx.shape_inference.infer_shapes(body, data_prop=True).graph, fuse),
        Kernel(fp32_operations=80 * pixels + 2 * HEAD_OUTPUTS * features, traffic=12 * samples + 4 * features + answer),
        *[Kernel(fp32_operations=80 * samples, traffic=8 * samples + answer / 3)] * 3,
        Kernel(fp32_operations=30 * pixels, traffic=5 * pixels),  # The bounds: peaks, what was removed, and its return.
        Kernel(fp32_operations=150 * pixels, traffic=8 * samples + 3 * pixels),
        Kernel(fp32_operations=50 * pixels, traffic=12 * samples + 2 * pixels),
    ]


def print_cleaners() -> None:
    print("\nWhat cleaning adds to that\n\n| Cleaner |", " | ".join(module.name for module in MODULES), "|")
    print("|---" * (1 + len(MODULES)) + "|")
    for name in SHIPPED_CLEANERS:
        both = [cleaning_kernels(load_cleaner(name), fuse) for fuse in (True, False)]
        cells = []
        for module in MODULES:
            low, high = (FLOW_SECONDS + sum(kernel_seconds(each, module) for each in kernels) for kernels in both)
            cells.append(f"{1000 * low:.1f} ({1000 * high:.1f})")
        print(f"| {name} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=SHIPPED_MODELS)
    print("ESTIMATE, not a measurement: milliseconds for a 1080p frame, uint8 in to uint8 out, fused (unfused).")
    print(f"Twice the margin for 30 FPS is {1000 * BUDGET_SECONDS:.1f} ms. Other working sizes are scaled by area.")
    for name in parser.parse_args().models:
        model = load_model(name)
        graph = deployed_graph(model, "fp16").graph
        fused, unfused = count_kernels(graph, fuse=True), count_kernels(graph, fuse=False)
        operations = sum(kernel.fp16_operations + kernel.fp32_operations for kernel in fused)
        traffic = [sum(kernel.traffic for kernel in kernels) / 1e6 for kernels in (fused, unfused)]
        print(
            f"\n{name} at {model.working_size}: {operations / 1e9:.2f} GFLOP, {traffic[0]:.0f} ({traffic[1]:.0f}) MB, "
            f"{len(fused)} ({len(unfused)}) kernels\n"
        )
        print("| Working size |", " | ".join(module.name for module in MODULES), "|")
        print("|---" * (1 + len(MODULES)) + "|")
        for size in sorted({64, 80, 96, 128, model.working_size}):
            cells = []
            for module in MODULES:
                scale, rest = (size / model.working_size) ** 2, frame_seconds(1920 * 1080, module)
                low, high = (
                    sum(kernel_seconds(each, module, scale) for each in kernels) for kernels in (fused, unfused)
                )
                cells.append(f"{1000 * (low + rest):.1f} ({1000 * (high + rest):.1f})")
            print(f"| {size}{' (this model)' * (size == model.working_size)} |", " | ".join(cells), "|")
    print_cleaners()


if __name__ == "__main__":
    main()
