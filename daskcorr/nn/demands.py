"""The memory that training takes. A seed's batches do not depend on the budget, so nor does it."""

import math
from collections.abc import Mapping
from typing import Any

from daskcorr.formats.channels import Channels
from daskcorr.nn import images, linear, ordering
from daskcorr.preprocessing.demands import fills_zeros, widest

# For each sample: its class as a code and as given, its group, and its rows in the folds.
SAMPLE_BYTES = 60
# What a worker holds once it has trained. torch's optimisers import its compiler and SymPy.
IMPORTS = 800e6


def of_a_fold(
    tables: Channels, steps: Mapping[str, Any], n_features: int | None, *, has_controls: bool
) -> float:
    """What one thread takes: two windows of rows, or else the linear control's features."""
    (n, genes), first = tables[0].shape, tables[0]
    width = min(widest(steps, genes), n_features or genes) * len(tables)
    is_sparse = first.is_sparse and not fills_zeros(steps)
    filled = min(first.nbytes / (4 * math.prod(first.shape)), 1) if is_sparse else 1
    rows = min(n, max(ordering.WINDOW_VALUES // width, ordering.LEAST_WINDOW))
    windows = rows * (images.ROW_BYTES + images.VALUE_BYTES * width * filled)
    is_solved = has_controls and n * width <= linear.SOLVED_UP_TO
    return max(windows, linear.VALUE_BYTES * n * width * is_solved)
