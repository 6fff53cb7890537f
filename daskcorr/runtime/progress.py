"""Progress bars on standard error, for work that turns out to be long."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import dask
from tqdm import tqdm

from daskcorr.runtime import task_context


@contextlib.contextmanager
def progress(label: str | None, total: int | None) -> Iterator[Callable[..., object]]:
    """Yield a function that counts steps. `daskcorr.progress` in `dask.config` turns bars off."""
    if label is None or task_context.in_task() or not dask.config.get("daskcorr.progress", True):
        yield lambda steps=1: None
        return
    seconds_apart = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every redraw
    delay = dask.config.get("daskcorr.progress-delay", 2)
    with tqdm(desc=label, total=total, delay=delay, mininterval=seconds_apart, leave=False) as bar:
        yield bar.update
