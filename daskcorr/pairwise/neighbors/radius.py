"""All pairs within a radius, each computed once."""

import numpy as np

from daskcorr.pairwise import sweeps
from daskcorr.pairwise.neighbors.nearest import upper_tiles
from daskcorr.pairwise.sources.base import Source, Subset
from daskcorr.runtime import memory
from daskcorr.runtime.scheduling import run
from daskcorr.types import Array

_EDGE_BYTES = 36  # an edge is held twice while the edges are put in order
_SAMPLED = 64, 1024


def within(source: Source, radius: float) -> tuple[Array, Array, Array]:
    """The rows, columns and distances of the pairs at most `radius` apart, each once, in order."""
    found: list[tuple[Array, Array, Array]] = []
    edges = 0

    def keep(more: list[tuple[Array, Array, Array]]) -> None:
        nonlocal edges
        edges += sum(len(piece[0]) for piece in more)
        _require_edges(edges)
        found.extend(more)

    require_room(source, radius)
    grid, local = sweeps.cover(source), source.is_local
    run(_edges_of_block, grid, source, radius, consume=keep, label="neighbours", local=local)
    rows, cols, values = map(np.concatenate, zip(*found, strict=True))
    found.clear()
    order = np.lexsort((cols, rows))
    return rows[order], cols[order], values[order]


def could_overflow(shape: tuple[int, int]) -> bool:
    """Whether a matrix of this shape has more pairs than could be kept as edges."""
    return not memory.fits(shape[0] * shape[1] * _EDGE_BYTES, local=True)


def require_room(source: Source, radius: float) -> int:
    """Count the edges of a sample of rows, and refuse too many. Return what the edges will take."""
    if not could_overflow((source.n_rows, source.n)):
        return 0
    size = min(int(np.clip(source.n_rows // 100, *_SAMPLED)), source.n_rows)
    rows = np.sort(np.random.default_rng(0).choice(source.n_rows, size, replace=False))
    sample = Subset(source, slice(0, source.n), rows) if source.is_square else None
    if sample is None:
        edges = sweeps.sweep(source, _Counts(radius), rows).sum() * source.n_rows / size
        likely = most = 1.1 * edges
    else:
        counts = (sweeps.sweep(sample, _Counts(radius)) - 1).clip(0) * source.n / 2
        likely = counts.mean()
        most = likely + 2 * counts.std() * np.sqrt((1 - size / source.n) / size)
    beside = memory.whole(local=True) - memory.budget(local=True) + source.resident_bytes
    what = f"a network of about {float(f'{likely:.2g}'):,.0f} edges"
    memory.require(most * _EDGE_BYTES + beside, what, "use a smaller radius")
    return int(likely * _EDGE_BYTES)


class _Counts(sweeps.Reducer):
    """How many of each column's distances are within a radius."""

    def __init__(self, radius: float) -> None:
        self.radius = np.float64(radius)

    def start(self, cols: slice) -> Array:
        return np.zeros(cols.stop - cols.start, np.int64)

    def fold(self, state: Array, tile: sweeps.Tile) -> None:
        state += np.count_nonzero(tile.values <= self.radius, axis=0)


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
        _require_edges(edges)
    return found
