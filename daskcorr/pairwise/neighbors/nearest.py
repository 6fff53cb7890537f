"""The exact k nearest. Each pair is computed once, and offered to both of its profiles' heaps."""

from typing import Any

import numpy as np

from daskcorr.kernels import nearest as kernels
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.neighbors import pruning, whole_rows
from daskcorr.pairwise.sources.base import Source, positions
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.progress import progress
from daskcorr.runtime.scheduling import run
from daskcorr.store.checkpoints import Journal
from daskcorr.types import Array, DType, PathLike

Heaps = tuple[Array, Array]
# Rows, their distances, and the columns at those distances.
Hits = tuple[Array, Array, Array]
_RANK = 12


def upper_tiles(
    source: Source, rows: slice, cols: slice, shape: tuple[int, int]
) -> list[tuple[slice, slice]]:
    """The places in a block of the tiles that hold pairs above the diagonal."""
    found = []
    for across in tiling.spans(tiling.size(cols), shape[1]):
        stop = min(rows.stop, cols.start + across.stop) if source.is_square else rows.stop
        found += [(down, across) for down in tiling.spans(stop - rows.start, shape[0])]
    return found


def demand(n: int, k: int, dtype: DType) -> tuple[int, str, str]:
    """The memory for the k nearest of n profiles, a refusal's name for it, and the way out."""
    needed = int(1.5 * n * k * (4 + dtype.itemsize))
    return needed, f"keeping {k} neighbours of {n:,} profiles", "ask for fewer"


def _empty_heaps(bounds: Array, k: int) -> Heaps:
    return np.repeat(bounds[:, None], k, axis=1), np.full(
        (len(bounds), k), kernels.NOBODY, np.int32
    )


class _Ranked(sweeps.Reducer):
    """Each column's `rank`-th smallest distance."""

    def __init__(self, rank: int, dtype: DType) -> None:
        self.rank, self.dtype = rank, dtype

    def start(self, cols: slice) -> Array:
        return np.full((self.rank, tiling.size(cols)), np.inf, self.dtype)

    def fold(self, state: Array, tile: sweeps.Tile) -> None:
        kernels.keep_smallest(state, tile.matrix, tile.lines, tile.left)

    def fold_tensor(self, state: Any, band: slice, tile: Any) -> None:
        from daskcorr.kernels.tensors import folds

        folds.keep_smallest(state, tile)

    def finish(self, state: Array, cols: slice) -> Array:
        return state[-1]


