"""What steps with given options will cost and make, from the data's shape alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from daskcorr.preprocessing.steps import Step, steps_for

Options = Mapping[str, Any]
FEWER_GENES = "keep fewer genes with n_top_genes (--n-top-genes)"


def _with_widths(options: Options, genes: int) -> Iterator[tuple[Step, int]]:
    """Each step, and the most columns that reach it."""
    for step in steps_for(options, {}):
        yield step, genes
        genes = step.width(genes)


def widest(options: Options, genes: int) -> int:
    """The most columns that the steps can make of this many genes."""
    return [genes, *(step.width(given) for step, given in _with_widths(options, genes))][-1]


def fills_zeros(options: Options) -> bool:
    """Whether sparse data stops being so."""
    return any(step.fills_zeros for step in steps_for(options, {}))


def of_steps(
    options: Options, shape: tuple[int, int], *, least: bool
) -> list[tuple[str, int, int]]:
    """Each costly step's name, bytes and threads: the `least` it can take, or what it will."""
    steps = _with_widths(options, shape[1])
    return [found for step, genes in steps if (found := step.demand(shape[0], genes, least=least))]


def seconds(options: Options, shape: tuple[int, int]) -> float:
    """Rough processor time beyond that of reading."""
    return sum(step.seconds(shape[0], genes) for step, genes in _with_widths(options, shape[1]))
