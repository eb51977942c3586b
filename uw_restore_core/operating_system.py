"""What differs between Linux, macOS and Windows."""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path

import cv2

COMPILER_ADVICE = {
    "win32": "The kernel is not written for Windows: for more speed, use a GPU or Linux.",
    "darwin": "Install a C compiler (xcode-select --install), then reinstall uw_restore.",
}.get(sys.platform, "Install a C compiler (apt install gcc), then reinstall uw_restore.")

_core_limit = sys.maxsize


def core_share() -> int:
    """The cores that this process may keep busy. Unlike os.cpu_count(), it heeds taskset and cgroups."""
    return min(cv2.getNumberOfCPUs(), _core_limit)


def limit_cores(count: int) -> None:
    """For one of several processes that share a machine."""
    global _core_limit
    _core_limit = count
    cv2.setNumThreads(core_share())


def after_fork(action: Callable[[], object]) -> None:
    """Have each forked child run ``action`` first. Windows does not fork."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def sync(path: Path) -> None:
    """Return once the file is on the disk. Windows flushes only a handle that may write."""
    with path.open("r+b" if sys.platform == "win32" else "rb") as file:
        os.fsync(file.fileno())


def start_write_back(path: Path) -> None:
    """Have the disk work while the file still grows. Else Linux holds gigabytes back for the closing ``sync``."""
    if sys.platform == "linux":
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peak_memory() -> int:
    """The most bytes that this process has held at once."""
    if sys.platform == "linux":  # There, getrusage() counts the parent's peak too.
        return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
    if sys.platform == "win32":
        counters = (ctypes.c_uint64 * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is PeakWorkingSetSize
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