def _likely_reach(source: Source, k: int) -> Array:
    """About how far each profile's k-th nearest is, judged from a sample."""
    sample = np.random.default_rng(0).choice(source.n, source.n * _RANK // k, replace=False)
    return sweeps.sweep(source, _Ranked(_RANK + 1, source.dtype), np.sort(sample))


def nearest(
    source: Source,
    k: int,
    label: str = "neighbours",
    *,
    at_most: bool = False,
    checkpoint: PathLike | None = None,
) -> tuple[Array, Array]:
    """Each row's k nearest columns and their distances, nearest first, itself left out.

    `at_most` saves time by letting a list end early. It is then filled up with `NOBODY`, at a
    distance that nothing unlisted is below.
    """
    memory.require(*demand(source.n_rows, k, source.dtype))
    each = k * (4 + source.dtype.itemsize)
    most = memory.allowance(sweeps.widest(source) * each, 1 / 8) // each
    journal = Journal(checkpoint, source.facts.fingerprint, k, what="search for neighbours")
    saved = journal.arrays
    may_prune = saved.get("pruned") if saved else most >= pruning.BALL and not source.device
    balls = pruning.balls_for(source, k) if may_prune else None
    if "rows" in saved or (not (saved or balls) and whole_rows.pays(source, k)):
        return whole_rows.nearest(source, k, journal, label)
    guess = at_most and not source.by_passes and 4 * _RANK <= k < source.n / 16
    reach = _likely_reach(source, k) if guess else np.full(source.n_rows, np.inf, source.dtype)
    values, who = _empty_heaps(reach, k)
    if saved:  # in the blocks that it began with, whatever the workers are now
        values, who, done = saved["values"], saved["who"], int(saved["done"])
        grid = [(slice(*map(int, at[:2])), slice(*map(int, at[2:]))) for at in saved["grid"]]
    else:
        cover = sweeps.cover(source, unit=pruning.BALL if balls else None, most=most)
        grid, done = sorted(cover, key=lambda at: abs(at[1].start - at[0].start)), 0
        edges = np.array([(a.start, a.stop, b.start, b.stop) for a, b in grid])
        saved |= {"values": values, "who": who, "grid": edges, "pruned": np.array(bool(balls))}

    def keep(found: list[Hits]) -> None:
        nonlocal done
        for hits in found:
            kernels.offer(values, who, *hits)
        done += 1
        count()
        journal.note({"done": np.array(done)})

    # A block keeps only what beats the k-th nearest so far. That bound tightens from round to
    # round, and each round is as large as all before it.
    first = max(sum(rows == cols for rows, cols in grid), task_context.slots(local=source.is_local))
    with progress(label, len(grid) - done) as count:
        while done < len(grid):
            informed = source.n * (1 if guess else done / len(grid))
            ample = _RANK + int(4 * k * tiling.size(grid[0][1]) / max(informed, 1))
            shared = source, balls, [ample, k] if 3 * ample < k else [k], values[:, 0].copy()
            batch = grid[done : max(2 * done, first)]
            run(_search_block, batch, *shared, consume=keep, local=source.is_local)
    spans = tiling.task_spans(len(who), 5e-8 * who.size, local=True)
    run(lambda span: kernels.sort(values[span], who[span]), spans, local=True)
    if balls:
        who[balls.order] = who.copy()
        values[balls.order] = values.copy()
    return who, values


def _search_block(
    source: Source,
    balls: pruning.Balls | None,
    sizes: list[int],
    bounds: Array,
    at: tuple[slice, slice],
) -> list[Hits]:
    """Search with the smallest of the heaps' `sizes` that holds all that is within the bounds."""
    if source.device:
        return _search_on_device(source, sizes[-1], bounds, at)
    for k in sizes:
        found = _fill_heaps(source, balls, k, bounds, at)
        if all((heaps[1][:, 0] == kernels.NOBODY).all() for _, heaps in found):
            break
    return [kernels.hits_in(*heaps, span.start) for span, heaps in found]


def _search_on_device(source: Source, k: int, bounds: Array, at: tuple[slice, slice]) -> list[Hits]:
    from daskcorr.kernels.tensors import folds

    (rows, cols), both = at, source.is_square
    tile = source.tensor(rows, cols)
    if both and rows == cols:
        return [folds.nearest(tile.fill_diagonal_(np.inf), k, bounds[rows], rows.start, cols.start)]
    sides = [(tile, rows, cols), (tile.T, cols, rows)][: 1 + both]
    return [folds.nearest(x, k, bounds[own], own.start, other.start) for x, own, other in sides]


def _fill_heaps(
    source: Source, balls: pruning.Balls | None, k: int, bounds: Array, at: tuple[slice, slice]
) -> list[tuple[slice, Heaps]]:
    """With `balls`, the rows and columns of the block, and of `bounds`, are in their order."""
    (rows, cols), both = at, source.is_square
    of_rows = _empty_heaps(bounds[rows], k)
    of_cols = _empty_heaps(bounds[cols], k) if both and rows != cols else of_rows
    chosen = [balls.order[side] if balls else side for side in at]
    view, names = source.view(*chosen), [positions(side) for side in chosen]
    tiles = upper_tiles(source, rows, cols, (pruning.BALL,) * 2 if balls else source.tile_shape)
    if balls:
        tiles.sort(key=lambda tile: abs(tile[0].start - tile[1].start))  # near ones set the bounds
        gaps = balls.gaps(source, rows, cols), balls.gaps(source, cols, rows)
    for down, across in tiles:
        heaps = of_rows[0][down], of_rows[1][down], of_cols[0][across], of_cols[1][across]
        if (
            balls
            and (gaps[0][down, across.start // pruning.BALL] > heaps[0][:, 0]).all()
            and (gaps[1][across, down.start // pruning.BALL] > heaps[2][:, 0]).all()
        ):
            continue
        corner = rows.start + down.start, cols.start + across.start
        kernels.scan(
            view.tile(down, across), *corner, names[0][down], names[1][across], *heaps, both
        )
    return [(rows, of_rows)] + [(cols, of_cols)] * (of_cols is not of_rows)
