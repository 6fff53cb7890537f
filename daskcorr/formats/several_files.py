"""Several files as one table, with their genes matched by name."""

import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.data import blocks, scratch_copies, table_caching
from daskcorr.data.derivation import stacked
from daskcorr.data.names import is_unnamed
from daskcorr.data.obs import StackedObs
from daskcorr.data.table import Table
from daskcorr.errors import InputError, listed, one_of
from daskcorr.runtime import memory
from daskcorr.types import Array, Block

JOINS = ("inner", "outer")


def short_names(paths: Sequence[Path]) -> list[str]:
    """For each path, its name without endings or else the fewest last parts that tell it apart."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a file is given twice")
    names = [path.name.partition(".")[0] for path in paths]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names)) < len(names):
            names = ["/".join(path.parts[-depth:]) for path in paths]
    return names


def joined(paths: Sequence[Path], each: Iterable[Table], join: str) -> Table:
    """The tables one below the other. Those read whole go to scratch files past the budget."""
    one_of("join", join, JOINS)
    names, tables, held = short_names(paths), list[Table](), 0
    for table in each:
        held += 0 if table.is_lazy else table.nbytes
        is_held = table.is_lazy or memory.fits(4 * held, local=True)
        tables.append(table if is_held else scratch_copies.spooled(table, "joining the files"))
    genes = _genes(names, tables, join)
    like = blocks.joined([table.empty_block()[:, :0] for table in tables])
    like = sparse.csr_matrix((0, len(genes)), dtype=like.dtype) if sparse.issparse(like) else like
    aligners = [functools.partial(_aligned, t.var_names.get_indexer(genes), like) for t in tables]
    if any(table.is_lazy for table in tables):
        tables = [table if table.runs else _readable(table) for table in tables]
    values = stacked(tables, aligners, aligners[0](tables[0].empty_block()))
    size = sum(t.nbytes * (2 - t.is_sparse) for t in tables) if sparse.issparse(like) else None
    var = tables[0].var.set_axis(tables[0].var_names).reindex(genes)
    read_obs = StackedObs(names, [t.notes for t in tables], [t.shape[0] for t in tables])
    return replace(tables[0], values=values, read_obs=read_obs, var=var, stored_bytes=size)


def _readable(table: Table) -> Table:
    return scratch_copies.spooled(table_caching.staged(table), "joining the files")


def _genes(names: list[str], tables: list[Table], join: str) -> pd.Index:
    first = tables[0]
    if len({str(table.history.get("id")) for table in tables}) > 1:
        raise InputError("the files were preprocessed differently, so they cannot be joined")
    if all(table.var_names.equals(first.var_names) for table in tables):
        return first.var_names
    for name, table in zip(names, tables, strict=True):
        if is_unnamed(table.var_names):
            raise InputError(f"{name} has no gene names, and its genes are not those of the others")
        if not table.var.index.is_unique:
            twice = listed(table.var.index[table.var.index.duplicated()].unique())
            raise InputError(f"gene names repeat in {name} ({twice}), so they cannot be matched")
    everyone = functools.reduce(pd.Index.append, (table.var_names for table in tables))
    counts = everyone.value_counts(sort=False)
    shared = counts.index[counts == len(tables)]
    if not len(shared):
        examples = (f"{listed(t.var_names, 2)} in {n}" for n, t in zip(names, tables, strict=True))
        raise InputError(f"no gene is in every file: there are {'; '.join(examples)}")
    if join == "inner" and len(shared) < len(counts):
        warnings.warn(
            f"{len(shared):,} of {len(counts):,} genes are in every file, and the others were left "
            "out; join='outer' (--join outer) keeps them, with zeros",
            stacklevel=2,
        )
    return shared if join == "inner" else counts.index


def _aligned(places: Array, like: Block, block: Block) -> Block:
    block = block.astype(like.dtype, copy=False)
    block = sparse.csr_matrix(block) if sparse.issparse(like) else block
    if np.array_equal(places, np.arange(block.shape[1])):
        return block
    if (places < 0).any():  # they take the last column
        zeros = np.zeros((block.shape[0], 1), block.dtype)
        block = blocks.joined([block, zeros], axis=1)
    return blocks.columns(places % block.shape[1], block)
