"""Two round trips to the GPU: the thumbnail through the network, then the frame through the correction."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from uw_restore_core.backends.model import INPUT_NAME, OUTPUT_NAMES, Model
from uw_restore_core.frames import Array
from uw_restore_core.gpu.canvas import Canvas
from uw_restore_core.gpu.device import Device
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.grade import Grade

BindNetwork = Callable[[Device, Mapping[str, int]], Callable[[], None]]
"""Given the GPU address of each of the model's tensors, returns a call that queues the network on the stream."""

_TENSOR_ALIGNMENT = 256


def tensor_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    maps = (1, 3, *model.map_size)
    shapes = [(1, 3, model.working_size, model.working_size), (1, 3, 4), maps, maps]
    return dict(zip((INPUT_NAME, *OUTPUT_NAMES), shapes, strict=True))


class Pipeline:
    def __init__(self, device: Device, model: Model, bind_network: BindNetwork) -> None:
        self.model = model
        self._device = device
        self._canvas = Canvas(device)

        # All four tensors share a buffer, so that one copy brings them to the host.
        shapes, starts, size = tensor_shapes(model), {}, 0
        for name, shape in shapes.items():
            starts[name] = size
            size += math.ceil(4 * math.prod(shape) / _TENSOR_ALIGNMENT) * _TENSOR_ALIGNMENT
        self._tensors = device.buffer(size)
        self._tensors.host[:] = 0
        self._tensors.upload()
        self._host_tensors: dict[str, Array] = {
            name: np.ndarray(shape, np.float32, self._tensors.host.data, starts[name]) for name, shape in shapes.items()
        }
        self._run_network = bind_network(device, {name: self._tensors.address + at for name, at in starts.items()})

    def estimate(self, thumbnail: Array) -> Correction:
        self._host_tensors[INPUT_NAME][0] = thumbnail.transpose(2, 0, 1)
        self._tensors.upload(slice(0, thumbnail.nbytes))
        self._run_network()
        self._tensors.download()
        self._device.synchronize()
        return Correction.from_outputs(*(self._host_tensors[name].copy() for name in OUTPUT_NAMES))

    def correct(self, frame: Pixels, grade: Grade) -> Pixels:
        self._canvas.upload(frame)
        return self._canvas.download_corrected(frame, grade)
