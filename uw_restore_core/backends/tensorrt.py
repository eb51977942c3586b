"""The networks, compiled by TensorRT, and the full-size passes on an NVIDIA GPU."""

import functools
import logging
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, cast

from uw_restore_core.backends.base import CLEANER_FELL_BACK
from uw_restore_core.backends.cleaner_file import Cleaner, load_cleaner
from uw_restore_core.backends.model import Model
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.gpu.agreement import CLEANING_TRIAL_SIZE, measure_agreement, measure_cleaning
from uw_restore_core.gpu.cache import CacheEntry
from uw_restore_core.gpu.cleaning import LARGEST_SIZE, GpuCleaning
from uw_restore_core.gpu.device import Device, Gpu, find_gpu
from uw_restore_core.gpu.engine import LoadedEngine, TensorRT, load_tensorrt
from uw_restore_core.gpu.pipeline import Pipeline
from uw_restore_core.gpu.supply import Engine, Supply, build, cache_entry, title_of
from uw_restore_core.picture.correction import Correction
from uw_restore_core.planes import Pixels
from uw_restore_core.rendering.cleaning import Cleaning
from uw_restore_core.rendering.grade import Grade

log = logging.getLogger("uw_restore")
_owner_state = threading.local()


def _close_with_thread(cleanup: ExitStack) -> None:
    """Free the GPU on this thread as it ends: on close(), when the back end is dropped unclosed, or at exit."""
    _owner_state.marker = ExitStack()  # Any object that dies with the thread.
    weakref.finalize(_owner_state.marker, cleanup.close)


class _GpuCleaner(NamedTuple):
    cleaner: Cleaner
    engine: LoadedEngine
    trial: GpuCleaning
    """What the engine was first run on. It is closed once the engine is known to be right."""


