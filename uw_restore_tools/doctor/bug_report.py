"""Behind `uw-restore doctor --report`: try every network on every back end, and keep what happens in a file."""

import importlib.metadata
import json
import logging
import logging.handlers
import platform
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends import open_backend
from uw_restore_core.backends.base import Backend
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS, load_cleaner
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.errors import RestoreError
from uw_restore_core.frames import Array
from uw_restore_core.gpu.agreement import CLEANING_TRIAL_SIZE, REQUIRED_DB, measure_agreement, measure_cleaning
from uw_restore_core.look import Look
from uw_restore_tools.bench.subjects import backends_that_run, stream_on
from uw_restore_tools.bench.timing import SIZES, measure, rendered_frames, resized
from uw_restore_tools.doctor.checkup import Finding, ask, examine

FORMAT_VERSION = 1
TIMED_SIZES = [SIZES[name] for name in ("720p", "1080p", "4k")]
SECONDS_A_SIZE = 1.0

_TITLE = "uw_restore doctor report"
_UNFINISHED = "Unfinished: the command crashed or was stopped after the line above."
_PACKAGES = re.compile(r"av$|cuda|mcap|numpy|nvidia-cuda-nvrtc|onnx|opencv|pillow|rosbags|tensorrt", re.IGNORECASE)


def examine_into(path: Path, model: str, backend: str) -> Iterator[Finding]:
    """The file is rewritten after each finding, so that it is there even if a driver takes the process down."""
    _refuse_other_files(path)
    findings: list[Finding] = []
    _write(path, findings, finished=False)
    for finding in examine(model, backend, first=_trials(model, backend)):
        findings.append(finding)
        _write(path, findings, finished=False)
        yield finding
    _write(path, findings, finished=True)


def _refuse_other_files(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as existing:
            start = existing.read(100)
        if not start or _TITLE.encode() in start:
            return
    if path.exists():
        raise RestoreError(f"{path} exists and is not an earlier report, so it is not replaced. Give another name.")


def _write(path: Path, findings: Sequence[Finding], finished: bool) -> None:
    if path.suffix.lower() == ".json":
        heading = {"title": _TITLE, "format_version": FORMAT_VERSION, "finished": finished}
        text = json.dumps({**heading, "findings": [each._asdict() for each in findings]}, indent=2)
    else:
        lines = [f"{level:8} {subject:13} {detail}" for level, subject, detail in findings]
        text = "\n".join([f"{_TITLE}, format {FORMAT_VERSION}", "", *lines, *([] if finished else [_UNFINISHED])])
    try:
        with atomic_path(path) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8", errors="replace")
    except OSError as error:
        raise RestoreError(f"The report {path} cannot be written ({error.strerror}). Give another path.") from error


def _trials(model: str, backend: str) -> Iterator[Finding]:
    yield Finding("ok", "System", platform.platform())
    installed = ((each.metadata["Name"] or "", each.version) for each in importlib.metadata.distributions())
    packages = sorted({f"{name} {version}" for name, version in installed if _PACKAGES.match(name)})
    yield Finding("ok", "Packages", ", ".join(packages))
    if driver := ask("nvidia-smi", "--query-gpu=name,driver_version,memory.total,power.limit", "--format=csv,noheader"):
        yield Finding("note", "GPU driver", driver)
    frames = rendered_frames()
    for each in backends_that_run() if backend == "auto" else [backend]:
        for name in SHIPPED_MODELS if model == "auto" else [model]:
            yield Finding("note", Path(name).name, f"starting on {each}")
            yield from _with_faults(Path(name).name, _trial(name, each, frames))
        for cleaner in SHIPPED_CLEANERS:
            yield Finding("note", f"cleaner {cleaner}", f"starting on {each}")
            yield from _with_faults(f"cleaner {cleaner}", _cleaning_trial(model, each, cleaner, frames))


def _with_faults(subject: str, trial: Iterator[Finding]) -> Iterator[Finding]:
    """The trial's findings, then what the core warned of, and what ended it. The other trials go on regardless."""
    warnings = logging.handlers.BufferingHandler(capacity=sys.maxsize)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("uw_restore").addHandler(warnings)
    fault = None
    try:
        yield from trial
    except RestoreError as error:
        fault = str(error)
    except Exception:  # A binding that differs from what we expect is what a bug report is for.
        fault = f"This is a fault in uw_restore; please report it.\n{traceback.format_exc().rstrip()}"
    finally:
        logging.getLogger("uw_restore").removeHandler(warnings)
    yield from (Finding("note", subject, f"logged: {record.getMessage()}") for record in warnings.buffer)
    if fault:
        yield Finding("error", subject, fault)


def _trial(model: str, backend: str, frames: Sequence[Array]) -> Iterator[Finding]:
    subject, started = Path(model).name, time.time()
    opened, reason = open_backend(model, backend)
    with closing(opened):
        yield Finding("ok", subject, f"{opened.model.sha256[:12]} was ready in {time.time() - started:.1f} s: {reason}")

        yield _agreement(subject, opened, measure_agreement(opened.model, opened))
        yield from _times(subject, opened, Look(), frames)


def _cleaning_trial(model: str, backend: str, cleaner: str, frames: Sequence[Array]) -> Iterator[Finding]:
    subject = f"cleaner {cleaner}"
    with closing(open_backend(model, backend)[0]) as opened:
        started = time.time()
        how, loaded = opened.load_cleaner(cleaner), load_cleaner(cleaner)
        detail = f"{loaded.sha256[:12]} was ready in {time.time() - started:.1f} s: {how}"
        yield Finding("error" if "TensorRT failed" in how else "ok", subject, detail)
        with closing(opened.start_cleaning(cleaner, *CLEANING_TRIAL_SIZE)) as cleaning:
            yield _agreement(subject, opened, measure_cleaning(loaded, cleaning))
        yield from _times(subject, opened, Look(denoise=1, desnow=1, cleaner=cleaner), frames)


def _agreement(subject: str, opened: Backend, scores: dict[str, float]) -> Finding:
    reference = "the plain arithmetic" if type(opened) is CpuBackend else "ONNX Runtime on the CPU"
    agrees = min(scores.values()) >= REQUIRED_DB
    listed = ", ".join(f"{frame} {score:.0f}" for frame, score in scores.items())
    verdict = f"{opened.name} {'matches' if agrees else 'differs from'} {reference}"
    return Finding("ok" if agrees else "error", subject, f"{verdict} (dB, of {REQUIRED_DB:.0f} needed: {listed})")


def _times(subject: str, opened: Backend, look: Look, frames: Sequence[Array]) -> Iterator[Finding]:
    for width, height in TIMED_SIZES:
        timing = measure(stream_on(opened, look), resized(frames, width, height), SECONDS_A_SIZE, time.time())
        stages = ", ".join(f"{stage} {milliseconds:.2f}" for stage, milliseconds in timing.stages_ms.items())
        times = f"median {timing.median_ms:.2f} ms ({stages}), p99 {timing.p99_ms:.2f}, {timing.frames} frames"
        yield Finding("ok", subject, f"{width}x{height} on {opened.name}: {times}")
