"""Groups of flags that several commands share. Each reaches a command as one dict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from daskcorr.cli import preprocessing_flags
from daskcorr.runtime.locations import located

Command = Callable[..., None]
AXIS = click.Choice(["obs", "var"])
COUNT = click.IntRange(min=1)


class _Location(click.ParamType):  # type: ignore[type-arg]
    """A path, or the URL of an object store."""

    name = "path"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return located(value) if "://" in str(value) else Path(value)


PATH = _Location()


def each(*parameters: click.Parameter) -> Callable[[Command], Command]:
    """Add `parameters` to a command, which gets their values as keywords."""

    def decorate(command: Command) -> Command:
        vars(command).setdefault("__click_params__", []).extend(parameters[::-1])
        return command

    return decorate


def group(name: str, *parameters: click.Parameter) -> Callable[[Command], Command]:
    """Add `parameters` to a command, which gets their values as the dict `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def grouped(**given: Any) -> None:
            values = {parameter.name: given.pop(str(parameter.name)) for parameter in parameters}
            command(**given, **{name: values})

        return each(*parameters)(grouped)

    return decorate


def flag(*names: str, **settings: Any) -> click.Option:
    """An option that shows its default, if it has one."""
    return click.Option(names, show_default="default" in settings, **settings)


_READING = (
    flag("--rows", type=AXIS, help="For a plain table: its rows are samples (obs) or genes (var)."),
    flag("--samples", type=PATH, help="A sample sheet or CLS file, whose columns become labels."),
    flag("--names", help="A table's column of names, or 'none'."),
    click.Option(["--header/--no-header"], default=None, help="Whether a table has one."),
    flag("--metadata", multiple=True, help="A column that is not data; may be repeated."),
    flag("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
    flag("--sheet", help="The sheet of a workbook."),
    flag("--genome", help="The genome of a 10x file."),
    flag("--layer", help="Use this layer in place of X."),
    flag("--use-rep", help="Use this entry of obsm in place of X."),
    flag("--mask-var", help="Use only the genes flagged in this column of var."),
)
_JOIN = flag(
    "--join",
    type=click.Choice(["inner", "outer"]),
    help="Of several files, keep the genes in all (inner), or in any.",
)
paths = click.argument("paths", nargs=-1, required=True, type=PATH, metavar="DATA...")
reading = group("reading", *_READING)


def data(command: Command) -> Command:
    """Add the paths of one data set, and the flags for reading them."""
    return paths(group("reading", _JOIN, *_READING)(command))


AXIS_FLAG = flag("--axis", type=AXIS, default="obs", help="Compare samples (obs) or genes (var).")
DTYPE = flag("--dtype", type=click.Choice(["float32", "float64"]), help="float32 unless given.")
preprocessing = group("preprocessing", *preprocessing_flags.FLAGS)

_METRIC = (
    flag("--metric", help="See `daskcorr metrics`. The default suits the axis."),
    flag("--alpha", type=float, help="The power of |rho| in the sqrt_abs metrics."),
    flag("--p", type=int, help="The power in wasserstein, 1 or 2."),
    flag("--n-neighbors", type=COUNT, help="The neighbours in the graph of geodesic (10)."),
    DTYPE,
    flag("--device", help="Compute the distances on a GPU: cuda or cuda:N."),
)
metric = group("distance", AXIS_FLAG, *_METRIC)
gene_metric = group("distance", *_METRIC)

output = group(
    "output",
    flag("-o", "--output", "path", type=PATH, required=True, help="Where to write."),
    flag("--overwrite", is_flag=True, help="Replace the results of another job."),
)

runtime = group(
    "runtime",
    flag("--memory", help="The memory budget of each process, such as 4GB."),
    flag("--threads", type=COUNT, help="Threads here (all cores), or in each of --workers (1)."),
    flag("--workers", type=COUNT, help="Start a cluster of this many processes on this machine."),
    flag(
        "--cluster", type=click.Choice(["slurm"]), help="Start --workers there, by Dask's config."
    ),
    flag("--scheduler", help="Use the running Dask cluster at this address."),
    flag("--scratch", type=click.Path(file_okay=False), help="A folder for temporary files."),
    flag("-q", "--quiet", is_flag=True, help="Show no progress bars."),
)

random_state = click.option(
    "--random-state", "--seed", type=click.IntRange(min=0), default=0, help="The seed (0)."
)
