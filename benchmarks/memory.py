"""Time and peak memory of a job in a process of its own."""

import os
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


def peak(nbytes):
    return f"peak {readable(nbytes)}"
