"""Get an engine that is known to be right: from the cache, or built in FP16 or else FP32, compared, and cached."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from uw_restore_core.backends.cleaner_file import Cleaner
from uw_restore_core.backends.model import Model
from uw_restore_core.errors import RestoreError
from uw_restore_core.gpu import graph
from uw_restore_core.gpu.agreement import REQUIRED_DB
from uw_restore_core.gpu.cache import CacheEntry
from uw_restore_core.gpu.cleaning import size_range
from uw_restore_core.gpu.device import Device, Gpu
from uw_restore_core.gpu.engine import BuildError, LoadedEngine, TensorRT, UnloadableEngineError

log = logging.getLogger("uw_restore")
Runner = TypeVar("Runner")


class DisagreementError(RestoreError):
    """The engine's pictures are not ONNX Runtime's."""


class Engine(NamedTuple):
    plan: bytes
    precision: str
    """``fp16``, or ``fp32`` for a network whose FP16 engine fails."""


def title_of(network: Model | Cleaner) -> str:
    return network.name if isinstance(network, Model) else f"the cleaner {network.name}"


def cache_entry(network: Model | Cleaner, tensorrt: TensorRT, gpu: Gpu | None, precision: str) -> CacheEntry:
    """An entry that names a GPU has passed its comparison on it. A portable one, built with no GPU, has not."""
    return CacheEntry(
        "engine",
        model_sha256=network.sha256,
        graph_revision=graph.REVISION,
        tensorrt=tensorrt.name,
        gpu=gpu.identity if gpu else "portable",
        precision=precision,
    )


def build(
    network: Model | Cleaner,
    tensorrt: TensorRT,
    precision: str,
    portable: bool = False,
    still_wanted: Callable[[], bool] = lambda: True,
) -> bytes:
    if isinstance(network, Model):
        return tensorrt.build(graph.deployed_graph(network, precision).SerializeToString(), portable, still_wanted)
    body = graph.deployed_body(network, precision).SerializeToString()
    return tensorrt.build(body, portable, still_wanted, size_range(network))


@dataclass
class Supply(Generic[Runner]):
    network: Model | Cleaner
    tensorrt: TensorRT
    gpu: Gpu
    load: Callable[[Device, LoadedEngine], Runner]
    compare: Callable[[Runner], Mapping[str, float]]
    """PSNR against ONNX Runtime, for each trial frame."""
    still_wanted: Callable[[], bool]

    def open(self, cleanup: ExitStack) -> tuple[Engine, Runner]:
        """The engine, and what ``load`` made of it, which lasts until ``cleanup`` is closed."""
        self._cleanup = cleanup
        if opened := self._load_cached("fp16", self.gpu) or self._load_cached("fp32", self.gpu):
            return opened
        try:
            return self._load_cached("fp16", None) or self._build("fp16")
        except (BuildError, DisagreementError) as error:
            if not self.still_wanted():
                raise
            log.warning("%s Trying FP32, which is slower.", error)
            try:
                return self._build("fp32")
            except DisagreementError as second_error:
                raise RestoreError(f"{second_error} Use backend onnxruntime.") from error

    def _load_cached(self, precision: str, built_for: Gpu | None) -> tuple[Engine, Runner] | None:
        entry = cache_entry(self.network, self.tensorrt, built_for, precision)
        if (plan := entry.read()) is None:
            return None
        try:
            return self._load(Engine(plan, precision), trusted=built_for is not None)
        except UnloadableEngineError:
            log.warning("The cached engine %s does not load on this machine, so it is rebuilt.", entry.path)
            return None

    def _build(self, precision: str) -> tuple[Engine, Runner]:
        log.warning(
            "Building the %s engine of %s for %s. This happens once, and can take minutes on a Jetson; "
            "`uw-restore engine build` does it ahead of a dive.",
            *(precision.upper(), title_of(self.network), self.gpu.name),
        )
        plan = build(self.network, self.tensorrt, precision, still_wanted=self.still_wanted)
        return self._load(Engine(plan, precision), trusted=False)

    def _load(self, engine: Engine, trusted: bool) -> tuple[Engine, Runner]:
        with ExitStack() as cleanup:
            device = Device(self.gpu)
            cleanup.callback(device.close)
            runner = self.load(device, self.tensorrt.load(engine.plan, self.gpu))
            if not trusted:
                self._check(runner, engine.precision)
                cache_entry(self.network, self.tensorrt, self.gpu, engine.precision).write(engine.plan)
            self._cleanup.push(cleanup.pop_all())
        return engine, runner

    def _check(self, runner: Runner, precision: str) -> None:
        frame, score = min(self.compare(runner).items(), key=lambda item: item[1])
        engine = f"The {precision.upper()} engine of {title_of(self.network)}"
        if score < REQUIRED_DB:
            raise DisagreementError(
                f"{engine} differs from ONNX Runtime on the test frame '{frame}': "
                f"{score:.1f} dB, where {REQUIRED_DB:.0f} are required."
            )
        log.info("%s agrees with ONNX Runtime to %.1f dB or better.", engine, score)
