"""Cleaning on the GPU, where the past stays. Only an eighth-size view comes down, for the CPU to find the flow in."""

from collections.abc import Callable, Mapping

import numpy as np

from uw_restore_core.backends.cleaner_file import INPUT_NAME, OUTPUT_NAME, Cleaner
from uw_restore_core.frames import Array
from uw_restore_core.gpu.canvas import Canvas
from uw_restore_core.gpu.device import Buffer, Device
from uw_restore_core.gpu.engine import Shapes
from uw_restore_core.planes import Frame
from uw_restore_core.rendering.cleaning import padded_size
from uw_restore_core.rendering.grade import Grade

LARGEST_SIZE = (4096, 3072)
"""An engine keeps memory for its largest frame. A larger one is cleaned on the CPU."""
_USUAL_SIZE = (1920, 1088)

BindBody = Callable[[Device, Mapping[str, int], Shapes], Callable[[], None]]


def size_range(cleaner: Cleaner) -> tuple[Shapes, ...]:
    """The body's least, usual and largest input."""
    return tuple(_input_shape(cleaner, *size) for size in (padded_size(1, 1), _USUAL_SIZE, LARGEST_SIZE))


def _input_shape(cleaner: Cleaner, width: int, height: int) -> Shapes:
    return {INPUT_NAME: (1, cleaner.width, height // 4, width // 4)}


class GpuCleaning:
    """It takes over the device, and closes it."""

    def __init__(self, device: Device, cleaner: Cleaner, bind_body: BindBody, width: int, height: int) -> None:
        self._device, self._canvas = device, Canvas(device)
        job = self._job = self._canvas.job
        width, height = job.padded_width, job.padded_height = padded_size(width, height)
        job.features, self._pixels = cleaner.width, width * height
        job.now, job.change, job.history = (device.memory(4 * self._pixels * 3 // 2) for _ in range(3))
        job.body_in, job.body_out = (device.memory(4 * cleaner.width * self._pixels // 16) for _ in range(2))

        self._shared: dict[str, tuple[Buffer, Array]] = {}
        eighth = height // 8, width // 8
        shapes = {"eighths": (4, *eighth), "flow": (2, *eighth), "bases": (3, height // 32, width // 32)}
        for name, shape in (shapes | {"stem": cleaner.stem.shape, "head": cleaner.head.shape}).items():
            buffer = device.buffer(4 * int(np.prod(shape)))
            self._shared[name] = buffer, buffer.host.view(np.float32).reshape(shape)
            setattr(job, name, buffer.address)
        self._send("stem", cleaner.stem)
        self._send("head", cleaner.head)
        addresses = {INPUT_NAME: job.body_in, OUTPUT_NAME: job.body_out}
        self._run_body = bind_body(device, addresses, _input_shape(cleaner, width, height))

    def split(self, frame: Frame) -> Array:
        self._canvas.upload(frame)
        self._canvas.run("split", self._pixels // 4)
        self._canvas.run("average", self._pixels // 64)
        buffer, eighths = self._shared["eighths"]
        buffer.download()
        self._device.synchronize()
        self._job.has_colour = bool(eighths[3].any())
        return eighths[:3].copy()

    def prepare(self, bases: Array, flow: Array | None, desnow: float) -> None:
        self._job.has_history, self._job.desnow = flow is not None, desnow
        self._send("bases", bases)
        if flow is not None:
            self._send("flow", flow)
        self._canvas.run("stem", self._pixels // 16)

    def run_body(self) -> None:
        self._run_body()

    def blend(self) -> None:
        self._canvas.run("head", self._pixels // 16)
        self._canvas.run("soften", self._pixels * 3 // 2)

    def correct(self, frame: Frame, grade: Grade, denoise: float) -> Frame:
        self._job.denoise = denoise
        return self._canvas.download_corrected(frame, grade)

    def close(self) -> None:
        self._device.close()

    def _send(self, name: str, values: Array) -> None:
        buffer, host = self._shared[name]
        host[:] = values
        buffer.upload()
