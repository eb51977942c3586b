"""A frame on the GPU: it goes up once, kernels work on it, and it comes down corrected."""

import math

import numpy as np

from uw_restore_core.gpu.device import Buffer, Device
from uw_restore_core.gpu.job import I420, KERNEL_SOURCE, KERNELS, RGB_8, RGB_16, Job
from uw_restore_core.planes import BT601, Pixels, Planes
from uw_restore_core.rendering.grade import Grade
from uw_restore_core.rendering.recycling import empty_like

_BANDS, _SMALLEST_BAND = 4, 2**19


class Canvas:
    """Frames travel in bands, so that the CPU copies one through pinned memory while the bus moves another."""

    def __init__(self, device: Device) -> None:
        self.job = Job()
        self._device = device
        self._kernels = device.load_kernels(KERNEL_SOURCE.read_text(), KERNELS)
        self._band_arrivals = [device.event() for _ in range(_BANDS)]
        self._buffers: dict[str, Buffer] = {}
        device.on_close(self._free_buffers)

    def upload(self, frame: Pixels) -> None:
        job = self.job
        job.height, job.width = frame.shape[:2]
        if isinstance(frame, Planes):
            job.kind, job.full_range, (job.red_share, job.blue_share) = I420, frame.full_range, frame.shares
        else:
            job.kind, (job.red_share, job.blue_share) = RGB_8 if frame.dtype == np.uint8 else RGB_16, BT601
        source = _bytes_of(frame)
        buffer = self._buffer("frame", source.size)
        for band in self._bands(source.size):
            buffer.host[band] = source[band]
            buffer.upload(band)

    def run(self, kernel: str, threads: int) -> None:
        self._device.launch(self._kernels[kernel], threads, self.job)

    def download_corrected(self, like: Pixels, grade: Grade) -> Pixels:
        packed = grade.packed().view(np.uint8)
        restored = like.blank() if isinstance(like, Planes) else empty_like(like)
        target = _bytes_of(restored)
        maps, buffer = self._buffer("grade", packed.size), self._buffer("restored", target.size)
        maps.host[: packed.size] = packed
        maps.upload(slice(0, packed.size))
        self.job.map_width, self.job.map_height = grade.correction.map_size
        self.run("correct", math.ceil(self.job.width / 2) * math.ceil(self.job.height / 2))

        bands = list(zip(self._bands(target.size), self._band_arrivals, strict=False))
        for band, arrival in bands:
            buffer.download(band)
            self._device.record(arrival)
        for band, arrival in bands:
            self._device.wait(arrival)
            target[band] = buffer.host[band]
        return restored

    def _bands(self, size: int) -> list[slice]:
        step = max(math.ceil(size / _BANDS), _SMALLEST_BAND)
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    def _buffer(self, name: str, size: int) -> Buffer:
        """The job's buffer of this name, which grows to the largest size asked for."""
        if name in self._buffers and self._buffers[name].host.size < size:
            self._buffers.pop(name).close()
        if name not in self._buffers:
            self._buffers[name] = Buffer(size, self._device.stream)
            setattr(self.job, name, self._buffers[name].address)
        return self._buffers[name]

    def _free_buffers(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].close()


def _bytes_of(frame: Pixels) -> np.ndarray:
    return (frame.i420() if isinstance(frame, Planes) else frame).reshape(-1).view(np.uint8)
