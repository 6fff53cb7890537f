"""Run one function over many items, on whatever Dask is set to use."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef

from daskcorr import __version__
from daskcorr.errors import ClusterError
from daskcorr.runtime import cluster, dask_settings, memory, task_context
from daskcorr.runtime.lazy_values import get_here, with_persisted
from daskcorr.runtime.progress import progress

_MOST_FAILURES = 5
_ROUNDS_A_BUDGET = 8


def run(
    function: Callable[..., Any],
    items: Sequence[Any],
    *shared: Any,
    consume: Callable[[Any], object] | None = None,
    graph: dict[Any, Any] | None = None,
    label: str | None = None,
    local: bool = False,
    imports: float = memory.IMPORTS,
) -> list[Any]:
    """Return `function(*shared, item)` for each item, in order.

    `shared` values reach each worker once and must not be changed by tasks that may be sent.
    `consume` takes the results one at a time and in order, in place of the list. With `graph`,
    the items are Dask tasks that draw on it. `local` keeps the work in this process, where tasks
    may write into shared arrays: on the scheduler if that makes no copies, and else on threads.
    `imports` is what a worker's libraries take of its memory. Work started from inside a task runs
    serially.
    """
    results: list[Any] = []
    is_nested, client = task_context.in_task(), None if local else task_context.client()
    with progress(label if len(items) > 1 else None, len(items)) as count:
        job = _Job(function, items, shared, graph, consume or results.append, count, imports)
        if client:
            _on_cluster(job, client)
        elif graph is None and (is_nested or (len(items) < 2 and not dask_settings.is_watched())):
            for item in items:
                job.deliver(function(*shared, item))
        elif not local and task_context.is_sent():
            _on_processes(job, is_streamed=bool(consume))
        else:
            _in_process(job)
    return results


@dataclass
class _Job:
    """The arguments of `run`, and how many of its results are `done` with."""

    function: Callable[..., Any]
    items: Sequence[Any]
    shared: Sequence[Any]
    graph: dict[Any, Any] | None
    consume: Callable[[Any], object]
    count: Callable[[], object]
    imports: float
    done: int = 0

    def deliver(self, result: Any) -> None:
        self.consume(result)
        self.count()
        self.done += 1

    def node(self, position: int) -> Any:
        return DataNode(None, self.items[position]) if self.graph is None else self.items[position]

    def keys(self) -> list[tuple[str, str]]:
        function = getattr(self.function, "func", self.function)
        name = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"
        return [(name, f"{position:09}") for position in range(len(self.items))]

    def sent_tasks(self, shared: Sequence[Any]) -> dict[Any, Task]:
        """What is left, for other processes, which get the shared values from these nodes."""
        settings = self.function, memory.task_share(imports=self.imports), __version__
        return {
            key: Task(key, _call_on_worker, *settings, *shared, self.node(position))
            for position, key in enumerate(self.keys()[self.done :], self.done)
        }


def _call_on_worker(function: Callable[..., Any], budget: int, version: str, *args: Any) -> Any:
    cluster.require_version(version, __version__, cluster.worker_name())
    memory.recycle_tiles()
    with task_context.as_task(budget):
        try:
            return function(*map(cluster.unwrap, args))
        finally:
            memory.release_if_crowded()


def _on_cluster(job: _Job, client: Any) -> None:
    """Dask redoes a dead worker's tasks, but not what was sent to it. That is sent again here."""
    failures = 0
    while (before := job.done) < len(job.items):
        try:
            futures = cluster.share(client, job.shared)
            tasks = job.sent_tasks([TaskRef(future.key) for future in futures])
            cluster.gather_in_order(client, (job.graph or {}) | tasks, list(tasks), job.deliver)
        except Exception as error:
            if not cluster.is_loss(client, error):
                raise
            failures = 1 if job.done > before else failures + 1
            if failures > _MOST_FAILURES:
                raise ClusterError(
                    "workers keep dying, or hold input that is lost; see their logs, and if they "
                    "ran out of memory, lower the budget (--memory). The same job then resumes"
                ) from error
            time.sleep(0.2 * failures)  # for the scheduler to notice who is gone


def _on_processes(job: _Job, *, is_streamed: bool) -> None:
    """A `get` returns its results all at once, so a stream goes in rounds that fit the budget."""
    get, least = dask_settings.copying_get(), task_context.threads()
    tasks = job.sent_tasks([DataNode(None, value) for value in job.shared])
    keys, count = list(tasks), least if is_streamed else len(tasks)
    while some := keys[:count]:
        graph = (job.graph or {}) | {key: tasks[key] for key in some}
        results = list(get(with_persisted(graph), some))
        keys, largest = keys[count:], max(map(sizeof, results))
        count = max(least, memory.budget() // (_ROUNDS_A_BUDGET * largest + 1))
        while results:
            job.deliver(results.pop(0))


def _in_process(job: _Job) -> None:
    """Tasks deliver their own results, so the scheduler holds none."""
    count, budget = task_context.threads(), memory.configured()
    share = None if budget is None else budget // count
    early, lock = dict[int, Any](), threading.Lock()

    def task(position: int, item: Any) -> None:
        with task_context.as_task(share):
            result = job.function(*job.shared, item)
        with lock:
            early[position] = result
            while job.done in early:
                job.deliver(early.pop(job.done))

    get = get_here if task_context.in_task() else dask_settings.sharing_get()
    if job.graph is None and not dask_settings.is_watched():
        return _from_a_queue(task, job.items, job.keys()[:count], get)
    # Dask starts independent tasks in the reverse order of their keys, compared as text.
    tasks = {key: Task(key, task, at, job.node(at)) for at, key in enumerate(job.keys()[::-1])}
    get(with_persisted(job.graph | tasks) if job.graph else tasks, list(tasks))
    return None


def _from_a_queue(
    task: Callable[[int, Any], None], items: Sequence[Any], keys: list[Any], get: dask_settings.Get
) -> None:
    """A few Dask tasks share the items: between two tasks, a thread would wait for the caller."""
    waiting = list(enumerate(items))
    queue = iter(waiting)

    def work() -> None:
        for position, item in queue:
            task(position, item)

    try:
        get({key: Task(key, work) for key in keys}, keys)
    finally:
        waiting.clear()  # a failure or an interrupt stops the other threads too
