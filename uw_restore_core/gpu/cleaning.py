"""Cleaning on the GPU, where the past stays. Only small maps come down, for the CPU to find the flow in."""

from collections.abc import Callable, Mapping

import numpy as np

from uw_restore_core.backends.cleaner_file import HEAD_OUTPUTS, INPUT_NAME, OUTPUT_NAME, Cleaner
from uw_restore_core.frames import Array
from uw_restore_core.gpu.canvas import Canvas
from uw_restore_core.gpu.device import Buffer, Device
from uw_restore_core.gpu.engine import Shapes
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.cleaning import Outcome, padded_size
from uw_restore_core.rendering.flow import BLOCK, MOMENTS, MOST_GUESSES
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.noise import TILE, tile_corners
from uw_restore_core.rendering.plain_bounds import Allowance, Removal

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
    """It takes over the device, and closes it. Each step waits for the GPU, so that its time is its own."""

    def __init__(self, device: Device, cleaner: Cleaner, bind_body: BindBody, width: int, height: int) -> None:
        self._device, self._canvas = device, Canvas(device)
        job = self._job = self._canvas.job
        corners = tile_corners(width, height)
        width, height = job.padded_width, job.padded_height = padded_size(width, height)
        job.features, job.tile_count, self._pixels = cleaner.width, len(corners), width * height
        job.now, job.past, job.spare, job.mixed = (device.memory(4 * self._pixels * 3 // 2) for _ in range(4))
        job.peaks, job.removal = (device.memory(4 * maps * self._pixels // 16) for maps in (4, len(Removal._fields)))
        job.body_in, job.body_out, job.answer, job.variance = (
            device.memory(4 * maps * self._pixels // 16) for maps in (cleaner.width, cleaner.width, HEAD_OUTPUTS, 1)
        )

        self._shared: dict[str, tuple[Buffer, Array]] = {}
        maps = {"overview": (5, BLOCK), "bases": (3, 32)}
        maps |= {"flow": (2 * MOST_GUESSES, BLOCK), "moments": (MOMENTS * MOST_GUESSES, BLOCK)}
        maps |= {"light": (1, BLOCK), "noise": (1, BLOCK), "removed": (2, BLOCK)}
        maps["allowed"] = len(Allowance._fields), BLOCK
        shapes: dict[str, tuple[int, ...]] = {
            name: (count, height // side, width // side) for name, (count, side) in maps.items()
        }
        constants = {"stem": cleaner.stem, "head": cleaner.head, "corners": corners}
        shapes |= {name: values.shape for name, values in constants.items()}
        shapes["tiles"] = 2, len(corners), TILE * 3 // 2, TILE
        for name, shape in shapes.items():
            buffer = device.buffer(4 * int(np.prod(shape)))
            self._shared[name] = buffer, buffer.host.view(np.float32).reshape(shape)
            setattr(job, name, buffer.address)
        for name, values in constants.items():
            self._send(name, values)
        addresses = {INPUT_NAME: job.body_in, OUTPUT_NAME: job.body_out}
        self._run_body = bind_body(device, addresses, _input_shape(cleaner, width, height))

    def split(self, frame: Pixels) -> Array:
        self._canvas.upload(frame)
        self._canvas.run("split", self._pixels // 4)
        self._canvas.run("survey", self._pixels // BLOCK**2)
        return self._fetch("overview", 5)

    def compare(self, offsets: Array) -> Array:
        self._job.guesses = len(offsets)
        self._send("flow", offsets.reshape(-1, *offsets.shape[2:]))
        self._canvas.run("compare", len(offsets) * self._pixels // BLOCK**2)
        return self._fetch("moments", len(offsets) * MOMENTS).reshape(-1, MOMENTS, *offsets.shape[2:])

    def prepare(self, bases: Array, flow: Array | None, light: Array | float, desnow: float) -> Array:
        self._job.has_history, self._job.desnow = flow is not None, desnow
        self._send("bases", bases)
        if flow is not None:
            self._send("flow", flow)
            self._send("light", np.broadcast_to(light, flow[:1].shape))
        self._canvas.run("align", self._pixels * 3 // 2)
        self._canvas.run("stem", self._pixels // 16)
        self._canvas.run("sample_tiles", self._shared["tiles"][1].size)
        return self._fetch("tiles", 2)

    def run_body(self, meanwhile: Callable[[], Outcome]) -> Outcome:
        self._run_body()
        outcome = meanwhile()
        self._device.synchronize()
        return outcome

    def blend(self, noise: Array) -> Array:
        self._send("noise", noise[None])
        self._canvas.run("mix", self._pixels // 16)
        for self._job.stage in range(3):
            self._canvas.run("smooth", self._pixels * 3 // 2)
        if self._job.desnow:
            self._canvas.run("find_peaks", self._pixels // 4)
        self._canvas.run("weigh_removal", self._pixels // 16)
        if self._job.desnow:
            self._canvas.run("find_ridges", self._pixels // BLOCK**2)
        self._canvas.run("sum_removal", self._pixels // BLOCK**2)
        return self._fetch("removed", 2)

    def bound(self, allowed: Allowance) -> None:
        self._send("allowed", np.stack(allowed))
        self._canvas.run("bound", self._pixels // 16)
        self._device.synchronize()

    def correct(self, frame: Pixels, grade: Grade, denoise: float) -> Pixels:
        self._job.denoise = denoise
        return self._canvas.download_corrected(frame, grade)

    def close(self) -> None:
        self._device.close()

    def _send(self, name: str, values: Array) -> None:
        buffer, host = self._shared[name]
        host[: len(values)] = values
        buffer.upload(slice(0, 4 * values.size))

    def _fetch(self, name: str, maps: int) -> Array:
        buffer, host = self._shared[name]
        buffer.download(slice(0, host[:maps].nbytes))
        self._device.synchronize()
        return host[:maps].copy()
