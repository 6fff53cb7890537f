"""Cutting ranges into tiles, and work into tasks."""

import bisect
import math
from collections.abc import Sequence

from daskcorr.runtime import task_context

# A task on a cluster costs about 3 ms, and waking a thread about 0.1 ms.
TASK_SECONDS = 0.1
_WORTH_A_THREAD = 0.0005
_MOST_TASKS_A_SLOT = 256


def spans(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive slices of `step` from `start` to `stop`; the last may be short."""
    return [slice(i, min(i + step, stop)) for i in range(start, stop, step)]


def size(span: slice) -> int:
    """The length of a slice with explicit ends."""
    return int(span.stop - span.start)


def overlaps(tops: Sequence[int], span: slice) -> list[tuple[int, slice]]:
    """Of pieces that start at `tops`, those that `span` meets: each one's number, and its part."""
    met = range(bisect.bisect_right(tops, span.start) - 1, bisect.bisect_left(tops, span.stop))
    return [(i, slice(max(span.start - tops[i], 0), span.stop - tops[i])) for i in met]


def task_count(seconds: float, *, local: bool = False) -> int:
    """How many tasks to make of about `seconds` of work, so that every slot gets as many."""
    if seconds < _WORTH_A_THREAD or task_context.in_task():
        return 1
    slots = task_context.slots(local=local)
    if not local and task_context.client() and seconds < slots * TASK_SECONDS:
        return math.ceil(seconds / TASK_SECONDS)
    return slots * min(math.ceil(seconds / TASK_SECONDS / slots), _MOST_TASKS_A_SLOT)


def task_spans(stop: int, seconds: float, *, multiple: int = 1, local: bool = False) -> list[slice]:
    """Cut `range(stop)`, which takes about `seconds`, into tasks that start at a `multiple`."""
    step = math.ceil(stop / task_count(seconds, local=local) / multiple) * multiple
    return spans(stop, max(step, 1))
