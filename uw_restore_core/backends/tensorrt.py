"""The network, compiled by TensorRT, and the full-size pass on an NVIDIA GPU."""

import functools
import logging
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from uw_restore_core.backends.model import Model
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.gpu import graph
from uw_restore_core.gpu.agreement import REQUIRED_DB, measure_agreement
from uw_restore_core.gpu.cache import CacheEntry
from uw_restore_core.gpu.device import Device, Gpu, find_gpu
from uw_restore_core.gpu.engine import BuildError, TensorRT, UnloadableEngineError, load_tensorrt
from uw_restore_core.gpu.pipeline import Pipeline
from uw_restore_core.picture.correction import Correction
from uw_restore_core.rendering.renderer import Renderer

log = logging.getLogger("uw_restore")
_owner_state = threading.local()


class DisagreementError(RestoreError):
    """The engine's pictures are not ONNX Runtime's."""


def cache_entry(model: Model, tensorrt: TensorRT, gpu: Gpu | None, precision: str) -> CacheEntry:
    """An entry that names a GPU has passed its comparison on it. A portable one, built with no GPU, has not."""
    return CacheEntry(model.sha256, graph.REVISION, tensorrt.name, str(gpu or "portable"), precision)


def _close_with_thread(cleanup: ExitStack) -> None:
    """Free the GPU on this thread as it ends: on close(), when the back end is dropped unclosed, or at exit."""
    _owner_state.marker = ExitStack()  # Any object that dies with the thread.
    weakref.finalize(_owner_state.marker, cleanup.close)


