"""The FP16 graph, with real half-precision rounding, on a CPU."""

import dataclasses

import numpy as np
import pytest

from uw_restore_core.backends.model import SHIPPED_MODELS, load_model
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.gpu.agreement import REQUIRED_DB, measure_agreement

onnx = pytest.importorskip("onnx", reason="needs onnx (the test extra)")

from uw_restore_core.gpu import graph  # noqa: E402

from .doubles import half_precision_session  # noqa: E402

FLOAT, HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16


class RoundingBackend(CpuBackend):
    def _open_session(self):
        return half_precision_session(graph.deployed_graph(self.model, "fp16"))


def worst_agreement(model):
    return min(measure_agreement(model, RoundingBackend(model)).values())


def with_weights(model, change):
    """The model, with ``change(weights, its name in the encoder)`` applied to each convolution's weights."""
    proto = onnx.load_from_string(model.content)
    convolutions = [node.input[1] for node in proto.graph.node if node.op_type == "Conv"]
    for tensor in proto.graph.initializer:
        if tensor.name in convolutions:
            name = tensor.name.removeprefix("network.encoder.").removesuffix(".weight")
            changed = change(onnx.numpy_helper.to_array(tensor), name)
            tensor.CopyFrom(onnx.numpy_helper.from_array(changed.astype(np.float32), tensor.name))
    return dataclasses.replace(model, content=proto.SerializeToString())


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_shipped_models_stay_within_40_db_of_fp32(name):
    assert worst_agreement(load_model(name)) >= REQUIRED_DB


def test_the_check_catches_a_model_that_overflows():
    # Harmless in FP32, since ReLU commutes with scaling: two of the encoder's layers grow, and the next shrinks back.
    scales = {"levels.1.0": 1e3, "levels.1.2": 1e3, "levels.2.0": 1e-6}
    model = with_weights(load_model("retinex"), lambda weights, name: weights * scales.get(name, 1))
    assert worst_agreement(model) < REQUIRED_DB


@pytest.mark.parametrize("name", SHIPPED_MODELS)
def test_convolutions_are_fp16_and_statistics_fp32(name):
    deployed = graph.deployed_graph(load_model(name), "fp16")
    onnx.checker.check_model(deployed, full_check=True)
    assert [(opset.domain, opset.version) for opset in deployed.opset_import] == [("", 17)]
    types = graph.tensor_types(deployed.graph)
    assert {types[value.name][0] for value in (*deployed.graph.input, *deployed.graph.output)} == {FLOAT}

    work = {FLOAT: 0, HALF: 0}
    for node in deployed.graph.node:
        precision, shape = types[node.output[0]]
        if node.op_type == "Conv":
            work[precision] += np.prod(shape) * np.prod(types[node.input[1]][1][1:])
        elif node.op_type.startswith(("Reduce", "Global")) or node.op_type in ("Softmax", "MatMul", "Div", "Sqrt"):
            assert precision == FLOAT, node.name
    assert work[HALF] > 20 * work[FLOAT]

    used = {name for node in deployed.graph.node for name in node.input}
    assert all(tensor.name in used for tensor in deployed.graph.initializer)
    assert not {node.op_type for node in deployed.graph.node} & {"Shape", "Constant", "TopK", "DeformConv", "If"}


@pytest.mark.parametrize("operand", ["features", "huge", "epsilon"])
def test_squares_and_constants_out_of_range_stay_fp32(operand):
    weights = {"weights": np.ones((8, 3, 1, 1)), "back": np.ones((3, 8, 1, 1)), "huge": 1e6, "epsilon": 1e-8}
    nodes = [
        onnx.helper.make_node("Conv", ["thumbnail", "weights"], ["linear"]),
        onnx.helper.make_node("Relu", ["linear"], ["features"]),
        onnx.helper.make_node("Mul", ["features", operand], ["product"]),
        onnx.helper.make_node("Conv", ["product", "back"], ["gain"]),
    ]
    edges = [[onnx.helper.make_tensor_value_info(name, FLOAT, (1, 3, 4, 4))] for name in ("thumbnail", "gain")]
    tensors = [onnx.numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in weights.items()]
    proto = onnx.helper.make_graph(nodes, "tiny", *edges, tensors)
    content = onnx.helper.make_model(proto, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    model = dataclasses.replace(load_model("retinex"), content=content.SerializeToString())

    deployed = graph.deployed_graph(model, "fp16").graph
    types = graph.tensor_types(deployed)
    precisions = [(node.op_type, types[node.output[0]][0]) for node in deployed.node if node.op_type != "Cast"]
    assert precisions == [("Conv", HALF), ("Relu", HALF), ("Mul", FLOAT), ("Conv", HALF)]
