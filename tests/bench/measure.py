"""What the benchmarks share: text, CPU clocks, and how figures are printed."""

import ctypes
import os
import pydoc_data.topics
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

# Python's own manual, as a stock of English words at their natural frequencies.
WORDS = [word for topic in pydoc_data.topics.topics.values() for word in topic.split()]


def describe_machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{cpu[1] if cpu else os.uname().machine}, {os.cpu_count()} cores"


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, to the nanosecond."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def thread_cpu_seconds(pid: int, name: str) -> float:
    """Of its threads with that name, which must be asleep."""
    threads = [
        t for t in Path(f"/proc/{pid}/task").iterdir() if (t / "comm").read_text() == name + "\n"
    ]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The median, and the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"
