"""Groups of flags that several commands share. Each reaches a command as one dict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from daskcorr import cluster
from daskcorr.cli import preprocessing_flags
from daskcorr.runtime.locations import located

Command = Callable[..., None]
AXIS = click.Choice(["obs", "var"])
METHODS = tuple(cluster.METHODS)
CRITERIA = ("calinski_harabasz", "silhouette", "elbow", "stability")
COUNT = click.IntRange(min=1)


class _Location(click.ParamType):  # type: ignore[type-arg]
    """A path, or the URL of an object store."""

    name = "path"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return located(value) if "://" in str(value) else Path(value)


PATH = _Location()


def group(name: str, *parameters: click.Parameter) -> Callable[[Command], Command]:
    """Add `parameters` to a command, which gets their values as the dict `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def grouped(**given: Any) -> None:
            values = {parameter.name: given.pop(str(parameter.name)) for parameter in parameters}
            command(**given, **{name: values})

        vars(grouped)["__click_params__"] = [
            *vars(command).get("__click_params__", ()),
            *parameters[::-1],
        ]
        return grouped

    return decorate


def parse_ks(text: str) -> range:
    """The values of -k: one number, or FIRST:LAST with both included."""
    first, _, last = text.partition(":")
    try:
        ks = range(int(first), int(last or first) + 1)
    except ValueError:
        ks = range(0)
    if not ks:
        raise click.UsageError(f"-k takes a number or a range such as 2:12, not {text!r}.")
    return ks


def flag(*names: str, **settings: Any) -> click.Option:
    """An option that shows its default, if it has one."""
    return click.Option(names, show_default="default" in settings, **settings)


_FILES = (
    flag("--rows", type=AXIS, help="For a plain table: its rows are samples (obs) or genes (var)."),
    flag("--samples", type=PATH, help="A sample sheet or CLS file, whose columns become labels."),
    flag("--names", help="A table's column of names, or 'none'."),
    click.Option(["--header/--no-header"], default=None, help="Whether a table has one."),
    flag("--metadata", multiple=True, help="A column that is not data; may be repeated."),
    flag("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
    flag("--sheet", help="The sheet of a workbook."),
    flag("--genome", help="The genome of a 10x file."),
)
_MATRIX = (
    flag("--layer", help="Use this layer in place of X."),
    flag("--use-rep", help="Use this entry of obsm in place of X."),
    flag("--mask-var", help="Use only the genes flagged in this column of var."),
)
_ATLAS = (
    click.Argument(["paths"], nargs=-1, required=True, type=PATH, metavar="DATA..."),
    flag(
        "--join",
        type=click.Choice(["inner", "outer"]),
        help="Of several files, keep the genes in all (inner), or in any.",
    ),
)
reading = group("reading", *_FILES, *_MATRIX)
data = group("data", *_ATLAS, *_FILES, *_MATRIX)

AXIS_FLAG = flag("--axis", type=AXIS, default="obs", help="Compare samples (obs) or genes (var).")
DTYPE = flag("--dtype", type=click.Choice(["float32", "float64"]), help="float32 unless given.")
CRITERION = flag(
    "--criterion", type=click.Choice(CRITERIA), default="calinski_harabasz", help="What chooses k."
)


def bootstrap(default: int) -> click.Option:
    """The number of replicates."""
    names = "--bootstrap", "--n-boot", "n_boot"
    count = click.IntRange(min=0)
    return flag(*names, type=count, default=default, help="Replicates that score stability.")


resampling = group(
    "resampling",
    flag(
        "--resample",
        type=click.Choice(["profiles", "features"]),
        help="What the bootstrap draws (profiles).",
    ),
    flag(
        "--duplicates", type=click.Choice(["drop", "keep"]), help="Of a profile drawn twice (drop)."
    ),
    flag("--subsample", type=float, help="Draw this share, without replacement."),
    flag("--groups", help="A column, such as the donor, whose groups are drawn whole."),
)

preprocessing = group("preprocessing", *preprocessing_flags.FLAGS)

_METRIC = (
    flag("--metric", help="See `daskcorr metrics`. The default suits the axis."),
    flag("--alpha", type=float, help="The power of |rho| in the sqrt_abs metrics."),
    flag("--p", type=int, help="The power in wasserstein, 1 or 2."),
    flag("--n-neighbors", type=COUNT, help="The neighbours in the graph of geodesic (10)."),
    DTYPE,
    flag("--device", help="Compute the distances on a GPU: cuda or cuda:N."),
)
metric = group("metric", AXIS_FLAG, *_METRIC)
gene_metric = group("metric", *_METRIC)

channels = click.option(
    "--channel",
    "channels",
    multiple=True,
    type=PATH,
    help="A further table of the same samples and genes, as another channel; may be repeated.",
)

igtd = group(
    "arranging",
    flag("--n-features", type=COUNT, help="Keep the features that vary most."),
    flag("--select-by", type=click.Choice(["variance", "sd", "mad"]), default="variance"),
    flag(
        "--shape",
        type=(COUNT, COUNT),
        metavar="HEIGHT WIDTH",
        help="The smallest square unless given.",
    ),
    flag(
        "--error",
        type=click.Choice(["abs", "squared"]),
        default="abs",
        help="What the layout minimises.",
    ),
    flag("--pixel-distance", type=click.Choice(["euclidean", "manhattan"]), default="euclidean"),
    flag(
        "--method",
        type=click.Choice(["fast", "published"]),
        default="fast",
        help="The search for the layout.",
    ),
    flag("--unscaled", is_flag=True, help="Do not scale each feature to 0..1."),
    flag(
        "--channel-weight",
        "channel_weights",
        type=float,
        multiple=True,
        help="One for DATA and for each --channel.",
    ),
)

output = group(
    "output",
    flag(
        "-o",
        "--output",
        "target",
        type=PATH,
        required=True,
        help="Where to write.",
    ),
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

reference = click.option("--reference", type=PATH, help="Compare DATA with this data, not itself.")

random_state = click.option(
    "--random-state", "--seed", type=click.IntRange(min=0), default=0, help="The seed (0)."
)
