"""Two round trips to the GPU: the thumbnail through the network, then the frame through the correction."""

import math
from collections.abc import Callable, Mapping
from ctypes import c_int, c_void_p
from pathlib import Path

import numpy as np

from uw_restore_core.backends.model import INPUT_NAME, OUTPUT_NAMES, Model
from uw_restore_core.frames import Array
from uw_restore_core.gpu.device import Buffer, Device
from uw_restore_core.picture.correction import Correction

KERNEL_SOURCE = Path(__file__).with_name("kernels.cu")

BindNetwork = Callable[[Device, Mapping[str, int]], Callable[[], None]]
"""Given the GPU address of each of the model's tensors, returns a call that queues the network on the stream."""

_TENSOR_ALIGNMENT = 256
_SMALLEST_BAND = 2**19


def tensor_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    maps = (1, 3, *model.map_size)
    shapes = [(1, 3, model.working_size, model.working_size), (1, 3, 4), maps, maps]
    return dict(zip((INPUT_NAME, *OUTPUT_NAMES), shapes, strict=True))


class Pipeline:
    """Frames travel in ``bands``, so that the CPU copies one through pinned memory while the bus moves another."""

    def __init__(self, device: Device, model: Model, bind_network: BindNetwork, bands: int = 4) -> None:
        self.model = model
        self._device = device
        self._kernels = device.load_kernels(KERNEL_SOURCE.read_text(), ["apply_8", "apply_16"])
        self._estimated = device.event(sleep=True)
        self._band_arrivals = [device.event() for _ in range(bands)]
        self._buffers: dict[str, Buffer] = {}
        device.on_close(self._free_buffers)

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
        self._device.record(self._estimated)
        self._device.wait(self._estimated)
        return Correction.from_outputs(*(self._host_tensors[name].copy() for name in OUTPUT_NAMES))

    def apply(self, rgb: Array, correction: Correction) -> Array:
        packed = correction.packed().view(np.uint8)
        maps = self._buffer("correction", packed.size)
        frame = self._upload(rgb)
        maps.host[: packed.size] = packed
        maps.upload(slice(0, packed.size))
        image = c_void_p(frame.address), c_int(rgb.shape[1]), c_int(rgb.shape[0])
        kernel = self._kernels[f"apply_{8 * rgb.itemsize}"]
        self._device.launch(kernel, rgb.size // 3, *image, c_void_p(maps.address), *map(c_int, correction.map_size))
        return self._download(frame, rgb)

    def _upload(self, rgb: Array) -> Buffer:
        frame, source = self._buffer("frame", rgb.nbytes), rgb.reshape(-1).view(np.uint8)
        for band in self._bands(rgb.nbytes):
            frame.host[band] = source[band]
            frame.upload(band)
        return frame

    def _download(self, frame: Buffer, like: Array) -> Array:
        bands = list(zip(self._bands(like.nbytes), self._band_arrivals, strict=False))
        for band, arrival in bands:
            frame.download(band)
            self._device.record(arrival)
        restored = np.empty(like.shape, like.dtype)
        target = restored.reshape(-1).view(np.uint8)
        for band, arrival in bands:
            self._device.wait(arrival)
            target[band] = frame.host[band]
        return restored

    def _bands(self, size: int) -> list[slice]:
        step = max(math.ceil(size / len(self._band_arrivals)), _SMALLEST_BAND)
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    def _buffer(self, name: str, size: int) -> Buffer:
        """It grows to the largest size asked for."""
        if name in self._buffers and self._buffers[name].host.size < size:
            self._buffers.pop(name).close()
        if name not in self._buffers:
            self._buffers[name] = Buffer(size, self._device.stream)
        return self._buffers[name]

    def _free_buffers(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].close()
