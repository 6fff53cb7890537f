"""The memory and time that fitting takes, from the data's shape alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from daskcorr.runtime import memory, task_context

IMPUTED_FROM = 5_000
FEWER_GENES = "keep fewer genes with n_top_genes (--n-top-genes)"


def components_bytes(n: int, genes: int, threads: float = 1) -> int:
    """For PCA: the sums of products and two copies for each thread, or else all the data."""
    return int((2 * threads + 1) * 8 * genes**2) if genes <= n else 8 * n * (genes + 2 * n)


def components_threads(n: int, genes: int) -> int:
    """On how many threads the sums of products fit the budget."""
    counts = range(task_context.threads(), 1, -1)
    return next((t for t in counts if memory.fits(components_bytes(n, genes, t), local=True)), 1)


def imputing_bytes(n: int, genes: int) -> int:
    """For fitting the imputer."""
    return 80 * min(n, IMPUTED_FROM) * genes


def _kept(options: Mapping[str, Any], genes: int) -> int:
    return int(min(genes, options.get("n_top_genes") or genes))


def of_steps(
    options: Mapping[str, Any], shape: tuple[int, int], *, least: bool
) -> Iterator[tuple[str, int, int]]:
    """Each costly step's name, bytes and threads: the `least` it can take, or what it will."""
    n, genes = shape[0], _kept(options, shape[1])
    if options.get("impute"):
        yield "imputing", imputing_bytes(n, genes), task_context.threads()
    if options.get("n_pcs"):
        threads = 1 if least else components_threads(n, genes)
        # Threads seldom all hold a finished sum beside the one that they are making.
        yield "PCA", components_bytes(n, genes, (threads + 1) / 2), threads


def seconds(options: Mapping[str, Any], shape: tuple[int, int]) -> float:
    """Rough processor time beyond that of reading."""
    n, genes = shape[0], _kept(options, shape[1])
    components = n * genes * min(genes, n) * 3e-11
    return components * bool(options.get("n_pcs")) + 3e-3 * n * bool(options.get("impute"))
