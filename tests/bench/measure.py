"""A process's CPU time, and how figures are printed."""

import ctypes
import statistics
import time
from collections.abc import Sequence


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, to the nanosecond."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, and the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