class TensorRTBackend:
    """Any thread may call it: one thread of its own runs the engines, and another builds while frames go on."""

    name = "tensorrt"

    def __init__(self, model: Model, tensorrt: TensorRT, gpu: Gpu) -> None:
        self.model = model
        self._tensorrt, self._gpu = tensorrt, gpu
        self._cleanup = ExitStack()
        self._cleaners: dict[str, _GpuCleaner] = {}
        self._how_cleaners_run: dict[str, str] = {}
        self._cleanup.callback(self._cleaners.clear)
        self._builder, self._builds = ThreadPoolExecutor(1, "uw_restore_builder"), dict[str, Future[str]]()
        self._loading_a_cleaner = threading.Lock()
        self._cleaning_devices: set[Device] = set()
        self._cleanup.callback(_close_all, self._cleaning_devices)
        self._closed, self._process = False, os.getpid()
        self._owner = ThreadPoolExecutor(1, "uw_restore_gpu", _close_with_thread, (self._cleanup,))
        try:
            supply = _model_supply(model, tensorrt, gpu, self._is_open)
            self.engine, self._pipeline = self._on_owner(supply.open, self._cleanup)
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[Callable[[Model], "TensorRTBackend"], tuple[Model]]:
        return _reopen, (self.model,)

    def estimate(self, thumbnail: Array) -> Correction:
        return self._on_owner(self._pipeline.estimate, thumbnail)

    def correct(self, frame: Pixels, grade: Grade) -> Pixels:
        return self._on_owner(self._pipeline.correct, frame, grade)

    def load_cleaner(self, cleaner: str) -> str:
        self._check_usable()
        if started := self._builds.get(cleaner):
            return started.result()
        return self._how_cleaners_run.get(cleaner) or self._on_owner(self._load_cleaner, cleaner)

    def cleaner_is_ready(self, cleaner: str) -> bool:
        self._check_usable()
        if cleaner not in self._how_cleaners_run and cleaner not in self._builds:
            self._builds[cleaner] = self._builder.submit(self._load_cleaner, cleaner)
        if (started := self._builds.get(cleaner)) and started.done():
            started.result()
        return cleaner in self._how_cleaners_run

    def start_cleaning(self, cleaner: str, width: int, height: int) -> Cleaning:
        self.load_cleaner(cleaner)
        if cleaner not in self._cleaners:
            return self._on_cpu.start_cleaning(cleaner, width, height)
        if width > LARGEST_SIZE[0] or height > LARGEST_SIZE[1]:
            log.warning(
                "A %dx%d frame is cleaned on the CPU: the engine takes %dx%d at most.", width, height, *LARGEST_SIZE
            )
            return self._on_cpu.start_cleaning(cleaner, width, height)
        device, cleaning = self._on_owner(self._start_cleaning, cleaner, width, height)
        release = functools.partial(_release_later, weakref.ref(self._owner), self._cleaning_devices, device)
        return cast(Cleaning, _OnOwner(cleaning, self._on_owner, release))

    def close(self) -> None:
        self._closed = True
        self._builder.shutdown(cancel_futures=True)
        self._owner.shutdown()

    @functools.cached_property
    def _on_cpu(self) -> CpuBackend:
        return CpuBackend(self.model)

    def _on_owner(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        self._check_usable()
        return self._owner.submit(function, *arguments, **named).result()

    def _check_usable(self) -> None:
        if self._closed:
            raise RestoreError("The restorer has been closed. Create another.")
        if os.getpid() != self._process:
            raise RestoreError(
                "This restorer runs on the GPU, which a forked process cannot use. Start workers with "
                "multiprocessing's 'spawn', or give them a Restorer(backend='onnxruntime')."
            )

    def _load_cleaner(self, name: str) -> str:
        with self._loading_a_cleaner:
            if name not in self._how_cleaners_run:
                self._how_cleaners_run[name] = self._open_cleaner(name)
        return self._how_cleaners_run[name]

    def _open_cleaner(self, name: str) -> str:
        supply = _cleaner_supply(load_cleaner(name), self._tensorrt, self._gpu, self._is_open)
        try:
            with ExitStack() as trial:
                engine, self._cleaners[name] = supply.open(trial)
        except RestoreError as error:  # Slow cleaning is better than no picture.
            if not self._is_open():
                raise
            log.warning("TensorRT cannot run the cleaner %s, so the CPU does, which is slow. %s", name, error)
            self._on_cpu.load_cleaner(name)
            return f"{CLEANER_FELL_BACK} ({error})"
        return f"{self._tensorrt.name} runs it in {engine.precision.upper()} on {self._gpu}"

    def _start_cleaning(self, name: str, width: int, height: int) -> tuple[Device, GpuCleaning]:
        cleaner, engine, _ = self._cleaners[name]
        with ExitStack() as cleanup:
            device = Device(self._gpu)
            cleanup.callback(device.close)
            cleaning = GpuCleaning(device, cleaner, engine.bind, width, height)
            cleanup.pop_all()
        self._cleaning_devices.add(device)
        return device, cleaning

    def _is_open(self) -> bool:
        """False once closed or once Python is exiting, so that Ctrl-C need not wait minutes for a build."""
        try:
            self._owner.submit(bool)
        except RuntimeError:
            return False
        return not self._closed


class _OnOwner:
    """A stream's cleaning, called from the stream's thread. Dropping it frees the GPU as closing it does."""

    def __init__(self, cleaning: GpuCleaning, on_owner: Callable[..., Any], release: Callable[[], None]) -> None:
        self._cleaning, self._on_owner = cleaning, on_owner
        self.close = weakref.finalize(self, release)

    def __getattr__(self, step: str) -> Callable[..., Any]:
        return functools.partial(self._on_owner, getattr(self._cleaning, step))


def _release_later(owner: "weakref.ref[ThreadPoolExecutor]", devices: set[Device], device: Device) -> None:
    """Without waiting, since the collector may call it on the owner's own thread."""

    def release() -> None:
        devices.discard(device)
        device.close()

    if executor := owner():
        with suppress(RuntimeError):  # It has shut down, and freed everything.
            executor.submit(release)


def _close_all(devices: set[Device]) -> None:
    while devices:
        devices.pop().close()


def _model_supply(model: Model, tensorrt: TensorRT, gpu: Gpu, still_wanted: Callable[[], bool]) -> Supply[Pipeline]:
    def load(device: Device, engine: LoadedEngine) -> Pipeline:
        return Pipeline(device, model, engine.bind)

    return Supply(model, tensorrt, gpu, load, functools.partial(measure_agreement, model), still_wanted)


def _cleaner_supply(
    cleaner: Cleaner, tensorrt: TensorRT, gpu: Gpu, still_wanted: Callable[[], bool]
) -> Supply[_GpuCleaner]:
    def load(device: Device, engine: LoadedEngine) -> _GpuCleaner:
        return _GpuCleaner(cleaner, engine, GpuCleaning(device, cleaner, engine.bind, *CLEANING_TRIAL_SIZE))

    return Supply(cleaner, tensorrt, gpu, load, lambda loaded: measure_cleaning(cleaner, loaded.trial), still_wanted)


def _reopen(model: Model) -> TensorRTBackend:
    return TensorRTBackend(model, load_tensorrt(), find_gpu())


def _require_cached(entry: CacheEntry) -> None:
    if entry.read() is None:
        raise RestoreError(f"The engine could not be cached as {entry.path}. Set XDG_CACHE_HOME to a writable folder.")


def prepare_engine(network: Model | Cleaner) -> tuple[bytes, str]:
    """Put a network's engine in the cache. Returns it, and a description that says how far it has been checked."""
    tensorrt, title = load_tensorrt(), title_of(network)
    try:
        gpu = find_gpu()
    except RestoreError as error:
        if not tensorrt.is_rtx:
            raise RestoreError(f"{tensorrt.name} builds only on the GPU that will run the engine. {error}") from error
        plan = build(network, tensorrt, "fp16", portable=True)
        entry = cache_entry(network, tensorrt, None, "fp16")
        entry.write(plan)
        _require_cached(entry)
        return plan, (
            f"{tensorrt.name} built a portable FP16 engine of {title}, cached as {entry.path}. There is no GPU "
            "here, so it has not been run: it is compared with ONNX Runtime when a GPU first loads it."
        )
    make_supply: Callable[..., Supply[Any]] = _model_supply if isinstance(network, Model) else _cleaner_supply
    stopped = threading.Event()

    def supply() -> Engine:
        with ExitStack() as cleanup:
            return make_supply(network, tensorrt, gpu, lambda: not stopped.is_set()).open(cleanup)[0]

    with ThreadPoolExecutor(1) as builder, ExitStack() as waiting:  # So that Ctrl-C need not wait for the build.
        waiting.callback(stopped.set)
        engine = builder.submit(supply).result()
    entry = cache_entry(network, tensorrt, gpu, engine.precision)
    _require_cached(entry)
    return engine.plan, (
        f"The {engine.precision.upper()} engine of {title} for {tensorrt.name} on {gpu} agrees with "
        f"ONNX Runtime, and is cached as {entry.path}."
    )
