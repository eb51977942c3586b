"""Cleaners to model files and back. The graph holds the body; the stem and the head are in its metadata."""

import base64
import json
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from torch import Tensor, nn

import uw_restore_core
from uw_restore_core.atomic import atomic_path
from uw_restore_core.errors import RestoreError
from uw_restore_training.export import OPSET
from uw_restore_training.networks.cleaner import Body, CleanerNetwork, Layers
from uw_restore_training.recipe import Cleaning, Recipe

_KEY, _FORMAT, _IR_VERSION = "uw_restore_cleaner", 1, 8
_SHIPPED = Path(uw_restore_core.__file__).parent / "models"


def export_cleaner(network: CleanerNetwork, recipe: Recipe, steps: int, path: Path) -> None:
    sides = [1, network.stem.out_channels, "height", "width"]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sides)] for name in ("features", "refined")]
    weights = {name: tensor.cpu().numpy() for name, tensor in network.body.state_dict().items()}
    weights["twice"] = np.array([1, 1, 2, 2], np.float32)
    initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(_nodes(network.body), "cleaner", *ends, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)
    trained = {
        "steps": steps,
        "data": recipe.cleaning.photos,
        "terms": recipe.cleaning.terms,
        "recipe": recipe.model_dump(
            include={"method": True, "seed": True, "data": {"batch_size"}, "optimiser": True, "cleaning": True}
        ),
    }
    del trained["recipe"]["cleaning"]["store"]  # A path on the machine that trained it.
    facts = {"stem": _encoded(network.stem), "head": _encoded(network.head), "trained": trained}
    helper.set_model_props(model, {_KEY: json.dumps({"format": _FORMAT, "name": recipe.cleaning.name, **facts})})
    onnx.checker.check_model(model)
    with atomic_path(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def load_cleaner(name_or_path: str) -> CleanerNetwork:
    """Rebuild the PyTorch network of a shipped or exported cleaner."""
    path = _SHIPPED / f"cleaner_{name_or_path}.onnx" if name_or_path in ("cpu", "gpu") else Path(name_or_path)
    try:
        model = onnx.load_from_string(path.read_bytes())
        facts = json.loads({entry.key: entry.value for entry in model.metadata_props}[_KEY])
        settings = facts["trained"]["recipe"]["cleaning"]
        network = CleanerNetwork(Cleaning(**{key: settings[key] for key in ("widths", "layers_down", "layers_up")}))
    except (OSError, DecodeError, KeyError, ValueError) as error:
        raise RestoreError(f"{path} is not a cleaner. Give cpu, gpu or a cleaner from uw-restore-train.") from error
    weights = {f"body.{each.name}": torch.tensor(numpy_helper.to_array(each)) for each in model.graph.initializer}
    del weights["body.twice"]
    network.load_state_dict(weights | _decoded(facts, "stem", network.stem) | _decoded(facts, "head", network.head))
    return network


def _encoded(layer: nn.Conv2d) -> str:
    """Each output's weights, then its bias."""
    rows = torch.cat([parameter.detach().reshape(layer.out_channels, -1) for parameter in layer.parameters()], 1)
    return base64.b64encode(rows.cpu().numpy().astype("<f4").tobytes()).decode()


def _decoded(facts: dict[str, str], name: str, layer: nn.Conv2d) -> dict[str, Tensor]:
    rows = torch.tensor(np.frombuffer(base64.b64decode(facts[name]), "<f4")).view(layer.out_channels, -1)
    return {f"{name}.weight": rows[:, :-1, None, None], f"{name}.bias": rows[:, -1]}


def _nodes(body: Body) -> list[onnx.NodeProto]:
    """``Body.forward`` in the four operators that every back end runs. Tracing it would add others."""
    nodes: list[onnx.NodeProto] = []
    names = {module: name for name, module in body.named_modules()}

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        output = f"{operator.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def conv(layer: nn.Module, features: str) -> str:
        geometry = {"kernel_shape": layer.kernel_size, "strides": layer.stride, "pads": layer.padding * 2}
        return node("Conv", features, f"{names[layer]}.weight", f"{names[layer]}.bias", **geometry)

    def through(layers: Layers, features: str) -> str:
        for layer in layers:
            features = node("Relu", node("Add", features, conv(layer, features)))
        return features

    features, skips = through(body.before[0], "features"), []
    for level, down in enumerate(body.down):
        skips.append(features)
        features = through(body.before[level + 1], node("Relu", conv(down, features)))
    for level in reversed(range(len(skips))):
        coarse = node("Resize", conv(body.up[level], features), "", "twice", mode="linear")
        features = through(body.after[level], node("Add", skips[level], coarse))
    nodes[-1].output[0] = "refined"
    return nodes
