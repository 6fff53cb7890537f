"""Stopping a write at any of its steps, by an exception or as a kill would."""

import contextlib
import os
import shutil
import threading

import pytest

from daskcorr.data import anndata_groups
from daskcorr.pairwise.sources.stored import Chunks
from daskcorr.store import drafts, stores

STEPS = [
    *((os, name) for name in ("rename", "replace")),
    (drafts, "_exchanged"),
    (drafts, "clone"),
    (shutil, "rmtree"),
    (stores, "write_variables"),
    (stores, "finish"),
    (anndata_groups, "write_part"),
    (Chunks, "write"),
]


class Stop(BaseException):
    """Like Ctrl-C, but click lets it through."""


@contextlib.contextmanager
def stopping(folder, step, *, kill):
    """Stop before the `step`-th change. A kill leaves `folder` as it was at that moment.

    Yields a list that holds something if it did stop.
    """
    frozen, stopped, seen = folder.with_name(f"{folder.name}-frozen"), [], iter(range(10**9))

    def counted(function):
        def call(*args, **options):
            if threading.current_thread() is threading.main_thread() and next(seen) == step:
                stopped.append(function)
                if kill:
                    shutil.copytree(folder, frozen, symlinks=True)
                raise Stop
            return function(*args, **options)

        return call

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Stop):
        for owner, name in STEPS:
            patch.setattr(owner, name, counted(getattr(owner, name)))
        yield stopped
    if stopped and kill:
        shutil.rmtree(folder)
        frozen.rename(folder)


def hidden(folder):
    """The locks, drafts and checkpoints below a folder."""
    return [path for path in folder.rglob("*") if drafts.HIDDEN in path.name]
