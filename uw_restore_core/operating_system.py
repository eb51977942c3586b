"""What differs between Linux, macOS and Windows."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import cv2

COMPILER_ADVICE = {
    "win32": "The kernel is not written for Windows: for more speed, use a GPU or Linux.",
    "darwin": "Install a C compiler (xcode-select --install), then reinstall uw_restore.",
}.get(sys.platform, "Install a C compiler (apt install gcc), then reinstall uw_restore.")

_core_limit = sys.maxsize


def core_share() -> int:
    """The cores that this process may keep busy. Unlike os.cpu_count(), it heeds taskset and cgroups."""
    return min(cv2.getNumberOfCPUs(), _core_limit)


def usable_cores() -> int:
    """How many cores one frame may take. Past four, memory is the limit, and the robot has other work."""
    return min(core_share(), 4)


def codec_threads() -> int:
    """0 leaves it to the codec, which takes a few more than there are cores."""
    return core_share() if core_share() < cv2.getNumberOfCPUs() else 0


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


def hold(file: IO[bytes]) -> None:
    """Mark an open file as in use until it is closed, however its process ends. On Windows, being open does that."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)


def is_held(path: Path) -> bool:
    try:
        if sys.platform == "win32":
            path.rename(path)
        else:
            import fcntl

            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError | PermissionError)
    return False


def available_memory() -> int:
    """The bytes that new processes could take, within any limit of a container or a batch job."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, whose third word is ullAvailPhys
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[2])
    if sys.platform != "linux":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    limits = [1024 * int(Path("/proc/meminfo").read_bytes().split(b"MemAvailable:")[1].split()[0])]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        files = [Path(part, "memory.max") for part in (group, *group.parents)] + [Path("memory/memory.limit_in_bytes")]
        for file in files:
            with suppress(OSError, ValueError):  # Most levels have none.
                limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)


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
