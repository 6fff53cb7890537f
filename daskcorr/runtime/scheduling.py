"""Run one function over many items, on this process's threads or on the active cluster."""

import functools
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.threaded
from dask.local import get_sync
from dask.task_spec import DataNode, Task, TaskRef

from daskcorr import __version__
from daskcorr.errors import ClusterError
from daskcorr.runtime import cluster, memory, task_context, threads
from daskcorr.runtime.lazy_values import with_persisted
from daskcorr.runtime.progress import progress

_MOST_FAILURES = 5


def run(
    function: Callable[..., Any],
    items: Sequence[Any],
    *shared: Any,
    consume: Callable[[Any], object] | None = None,
    graph: Mapping[Any, Any] | None = None,
    label: str | None = None,
    local: bool = False,
    imports: float = memory.IMPORTS,
) -> list[Any]:
    """Return `function(*shared, item)` for each item, in order.

    `shared` values reach each worker once and must not be changed by tasks on a cluster.
    `consume` takes the results one at a time and in order, in place of the list. With `graph`,
    the items are Dask tasks that draw on it. `local` keeps the work on this process's threads,
    for data that is here already. `imports` is what a worker's libraries take of its memory. Work
    started from inside a task runs serially.
    """
    results: list[Any] = []
    if graph is None and task_context.in_task() and consume is None:
        return [function(*shared, item) for item in items]
    client = None if local else task_context.client()
    with progress(label if len(items) > 1 else None, len(items)) as count:

        def deliver(result: Any) -> None:
            (consume or results.append)(result)
            count()

        if client:
            _on_cluster(client, function, items, shared, graph, deliver, imports)
        elif graph is None and (len(items) < 2 or task_context.in_task()):
            for item in items:
                deliver(function(*shared, item))
        else:
            _on_threads(function, items, shared, graph, deliver)
    return results


def _keys(function: Callable[..., Any], count: int) -> list[tuple[str, str]]:
    # Dask starts independent tasks in the reverse order of their keys, compared as text.
    function = getattr(function, "func", function)
    name = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"
    return [(name, f"{count - position:09}") for position in range(count)]


def _on_cluster(
    client: Any,
    function: Callable[..., Any],
    items: Sequence[Any],
    shared: Sequence[Any],
    graph: Mapping[Any, Any] | None,
    deliver: Callable[[Any], None],
    imports: float,
) -> None:
    """Dask redoes a dead worker's tasks, but not what was sent to it. That is sent again here."""
    done, failures = 0, 0

    def counted(result: Any) -> None:
        nonlocal done, failures
        deliver(result)
        done, failures = done + 1, 0

    while done < len(items):
        try:
            futures = cluster.share(client, shared)
            settings = function, memory.task_share(imports=imports), __version__
            references = [TaskRef(future.key) for future in futures]
            keys = _keys(function, len(items) - done)[::-1]
            tasks = {
                key: Task(key, _call_on_worker, *settings, *references, _node(item, graph))
                for key, item in zip(keys, items[done:], strict=True)
            }
            cluster.gather_in_order(client, {**(graph or {}), **tasks}, keys, counted)
        except Exception as error:
            if not cluster.is_loss(client, error):
                raise
            if (failures := failures + 1) > _MOST_FAILURES:
                raise ClusterError(
                    "workers keep dying, or hold input that is lost; see their logs, and if they "
                    "ran out of memory, lower the budget (--memory). The same job then resumes"
                ) from error
            time.sleep(0.2 * failures)  # for the scheduler to notice who is gone


def _call_on_worker(function: Callable[..., Any], budget: int, version: str, *args: Any) -> Any:
    cluster.require_version(version, __version__, cluster.worker_name())
    memory.recycle_tiles()
    with task_context.as_task(budget):
        try:
            return function(*map(cluster.unwrap, args))
        finally:
            memory.release_if_crowded()


def _node(item: Any, graph: Mapping[Any, Any] | None) -> Any:
    return DataNode(None, item) if graph is None else item


def _on_threads(
    function: Callable[..., Any],
    items: Sequence[Any],
    shared: Sequence[Any],
    graph: Mapping[Any, Any] | None,
    deliver: Callable[[Any], None],
) -> None:
    count, budget = task_context.threads(), memory.configured()
    share = None if budget is None else budget // count
    early: dict[int, Any] = {}
    lock, due = threading.Lock(), 0

    def task(position: int, item: Any) -> None:
        nonlocal due
        with task_context.as_task(share):
            result = function(*shared, item)
        with lock:
            early[position] = result
            while due in early:
                deliver(early.pop(due))
                due += 1

    if graph is None:
        return threads.each(task, items, count)
    keys = _keys(function, len(items))
    tasks = {
        key: Task(key, task, position, item)
        for position, (key, item) in enumerate(zip(keys, items, strict=True))
    }
    get = get_sync if count == 1 else functools.partial(dask.threaded.get, num_workers=count)
    get(with_persisted({**graph, **tasks}), keys)
    return None
