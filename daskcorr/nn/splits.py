"""Which rows are tested on, and which are watched for early stopping."""

import warnings

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedGroupKFold

from daskcorr.errors import InputError, listed
from daskcorr.types import Array

_WATCHED_SHARE = 0.2
_MOST_WATCHED = 4_096


def check_classes(classes: Array) -> None:
    """Refuse labels that are no classification."""
    if len(classes) < 2:
        raise InputError(f"every sample has the label {listed(classes)}; two classes are needed")
    if classes.dtype.kind == "f" and len(classes) > 20 and (classes % 1).any():
        raise InputError(
            f"the labels, such as {listed(classes, 2)}, are measurements; cut them into classes"
        )


def fold_numbers(
    classes: Array, codes: Array, groups: Array | None, n_splits: int, n_repeats: int, seed: int
) -> Array:
    """For each repeat, the fold in which each row is tested. More repeats leave the first as is."""
    if groups is None:
        if (small := np.bincount(codes) < n_splits).any():
            raise InputError(
                f"each of {n_splits} folds needs every class, but there are fewer samples of "
                f"{listed(classes[small])}; lower n_splits (--n-splits), or drop those classes"
            )
        splitter = RepeatedStratifiedKFold(
            n_splits=n_splits, n_repeats=n_repeats, random_state=seed
        )
        tests = (test for _, test in splitter.split(codes, codes))
    else:
        _check_groups(classes, codes, groups, n_splits)
        seeds = (np.random.default_rng([seed, repeat]) for repeat in range(n_repeats))
        tests = (test for rng in seeds for test in _by_groups(codes, groups, n_splits, rng))
    folds = np.empty((n_repeats, len(codes)), np.min_scalar_type(n_splits))
    for i, test in enumerate(tests):
        if not len(test) or len(np.unique(np.delete(codes, test))) < 2:
            raise InputError(f"the groups are too few or uneven for {n_splits} folds; use fewer")
        folds[i // n_splits, test] = i % n_splits
    return folds


def _check_groups(classes: Array, codes: Array, groups: Array, n_splits: int) -> None:
    if groups.max() + 1 < n_splits:
        raise InputError(
            f"{n_splits} folds need as many groups, but there are {groups.max() + 1}; "
            "lower n_splits (--n-splits)"
        )
    holders = np.bincount(np.unique(groups * len(classes) + codes) % len(classes))
    if (holders < 2).any():
        raise InputError(
            f"all samples of {listed(classes[holders < 2])} are in one group, so they cannot be "
            "both learned and tested; drop those classes"
        )


def _by_groups(codes: Array, groups: Array, n_splits: int, rng: np.random.Generator) -> list[Array]:
    # Renumbering the groups, unlike the splitter's own shuffle, keeps the folds stratified.
    renumbered = rng.permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that some folds will lack a class
        try:
            found = StratifiedGroupKFold(n_splits).split(codes, codes, renumbered)
            return [test for _, test in found]
        except ValueError:  # every class has fewer samples than there are folds
            return [np.flatnonzero(renumbered % n_splits == fold) for fold in range(n_splits)]


def for_early_stopping(
    codes: Array, groups: Array | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The ascending rows to learn from, and those to watch: whole groups if enough are left."""
    share, everyone = min(_WATCHED_SHARE, _MOST_WATCHED / len(codes)), np.arange(len(codes))
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        parts = min(max(round(1 / share), 5), groups.max() + 1, 10)
        for part in _by_groups(codes, groups, parts, rng) if parts >= 5 else ():
            if len(part) and np.isin(codes[part], np.delete(codes, part)).all():
                return np.delete(everyone, part), np.sort(rng.permutation(part)[:_MOST_WATCHED])
    members = (rng.permutation(np.flatnonzero(codes == code)) for code in np.unique(codes))
    watched = np.sort(np.concatenate([rows[: round(share * len(rows))] for rows in members]))
    return np.delete(everyone, watched), watched if len(watched) else everyone
