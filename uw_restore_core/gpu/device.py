"""One GPU through CUDA's driver API: a context, a stream, memory, kernels and graphs."""

import ctypes
import functools
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc

from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.gpu.cache import CacheEntry, digest

_THREADS_PER_BLOCK = 256


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a binding, which returns a status and at most one value, and raise if it failed."""
    status, *values = function(*arguments)
    if status != 0:
        raise RestoreError(
            f"CUDA failed with {status.name} in {function.__name__}. "
            "Check that the GPU is visible and has free memory, then run `uw-restore doctor`."
        )
    return values[0] if values else None


@functools.cache
def compile_kernels(source: str, capability: tuple[int, int]) -> bytes:
    """Machine code for one GPU, which unlike PTX loads on a driver older than the compiler."""
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise RestoreError(
            "CUDA's run-time compiler, NVRTC, is missing. Install it, with a cuda-bindings of the same major "
            "version: see docs/tensorrt.md."
        ) from error
    option = f"--gpu-architecture=sm_{capability[0]}{capability[1]}"
    entry = CacheEntry("kernel", source_sha256=digest(source.encode()), options=option, nvrtc=f"{major}.{minor}")
    if (cubin := entry.read()) is None:
        entry.write(cubin := _compile(source, option, capability))
    return cubin


def _compile(source: str, option: str, capability: tuple[int, int]) -> bytes:
    program = call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernels.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, 1, [option.encode()])
        if status != 0:
            log = bytearray(call(nvrtc.nvrtcGetProgramLogSize, program))
            call(nvrtc.nvrtcGetProgramLog, program, log)
            raise RestoreError(
                f"NVRTC cannot compile for compute capability {capability[0]}.{capability[1]} "
                f"({log.rstrip(bytes(1)).decode().strip()}). Install a CUDA release that supports this GPU."
            )
        cubin = bytearray(call(nvrtc.nvrtcGetCUBINSize, program))
        call(nvrtc.nvrtcGetCUBIN, program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


@dataclass(frozen=True)
class Gpu:
    handle: Any
    name: str
    capability: tuple[int, int]
    processors: int
    memory_gib: int
    """Rounded, since a Jetson's varies a little from boot to boot."""
    integrated: bool
    """Whether it shares the CPU's memory, as a Jetson's does."""

    @property
    def identity(self) -> str:
        """What an engine is tuned for. Every Orin, whatever its size or power mode, has one name and capability."""
        return f"{self}, {self.processors} multiprocessors, {self.memory_gib} GiB"

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability[0]}.{self.capability[1]})"


