"""Computing Dask collections from any place.

Inside a task, a plain `compute` would wait for the very threads that are waiting for it.
"""

import sys
from collections.abc import Mapping
from typing import Any

import dask
import numpy as np
from dask.local import get_sync
from dask.task_spec import DataNode, Task

from daskcorr.runtime import cluster, task_context
from daskcorr.types import Array, Lazy


def computed(value: Any) -> Any:
    """`value`, computed if it is a Dask collection. A task does that on its own thread."""
    if not dask.is_dask_collection(value):
        return value
    return value.compute(scheduler=get_here) if task_context.in_task() else value.compute()


def get_here(graph: Any, keys: Any, **_: Any) -> Any:
    """A scheduler that stays on this thread."""
    nodes = graph if isinstance(graph, Mapping) else graph.__dask_graph__()
    return get_sync(with_persisted(dict(nodes)), keys)


def with_persisted(graph: dict[Any, Any]) -> dict[Any, Any]:
    """The graph with a task to fetch each chunk that it expects a cluster to hold."""
    if "distributed" not in sys.modules:
        return graph
    remote = {key for node in graph.values() for key in getattr(node, "dependencies", ())}
    remote = (remote - graph.keys()) | {key for key in graph if cluster.is_future(graph[key])}
    return graph | {key: Task(key, cluster.fetch, DataNode(None, key)) for key in remote}


def with_known_chunks(matrix: Lazy) -> Lazy:
    """A Dask matrix with the sizes of its chunks found out, as after a choice by a lazy mask."""
    import dask.array as da

    shapes = computed(matrix.map_blocks(_shape_of, chunks=(1, 2), meta=np.empty((0, 0), int)))
    chunks = tuple(shapes[:, 0].tolist()), tuple(shapes[0, 1::2].tolist())
    return da.Array(matrix.dask, matrix.name, chunks, meta=matrix)


def _shape_of(chunk: Array) -> Array:
    return np.array([chunk.shape])
