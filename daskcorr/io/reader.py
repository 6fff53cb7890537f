"""Reading a table's blocks one at a time, on the calling thread, in any process."""

from typing import Any

from dask.core import get_dependencies
from dask.local import get_sync
from dask.task_spec import Task

from daskcorr.io import blocks
from daskcorr.io.table import Table
from daskcorr.runtime import cluster
from daskcorr.types import Array

_WANTED = "wanted-block"


class BlockReader:
    """A table's blocks by number. No thread pool is used: one hangs in a forked process."""

    is_immutable = True

    def __init__(self, table: Table) -> None:
        self.spans = table.row_spans()
        self._values: Array = None
        if table.is_lazy:
            self._graph, self._tasks = table.block_tasks()
        else:
            self._values = table.values.tocsr() if table.is_sparse else table.values

    def __len__(self) -> int:
        return len(self.spans)

    def read(self, number: int) -> Array:
        """One block."""
        if self._values is not None:
            return blocks.as_block(self._values[self.spans[number]])
        return get_sync(self._needed_for(number), _WANTED)

    def is_independent(self) -> bool:
        """Whether a block can be read alone, without redoing most of the work of the others."""
        if self._values is not None:
            return True
        try:
            needed = self._needed_for(0)
        except KeyError:  # the graph leaves out what is persisted on a cluster
            return False
        remote = any(map(cluster.is_future, needed.values()))
        return not remote and len(needed) <= 8 + 4 * len(self._graph) / len(self)

    def _needed_for(self, number: int) -> dict[Any, Any]:
        task = self._tasks[number]
        graph: dict[Any, Any] = {_WANTED: Task(_WANTED, task.func, *task.args)}
        waiting = list(task.dependencies)
        while waiting:
            if (key := waiting.pop()) not in graph:
                graph[key] = self._graph[key]
                waiting.extend(get_dependencies(self._graph, key))
        return graph
