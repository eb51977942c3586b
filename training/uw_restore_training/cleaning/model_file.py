"""Cleaners to model files and back. The graph holds the body; the stem and the head are in its metadata."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends import cleaner_file
from uw_restore_core.backends.cleaner_file import FORMAT_VERSION, INPUT_NAME, METADATA_KEY, OUTPUT_NAME
from uw_restore_core.errors import RestoreError
from uw_restore_training.export import OPSET
from uw_restore_training.networks.cleaner import Body, CleanerNetwork
from uw_restore_training.recipe import Cleaning, Recipe

_IR_VERSION = 8


def export_cleaner(network: CleanerNetwork, recipe: Recipe, steps: int, path: Path) -> None:
    sides: list[int | str] = [1, network.stem.out_channels, "height", "width"]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sides)] for name in (INPUT_NAME, OUTPUT_NAME)]
    weights = {name: tensor.cpu().numpy() for name, tensor in network.body.state_dict().items()}
    weights["twice"] = np.array([1, 1, 2, 2], np.float32)
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(_nodes(network.body), "cleaner", ends[0], ends[1], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    trained: dict[str, Any] = {
        "steps": steps,
        "data": recipe.cleaning.photos,
        "terms": recipe.cleaning.terms,
        "recipe": recipe.model_dump(
            include={"method": True, "seed": True, "data": {"batch_size"}, "optimiser": True, "cleaning": True}
        ),
    }
    del trained["recipe"]["cleaning"]["store"]  # A path on the machine that trained it.
    facts: dict[str, Any] = {"stem": _encoded(network.stem), "head": _encoded(network.head), "trained": trained}
    facts = {"format": FORMAT_VERSION, "name": recipe.cleaning.name, **facts}
    helper.set_model_props(model, {METADATA_KEY: json.dumps(facts)})
    onnx.checker.check_model(model)
    with atomic_path(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def load_cleaner(name_or_path: str) -> CleanerNetwork:
    """Rebuild the PyTorch network of a shipped or exported cleaner."""
    cleaner = cleaner_file.load_cleaner(name_or_path)
    model = onnx.load_from_string(cleaner.content)
    facts = json.loads({entry.key: entry.value for entry in model.metadata_props}[METADATA_KEY])
    try:
        settings = facts["trained"]["recipe"]["cleaning"]
        network = CleanerNetwork(Cleaning(**{key: settings[key] for key in ("widths", "layers_down", "layers_up")}))
    except (KeyError, TypeError, ValueError) as error:
        raise RestoreError(f"Cleaner {name_or_path} lacks its recipe. Give one from uw-restore-train.") from error
    weights = {f"body.{each.name}": numpy_helper.to_array(each) for each in model.graph.initializer}
    for name, rows in (("stem", cleaner.stem), ("head", cleaner.head)):
        weights |= {f"{name}.weight": rows[:, :-1, None, None], f"{name}.bias": rows[:, -1]}
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})
    return network


def _encoded(layer: nn.Conv2d) -> str:
    """Each output's weights, then its bias."""
    rows = torch.cat([parameter.detach().reshape(layer.out_channels, -1) for parameter in layer.parameters()], 1)
    return base64.b64encode(rows.cpu().numpy().astype("<f4").tobytes()).decode()


def _nodes(body: Body) -> list[onnx.NodeProto]:
    """``Body.forward`` in the four operators that every back end runs. Tracing it would add others."""
    nodes: list[onnx.NodeProto] = []
    names = {module: name for name, module in body.named_modules()}

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def conv(layer: Any, features: str) -> str:
        geometry = {"kernel_shape": layer.kernel_size, "strides": layer.stride, "pads": layer.padding * 2}
        return node("Conv", features, f"{names[layer]}.weight", f"{names[layer]}.bias", **geometry)

    def through(layers: Any, features: str) -> str:
        for layer in layers:
            features = node("Relu", node("Add", features, conv(layer, features)))
        return features

    features, skips = through(body.before[0], INPUT_NAME), []
    for level, down in enumerate(body.down):
        skips.append(features)
        features = through(body.before[level + 1], node("Relu", conv(down, features)))
    for level in reversed(range(len(skips))):
        coarse = node("Resize", conv(body.up[level], features), "", "twice", mode="linear")
        features = through(body.after[level], node("Add", skips[level], coarse))
    nodes[-1].output[0] = OUTPUT_NAME
    return nodes
