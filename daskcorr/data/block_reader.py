"""Reading a table's blocks one at a time, on the calling thread, in any process."""

from collections.abc import Iterable, Iterator
from typing import Any

from dask.core import get_dependencies
from dask.local import get_sync

from daskcorr.data import blocks
from daskcorr.data.table import Table
from daskcorr.runtime import cluster
from daskcorr.types import Array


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
            return blocks.as_block(blocks.row_range(self._values, self.spans[number]))
        keys = list(self._tasks[number].dependencies)
        chunks = get_sync(self._needed_for(keys), keys)
        return self._tasks[number](dict(zip(keys, chunks, strict=True)))

    def __iter__(self) -> Iterator[Array]:
        """All blocks in order. A chunk that several of them share is made once."""
        if self._values is not None:
            yield from map(self.read, range(len(self)))
            return
        chunks: dict[Any, Array] = {}
        for task in self._tasks:
            chunks = {key: chunks[key] for key in task.dependencies if key in chunks}
            for key in task.dependencies - chunks.keys():
                chunks[key] = get_sync(self._needed_for([key]), key)
            yield task(chunks)

    def is_independent(self) -> bool:
        """Whether a block can be read alone, without redoing most of the work of the others."""
        if self._values is not None:
            return True
        try:
            needed = self._needed_for(self._tasks[0].dependencies)
        except KeyError:  # the graph leaves out what is persisted on a cluster
            return False
        remote = any(map(cluster.is_future, needed.values()))
        return not remote and len(needed) <= 8 + 4 * len(self._graph) / len(self)

    def _needed_for(self, keys: Iterable[Any]) -> dict[Any, Any]:
        graph, waiting = dict[Any, Any](), list(keys)
        while waiting:
            if (key := waiting.pop()) not in graph:
                graph[key] = self._graph[key]
                waiting.extend(get_dependencies(self._graph, key))
        return graph
