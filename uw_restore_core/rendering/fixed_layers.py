"""A cleaner's layers in 16-bit fixed point, in which a CPU multiplies twice as many numbers at once as in floats."""

import math
from typing import Any, NamedTuple

import numpy as np

from uw_restore_core.backends.cleaner_file import INPUT_NAME, OUTPUT_NAME, Cleaner
from uw_restore_core.backends.onnx_graph import Node, read_graph
from uw_restore_core.frames import Array

BLOCK = 16
"""Outputs that the kernels make at a time."""
# Binary places of the stem's inputs and the head's outputs, and of the features between, which stay within 128.
_EDGE_BITS, _FEATURE_BITS = 9, 8
_MOST_WEIGHT_BITS = 13
_MOST_FEATURES = 256
# From a 3x3 layer's rows of weights to those for (b + c) / 2, c - b, a - c and d - b, where a to d are rows of input.
_WINOGRAD = np.array([[1, 1, 1], [0.5, -0.5, 0.5], [1, 0, 0], [0, 0, 1]], np.float32)


class Layer(NamedTuple):
    side: int
    """3 keeps the size, 2 halves it, and 1 doubles it and adds the features that were last halved."""
    weights: Array
    """int16: for each block of outputs, for each pair of inputs, for each output, the pair."""
    biases: Array
    shift: int

    @property
    def outputs(self) -> int:
        return len(self.biases)


class FixedNetwork(NamedTuple):
    stem: Layer
    body: list[Layer]
    head: Layer


def fixed_network(cleaner: Cleaner, body: list[Layer]) -> FixedNetwork:
    stem = _quantise(1, cleaner.stem[:, :-1], cleaner.stem[:, -1], _EDGE_BITS, _FEATURE_BITS)
    head = np.pad(cleaner.head, [(0, -len(cleaner.head) % BLOCK), (0, 0)])
    return FixedNetwork(stem, body, _quantise(1, head[:, :-1], head[:, -1], _FEATURE_BITS, _EDGE_BITS))


def read_body(cleaner: Cleaner) -> list[Layer]:
    """Raises ``ValueError`` for any graph but the U-Net that training exports."""
    every_node, constants = read_graph(cleaner.content)
    nodes = []
    for node in every_node:
        if node.operator == "Constant" and "value" in node.attributes:
            constants[node.output] = node.attributes["value"]
        elif node.operator == "Identity" and node.inputs[0] in constants:
            constants[node.output] = constants[node.inputs[0]]
        else:
            nodes.append(node)

    def take(operator: str, *inputs: str, **attributes: Any) -> Node:
        node = nodes.pop(0) if nodes else Node("the end", [], "", {})
        if node.operator != operator or {name for name in node.inputs if name and name not in constants} != {*inputs}:
            raise ValueError(f"it has {node.operator} where {operator} of {inputs} is expected")
        if any(node.attributes.get(name, value) != value for name, value in attributes.items()):
            raise ValueError(f"it has a {operator} with {node.attributes}")
        return node

    layers, skips, current, width = [], [], INPUT_NAME, cleaner.width
    while nodes:
        convolution = take("Conv", current, group=[1], dilations=[1, 1], auto_pad=b"NOTSET")
        if len(convolution.inputs) != 3:
            raise ValueError("it has a convolution without a bias")
        weights, biases = (constants[name].astype(np.float32) for name in convolution.inputs[1:])
        outputs, inputs, side, _ = weights.shape
        if inputs != width or biases.shape != (outputs,):
            raise ValueError(f"it gives {width} features to a convolution of the shape {weights.shape}")
        width = outputs
        geometry = [convolution.attributes.get(name, usual) for name, usual in (("strides", [1, 1]), ("pads", [0] * 4))]
        if geometry != [[2 if side == 2 else 1] * 2, [int(side == 3)] * 4] or weights.shape[3] != side:
            raise ValueError(f"it has a convolution with {convolution.attributes}")
        if side == 3 and inputs == outputs:
            weights[:, :, 1, 1] += np.eye(outputs, dtype=np.float32)
            weights = _WINOGRAD @ weights
            current = take("Relu", take("Add", current, convolution.output).output).output
        elif side == 2:
            skips.append((current, inputs))
            current = take("Relu", convolution.output).output
        elif side == 1 and skips and skips[-1][1] == outputs:
            resize = take("Resize", convolution.output, coordinate_transformation_mode=b"half_pixel")
            if resize.attributes.get("mode") != b"linear" or constants[resize.inputs[-1]].tolist() != [1, 1, 2, 2]:
                raise ValueError("it enlarges other than bilinearly by two")
            current = take("Add", skips.pop()[0], resize.output).output
        else:
            raise ValueError(f"it has a convolution of the shape {weights.shape}")
        if len(skips) > 3:
            raise ValueError("it halves the size more than three times")
        flat = weights.transpose(0, 2, 3, 1).reshape(outputs, -1)
        layers.append(_quantise(side, flat, biases, _FEATURE_BITS, _FEATURE_BITS))
    if skips or current != OUTPUT_NAME:
        raise ValueError("it does not end at its own size")
    return layers


def _quantise(side: int, weights: Array, biases: Array, input_bits: int, output_bits: int) -> Layer:
    outputs = len(weights)
    if outputs % BLOCK or outputs > _MOST_FEATURES:
        raise ValueError(f"it has {outputs} features, which is no multiple of {BLOCK} up to {_MOST_FEATURES}")
    largest = max(float(np.abs(weights).max()), float(np.abs(biases).max()) / 2**6, 1e-6)
    if not largest < 2**7:
        raise ValueError(f"it has a weight of {largest:g}")
    bits = min(math.floor(math.log2(32767 / largest)), _MOST_WEIGHT_BITS)
    shift = input_bits + bits - output_bits
    pairs = np.rint(weights * 2.0**bits).reshape(outputs // BLOCK, BLOCK, -1, 2).transpose(0, 2, 1, 3)
    rounding = np.rint(biases * 2.0 ** (input_bits + bits)) + 2 ** (shift - 1)
    return Layer(side, np.ascontiguousarray(pairs, np.int16), rounding.astype(np.int32), shift)