def find_gpu() -> Gpu:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves."""
    remedy = "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES; a container needs `--runtime nvidia`."
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        raise RestoreError(f"No NVIDIA driver is installed. {remedy}") from error
    if status != 0:
        raise RestoreError(f"CUDA finds no usable GPU ({status.name}). {remedy}")
    handle = call(driver.cuDeviceGet, 0)
    major, minor, processors, integrated = (
        call(driver.cuDeviceGetAttribute, getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
        for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT", "INTEGRATED")
    )
    name = call(driver.cuDeviceGetName, 256, handle).split(b"\0")[0].decode()
    memory_gib = round(call(driver.cuDeviceTotalMem, handle) / 2**30)
    return Gpu(handle, name, (major, minor), processors, memory_gib, bool(integrated))


class Buffer:
    """Pinned host memory and its twin on the GPU. Copies are queued on the stream, and finish later.

    A Jetson has the twin too. Its GPU does not cache the host's memory, so kernels that read it in place would fetch
    each byte on its own, and some many times, where the copy engine moves whole words.
    """

    def __init__(self, size: int, stream: Any) -> None:
        self._stream = stream
        with ExitStack() as cleanup:
            self._host_address = int(call(driver.cuMemHostAlloc, size, 0))
            cleanup.callback(driver.cuMemFreeHost, self._host_address)
            self.address = int(call(driver.cuMemAlloc, size))
            cleanup.callback(driver.cuMemFree, self.address)
            self.close = cleanup.pop_all().close
        self.host: Array = np.asarray(memoryview((ctypes.c_uint8 * size).from_address(self._host_address)))

    def upload(self, part: slice = slice(None)) -> None:
        self._copy(driver.cuMemcpyHtoDAsync, self.address, self._host_address, part)

    def download(self, part: slice = slice(None)) -> None:
        self._copy(driver.cuMemcpyDtoHAsync, self._host_address, self.address, part)

    def _copy(self, function: Callable[..., Any], target: int, source: int, part: slice) -> None:
        start, stop, _ = part.indices(self.host.size)
        call(function, target + start, source + start, stop - start, self._stream)


class Device:
    """Open, use and close it on one thread. It shares the GPU's primary context with TensorRT and PyTorch."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        # Never released: that could destroy the context under whatever TensorRT keeps in it between engines.
        call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, gpu.handle))
        self.stream = call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._cleanup, self._closed = ExitStack(), False
        self._cleanup.callback(driver.cuStreamDestroy, self.stream)
        self._idle = self.event()

    def buffer(self, size: int) -> Buffer:
        buffer = Buffer(size, self.stream)
        self._cleanup.callback(buffer.close)
        return buffer

    def memory(self, size: int) -> int:
        """The address of zeroed bytes that only the GPU reads and writes."""
        address = int(call(driver.cuMemAlloc, size))
        self._cleanup.callback(driver.cuMemFree, address)
        call(driver.cuMemsetD8Async, address, 0, size, self.stream)
        return address

    def event(self) -> Any:
        """A Jetson's waits are long and its cores few, so there a wait sleeps. Elsewhere it spins, and ends sooner."""
        flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
        if self.gpu.integrated:
            flags |= driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value
        event = call(driver.cuEventCreate, flags)
        self._cleanup.callback(driver.cuEventDestroy, event)
        return event

    def record(self, event: Any) -> None:
        call(driver.cuEventRecord, event, self.stream)

    def wait(self, event: Any) -> None:
        call(driver.cuEventSynchronize, event)

    def synchronize(self) -> None:
        self.record(self._idle)
        self.wait(self._idle)

    def load_kernels(self, source: str, names: Iterable[str]) -> dict[str, Any]:
        module = call(driver.cuModuleLoadData, compile_kernels(source, self.gpu.capability))
        self._cleanup.callback(driver.cuModuleUnload, module)
        return {name: call(driver.cuModuleGetFunction, module, name.encode()) for name in names}

    def launch(self, kernel: Any, threads: int, argument: ctypes.Structure) -> None:
        blocks = -(-threads // _THREADS_PER_BLOCK)
        parameters = ((argument,), (None,))  # Passed by value, so the caller may change it at once.
        call(driver.cuLaunchKernel, kernel, blocks, 1, 1, _THREADS_PER_BLOCK, 1, 1, 0, self.stream, parameters, 0)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what ``enqueue`` puts on the stream as a CUDA graph, and return its one-call replay."""
        # Thread-local, so that a detector using CUDA elsewhere in the process cannot spoil the capture.
        call(driver.cuStreamBeginCapture, self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            enqueue()
        finally:
            graph = call(driver.cuStreamEndCapture, self.stream)
            self._cleanup.callback(driver.cuGraphDestroy, graph)
        executable = call(driver.cuGraphInstantiate, graph, 0)
        self._cleanup.callback(driver.cuGraphExecDestroy, executable)
        return lambda: call(driver.cuGraphLaunch, executable, self.stream)

    def on_close(self, release: Callable[[], object]) -> None:
        """Have ``release`` run while the context still exists, before everything opened earlier."""
        self._cleanup.callback(release)

    def close(self) -> None:
        if not self._closed:
            driver.cuStreamSynchronize(self.stream)  # Unchecked: a GPU that has failed must still be let go.
        self._closed = True
        self._cleanup.close()
