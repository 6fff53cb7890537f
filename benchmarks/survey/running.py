"""Runs the survey. A feature gives one row; every case goes to standard error and to a CSV file.

DASKCORR_SURVEY may hold a pattern, which chooses cases by "work/variant".
"""

import contextlib
import csv
import os
import re
import statistics
import sys
import time
import warnings
from typing import NamedTuple

import dask

from benchmarks import memory
from benchmarks.survey import commands, features
from benchmarks.survey.inputs import FOLDER, VARIANTS
from benchmarks.timing import Row, ratio, seconds
from daskcorr.runtime.memory import readable
from daskcorr.runtime.starting import local_workers

_ENOUGH_SECONDS, _ONCE_FROM = 0.15, 1.5


class Case(NamedTuple):
    ours: float
    peak: int
    theirs: float | None = None
    their_peak: int | None = None

    @property
    def ratio(self):
        return self.theirs / self.ours


def _timed(job, client, *, is_warm=False):
    """The result, the median seconds, and how far memory rose. A long job is timed once."""
    time.sleep(0.1)  # BLAS threads spin for a while after their work
    with memory.rise(client) as peak:
        start = time.perf_counter()
        result = job()
        first = time.perf_counter() - start
    times = [first] if is_warm and first > 3 * _ONCE_FROM else []
    while sum(times) < _ENOUGH_SECONDS or (len(times) < 3 and times[0] < _ONCE_FROM):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times), getattr(job, "peak", None) or peak[0]


def _case(feature, given, client):
    client = client if given.workers else None
    with dask.config.set(scheduler=client or "threads"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, peer = feature.pair(given)
        found, *own = _timed(ours, client)
    if peer is None:
        return Case(*own)
    with dask.config.set(scheduler="threads"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, *others = _timed(peer, None, is_warm=given != feature.usual)
    if feature.check:
        feature.check(found, expected)
    return Case(*own, *others)


def _row(feature, cases):
    usual, large, notes = cases.pop("usual"), cases.get("tenfold"), []
    if large:
        times, peaks = large.ours / usual.ours, f"{readable(usual.peak)} to {readable(large.peak)}"
        notes.append(f"tenfold takes {ratio(times)} as long, {peaks}")
    if feature.peer:
        shown = [name for name in cases if name in features.SIZES or cases[name].ratio < 2]
        notes.append(", ".join(f"{name} {ratio(cases[name].ratio)}" for name in shown))
    work = f"{feature.work}, {feature.usual.n:,} × {feature.usual.width:,}"
    return Row(work, usual.ours, feature.peer, usual.theirs, "; ".join(filter(None, notes)))


def _surveyed(name, chosen):
    FOLDER.mkdir(parents=True, exist_ok=True)
    pattern = re.compile(os.environ.get("DASKCORR_SURVEY", ""))
    with contextlib.ExitStack() as stack:
        log = csv.writer(stack.enter_context((memory.DATA / f"{name}.csv").open("w", newline="")))
        log.writerow(["work", "variant", *Case._fields])
        for feature in chosen:
            cases = {}
            for variant in ("usual", *feature.variants):
                if not pattern.search(f"{feature.work}/{variant}"):
                    continue
                given = VARIANTS.get(variant, lambda usual: usual)(feature.usual)
                with local_workers(2) if given.workers else contextlib.nullcontext() as client:
                    case = cases[variant] = _case(feature, given, client)
                log.writerow([feature.work, variant, *case])
                beside = f"{ratio(case.ratio)}, {readable(case.their_peak)}" if case.theirs else ""
                own = f"{seconds(case.ours)}, {readable(case.peak)}"
                print(f"{feature.work}/{variant}: {own}; {beside}", file=sys.stderr, flush=True)
            if "usual" in cases:
                yield _row(feature, cases)


BENCHMARKS = {
    "survey": lambda: _surveyed("survey", features.FEATURES),
    "commands": lambda: _surveyed("commands", commands.COMMANDS),
    "start": commands.starting,
}
