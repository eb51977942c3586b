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
        program = call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernels.cu", 0, [], [])
    except RuntimeError as error:
        raise RestoreError(
            "CUDA's run-time compiler, NVRTC, is missing. Install it, with a cuda-bindings of the same major "
            "version: see docs/tensorrt.md."
        ) from error
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_%d%d" % capability])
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
    integrated: bool
    """Whether it shares the CPU's memory, as a Jetson's does."""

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
    attribute = driver.CUdevice_attribute
    major = call(driver.cuDeviceGetAttribute, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = call(driver.cuDeviceGetAttribute, attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    integrated = bool(call(driver.cuDeviceGetAttribute, attribute.CU_DEVICE_ATTRIBUTE_INTEGRATED, handle))
    return Gpu(handle, call(driver.cuDeviceGetName, 256, handle).split(b"\0")[0].decode(), (major, minor), integrated)


class Buffer:
    """Pinned host memory and its twin on the GPU. Copies are queued on the stream, and finish later.

    A ``mapped`` one has no twin: the GPU reads and writes the host's bytes, and nothing is copied.
    """

    def __init__(self, size: int, stream: Any, mapped: bool = False) -> None:
        self._stream, self._mapped = stream, mapped
        with ExitStack() as cleanup:
            self._host_address = int(call(driver.cuMemHostAlloc, size, driver.CU_MEMHOSTALLOC_DEVICEMAP * mapped))
            cleanup.callback(driver.cuMemFreeHost, self._host_address)
            if mapped:
                self.address = int(call(driver.cuMemHostGetDevicePointer, self._host_address, 0))
            else:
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
        if not self._mapped:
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

    def event(self, sleep: bool = False) -> Any:
        """With ``sleep``, waiting for it frees the CPU core, and wakes a little later."""
        flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
        if sleep:
            flags |= driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value
        event = call(driver.cuEventCreate, flags)
        self._cleanup.callback(driver.cuEventDestroy, event)
        return event

    def record(self, event: Any) -> None:
        call(driver.cuEventRecord, event, self.stream)

    def wait(self, event: Any) -> None:
        call(driver.cuEventSynchronize, event)

    def synchronize(self) -> None:
        call(driver.cuStreamSynchronize, self.stream)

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
