"""One network on one back end: open it, compare every kind of frame with the CPU's result, and time it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uw_restore_core.backends.base import CLEANER_FELL_BACK
from uw_restore_core.backends.cleaner_file import load_cleaner
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.frames import Array
from uw_restore_core.gpu.agreement import CLEANING_TRIAL_SIZE, REQUIRED_DB, measure_agreement, measure_cleaning, psnr
from uw_restore_core.planes import BT709, Pixels, Planes
from uw_restore_core.restorer import Restorer
from uw_restore_tools.bench.subjects import as_planes, stream_of
from uw_restore_tools.bench.timing import SIZES, Timing, measure, resized
from uw_restore_tools.doctor.checkup import Finding

TIMED_SIZES = [SIZES[name] for name in ("720p", "1080p", "4k")]
LIVE_SIZE = SIZES["1080p"]
COMPARED_SIZE = (1282, 722)
"""Large enough to travel in bands, and a multiple of nothing that a kernel would like."""
SECONDS_A_SIZE = 1.0

_KINDS: dict[str, Callable[[Array], Any]] = {
    "RGB of odd size": lambda rgb: rgb[1:, 1:],
    "16-bit RGB": lambda rgb: rgb * np.uint16(257),
    "YUV": lambda rgb: replace(as_planes(rgb), shares=BT709),
    "full-range YUV": lambda rgb: replace(as_planes(rgb), full_range=True),
}


def try_model(model: str, backend: str, frames: Sequence[Array]) -> Iterator[Finding]:
    subject, started = Path(model).name, time.time()
    with closing(Restorer(model, backend)) as restorer:
        loaded = restorer.backend.model
        yield Finding("ok", subject, f"{_ready(loaded.sha256, started)}: {restorer.backend_reason}")
        yield _verdict(subject, restorer, _reference(restorer), measure_agreement(loaded, restorer.backend))
        yield from _try_streams(subject, restorer, frames)


def try_cleaner(model: str, backend: str, cleaner: str, frames: Sequence[Array]) -> Iterator[Finding]:
    subject, started = f"cleaner {cleaner}", time.time()
    with closing(Restorer(model, backend, denoise=1, desnow=1, cleaner=cleaner)) as restorer:
        how, loaded = restorer.backend.load_cleaner(cleaner), load_cleaner(cleaner)
        detail = f"{_ready(loaded.sha256, started)}, with {restorer.model_name}: {how}"
        yield Finding("error" if how.startswith(CLEANER_FELL_BACK) else "ok", subject, detail)
        with closing(restorer.backend.start_cleaning(cleaner, *CLEANING_TRIAL_SIZE)) as cleaning:
            yield _verdict(subject, restorer, _reference(restorer), measure_cleaning(loaded, cleaning))
        yield from _try_streams(subject, restorer, frames)


def try_restart(model: str, backend: str, frames: Sequence[Array]) -> Iterator[Finding]:
    """As on a dive: the engines are in the cache by now, and the back end chooses the cleaner."""
    sized, started = resized(frames, *LIVE_SIZE), time.time()
    with closing(Restorer(model, backend, denoise=1, desnow=1)) as restorer:
        timing = measure(stream_of(restorer), sized, SECONDS_A_SIZE, started)
    detail = _times(timing, f" with the cleaner {restorer.cleaner_name}")
    yield Finding("ok", Path(model).name, f"{detail}; the first came after {timing.startup_s:.1f} s")


def _try_streams(subject: str, restorer: Restorer, frames: Sequence[Array]) -> Iterator[Finding]:
    on_gpu = type(restorer.backend) is not CpuBackend
    if on_gpu:
        yield _verdict(subject, restorer, "a stream on the CPU", _compare_streams(restorer, frames))
    rows = [(size, "", np.asarray) for size in TIMED_SIZES] + [(LIVE_SIZE, " YUV", _KINDS["YUV"])]
    for size, kind, prepare in rows + [(LIVE_SIZE, " 16-bit", _KINDS["16-bit RGB"])] * on_gpu:
        timed = replace(stream_of(restorer), prepare=prepare)
        yield Finding("ok", subject, _times(measure(timed, resized(frames, *size), SECONDS_A_SIZE, time.time()), kind))


def _compare_streams(restorer: Restorer, frames: Sequence[Array]) -> dict[str, float]:
    """The worst PSNR over a short noisy clip of each kind. A cleaner ends it by giving some noise back."""
    clip, random = resized([*frames, *frames, *frames][:3], *COMPARED_SIZE), np.random.default_rng(0)
    clip = [cv2.add(rgb, random.integers(0, 10, rgb.shape, np.uint8)) for rgb in clip]
    look = replace(restorer.look, cleaner=restorer.cleaner_name) if restorer.look.cleans else restorer.look
    with closing(Restorer(restorer.model_name, "onnxruntime", **asdict(look))) as reference:
        reference.backend.close()
        reference.backend = CpuBackend(restorer.backend.model)  # Else onnxruntime-gpu would be its own reference.
        scores = {}
        for kind, prepare in _KINDS.items():
            with closing(restorer.stream()) as ours, closing(reference.stream()) as theirs:
                each = []
                for rgb, share in zip(clip, (1, 1, 0.5), strict=True):
                    ours.denoise = theirs.denoise = share * look.denoise
                    each.append(psnr(*(_levels(stream(prepare(rgb))) for stream in (ours, theirs))))
            scores[kind] = min(each)
    return scores


def _levels(frame: Pixels) -> Array:
    return frame.i420() if isinstance(frame, Planes) else frame * np.float32(255 / np.iinfo(frame.dtype).max)


def _ready(sha256: str, started: float) -> str:
    return f"{sha256[:12]} was ready in {time.time() - started:.1f} s"


def _reference(restorer: Restorer) -> str:
    return "the plain arithmetic" if type(restorer.backend) is CpuBackend else "ONNX Runtime on the CPU"


def _verdict(subject: str, restorer: Restorer, reference: str, scores: dict[str, float]) -> Finding:
    agrees = all(score >= REQUIRED_DB for score in scores.values())
    listed = ", ".join(f"{frame} {score:.0f}" for frame, score in scores.items())
    verdict = f"{restorer.backend_name} {'matches' if agrees else 'differs from'} {reference}"
    return Finding("ok" if agrees else "error", subject, f"{verdict} (dB, of {REQUIRED_DB:.0f} needed: {listed})")


def _times(timing: Timing, what: str) -> str:
    stages = ", ".join(f"{stage} {milliseconds:.2f}" for stage, milliseconds in timing.stages_ms.items())
    return (
        f"{timing.width}x{timing.height}{what} on {timing.backend}: median {timing.median_ms:.2f} ms ({stages}), "
        f"{1000 / timing.median_ms:.0f} FPS, p99 {timing.p99_ms:.2f} ms, {timing.frames} frames"
    )
