"""All pairs within a radius, each computed once."""

import numpy as np

from daskcorr.pairwise import sweeps
from daskcorr.pairwise.nearest import upper_tiles
from daskcorr.pairwise.sources import Source
from daskcorr.runtime import memory
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_EDGE_BYTES = 48  # an edge is held twice while the edges are put in order


def within(source: Source, radius: float) -> tuple[Array, Array, Array]:
    """The rows, columns and distances of the pairs at most `radius` apart, each once, in order."""
    found: list[tuple[Array, Array, Array]] = []
    edges = 0

    def keep(more: list[tuple[Array, Array, Array]]) -> None:
        nonlocal edges
        edges += sum(len(piece[0]) for piece in more)
        _require_edges(edges)
        found.extend(more)

    grid = sweeps.cover(source)
    run(
        _edges_of_block,
        grid,
        source,
        radius,
        consume=keep,
        label="neighbours",
        local=source.is_local,
    )
    rows, cols, values = map(np.concatenate, zip(*found, strict=True))
    found.clear()
    order = np.lexsort((cols, rows))
    return rows[order], cols[order], values[order]


def _require_edges(edges: int) -> None:
    memory.require(
        edges * _EDGE_BYTES, f"a network of over {edges:,} edges", "use a smaller radius"
    )


def _edges_of_block(
    source: Source, radius: float, at: tuple[slice, slice]
) -> list[tuple[Array, Array, Array]]:
    found, edges = [], 0
    limit = source.dtype.type(min(radius, float(np.finfo(source.dtype).max)))
    view = source.view(*at)
    for down, across in upper_tiles(source, *at, source.tile_shape):
        tile = view.tile(down, across)
        hits = np.flatnonzero(tile <= limit)
        rows, cols = np.divmod(hits, tile.shape[1])
        rows, cols = rows + (at[0].start + down.start), cols + (at[1].start + across.start)
        kept = rows < cols if source.is_square else slice(None)
        found.append(
            (rows[kept].astype(np.int32), cols[kept].astype(np.int32), tile.ravel()[hits[kept]])
        )
        edges += len(found[-1][0])
        _require_edges(edges // 2)  # this task has only its share of the budget
    return found
