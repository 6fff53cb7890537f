"""Fitting a job's stages into the budget, and saying how it will run."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import dask

from daskcorr.errors import BudgetError
from daskcorr.runtime import memory, task_context
from daskcorr.runtime.memory import readable

# In a short job, tiles and blocks of this size are lost among the imports, and refuse nothing.
_UNCOUNTED_WORKSPACE = 12e6
# What a long job keeps beside its arrays, in all and for each thread: code that it has paged in,
# stacks, and gaps that the allocator cannot hand back. All of it is there by `_LONG` profiles.
_OVERHEAD, _THREAD_OVERHEAD, _LONG = 16e6, 4e6, 20_000
FEWER_SAMPLES = "use fewer samples"


class Need(NamedTuple):
    """The memory that a stage cannot do without, and what each of its threads takes beside it.

    If `is_adaptable`, the stage will itself take more if there is more.
    """

    nbytes: float
    what: str
    way_out: str
    workspace: float = 0
    is_adaptable: bool = False


class Input(Protocol):
    """What a job reads. `shape` and `dtype` are those of its distances, `size` its longest side.

    It keeps `held` bytes to the end, and a thread takes `workspace` for its tiles.
    """

    shape: tuple[int, int]
    dtype: Any
    size: int
    held: float
    workspace: float

    def needs(self) -> list[Need]:
        """The stages before the task's."""

    def add_to(self, plan: "Plan") -> None:
        """Choose how the data is held."""


class Task(Protocol):
    """What a job does with its input."""

    def needs(self, data: Input) -> list[Need]:
        """Its stages. Options that cannot serve are refused."""

    def add_to(self, plan: "Plan", data: Input) -> None:
        """Choose how it runs."""


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a job will need. It prints as the text of `daskcorr plan`.

    Attributes:
        steps: How it will run, in words.
        memory: The peak in bytes, beside the imports. With no `seconds`, the least that it needs.
        budget: The bytes that a process may hold.
        disk: The most bytes that it writes, of output and scratch files.
        scratch: The part of `disk` that is temporary.
        seconds: The rough time from start to end, or None if that cannot be told.
        threads: How many it runs on, here or in all the workers.
        where: Those threads in words.
    """

    steps: tuple[str, ...]
    memory: int
    budget: int
    disk: int
    scratch: int
    seconds: float | None
    threads: int
    where: str

    def __repr__(self) -> str:
        uses = (self.disk - self.scratch, "of output"), (self.scratch, "of scratch files")
        disk = " and ".join(f"{readable(size)} {use}" for size, use in uses if size)
        sizes = f"{readable(self.memory)} beside the imports; the budget is {readable(self.budget)}"
        if self.seconds is None:
            return "\n".join([*self.steps, f"Memory: at least {sizes}", f"Runs on {self.where}"])
        costs = (
            f"Memory: about {sizes}",
            f"Disk:   {f'up to {disk}' if disk else 'little'}",
            f"Time:   roughly {_duration(self.seconds)} on {self.where}",
        )
        return "\n".join([*self.steps, *costs])


@dataclass
class Plan:
    """The steps of a job in words, with its memory, disk and processor seconds.

    `held` is what the steps so far keep until the end, and `aside` what no route may use. Unless
    the plan `is_whole`, all that is known of the job is the `least` budget that it accepts.
    """

    pairs: float
    held: float
    aside: float
    least: float
    threads: int = field(default_factory=task_context.threads)
    steps: list[str] = field(default_factory=list)
    pair_seconds: float = 0
    by_passes: bool = False
    row_bytes: int = 0
    resident: float = 0
    peak: float = 0
    scratch: float = 0
    disk: float = 0
    seconds: float = 0
    is_whole: bool = True

    def stage(self, nbytes: float) -> None:
        """Add a stage that takes `nbytes` beside what is held."""
        self.peak = max(self.peak, self.held + nbytes)

    def sweeps(self, count: float, more: float = 0) -> None:
        """Add sweeps of the matrix, which take `more` seconds for each pair than making it."""
        self.seconds += count * self.pairs * (self.pair_seconds + more)

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """A context in which the job runs as planned."""
        if self.aside > memory.LARGE or not memory.fits(2 * self.peak, local=True):
            memory.keep_little()
        with dask.config.set(num_workers=self.threads), memory.set_aside(self.aside):
            memory.release()
            yield

    def estimate(self) -> Estimate:
        """What the plan comes to, on the threads or workers that are in use now."""
        slots = task_context.slots() if task_context.client() else self.threads
        where = f"{slots} {'worker ' * bool(task_context.client())}thread{'s' * (slots > 1)}"
        if self.threads < task_context.threads() and not task_context.client():
            where += f"; the budget has no room for {task_context.threads()}"
        peak = min(self.peak, memory.whole(local=True)) if self.is_whole else self.least
        sizes = (
            int(max(peak, 1e6)),
            memory.whole(),
            int(self.disk + self.scratch),
            int(self.scratch),
        )
        if not self.is_whole:
            return Estimate(("The job fits the budget.",), *sizes, None, slots, where)
        return Estimate(tuple(self.steps), *sizes, self.seconds / slots, slots, where)


def planned(data: Input, task: Task) -> Plan:
    """The plan on as many of the threads as fit. A job is refused only if not even one does."""
    for threads in range(task_context.threads(), 1, -1):
        with dask.config.set(num_workers=threads), contextlib.suppress(BudgetError):
            return _on_these_threads(data, task)
    with dask.config.set(num_workers=1):
        return _on_these_threads(data, task)


def _on_these_threads(data: Input, task: Task) -> Plan:
    own, threads, length = task.needs(data), task_context.threads(), min(data.size / _LONG, 1) ** 3
    held = data.held + (_OVERHEAD + _THREAD_OVERHEAD * threads) * length

    def total(need: Need) -> float:
        uncounted = _UNCOUNTED_WORKSPACE * (1 - length)
        return held + need.nbytes + max(need.workspace * threads - uncounted, 0)

    most = max([*data.needs(), *own], key=total)  # so that the size in a refusal is enough for all
    beside = f", with {readable(data.held)} of names, labels and data," * (data.held > 1e6)
    memory.require(total(most), most.what + beside, most.way_out)
    aside = held + max((need.nbytes for need in own if not need.is_adaptable), default=0)
    if not memory.fits(aside + (tiles := data.workspace * threads), local=True):
        whole = memory.whole(local=True)  # with no room left, a tile would be one pair
        aside = min(aside, max(whole - tiles, whole / 2))
    plan = Plan(data.shape[0] * data.shape[1], held, aside, total(most))
    with memory.set_aside(aside):
        data.add_to(plan)
        task.add_to(plan, data)
    return plan


def _duration(seconds: float) -> str:
    for unit, length, most in (("seconds", 1, 100), ("minutes", 60, 100), ("hours", 3600, 48)):
        if seconds / length < most:
            return f"{max(seconds / length, 2):.0f} {unit}"
    return f"{seconds / 86_400:,.0f} days"
