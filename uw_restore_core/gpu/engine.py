"""Compile and run an engine. One path serves TensorRT 10.3 and later, TensorRT 11 and TensorRT-RTX."""

import functools
import importlib
import importlib.util
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from uw_restore_core.errors import RestoreError
from uw_restore_core.gpu.cache import CacheEntry, digest
from uw_restore_core.gpu.device import Device, Gpu

OLDEST_VERSION = (10, 3)
_RTX = "tensorrt_rtx"

Shapes = Mapping[str, tuple[int, ...]]

log = logging.getLogger("uw_restore")


class UnloadableEngineError(RestoreError):
    """The engine was made by another TensorRT or for another GPU, or is damaged."""


class BuildError(RestoreError):
    """TensorRT could not compile the graph, or was told to stop."""


class TensorRT:
    """The installed library, and the logger that it shares between all its objects."""

    def __init__(self, module: Any) -> None:
        self._trt = module
        self.is_rtx = module.__name__ == _RTX
        self.name = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {module.__version__}"
        if not self.is_rtx and tuple(map(int, module.__version__.split(".")[:2])) < OLDEST_VERSION:
            raise RestoreError(f"{self.name} is too old. Install 10.3 or later (on a Jetson, JetPack 6.1 or later).")
        self._errors: list[str] = []
        self._warnings: list[str] = []
        errors, warnings = self._errors, self._warnings

        class Logger(module.ILogger):  # type: ignore[name-defined]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(module.ILogger.Severity.ERROR):
                    errors[:] = [*errors[:2], message]
                elif int(severity) == int(module.ILogger.Severity.WARNING):
                    warnings[:] = [*warnings[:2], message]
                if int(severity) <= int(module.ILogger.Severity.WARNING):
                    log.debug("TensorRT: %s", message)

        self._logger = Logger()

    def build(
        self,
        graph: bytes,
        portable: bool = False,
        still_wanted: Callable[[], bool] = lambda: True,
        size_range: Sequence[Shapes] = (),
    ) -> bytes:
        """Compile an ONNX graph for this machine's GPU or, with TensorRT-RTX and ``portable``, without one.

        A graph of no fixed size needs a ``size_range``: its inputs' least, usual and largest shapes.
        """
        trt = self._trt

        class Monitor(trt.IProgressMonitor):  # type: ignore[name-defined]
            def phase_start(self, *_: Any) -> None: ...

            def phase_finish(self, *_: Any) -> None: ...

            def step_complete(self, *_: Any) -> bool:
                return still_wanted()

        self._errors.clear()
        try:
            builder = trt.Builder(self._logger)
        except TypeError as error:  # How the bindings report a constructor that returned nothing.
            raise RestoreError(self.failure("start", "Check that it matches the GPU driver's CUDA.")) from error
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(graph):
            self._errors[:] = [str(parser.get_error(index)) for index in range(min(parser.num_errors, 1))]
            raise BuildError(self.failure("read the model", "Export it again with `uw-restore-train export`."))
        config = builder.create_builder_config()
        if size_range:
            profile = builder.create_optimization_profile()
            for name in size_range[0]:
                profile.set_shape(name, *(shapes[name] for shapes in size_range))
            config.add_optimization_profile(profile)
        monitor = Monitor()
        config.progress_monitor = monitor
        config.clear_flag(trt.BuilderFlag.TF32)  # It would give the FP32 parts FP16's ten bits.
        if self.is_rtx:
            config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # Else it allocates while a graph is captured.
        if self.is_rtx and not portable:
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise BuildError(self.failure("build an engine", "Free some GPU memory, or use backend onnxruntime."))
        return bytes(plan)

    def load(self, plan: bytes, gpu: Gpu) -> "LoadedEngine":
        """On a thread that has opened a ``Device``."""
        self._errors.clear()
        self._warnings.clear()
        owners = [self._trt.Runtime(self._logger)]
        owners.append(owners[0].deserialize_cuda_engine(plan))
        if owners[1] is None:
            raise UnloadableEngineError(self.failure("load the engine", "Use backend onnxruntime."))
        for warning in self._warnings:  # Such as that it was built on another model of GPU.
            log.warning("%s, loading an engine: %s", self.name, warning)
        if not self.is_rtx:
            return LoadedEngine(self, owners, None)

        # TensorRT-RTX compiles its kernels only now, and again for each size of frame, unless they are cached.
        entry = CacheEntry("kernel", engine_sha256=digest(plan), tensorrt=self.name, gpu=gpu.identity)
        config = owners[1].create_runtime_config()
        # By default the fast kernels arrive later, and a CUDA graph would go on replaying their stand-ins.
        config.dynamic_shapes_kernel_specialization_strategy = self._trt.DynamicShapesKernelSpecializationStrategy.EAGER
        kernels = _KernelCache(config.create_runtime_cache(), entry)
        config.set_runtime_cache(kernels.native)
        return LoadedEngine(self, [*owners, kernels.native, config], kernels)

    def failure(self, action: str, remedy: str) -> str:
        causes = "; ".join(" ".join(error.split()) for error in self._errors) or "it gave no reason"
        self._errors.clear()
        return f"{self.name} could not {action} ({causes}). {remedy}"


