"""Facts about a whole table, found in one pass so that no choice is made chunk by chunk."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskcorr.data import blocks
from daskcorr.types import Array, Block

Cell = tuple[int, int]


@dataclass(frozen=True)
class Survey:
    """The range of the finite values, the first that are not, and a digest of them all.

    `length` is that of the profiles, once an axis has been chosen.
    """

    low: float
    high: float
    first_missing: Cell | None
    first_infinite: Cell | None
    exact_in_float32: bool
    digest: str
    length: int = 0

    @property
    def magnitude(self) -> float:
        """The largest absolute value."""
        return max(-self.low, self.high)

    @classmethod
    def of(cls, parts: Sequence["Survey"], spans: Sequence[slice]) -> "Survey":
        """The survey of a table, from those of its blocks."""

        def first(cells: Sequence[Cell | None]) -> Cell | None:
            found = zip(cells, spans, strict=True)
            return next(((rows.start + cell[0], cell[1]) for cell, rows in found if cell), None)

        return cls(
            low=min(part.low for part in parts),
            high=max(part.high for part in parts),
            first_missing=first([part.first_missing for part in parts]),
            first_infinite=first([part.first_infinite for part in parts]),
            exact_in_float32=all(part.exact_in_float32 for part in parts),
            digest=hashlib.sha256(" ".join(part.digest for part in parts).encode()).hexdigest(),
        )


def survey_block(block: Block) -> Survey:
    """The survey of one block."""
    values = finite = blocks.stored_values(block)
    has_gaps = values.size < block.shape[0] * block.shape[1]
    start = 0 if has_gaps else np.inf
    low, high = values.min(initial=start), values.max(initial=-start)
    missing = infinite = None
    if not np.isfinite([low, high]).all():
        missing, infinite = _first(block, np.isnan(values)), _first(block, np.isinf(values))
        finite = values[np.isfinite(values)]
        low, high = finite.min(initial=start), finite.max(initial=-start)
    with np.errstate(over="ignore"):
        exact = finite.dtype == np.float32 or np.array_equal(finite, finite.astype(np.float32))
    parts = blocks.parts(block) if blocks.is_sparse(block) else (values,)
    digest = f"{block.shape} {[zlib.crc32(np.ascontiguousarray(part).data) for part in parts]}"
    return Survey(float(low), float(high), missing, infinite, bool(exact), digest)


def _first(block: Block, flagged: Array) -> Cell | None:
    if not flagged.any():
        return None
    at = int(flagged.argmax())
    if blocks.is_sparse(block):
        return int(np.searchsorted(block.indptr, at, "right")) - 1, int(block.indices[at])
    return at // block.shape[1], at % block.shape[1]
