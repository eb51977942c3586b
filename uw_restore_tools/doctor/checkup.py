"""What this machine has, and whether it restores correctly."""

import importlib.metadata
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from uw_restore_core import __version__
from uw_restore_core.backends import find_tensorrt, open_backend
from uw_restore_core.backends.onnxruntime_cpu import CpuBackend
from uw_restore_core.backends.runtime import load_onnxruntime, parked_cores
from uw_restore_core.errors import RestoreError
from uw_restore_core.gpu.agreement import REQUIRED_DB, measure_agreement
from uw_restore_core.gpu.cache import cache_folder
from uw_restore_core.rendering import fused

_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_RECEIVE_BUFFER = Path("/proc/sys/net/core/rmem_max")
_FRAME_BYTES = 1920 * 1080 * 3
_OPENCV_PACKAGES = [
    f"opencv{contrib}-python{headless}" for contrib in ("", "-contrib") for headless in ("", "-headless")
]


class Finding(NamedTuple):
    level: Literal["ok", "note", "warning", "error"]
    subject: str
    detail: str


def examine(model: str, backend: str, first: Iterable[Finding] = ()) -> Iterator[Finding]:
    """``first`` is run before the self-test, and like it only where ONNX Runtime loads."""
    yield Finding("ok", "uw_restore", __version__)
    yield Finding("ok", "Machine", describe_machine())
    yield from _power_mode()
    yield Finding("ok", "Python", f"{platform.python_version()} at {sys.executable}")
    yield Finding("ok", "NumPy", np.__version__)
    yield _single_copy("OpenCV", cv2.__version__, _OPENCV_PACKAGES)
    yield (runtime := _onnxruntime())
    if fused.available():
        yield Finding("ok", "C kernel", "built")
    else:
        yield Finding("warning", "C kernel", "not built, so large frames are slow. Install gcc, then reinstall.")
    yield _file_tools()
    yield _tensorrt()
    yield from _ros()
    if runtime.level != "error":
        yield from first
        yield from _self_test(model, backend)


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "CPU")
    jetson = f", Jetson Linux {_JETSON_RELEASE.read_text()[2:].split(', GCID')[0]}" if _JETSON_RELEASE.exists() else ""
    return f"{cpu}, {cv2.getNumberOfCPUs()} cores, {platform.system()} {platform.machine()}{jetson}"


def ask(*command: str) -> str | None:
    """What one of NVIDIA's tools prints, on one line; None where it is not installed."""
    if not shutil.which(command[0]):
        return None
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{command[0]} failed ({error})"
    return ", ".join(line.strip() for line in (result.stdout + result.stderr).splitlines() if line.strip())


def _power_mode() -> Iterator[Finding]:
    parked = parked_cores()
    if facts := [fact for fact in (ask("nvpmodel", "-q"), parked and f"cores {parked} are switched off") if fact]:
        yield Finding("note", "Power mode", "; ".join(facts))


def _single_copy(subject: str, version: str, packages: list[str]) -> Finding:
    """These packages all unpack into one folder, so the second damages the first."""
    installed = [name for name in packages if any(importlib.metadata.distributions(name=name))]
    if len(installed) > 1:
        remedy = "Uninstall them all, then install one."
        return Finding("warning", subject, f"{version}, but {' and '.join(installed)} overwrite each other. {remedy}")
    return Finding("ok", subject, version)


def _onnxruntime() -> Finding:
    try:
        return _single_copy("ONNX Runtime", load_onnxruntime().__version__, ["onnxruntime", "onnxruntime-gpu"])
    except RestoreError as error:
        return Finding("error", "ONNX Runtime", str(error))


def _import_fault(modules: str) -> str | None:
    """Imported in another process, because a module built for another NumPy can crash this one."""
    result = subprocess.run([sys.executable, "-c", f"import {modules}"], capture_output=True, text=True)
    # Some modules survive NumPy's refusal to serve them, and crash at their first use.
    if "compiled using NumPy 1.x" in result.stderr:
        return f"it was built for NumPy 1, and NumPy {np.__version__} is installed"
    if result.returncode:
        return (result.stderr.strip().splitlines() or [f"it crashed with status {result.returncode}"])[-1]
    return None


def _file_tools() -> Finding:
    if fault := _import_fault("av, mcap.reader, PIL.Image, rosbags.rosbag2"):
        return Finding("error", "File tools", f"{fault}. Repeat the install in docs/install.md.")
    return Finding("ok", "File tools", "PyAV, Pillow, rosbags and mcap load")


def _tensorrt() -> Finding:
    try:
        tensorrt, gpu = find_tensorrt()
    except RestoreError as error:
        return Finding("warning" if _JETSON_RELEASE.exists() else "note", "TensorRT", str(error))
    return Finding("ok", "TensorRT", f"{tensorrt.name} on {gpu}; engines are cached in {cache_folder()}")


def _ros() -> Iterator[Finding]:
    if not importlib.util.find_spec("rclpy"):
        yield Finding("note", "ROS 2", "not found. Only the node needs it: source /opt/ros/<distro>/setup.bash.")
        return
    if fault := _import_fault("rclpy.node, sensor_msgs.msg, diagnostic_msgs.msg, std_msgs.msg"):
        yield Finding("error", "ROS 2", f"{fault}. Use the Python that ROS was built for, as docs/install.md shows.")
    else:
        yield Finding("ok", "ROS 2", os.environ.get("ROS_DISTRO", "rclpy loads"))
    if importlib.util.find_spec("cv_bridge") and (fault := _import_fault("cv_bridge")):
        remedy = "uw_restore does not use it, but detectors do. Remove pip's NumPy so that the system's is used."
        yield Finding("warning", "cv_bridge", f"{fault}. {remedy}")
    if _RECEIVE_BUFFER.exists() and (limit := int(_RECEIVE_BUFFER.read_text())) < _FRAME_BYTES:
        remedy = "If raw frames come from another host: sudo sysctl -w net.core.rmem_max=67108864"
        yield Finding("note", "UDP buffer", f"{limit} bytes is less than one 1080p frame. {remedy}")


def _self_test(model: str, backend: str) -> Iterator[Finding]:
    try:
        opened, reason = open_backend(model, backend)
        with closing(opened):
            yield Finding("ok", "Back end", f"{opened.model.name} on {opened.name}: {reason}")
            score = min(measure_agreement(opened.model, opened).values())
            reference = "the plain arithmetic" if type(opened) is CpuBackend else "the CPU"
    except RestoreError as error:
        yield Finding("error", "Self-test", str(error))
        return
    except Exception as error:  # Such as a binding that differs from what we expect.
        yield Finding("error", "Self-test", f"{error!r}. Please report it, with `uw-restore doctor --report FILE`.")
        return
    if score >= REQUIRED_DB:
        yield Finding("ok", "Self-test", f"restored frames match {reference} ({score:.0f} dB)")
    else:
        remedy = f"Delete {cache_folder()} and reinstall; if that fails, report this output."
        yield Finding("error", "Self-test", f"restored frames differ from {reference} ({score:.0f} dB). {remedy}")
