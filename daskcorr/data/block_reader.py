"""Reading a table's blocks one at a time, on the calling thread, in any process."""

from collections.abc import Iterator
from typing import Any

from dask.local import get_sync
from dask.optimization import cull

from daskcorr.data.table import Table
from daskcorr.runtime import cluster
from daskcorr.types import Block


class BlockReader:
    """A table's blocks in order. No thread pool is used: one hangs in a forked process."""

    is_immutable = True

    def __init__(self, table: Table) -> None:
        self._graph, self._tasks = table.block_tasks()

    def __iter__(self) -> Iterator[Block]:
        """A chunk that several blocks share is made once."""
        chunks: dict[Any, Block] = {}
        for task in self._tasks:
            chunks = {key: chunks[key] for key in task.dependencies if key in chunks}
            for key in task.dependencies - chunks.keys():
                chunks[key] = get_sync(cull(self._graph, [key])[0], key, callbacks=())
            yield task(chunks)

    def is_independent(self) -> bool:
        """Whether a block can be read alone, without redoing most of the work of the others."""
        try:
            needed, _ = cull(self._graph, list(self._tasks[0].dependencies))
        except KeyError:  # the graph leaves out what is persisted on a cluster
            return False
        remote = any(map(cluster.is_future, needed.values()))
        return not remote and len(needed) <= 8 + 4 * len(self._graph) / len(self._tasks)