class _KernelCache:
    """The kernels that TensorRT-RTX has compiled for one engine. It ignores those made under another driver."""

    def __init__(self, native: Any, entry: CacheEntry) -> None:
        self.native, self._entry = native, entry
        stored = entry.read()
        self._stored_size = len(stored) if stored and native.deserialize(stored) else 0

    def store(self) -> None:
        compiled = self.native.serialize()
        if compiled is not None and compiled.nbytes > self._stored_size:
            self._entry.write(bytes(compiled))
            self._stored_size = compiled.nbytes


class LoadedEngine:
    """One copy of a network's weights and kernels on the GPU, which any number of cameras share."""

    def __init__(self, tensorrt: TensorRT, owners: list[Any], kernels: _KernelCache | None) -> None:
        """``owners`` are the runtime, the engine and any runtime config: each needs those before it."""
        self._tensorrt, self._kernels, self._owners = tensorrt, kernels, owners

    def bind(self, device: Device, addresses: Mapping[str, int], shapes: Shapes | None = None) -> Callable[[], None]:
        """Set it on these tensors, and return the call that queues it as one CUDA graph."""
        failure, owners = self._tensorrt.failure, list(self._owners)
        device.on_close(owners.clear)  # A list frees its last item first.
        owners.append(owners[1].create_execution_context(*([owners[-1]] if self._kernels else [])))
        if not (
            owners[-1] is not None
            and all(owners[-1].set_input_shape(*tensor) for tensor in (shapes or {}).items())
            and all(owners[-1].set_tensor_address(*tensor) for tensor in addresses.items())
        ):
            raise UnloadableEngineError(failure("prepare the engine", "Free some GPU memory."))

        def enqueue() -> None:
            if not owners[-1].execute_async_v3(int(device.stream)):
                raise RestoreError(failure("run the engine", "Run `uw-restore doctor`."))

        enqueue()  # The first run allocates, compiles and loads kernels, which a graph cannot record.
        device.synchronize()
        if self._kernels:
            self._kernels.store()
        try:
            return device.capture(enqueue)
        except RestoreError as error:
            log.warning("The engine runs without a CUDA graph, which is slower. %s", error)
            return enqueue


@functools.cache
def load_tensorrt() -> TensorRT:
    """TensorRT proper where both are installed, since it tunes its kernels on the GPU itself."""
    name = "tensorrt" if importlib.util.find_spec("tensorrt") else _RTX
    try:
        return TensorRT(importlib.import_module(name))
    except (ImportError, OSError) as error:
        lacks_dla = "nvdla" in str(error)  # Some JetPack 6 images leave it out.
        remedy = "Run `sudo apt install nvidia-l4t-dla-compiler`" if lacks_dla else "See docs/tensorrt.md"
        raise RestoreError(f"{name} is installed but does not load ({error}). {remedy}.") from error
