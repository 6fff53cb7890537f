"""Timing that is fair on a noisy machine."""

import statistics
import time
from dataclasses import dataclass


def race(*contenders, repeats=5, warm_up=True):
    """The median seconds of each function. They take turns, so a slow spell hits them alike."""
    seconds = [[] for _ in contenders]
    for turn in range(repeats + warm_up):
        for times, function in zip(seconds, contenders, strict=True):
            time.sleep(0.2)  # BLAS threads spin for a while after their work
            start = time.perf_counter()
            result = function()
            if turn >= warm_up:
                times.append(time.perf_counter() - start)
            del result
    return [statistics.median(times) for times in seconds]


@dataclass
class Row:
    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    notes: str = ""

    def __str__(self):
        beside = (
            f"{self.peer}: {self.theirs:.3g} s | {self.theirs / self.ours:.1f}x"
            if self.peer
            else " | "
        )
        return f"{self.work} | {self.ours:.3g} s | {beside} | {self.notes} |"
