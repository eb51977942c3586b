"""Networks to model files and back. The ONNX file holds every weight by name, so training needs no other copy."""

import copy
import io
import os
import warnings
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.model import FORMAT_VERSION, INPUT_NAME, METADATA_PREFIX, OUTPUT_NAMES, load_model
from uw_restore_core.backends.terms import UNKNOWN
from uw_restore_core.errors import RestoreError
from uw_restore_training.networks import ARCHITECTURES, revision_of
from uw_restore_training.networks.prediction import Corrector
from uw_restore_training.networks.styled import Styled

OPSET = 17
_WEIGHT_PREFIX, _STYLED = "network.", "styled"


class _Contract(nn.Module):
    def __init__(self, network: Corrector) -> None:
        super().__init__()
        self.network = network

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        prediction = self.network(thumbnail)
        return prediction.matrix, prediction.gain, prediction.offset


def export_model(network: Corrector, recipe_json: str, path: Path, terms: str = UNKNOWN) -> None:
    architecture = next(name for name, kind in (ARCHITECTURES | {_STYLED: Styled}).items() if isinstance(network, kind))
    on_cpu = copy.deepcopy(network).cpu()
    for parameter in on_cpu.parameters():  # In training they are views of one vector.
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    weights = on_cpu.state_dict()

    model = _trace(on_cpu)
    # The exporter drops weights that only training uses, and merges equal ones.
    initializers = {tensor.name for tensor in model.graph.initializer}
    aliases = {output for node in model.graph.node for output in node.output}
    for name, tensor in weights.items():
        if _WEIGHT_PREFIX + name not in initializers | aliases:
            model.graph.initializer.append(numpy_helper.from_array(tensor.numpy(), _WEIGHT_PREFIX + name))
    maps = (1, 3, network.map_size, network.map_size)
    for output, shape in zip(model.graph.output, [(1, 3, 4), maps, maps], strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    metadata = {
        "format_version": FORMAT_VERSION,
        "architecture": architecture,
        "working_size": network.working_size,
        "recipe": recipe_json,
        "terms": terms,
    }
    if network.revision > 1:
        metadata["exposure"] = "any"
    onnx.helper.set_model_props(model, {METADATA_PREFIX + key: str(value) for key, value in metadata.items()})
    onnx.checker.check_model(model)
    with atomic_path(path) as temporary:
        temporary.write_bytes(model.SerializeToString())


def _trace(network: Corrector) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # Shapes are fixed on purpose, and only this exporter writes the opset that JetPack 6 needs.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Contract(network).eval(),
            (torch.rand(1, 3, network.working_size, network.working_size),),
            file,  # type: ignore[arg-type]
            input_names=[INPUT_NAME],
            output_names=OUTPUT_NAMES,
            opset_version=OPSET,
            do_constant_folding=False,  # Folding would rename and reshape weights.
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        node.doc_string = ""
    return model


def load_network(name_or_path: str | os.PathLike[str]) -> Corrector:
    """Rebuild the PyTorch network of a shipped or exported model."""
    model = load_model(name_or_path)
    architecture = model.metadata.get("architecture")
    if architecture == _STYLED:
        raise RestoreError(
            f"Model {name_or_path} was adapted to edits, which is the last step. Start from the one before."
        )
    if architecture not in ARCHITECTURES:
        raise RestoreError(
            f"Model {name_or_path} has the architecture '{architecture}', which cannot be trained here. "
            f"Use one of {', '.join(ARCHITECTURES)}."
        )
    graph = onnx.load_from_string(model.content).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {
        node.output[0]: tensors[node.input[0]]
        for node in graph.node
        if node.op_type == "Identity" and node.input[0] in tensors
    }
    network = ARCHITECTURES[architecture](model.working_size, model.map_size[0], revision_of(tensors))
    missing = [name for name in network.state_dict() if _WEIGHT_PREFIX + name not in tensors]
    if missing:
        raise RestoreError(f"Model {name_or_path} lacks the weight {missing[0]}. Use the file as it was exported.")
    network.load_state_dict(
        {name: torch.tensor(numpy_helper.to_array(tensors[_WEIGHT_PREFIX + name])) for name in network.state_dict()}
    )
    return network
