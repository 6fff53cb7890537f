"""`dc.enrich`, and the comparison of two clusterings by their terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy import sparse

from daskcorr import __version__
from daskcorr.errors import InputError, listed
from daskcorr.interpretation.gene_sets import GeneSets, gene_sets
from daskcorr.types import Array, PathLike

_LEAST_MATCHED = 0.05
SIGNIFICANT = 0.05


def enrich(
    labels: Any, *, annotations: PathLike | GeneSets, ontology: PathLike | None = None
) -> pd.DataFrame:
    r"""Test each cluster for each term, by the one-sided hypergeometric test.

    The background is the genes of `labels` that have an annotation, those in no cluster included.
    Genes are matched by id, symbol or synonym; a name that fits several genes is not matched.

    Args:
        labels: A result with `labels`, or a Series of clusters by gene name. -1 or a missing
            value means no cluster.
        annotations: A GAF or GMT file, which may be compressed, or the result of `dc.gene_sets`.
        ontology: The OBO file that a GAF needs.

    Returns:
        A row for each cluster and each term that it has a gene of, from the lowest p: `cluster`,
        `term`, `name`, `n_overlap`, `n_term` (in the background), `p`, `q`, `namespace` and
        `n_cluster` (annotated). q is Benjamini and Hochberg's within the cluster, over all terms
        with a background gene. `attrs` has `n_genes` and `n_matched`.

    Examples:
        >>> import tempfile
        >>> import daskcorr as dc
        >>> with tempfile.NamedTemporaryFile("w", suffix=".gmt") as file:
        ...     print("early", "Early genes", *"ABCD", sep="\t", file=file)
        ...     print("late", "Late genes", *"EFGH", sep="\t", file=file, flush=True)
        ...     sets = dc.gene_sets(file.name)
        >>> clusters = dict(zip("ABCDEFGH", [0, 0, 0, 0, 1, 1, 1, 1]))
        >>> dc.enrich(clusters, annotations=sets)[["cluster", "term", "n_overlap", "p"]]
           cluster   term  n_overlap         p
        0        0  early          4  0.014286
        1        1   late          4  0.014286
    """
    labels = _by_name(labels)
    sets = annotations if isinstance(annotations, GeneSets) else gene_sets(annotations, ontology)
    rows = sets.rows_of(labels.index)
    matched = rows >= 0
    if not matched.any() or matched.sum() < _LEAST_MATCHED * min(len(rows), sets.members.shape[0]):
        known = ", or ".join(listed(names.index, 2) for names in sets.aliases[:2])
        raise InputError(
            f"only {matched.sum():,} of {len(rows):,} genes are in the annotations; yours are "
            f"named like {listed(labels.index, 2)} and theirs like {known}. Check the species and "
            "the kind of name, and that genes were clustered (axis 'var')"
        )
    codes, clusters = pd.factorize(labels.mask(labels.isin([-1, "-1"]))[matched], sort=True)
    members, placed = sets.members[rows[matched]].astype(np.int32), np.flatnonzero(codes >= 0)
    within = sparse.csr_array(
        (np.ones(len(placed), np.int32), (codes[placed], placed)), (len(clusters), len(codes))
    )
    overlap, n_term = (within @ members).tocoo(), members.sum(axis=0)
    counts = overlap.data, n_term[overlap.col], within.sum(axis=1)[overlap.row]
    terms = sets.terms.iloc[overlap.col]
    table = pd.DataFrame(
        {
            "cluster": clusters.astype(labels.dtype)[overlap.row],
            "term": terms.index,
            "name": terms["name"].to_numpy(),
            "n_overlap": counts[0],
            "n_term": counts[1],
            "p": _upper_tail(*counts, len(codes)),
            "q": np.nan,
            "namespace": terms["namespace"].to_numpy(),
            "n_cluster": counts[2],
        }
    ).sort_values(["cluster", "p", "term"], ignore_index=True)
    ranks = table.groupby("cluster", observed=True).cumcount() + 1
    raised = (table["p"] * np.count_nonzero(n_term) / ranks).clip(upper=1)
    table["q"] = raised[::-1].groupby(table["cluster"], observed=True).cummin()
    table.attrs = {"n_genes": len(rows), "n_matched": len(codes), "version": __version__}
    return table


def _by_name(labels: Any) -> pd.Series:
    if isinstance(labels, xr.Dataset) and "labels" in labels:
        labels = labels["labels"]
    if isinstance(labels, xr.DataArray) and labels.ndim == 1:
        labels = labels.to_series()
    if not isinstance(labels, pd.Series | Mapping) or isinstance(labels, xr.Dataset):
        raise InputError(
            "labels must be a clustering's result, or a Series of clusters by gene name"
        )
    labels = pd.Series(labels)
    if not labels.index.is_unique:
        repeated = labels.index[labels.index.duplicated()].unique()
        raise InputError(f"gene names repeat ({listed(repeated)}); give each gene once")
    return labels.astype(object) if isinstance(labels.dtype, pd.CategoricalDtype) else labels


def _upper_tail(overlap: Array, n_term: Array, n_cluster: Array, total: int) -> Array:
    """Few of the many tests differ in their counts, so each kind is worked out once."""
    counts = np.column_stack([overlap, n_term, n_cluster])
    kinds, which = np.unique(counts, axis=0, return_inverse=True)
    return scipy.stats.hypergeom.sf(kinds[:, 0] - 1, total, kinds[:, 1], kinds[:, 2])[which]


def compare_enrichment(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series:
    """Which of two clusterings of the same genes concentrates terms more (Chen et al. 2023).

    Each term has its lowest p over the clusters, and counts if that is below 0.05 in both.

    Args:
        first: A result of `dc.enrich`.
        second: Another, for other clusters of the same genes.

    Returns:
        `n_terms`; `wins` and `losses`, the terms with a lower and a higher p in `first`;
        `log_ratio`, ln(wins / losses); and `p`, from the Wilcoxon test of the paired p-values.

    Examples:
        >>> import pandas as pd
        >>> import daskcorr as dc
        >>> first = pd.DataFrame({"term": ["a", "b", "c"], "p": [1e-9, 1e-5, 0.04]})
        >>> second = first.assign(p=[1e-3, 1e-4, 0.01])
        >>> dc.compare_enrichment(first, second)[["wins", "losses"]].to_dict()
        {'wins': 2.0, 'losses': 1.0}
    """
    for table in (first, second):
        if not (isinstance(table, pd.DataFrame) and {"term", "p"} <= set(table)):
            raise InputError("compare_enrichment takes two results of dc.enrich")
    best = pd.concat([one.groupby("term")["p"].min() for one in (first, second)], axis=1).to_numpy()
    ours, theirs = best[(best < SIGNIFICANT).all(axis=1)].T
    wins, losses = np.count_nonzero(ours < theirs), np.count_nonzero(ours > theirs)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.log(np.float64(wins) / losses)
    p = scipy.stats.wilcoxon(ours, theirs).pvalue if wins + losses else np.nan
    return pd.Series(
        {"n_terms": len(ours), "wins": wins, "losses": losses, "log_ratio": ratio, "p": p}
    )
