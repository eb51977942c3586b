"""The C allocator's settings for a process that sends or receives large frames."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def keep_freed_frames() -> None:
    """Have malloc reuse frame-sized blocks. Faulting in fresh pages for each copy costs more than restoring."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)
