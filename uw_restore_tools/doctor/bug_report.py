"""Behind `uw-restore doctor --report`: try every network on every back end, and keep what happens in a file."""

import importlib.metadata
import json
import logging
import logging.handlers
import platform
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from uw_restore_core.atomic import atomic_path
from uw_restore_core.backends.base import choose_cleaner
from uw_restore_core.backends.cleaner_file import SHIPPED_CLEANERS
from uw_restore_core.backends.model import SHIPPED_MODELS
from uw_restore_core.errors import RestoreError
from uw_restore_tools.bench.subjects import backends_that_run
from uw_restore_tools.bench.timing import rendered_frames
from uw_restore_tools.doctor.checkup import Finding, ask, examine
from uw_restore_tools.doctor.trials import try_cleaner, try_model, try_restart

FORMAT_VERSION = 1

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
    frames, models = rendered_frames(), SHIPPED_MODELS if model == "auto" else [model]
    for each in backends_that_run() if backend == "auto" else [backend]:
        trials = [(Path(name).name, try_model(name, each, frames)) for name in models]
        trials += [(f"cleaner {name}", try_cleaner(model, each, name, frames)) for name in SHIPPED_CLEANERS]
        if choose_cleaner("auto", each) in SHIPPED_CLEANERS:
            trials += [(Path(name).name, try_restart(name, each, frames)) for name in models]
        for subject, trial in trials:
            yield Finding("note", subject, f"starting on {each}")
            yield from _with_faults(subject, trial)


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
