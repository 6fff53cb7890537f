"""`Distances`: a source of tiles with names and a record of how it was made."""

import copy
import html
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.task_spec import Task, TaskRef

from daskcorr import __version__
from daskcorr.errors import InputError, whole_number
from daskcorr.pairwise import dense_arrays, sweeps
from daskcorr.pairwise.feature_subsets import Recipe
from daskcorr.pairwise.sources import on_device
from daskcorr.pairwise.sources.base import Source, count
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.pickling import Packed
from daskcorr.types import Array, DType, Index


class Distances:
    """A labelled distance matrix whose entries are made when they are needed.

    Get one from `dc.distances` or `dc.load`. It can be copied and pickled.

    Attributes:
        source: Where the tiles come from.
        names: The profiles' names.
        axis: "obs" or "var".
        record: The metric, its options and the preprocessing, as plain values.
        reference_names: For queries against a reference, the names of the columns. Else None.
        recipe: The data that it is made from, for resampling features. None if that is not known.

    Examples:
        >>> import daskcorr as dc
        >>> dc.distances([[0], [1], [5]], metric="euclidean")
        <Distances: 3 x 3 obs by euclidean, float32, computed on demand>
    """

    def __init__(
        self,
        source: Source | Callable[[], Source],
        names: pd.Index,
        axis: str,
        record: Mapping[str, Any],
        reference_names: pd.Index | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        self.reference_names, self.recipe = reference_names, recipe
        self._source, self.names, self.axis, self.record = source, names, axis, dict(record)
        # How to make the source from lazy data, which a pickle prefers to carrying scratch files.
        self._build = None if isinstance(source, Source) else source

    def __getstate__(self) -> Packed:
        packed = Packed(vars(self))
        if self._build and packed.has_files:
            return Packed({**vars(self), "_source": self._build})
        return packed

    def __copy__(self) -> "Distances":
        return _with_state(vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Distances":
        return _with_state(copy.deepcopy(vars(self), memo))

    @property
    def source(self) -> Source:
        """Where the tiles come from. Lazy data is first read here."""
        if not isinstance(self._source, Source):
            self._source = self._source()
        return self._source

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        held = "not yet read"
        if isinstance(source := self._source, Source):
            is_made = source.is_computed or source.by_passes
            held = "computed on demand" if is_made else "in memory" if source.is_local else "stored"
        size = f"{self.shape[0]:,} x {self.shape[1]:,}"
        return f"<Distances: {size} {self.axis} by {self.metric}, {self.dtype}, {held}>"

    def _repr_html_(self) -> str:
        """For notebooks: the record and, if it takes no pass over the data, a corner."""
        record = ", ".join(f"{key}: {x}" for key, x in self.record.items() if x)
        about = f"<p><code>{html.escape(repr(self))}</code><br>{html.escape(record)}</p>"
        if not isinstance(self._source, Source) or self._source.by_passes:
            return about
        rows, cols = (names[:5] for names in self.labels)
        corner = self._source.tile(slice(0, len(rows)), slice(0, len(cols)))
        return about + str(pd.DataFrame(corner, rows, cols).to_html(float_format="{:.3f}".format))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), len(self.labels[1])

    @property
    def labels(self) -> tuple[pd.Index, pd.Index]:
        """The names of the rows and of the columns."""
        return self.names, self.names if self.reference_names is None else self.reference_names

    @property
    def dtype(self) -> DType:
        """float32 or float64."""
        return np.dtype(self.record["dtype"])

    @property
    def metric(self) -> str:
        """The metric's name."""
        return str(self.record["metric"])

    @property
    def is_metric(self) -> bool:
        """Whether the triangle inequality holds."""
        return self.source.facts.is_metric

    @property
    def is_euclidean(self) -> bool:
        """Whether these are Euclidean distances in some space."""
        return self.source.facts.is_euclidean

    @property
    def undefined(self) -> Array:
        """For each profile, whether it is constant and so has no correlation."""
        return self.source.facts.undefined.copy()

    def tile(self, rows: Any, cols: Any) -> Array:
        """Compute a part of the matrix.

        Args:
            rows: A slice, positions, names or a mask.
            cols: Likewise.

        Returns:
            The distances from `rows` to `cols`.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> D.tile([0], [1, 2])
            array([[1., 5.]], dtype=float32)
        """
        rows, cols = _selection(rows, self.names), _selection(cols, self.labels[1])
        memory.require(count(rows) * count(cols) * self.dtype.itemsize, "the tile", "ask for less")
        return dense_arrays.rectangle(self.source, rows, cols)

    def take(self, indices: Any) -> "Distances":
        """Choose some of the profiles. Nothing is computed.

        Args:
            indices: A slice, positions, names or a mask. A profile may repeat.

        Returns:
            The distances among them.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> D.take([0, 2]).shape
            (2, 2)
        """
        require_distances(self, "take")
        chosen = np.arange(len(self))[_selection(indices, self.names)]
        if not len(chosen):
            raise InputError("take needs at least one profile")
        build, recipe = partial(_taken, self, chosen), self.recipe and self.recipe.take(chosen)
        taken = Distances(build, self.names[chosen], self.axis, self.record, recipe=recipe)
        if isinstance(self._source, Source):
            taken._source, taken._build = build(), self._build and build
        return taken

    def sweep(self, reducer: sweeps.Reducer) -> Array:
        """Fold every column of the matrix, in parallel, holding only tiles.

        Args:
            reducer: How to fold.

        Returns:
            The reducer's results, with the columns along the last axis.

        Examples:
            >>> import numpy as np
            >>> import daskcorr as dc
            >>> class Furthest(dc.Reducer):
            ...     def start(self, cols):
            ...         return np.zeros(cols.stop - cols.start)
            ...
            ...     def fold(self, state, tile):
            ...         np.maximum(state, tile.values.max(axis=0), out=state)
            >>> dc.distances([[0], [1], [5]], metric="euclidean").sweep(Furthest())
            array([5., 4., 5.])
        """
        return sweeps.sweep(self.source, reducer, label="sweeping")

    def to_numpy(self) -> Array:
        """Compute the whole matrix, if it fits the memory budget.

        Returns:
            A new array.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> D.to_numpy()[0]
            array([0., 1., 5.], dtype=float32)
        """
        self._require_room()
        return dense_arrays.full_matrix(self.source, _USE_TILES)

    def to_torch(self) -> Any:
        """Compute the whole matrix on this process's `device`, and leave it there.

        Returns:
            A torch tensor.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean", device="torch-cpu")
            >>> D.to_torch()[0]
            tensor([0., 1., 5.])
        """
        if not self.source.device:
            raise InputError('to_torch is for distances with a device, such as device="cuda"')
        return on_device.whole_tensor(self.source)

    def persist(self) -> "Distances":
        """Compute the matrix once, for several uses.

        Returns:
            These distances, held in memory.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> D.persist()
            <Distances: 3 x 3 obs by euclidean, float32, in memory>
        """
        self._require_room()
        return self.with_source(dense_arrays.in_memory(self.source))

    def with_source(self, source: Source) -> "Distances":
        """The same distances, from a source that holds them another way.

        Args:
            source: What gives the tiles.

        Returns:
            Distances with these names and this record.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> D.with_source(D.persist().source)
            <Distances: 3 x 3 obs by euclidean, float32, in memory>
        """
        return Distances(
            source, self.names, self.axis, self.record, self.reference_names, self.recipe
        )

    def to_xarray(self, *, chunks: int = 4096) -> xr.DataArray:
        """The matrix as a lazy array.

        Args:
            chunks: The side of a chunk.

        Returns:
            A Dask-backed array, with the dimensions `obs_0` and `obs_1`, or `var_0` and `var_1`.

        Examples:
            >>> import daskcorr as dc
            >>> D = dc.distances([[0], [1], [5]], metric="euclidean")
            >>> float(D.to_xarray().max().compute())
            5.0
        """
        import dask.array as da

        down, across = (tiling.spans(n, whole_number("chunks", chunks)) for n in self.shape)
        name, origin = (f"{role}-{uuid.uuid4().hex}" for role in ("distances", "source"))
        if task_context.client():
            _ = self.source  # on a cluster the data is read by all workers, not by one task
        graph: dict[Any, Any] = {origin: Task(origin, partial(_source_of, self._source))}
        for i, j in np.ndindex(len(down), len(across)):
            graph[name, i, j] = Task((name, i, j), _chunk, TaskRef(origin), down[i], across[j])
        sizes = tuple(tuple(map(tiling.size, spans)) for spans in (down, across))
        values = da.Array(graph, name, sizes, dtype=self.dtype)
        labels = [(f"{self.axis}_{side}", names) for side, names in enumerate(self.labels)]
        return xr.DataArray(values, coords=labels, name="distances", attrs=self.describe())

    def describe(self, **steps: Any) -> dict[str, Any]:
        """The attributes of a result that is made from these distances.

        Args:
            **steps: How it is made.

        Returns:
            The record, the axis, the steps and the version, as plain values.

        Examples:
            >>> import daskcorr as dc
            >>> dc.distances([[0], [1], [5]], metric="euclidean").describe(k=2)["metric"]
            'euclidean'
        """
        ready = isinstance(self._source, Source)
        settled = {"metric_options": dict(self.source.facts.options)} if ready else {}
        return {**self.record, **settled, "axis": self.axis, **steps, "version": __version__}

    def _require_room(self) -> None:
        """Refuse before lazy data is read."""
        if not isinstance(self._source, Source):
            m, n = self.shape
            memory.require(m * n * self.dtype.itemsize, f"the {m:,} x {n:,} matrix", _USE_TILES)


def _selection(chosen: Any, names: pd.Index) -> Index:
    n = len(names)
    if isinstance(chosen, slice):
        start, stop, step = chosen.indices(n)
        return slice(start, max(start, stop)) if step == 1 else np.arange(start, stop, step)
    chosen = np.atleast_1d(np.asarray(chosen))
    if chosen.dtype == bool and chosen.shape == (n,):
        return np.flatnonzero(chosen)
    if chosen.dtype.kind in "OUT" and chosen.ndim == 1:
        found = names.get_indexer_for(chosen)
        if (found < 0).any():
            absent = next(name for name in chosen if name not in names)
            raise InputError(f"no profile is named {str(absent)!r}")
        return found
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise InputError("choose profiles by a slice, positions, names, or one flag for each")
    if chosen.size and not -n <= chosen.min() <= chosen.max() < n:
        raise InputError(f"positions must be below {n:,}, the number of profiles")
    return chosen.astype(np.intp) % n


_USE_TILES = "use dc.save or to_xarray, which go by tiles"


def _with_state(state: Mapping[str, Any]) -> Distances:
    twin = object.__new__(Distances)
    vars(twin).update(state)
    return twin


def _taken(whole: Distances, chosen: Array) -> Source:
    return whole.source.take(chosen)


def _source_of(source: Source | Callable[[], Source]) -> Source:
    with task_context.as_task(None):
        return source if isinstance(source, Source) else source()


def _chunk(source: Source, rows: slice, cols: slice) -> Array:
    if source.mirrors and rows.start > cols.start:
        return dense_arrays.block(source, cols, rows).T
    return dense_arrays.block(source, rows, cols)


def loaded_recipe(distances: Distances, user: str) -> Recipe:
    """The data in memory, with a profile in each row, for a `user` that cannot do without."""
    if distances.recipe is None:
        raise InputError(
            f"{user} needs the data, and these distances are stored or precomputed; "
            "make them with dc.distances(data)"
        )
    return distances.recipe.loaded()


def require_distances(given: Any, function: str, *, square: bool = True) -> None:
    """Refuse anything but a `Distances`, so that a matrix is never mistaken for data."""
    if not isinstance(given, Distances):
        raise InputError(
            f"{function} takes a Distances, not {type(given).__name__}; call dc.distances(data), "
            'or dc.distances(matrix, metric="precomputed") for a square of distances'
        )
    if square and given.reference_names is not None:
        raise InputError(f"{function} needs the distances within one data set, with no reference")
