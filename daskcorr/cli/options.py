"""The flags, and groups of them, that several commands share."""

from pathlib import Path
from typing import Any

import click

from daskcorr.preprocessing.registry import OPTIONS, PRESETS, Option
from daskcorr.runtime.locations import located

AXIS = click.Choice(["obs", "var"])
COUNT = click.IntRange(min=1)


class _Location(click.ParamType):  # type: ignore[type-arg]
    """A path, or the URL of an object store."""

    name = "path"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return located(value) if "://" in str(value) else Path(value)


PATH = _Location()


def flag(*names: str, **settings: Any) -> click.Option:
    """An option that shows its default, if it has one."""
    return click.Option(names, show_default="default" in settings, **settings)


def _of_a_step(option: Option) -> click.Option:
    kind = click.IntRange(min=option.least) if option.kind is int else option.kind
    name = f"--{option.name.replace('_', '-')}"
    return flag(name, type=kind, is_flag=kind is bool, help=option.help)


PATHS = click.Argument(["paths"], nargs=-1, required=True, type=PATH, metavar="DATA...")
READING = (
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
AXIS_FLAG = flag("--axis", type=AXIS, default="obs", help="Compare samples (obs) or genes (var).")
DTYPE = flag("--dtype", type=click.Choice(["float32", "float64"]), help="float32 unless given.")
SEED = flag("--random-state", "--seed", type=click.IntRange(min=0), default=0, help="The seed.")

PREPROCESSING = (
    flag(
        "--preset",
        type=click.Choice(list(PRESETS)),
        help="The usual steps for raw counts; the flags below change them.",
    ),
    *map(_of_a_step, OPTIONS.values()),
)

METRIC = (
    flag("--metric", help="See `daskcorr metrics`. The default suits the axis."),
    flag("--alpha", type=float, help="The power of |rho| in the sqrt_abs metrics."),
    flag("--p", type=int, help="The power in wasserstein, 1 or 2."),
    flag("--n-neighbors", type=COUNT, help="The neighbours in the graph of geodesic (10)."),
    DTYPE,
    flag("--device", help="Compute the distances on a GPU: cuda or cuda:N."),
)

OUTPUT = (
    flag("-o", "--output", "path", type=PATH, required=True, help="Where to write."),
    flag("--overwrite", is_flag=True, help="Replace the results of another job."),
)

_RUNTIME = (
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
USUAL = {"reading": (_JOIN, *READING), "output": OUTPUT, "runtime": _RUNTIME}
