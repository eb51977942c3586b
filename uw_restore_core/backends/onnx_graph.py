"""The nodes and weights of an ONNX file. Importing the onnx package would freeze a live picture for a second."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from uw_restore_core.frames import Array

_FLOAT = 1


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    """Lists of integers, bytes or tensors."""


def read_graph(content: bytes) -> tuple[list[Node], dict[str, Array]]:
    """Of a file that ONNX Runtime has accepted. The numbers are those of the fields in onnx.proto."""
    graph = _fields(_fields(content)[7][0])
    nodes = [
        Node(
            node[4][0].decode(),
            [name.decode() for name in node[1]],
            node[2][0].decode(),
            dict(map(_attribute, node[5])),
        )
        for node in map(_fields, graph[1])
    ]
    return nodes, {tensor[8][0].decode(): _tensor(tensor) for tensor in map(_fields, graph[5])}


def _attribute(message: bytes) -> tuple[str, Any]:
    fields = _fields(message)
    value = _tensor(_fields(fields[5][0])) if fields[5] else fields[4][0] if fields[4] else fields[3] + fields[8]
    return fields[1][0].decode(), value


def _tensor(fields: dict[int, list[Any]]) -> Array:
    if fields[2] != [_FLOAT]:
        raise ValueError("it has weights that are not 32-bit floats")
    return np.frombuffer(b"".join(fields[9] or fields[4]), "<f4").reshape(fields[1])


def _fields(message: bytes) -> dict[int, list[Any]]:
    """Protobuf's wire format: for each field's number, its integers or byte strings."""
    fields, at = defaultdict(list), 0

    def integer() -> int:
        nonlocal at
        start = at
        while message[at] > 127:
            at += 1
        at += 1
        return sum((byte & 127) << 7 * place for place, byte in enumerate(message[start:at]))

    while at < len(message):
        number, kind = divmod(integer(), 8)
        if kind == 0:
            fields[number].append(integer())
        else:
            size = integer() if kind == 2 else 8 if kind == 1 else 4
            fields[number].append(message[at : (at := at + size)])  # type: ignore[arg-type]
    return fields
