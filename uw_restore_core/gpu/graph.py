"""From a model file to the graph that TensorRT compiles: constants folded, and precision written in."""

import math
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.backends.model import Model
from uw_restore_core.backends.runtime import cpu_session, load_onnxruntime, session_options

REVISION = 2
"""Part of the engine cache's key. Raise it when a model would give a different graph or engine."""

# A convolution narrower than this filters colours (a blur, a gradient) rather than features.
_FEWEST_FEATURE_CHANNELS = 8

# Operators that cannot overflow or lose a small epsilon, so they may follow a convolution in FP16. Any other,
# whether a reduction, a matrix product, a division, a root or one unknown here, stays in FP32.
_FOLLOWERS = {
    *("Add", "Mul", "Neg", "Sub", "AveragePool", "GridSample", "MaxPool", "Resize"),
    *("Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "PRelu", "Relu", "Sigmoid", "Tanh"),
    *("Concat", "DepthToSpace", "Flatten", "Identity", "Pad", "Reshape", "Slice", "SpaceToDepth", "Split"),
    *("Squeeze", "Transpose", "Unsqueeze"),
}
_LARGEST_HALF = float(np.finfo(np.float16).max)


def deployed_graph(model: Model, precision: str) -> onnx.ModelProto:
    """The graph at ``fp16`` or ``fp32``. Its inputs and outputs are FP32 either way."""
    graph = fold_constants(model.content)
    if precision == "fp16":
        _write_precision(graph.graph, _choose_half_nodes(graph.graph))
    return onnx.shape_inference.infer_shapes(graph, check_type=True, strict_mode=True)


def deployed_body(cleaner: Cleaner, precision: str) -> onnx.ModelProto:
    """Likewise for a cleaner, which is all feature convolutions, and takes frames of any size."""
    graph = fold_constants(cleaner.content)
    if precision == "fp16":
        _write_precision(graph.graph, set(range(len(graph.graph.node))))
    return onnx.shape_inference.infer_shapes(graph, check_type=True, strict_mode=True)


def fold_constants(content: bytes) -> onnx.ModelProto:
    """Without shape arithmetic, repeated work or unused weights, and with every tensor's shape known."""
    options = session_options(threads=1)
    # Higher levels bring in operators that only ONNX Runtime knows.
    options.graph_optimization_level = load_onnxruntime().GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        cpu_session(content, options)
        folded = onnx.load(options.optimized_model_filepath)
    standard = [opset for opset in folded.opset_import if opset.domain == ""]
    del folded.opset_import[:], folded.graph.value_info[:]
    folded.opset_import.extend(standard)
    return onnx.shape_inference.infer_shapes(folded, data_prop=True)


def tensor_types(graph: onnx.GraphProto) -> dict[str, tuple[int, tuple[int, ...]]]:
    """Each tensor's element type and shape."""
    types = {tensor.name: (tensor.data_type, tuple(tensor.dims)) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        types[value.name] = (tensor.elem_type, tuple(side.dim_value for side in tensor.shape.dim))
    return types


def _choose_half_nodes(graph: onnx.GraphProto) -> set[int]:
    """Feature convolutions, and the simple operators between them.

    That leaves in FP32 the colour statistics before the first, every reduction and what is done with its result,
    and the fit of the correction after the last.
    """
    types = tensor_types(graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def shape(name: str) -> tuple[int, ...]:
        return types[name][1] if name in types else ()

    def fits_half(node: onnx.NodeProto) -> bool:
        values = [constants[name] for name in _data_inputs(node, types) if name in constants]
        return all(_suits_half(value) for value in values) and math.prod(shape(node.output[0])[2:]) > 1

    convolutions = {
        index
        for index, node in enumerate(graph.node)
        if node.op_type in ("Conv", "ConvTranspose")
        and fits_half(node)
        and max(shape(node.input[0])[1:2] + shape(node.output[0])[1:2]) >= _FEWEST_FEATURE_CHANNELS
    }
    feeds_convolution: set[str] = set()
    for index, node in reversed(list(enumerate(graph.node))):
        if index in convolutions or feeds_convolution.intersection(node.output):
            feeds_convolution.update(node.input)

    half_nodes: set[int] = set()
    half_tensors: set[str] = set()
    for index, node in enumerate(graph.node):
        is_square = node.op_type == "Mul" and node.input[0] == node.input[1]
        follows = node.op_type in _FOLLOWERS and not is_square and half_tensors.intersection(node.input)
        if index in convolutions or (follows and feeds_convolution.intersection(node.output) and fits_half(node)):
            half_nodes.add(index)
            half_tensors.update(node.output)
    return half_nodes


def _suits_half(constant: np.ndarray) -> bool:
    """Neither too large for FP16, nor so small, like an epsilon, that it would be flushed to zero."""
    largest = float(np.abs(constant).max(initial=0))
    return largest <= _LARGEST_HALF and not 0 < largest < np.finfo(np.float16).tiny


def _data_inputs(node: onnx.NodeProto, types: dict[str, tuple[int, tuple[int, ...]]]) -> list[str]:
    """The inputs whose precision is the node's. Resize's scales are FP32 whatever it resizes."""
    names = node.input[:1] if node.op_type == "Resize" else node.input
    return [name for name in names if name in types and types[name][0] == TensorProto.FLOAT]


def _write_precision(graph: onnx.GraphProto, half_nodes: set[int]) -> None:
    """Rename each FP16 tensor ``name/fp16``, with at most one cast between it and its FP32 twin."""
    types = tensor_types(graph)
    constants = {tensor.name: tensor for tensor in graph.initializer}
    ready = {*constants, *(value.name for value in graph.input)}
    nodes = []

    def provide(name: str, half: bool) -> str:
        wanted, other = (f"{name}/fp16", name) if half else (name, f"{name}/fp16")
        if wanted not in ready:
            if name in constants:
                rounded = numpy_helper.to_array(constants[name]).astype(np.float16)
                constants[wanted] = numpy_helper.from_array(rounded, wanted)
            else:
                to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [other], [wanted], name=f"{wanted}/cast", to=to))
            ready.add(wanted)
        return wanted

    for index, node in enumerate(graph.node):
        half, data = index in half_nodes, _data_inputs(node, types)
        node.input[:] = [provide(name, half and name in data) if name else name for name in node.input]
        if half:
            node.output[:] = [f"{name}/fp16" for name in node.output]
        ready.update(node.output)
        nodes.append(node)
    for value in graph.output:
        provide(value.name, half=False)

    used = {name for node in nodes for name in node.input} | {value.name for value in graph.output}
    initializers = [tensor for name, tensor in constants.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, list(graph.input), list(graph.output), initializers))
