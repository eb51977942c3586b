"""ONNX Runtime, imported only once that is safe. Nothing else in the package imports it."""

import functools
import importlib.metadata
import importlib.util
import os
import platform
import sys
from pathlib import Path
from typing import Any

from uw_restore_core.errors import RestoreError

# ONNX Runtime reports usage over the network unless told not to before its first import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_PARKED_CORES = Path("/sys/devices/system/cpu/offline")
# These releases abort the process as they load on Arm with a core offline: microsoft/onnxruntime#24092.
_FIRST_ABORTING, _FIRST_MENDED = (1, 19), (1, 27)


@functools.cache
def load_onnxruntime() -> Any:
    if "onnxruntime" not in sys.modules:
        refuse_aborting_release()
    import onnxruntime

    return onnxruntime


def parked_cores() -> str:
    """As Linux lists them, such as 8-11. Only Arm's count: elsewhere the list also holds empty sockets."""
    return _PARKED_CORES.read_text().strip() if platform.machine() == "aarch64" and _PARKED_CORES.exists() else ""


def refuse_aborting_release() -> None:
    parked = parked_cores()
    version = parked and _version_on_path()
    if version and _FIRST_ABORTING <= tuple(map(int, version.split(".")[:2])) < _FIRST_MENDED:
        wanted = "onnxruntime==1.18.1" if sys.version_info < (3, 11) else "onnxruntime>=1.27"
        raise RestoreError(
            f"ONNX Runtime {version} aborts on an Arm processor with cores switched off, as cores {parked} are here. "
            f"Run `{sys.executable} -m pip install --no-deps '{wanted}'`, or choose a power mode that uses every "
            "core (sudo nvpmodel)."
        )


def session_options(threads: int) -> Any:
    """Left to count the cores itself, ONNX Runtime pins threads to parked ones, and prints errors."""
    options = load_onnxruntime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # The weights kept only for training draw a warning.
    # Threads that spin between frames would take the cores from DDS and the video codecs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def cpu_session(model: bytes | str, options: Any) -> Any:
    return load_onnxruntime().InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inspect_graph(content: bytes) -> tuple[dict[str, str], dict[str, list[Any]]]:
    """A graph's metadata, and the shapes of its inputs and outputs; or ``ValueError``."""
    options = session_options(threads=1)
    options.graph_optimization_level = load_onnxruntime().GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    try:
        session = cpu_session(content, options)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise ValueError(error) from error
    shapes = {tensor.name: tensor.shape for tensor in (*session.get_inputs(), *session.get_outputs())}
    return session.get_modelmeta().custom_metadata_map, shapes


def _version_on_path() -> str | None:
    """Of the copy that an import would find. Its distribution may be onnxruntime or onnxruntime-gpu."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return None
    site = [str(Path(spec.origin).parents[1])]
    names = ("onnxruntime", "onnxruntime-gpu")
    return next(
        (each.version for name in names for each in importlib.metadata.distributions(name=name, path=site)), None
    )
