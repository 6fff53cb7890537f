"""Time and peak memory of a job in a process of its own."""

import contextlib
import ctypes
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from daskcorr.runtime.memory import readable

# Generated inputs are kept between runs.
DATA = Path(os.environ.get("DASKCORR_BENCH_DATA", Path(tempfile.gettempdir(), "daskcorr-bench")))
# A child's own figure from wait4 would start at its parent's size.
_REPORT = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""


def measured(code):
    """The seconds, peak resident bytes and printed lines of Python `code`. Linux only."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _REPORT + code], check=True, stdout=subprocess.PIPE, text=True
    )
    *lines, peak = done.stdout.splitlines()
    return time.perf_counter() - start, int(peak) * 1024, lines


def command(*words):
    """The seconds and peak memory of a `daskcorr` command."""
    return measured(f"from daskcorr.cli import main; main({[*map(str, words), '-q']})")[:2]


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _lowered():
    """Hand back what was freed, and forget the peak so far."""
    gc.collect(0)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


@contextlib.contextmanager
def rise(client=None):
    """Yields a list, which then gets how far the peaks of this process and any workers rose."""

    def total(function, *args):
        return function(*args) + (sum(client.run(function, *args).values()) if client else 0)

    found, before = [], total(_lowered)
    yield found
    found.append(max(total(_status, "VmHWM") - before, 0))


def peak(nbytes):
    return f"peak {readable(nbytes)}"
