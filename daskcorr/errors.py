"""The errors that a user can mend, and checks of plain arguments."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import Any


class InputError(ValueError):
    """Data or options that cannot be used. The message gives the cause and the way out."""


class BudgetError(InputError):
    """The job cannot fit in the memory budget, or on the disk."""


class StoreError(InputError):
    """A store is unfinished or damaged, or is in the way of new output."""


class ClusterError(InputError):
    """The workers are not set up as the client is, or keep dying."""


class MissingExtraError(ImportError):
    """A package that only some features need is not installed."""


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
