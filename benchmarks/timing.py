"""Timing that is fair on a noisy machine."""

import statistics
import time
from dataclasses import dataclass


def race(*contenders, repeats=5, warm_up=True):
    """The median seconds of each function. They take turns, so a slow spell hits them alike."""
    spent = [[] for _ in contenders]
    for turn in range(repeats + warm_up):
        for times, function in zip(spent, contenders, strict=True):
            time.sleep(0.2)  # BLAS threads spin for a while after their work
            start = time.perf_counter()
            result = function()
            if turn >= warm_up:
                times.append(time.perf_counter() - start)
            del result
    return [statistics.median(times) for times in spent]


def _short(number):
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def seconds(value):
    return f"{_short(1e3 * value)} ms" if value < 0.0995 else f"{_short(value)} s"


def ratio(value):
    return f"{_short(value)}×"


@dataclass
class Row:
    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    notes: str = ""

    def __str__(self):
        beside = " | "
        if self.peer:
            beside = f"{self.peer}: {seconds(self.theirs)} | {ratio(self.theirs / self.ours)}"
        return f"{self.work} | {seconds(self.ours)} | {beside} | {self.notes} |"
