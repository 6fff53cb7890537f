"""The memory and time that fitting takes, from the data's shape alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from daskcorr.runtime import place

IMPUTED_FROM = 5_000
FEWER_GENES = "keep fewer genes with n_top_genes (--n-top-genes)"


def components_bytes(n: int, genes: int, threads: int = 1) -> int:
    """For PCA: the sums of products and two copies for each thread, or else all the data."""
    return (2 * threads + 1) * 8 * genes**2 if genes <= n else 8 * n * (genes + 2 * n)


def components_threads(n: int, genes: int, budget: int) -> int:
    """On how many threads the sums of products fit in `budget`."""
    counts = range(place.threads(), 1, -1)
    return next((count for count in counts if components_bytes(n, genes, count) <= budget), 1)


def imputing_bytes(n: int, genes: int) -> int:
    """For fitting the imputer."""
    return 80 * min(n, IMPUTED_FROM) * genes


def _kept(options: Mapping[str, Any], genes: int) -> int:
    return int(min(genes, options.get("n_top_genes") or genes))


def of_steps(
    options: Mapping[str, Any], shape: tuple[int, int], budget: int = 0
) -> Iterator[tuple[int, str, str]]:
    """Each costly step's bytes, name and way out. With no `budget`, the least that it can take."""
    n, genes = shape[0], _kept(options, shape[1])
    if options.get("impute"):
        yield imputing_bytes(n, genes), "imputing", FEWER_GENES
    if options.get("n_pcs"):
        yield components_bytes(n, genes, components_threads(n, genes, budget)), "PCA", FEWER_GENES


def seconds(options: Mapping[str, Any], shape: tuple[int, int]) -> float:
    """Rough processor time beyond that of reading."""
    n, genes = shape[0], _kept(options, shape[1])
    components = n * genes * min(genes, n) * 3e-11
    return components * bool(options.get("n_pcs")) + 3e-3 * n * bool(options.get("impute"))
