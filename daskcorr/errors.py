"""The errors that a user can mend, and checks of plain arguments."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any


class InputError(ValueError):
    """Data or options that cannot be used. The message gives the cause and the way out.

    It is a `ValueError`. `BudgetError`, `StoreError` and `ClusterError` are kinds of it.

    Examples:
        >>> import daskcorr as dc
        >>> dc.datasets.cells(0)
        Traceback (most recent call last):
        daskcorr.errors.InputError: n_cells must be a whole number of at least 1, not 0
    """


class BudgetError(InputError):
    """The job cannot fit in the memory budget, or on the disk.

    Examples:
        >>> import dask
        >>> import daskcorr as dc
        >>> with dask.config.set({"daskcorr.memory": "1MB"}):
        ...     dc.datasets.simulate("euclidean")
        Traceback (most recent call last):
        daskcorr.errors.BudgetError: the simulation needs 2.48 MB, but the memory budget is 1 MB...
    """


class StoreError(InputError):
    """A store is unfinished or damaged, or is in the way of new output.

    Examples:
        >>> import pathlib, tempfile
        >>> import daskcorr as dc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pathlib.Path(folder, "notes.txt").touch()
        ...     dc.save(dc.pam(dc.distances(dc.datasets.cells(20)), 2), folder)
        Traceback (most recent call last):
        daskcorr.errors.StoreError: ... exists and daskcorr did not write it...
    """


class ClusterError(InputError):
    """The workers are not set up as the client is, or keep dying.

    Examples:
        >>> import daskcorr as dc
        >>> try:
        ...     fit = dc.pam(dc.distances(dc.datasets.cells(20)), 2)
        ... except dc.ClusterError as error:
        ...     print("Mend the workers, and run the job again:", error)
    """


class MissingExtraError(ImportError):
    """A package that only some features need is not installed. It is an `ImportError`.

    Examples:
        >>> import daskcorr as dc
        >>> try:
        ...     model = dc.nn.IGTDClassifier()
        ... except dc.MissingExtraError as error:
        ...     print(error)  # says what to install
    """


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """`value` as a float, if it is a finite number within these limits."""
    if not (
        isinstance(value, numbers.Real) and math.isfinite(value) and least <= float(value) <= most
    ):
        limits = f" from {least:g}" * (least > -math.inf) + f" to {most:g}" * (most < math.inf)
        raise InputError(f"{name} must be a number{limits}, not {value!r}")
    return float(value)


def seed(random_state: Any) -> int:
    """The seed to use. None means the default: global random state is never read."""
    return 0 if random_state is None else whole_number("random_state", random_state, least=0)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a `value` that is not among `choices`."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def listed(names: Sequence[Any] | Any, most: int = 5) -> str:
    """The first few of `names`, for a message."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
