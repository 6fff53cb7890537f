"""Independent tasks on threads, of which the caller's is one.

Dask's scheduler takes 0.3 ms to start, and wakes the caller between any two tasks.
"""

import contextvars
import functools
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


@functools.cache
def _pool(size: int, _process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each has its own pool."""
    return ThreadPoolExecutor(size, "daskcorr")


def each(task: Callable[[int, Any], None], items: Sequence[Any], count: int) -> None:
    """Start `task(position, item)` for the items in order, `count` at a time, until one fails."""
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while waiting:
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                task(*job)
        finally:
            waiting.clear()

    helpers = [
        _pool(count - 1, os.getpid()).submit(contextvars.copy_context().run, work)
        for _ in range(min(count, len(items)) - 1)
    ]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