class TensorRTBackend:
    """Any thread may call it: one thread of its own holds the CUDA context and the engine.

    Attributes:
        plan: The serialised engine.
        precision: ``fp16``, or ``fp32`` for a model whose FP16 engine fails the comparison.
    """

    name = "tensorrt"
    usual_cleaner = "gpu"
    plan: bytes
    precision: str

    def __init__(self, model: Model, tensorrt: TensorRT, gpu: Gpu) -> None:
        self.model = model
        self._tensorrt, self._gpu = tensorrt, gpu
        self._cleanup = ExitStack()
        self._closed, self._process = False, os.getpid()
        self._owner = ThreadPoolExecutor(1, "uw_restore_gpu", _close_with_thread, (self._cleanup,))
        try:
            self._on_owner(self._open)
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[Callable[[Model], "TensorRTBackend"], tuple[Model]]:
        return _reopen, (self.model,)

    def estimate(self, thumbnail: Array) -> Correction:
        return self._on_owner(self._pipeline.estimate, thumbnail)

    def apply(self, rgb: Array, correction: Correction) -> Array:
        return self._on_owner(self._pipeline.apply, rgb, correction)

    def renderer(self) -> Renderer:
        return Renderer(self.apply)

    def close(self) -> None:
        self._closed = True
        self._owner.shutdown()

    def _on_owner(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._closed:
            raise RestoreError("The restorer has been closed. Create another.")
        if os.getpid() != self._process:
            raise RestoreError(
                "This restorer runs on the GPU, which a forked process cannot use. Start workers with "
                "multiprocessing's 'spawn', or give them a Restorer(backend='onnxruntime')."
            )
        return self._owner.submit(function, *arguments).result()

    def _open(self) -> None:
        if self._load_cached("fp16", self._gpu) or self._load_cached("fp32", self._gpu):
            return
        try:
            if not self._load_cached("fp16", None):
                self._build("fp16")
        except (BuildError, DisagreementError) as error:
            if not self._is_open():
                raise
            log.warning("%s Trying FP32, which is slower.", error)
            try:
                self._build("fp32")
            except DisagreementError as second_error:
                raise RestoreError(f"{second_error} Use backend onnxruntime.") from error

    def _load_cached(self, precision: str, built_for: Gpu | None) -> bool:
        entry = cache_entry(self.model, self._tensorrt, built_for, precision)
        plan = entry.read()
        if plan is None:
            return False
        try:
            self._load(plan, precision, trusted=built_for is not None)
        except UnloadableEngineError:
            log.warning("The cached engine %s does not load on this machine, so it is rebuilt.", entry.path)
            return False
        return True

    def _build(self, precision: str) -> None:
        log.warning(
            "Building the %s engine of %s for %s. This happens once, and can take minutes on a Jetson; "
            "`uw-restore engine build` does it ahead of a dive.",
            *(precision.upper(), self.model.name, self._gpu.name),
        )
        deployed = graph.deployed_graph(self.model, precision).SerializeToString()
        self._load(self._tensorrt.build(deployed, still_wanted=self._is_open), precision, trusted=False)

    def _is_open(self) -> bool:
        """False once closed or once Python is exiting, so that Ctrl-C need not wait minutes for a build."""
        try:
            self._owner.submit(bool)
        except RuntimeError:
            return False
        return True

    def _load(self, plan: bytes, precision: str, trusted: bool) -> None:
        with ExitStack() as cleanup:
            device = Device(self._gpu)
            cleanup.callback(device.close)
            pipeline = Pipeline(device, self.model, functools.partial(self._tensorrt.bind, plan))
            if not trusted:
                self._compare(pipeline, precision)
                self._store(plan, precision)
            self._cleanup.push(cleanup.pop_all())
        self._pipeline, self.plan, self.precision = pipeline, plan, precision

    def _compare(self, pipeline: Pipeline, precision: str) -> None:
        frame, score = min(measure_agreement(self.model, pipeline).items(), key=lambda item: item[1])
        engine = f"The {precision.upper()} engine of {self.model.name}"
        if score < REQUIRED_DB:
            raise DisagreementError(
                f"{engine} differs from ONNX Runtime on the test frame '{frame}': "
                f"{score:.1f} dB, where {REQUIRED_DB:.0f} are required."
            )
        log.info("%s agrees with ONNX Runtime to %.1f dB or better.", engine, score)

    def _store(self, plan: bytes, precision: str) -> None:
        try:
            cache_entry(self.model, self._tensorrt, self._gpu, precision).write(plan)
        except OSError as error:  # A robot with a read-only disk must still dive.
            log.warning(
                "The engine cannot be cached (%s), so every start builds it. Set XDG_CACHE_HOME to a writable folder.",
                error,
            )


def _reopen(model: Model) -> TensorRTBackend:
    return TensorRTBackend(model, load_tensorrt(), find_gpu())


def prepare_engine(model: Model) -> tuple[bytes, str]:
    """Put the model's engine in the cache. Returns it, and a description that says how far it has been checked."""
    tensorrt = load_tensorrt()
    try:
        gpu = find_gpu()
    except RestoreError as error:
        if not tensorrt.is_rtx:
            raise RestoreError(f"{tensorrt.name} builds only on the GPU that will run the engine. {error}") from error
        plan = tensorrt.build(graph.deployed_graph(model, "fp16").SerializeToString(), portable=True)
        entry = cache_entry(model, tensorrt, None, "fp16")
        entry.write(plan)
        return plan, (
            f"{tensorrt.name} built a portable FP16 engine of {model.name}, cached as {entry.path}. There is no GPU "
            "here, so it has not been run: it is compared with ONNX Runtime when a GPU first loads it."
        )
    backend = TensorRTBackend(model, tensorrt, gpu)
    backend.close()
    entry = cache_entry(model, tensorrt, gpu, backend.precision)
    if entry.read() is None:
        raise RestoreError(f"The engine could not be cached as {entry.path}. Set XDG_CACHE_HOME to a writable folder.")
    return backend.plan, (
        f"The {backend.precision.upper()} engine of {model.name} for {tensorrt.name} on {gpu} agrees with "
        f"ONNX Runtime, and is cached as {entry.path}."
    )
