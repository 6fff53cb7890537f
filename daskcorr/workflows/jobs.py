"""A job: the data and the options that all workflows share.

A workflow is a function of a `Job` and its own options. One that can be planned is a generator: it
reads and checks its input, yields its `Plan`, and does the work when it is resumed. So a plan
runs the job's own code, and refuses in the same words.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask

from daskcorr import planning
from daskcorr.data.table import Table
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError, one_of, whole_number
from daskcorr.formats.channels import Channels, as_channels
from daskcorr.formats.inputs import as_table, paths_in
from daskcorr.pairwise.building import distances
from daskcorr.pairwise.matrix import Distances
from daskcorr.persistence import load
from daskcorr.preprocessing.registry import PRESETS
from daskcorr.runtime import memory, starting
from daskcorr.runtime.locations import is_within
from daskcorr.store import drafts, guard
from daskcorr.store.stores import read_mark
from daskcorr.workflows.outputs import Output

Options = dict[str, Any]
Stages = Iterator[Any]
Workflow = Callable[..., Any]

# Fingerprints name the options of release 0.1.0 even if they are off, and later ones only if they
# are on, so that a job still knows the folders that it wrote with any release.
_FIRST_STEPS = {
    **dict.fromkeys(("preset", "min_genes", "max_genes", "min_counts", "min_cells", "min_mean")),
    **dict.fromkeys(("min_variance", "target_sum", "n_top_genes", "impute_groups", "max_value")),
    **{"n_pcs": None, "log1p": False, "impute": False, "scale": False},
}
_FIRST_METRIC = dict.fromkeys(("metric", "alpha", "p", "n_neighbors", "dtype", "device"))
_COUNTS = ("threads", "workers")


def given(options: Mapping[str, Any]) -> Options:
    """The options that are on."""
    return {name: x for name, x in options.items() if x is not None and x is not False}


def saved(path: Path, name: str, kind: type) -> Any:
    """What is in the store at `path`, or in the one called `name` within that folder."""
    thing = load(path / name if (path / name).exists() else path)
    if not isinstance(thing, kind):
        raise InputError(f"{path} holds no {kind.__name__}; give the path of a {name}")
    return thing


@contextlib.contextmanager
def _running(runtime: Options) -> Iterator[None]:
    """Apply the budget, and use the threads or the cluster asked for."""
    counts = {name: whole_number(name, x) for name, x in runtime.items() if name in _COUNTS}
    workers, scheduler = counts.get("workers"), runtime.get("scheduler")
    if workers and scheduler:
        raise InputError("--workers starts a cluster and --scheduler joins one; give only one")
    one_of("cluster", runtime.get("cluster", "slurm"), ["slurm"])
    if "cluster" in runtime and not workers:
        raise InputError("--cluster needs the number of --workers")
    is_address = isinstance(scheduler, str) and scheduler not in dask.base.named_schedulers
    settings = {
        "daskcorr.memory": runtime.get("memory"),
        "temporary-directory": runtime.get("scratch"),
        "num_workers": None if workers else counts.get("threads"),
        "scheduler": None if is_address else scheduler,
    }
    quiet = {"daskcorr.progress": False} if runtime.get("quiet") else {}
    with dask.config.set(given(settings) | quiet), contextlib.ExitStack() as stack:
        memory.configured()  # refuses a budget that is not a size
        if workers and "cluster" in runtime:
            stack.enter_context(starting.slurm_workers(workers))
        elif workers:
            stack.enter_context(starting.local_workers(workers, counts.get("threads", 1)))
        elif is_address:
            stack.enter_context(starting.connected(runtime["scheduler"]))
        yield


@dataclass
class Job:
    """`data` is a list of paths, or anything else that `dc.distances` takes, or a `Distances`.

    Each group of options holds only those that were given. `distance` has those of `dc.distances`.
    """

    data: Any
    out: Output
    reading: Options = field(default_factory=dict)
    preprocessing: Options = field(default_factory=dict)
    distance: Options = field(default_factory=dict)
    runtime: Options = field(default_factory=dict)
    is_only_planned: bool = field(default=False, init=False)

    def run(self, workflow: Workflow, **options: Any) -> Any:
        """Do the job as it is planned, and return what the workflow yields last, if anything."""
        with self.out.held, _running(self.runtime):
            if (stages := workflow(self, **options)) is None:
                return None
            with next(stages).followed():
                return next(stages, None)

    def plan(self, workflow: Workflow, **options: Any) -> planning.Estimate:
        """What `run` would need."""
        self.is_only_planned = True
        with _running(self.runtime):
            return next(workflow(self, **options)).estimate()

    @property
    def name(self) -> str:
        """The input, for a title."""
        paths = paths_in(self.data)
        return f"{len(paths)} files" if paths[1:] else paths[0].name if paths else "the data"

    @property
    def axis(self) -> str:
        """Which profiles are compared."""
        return self.distance.get("axis", "obs")

    @property
    def recorded_steps(self) -> Options:
        """The preprocessing, for a fingerprint."""
        off = self._preset().keys() - self.steps().keys()
        return _FIRST_STEPS | self.preprocessing | ({"off": sorted(off)} if off else {})

    @property
    def recorded_metric(self) -> Options:
        """The options of the distances, for a fingerprint."""
        return _FIRST_METRIC | self.distance

    def _preset(self) -> Options:
        if (name := self.preprocessing.get("preset")) is None:
            return {}
        one_of("the preset", name, PRESETS)
        return PRESETS[name]

    def steps(self, *, of_genes: bool = False) -> Options:
        """The options of `Preprocessor`. A preset stops before the PCA where genes must remain."""
        preset = self._preset() | ({"n_pcs": None} if of_genes else {})
        return given(preset | self.preprocessing | {"preset": None})

    def preprocessor(self, *, of_genes: bool = False) -> Any:
        """The checked `Preprocessor` of these `steps`, or None if they are all off."""
        if not (options := self.steps(of_genes=of_genes)):
            return None
        from daskcorr.preprocessing.preprocessor import Preprocessor

        (steps := Preprocessor(**options)).check_options()
        return steps

    def protect(self, data: Any) -> None:
        """Make sure that the files of `data` are whole, and that the output leaves them alone."""
        for path in paths_in(data):
            drafts.settle(path)
            if self.out.path and is_within(self.out.path, path):
                guard.spare([path], [self.out.path])

    def read(self, other: Path | None = None, **reading: Any) -> Table:
        """The data, or an `other` file that is read in the same way."""
        self.protect(data := self.data if other is None else other)
        return as_table(data, **self.reading | reading)

    def read_channels(self, others: Sequence[Path]) -> Channels:
        """The data and its further channels."""
        return as_channels([self.read(), *map(self.read, others)])

    def read_reference(self, path: Path | None) -> Table | None:
        """The reference, to which the sample sheet does not apply."""
        return self.read(path, samples=None) if path else None

    def read_any(self, **others: Any) -> Table | Distances:
        """The data, which may be distances or their store. The `others` are options for a table."""
        matrix, paths = self.data, paths_in(self.data)
        if len(paths) == 1 and (read_mark(paths[0]) or {}).get("kind") == "distances":
            self.protect(paths)
            matrix = load(paths[0])
        if not isinstance(matrix, Distances):
            return self.read()
        unused = given(self.reading | self.preprocessing | self.distance | others)
        if unused.get("axis") == matrix.axis:
            del unused["axis"]
        if name := min(unused, default=None):
            flag = f"--{name.replace('_', '-')}" if self.out.command else f"{name}="
            raise InputError(f"{self.name} holds distances already, so {flag} does not apply")
        return matrix

    def to_compare(
        self, data: Table | Distances, reference: Table | None, *columns: Any, **distance: Any
    ) -> planning.Compared | planning.Stored:
        """What `compared` will be given, for a plan. The job keeps `columns` of annotations."""
        if isinstance(data, Distances):
            return planning.Stored(data)
        distance = self.distance | distance
        self.preprocessor(of_genes=(of_genes := distance.get("axis") == "var"))
        steps = self.steps(of_genes=of_genes)
        return planning.Compared(data, reference, steps, columns, **distance)

    def compared(self, data: Table | Distances, reference: Table | None = None) -> Distances:
        """The distances after preprocessing, which is fitted on the reference if there is one."""
        if isinstance(data, Distances):
            return data
        if steps := self.preprocessor(of_genes=self.axis == "var"):
            if reference is None:
                data = steps.fit_table(data, self.out.checkpoint("preprocessing"))
            else:
                reference = steps.fit_table(reference)
                data = steps.transform_table(steps.cells.applied(staged(data)))
        return distances(data, reference=reference, **self.distance)
