"""Groups of flags that several commands share. Each reaches a command as one dict."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]
AXIS = click.Choice(["obs", "var"])
METHODS = ("pam", "classic", "fast", "sampled", "single", "complete", "average", "weighted", "ward")
CRITERIA = ("calinski_harabasz", "silhouette", "elbow", "stability")
COUNT = click.IntRange(min=1)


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


data = group(
    "data",
    click.Argument(["path"], type=click.Path(path_type=Path), metavar="DATA"),
    flag("--rows", type=AXIS, help="For CSV or TSV: its rows are samples (obs) or genes (var)."),
    flag("--layer", help="Use this layer in place of X."),
    flag("--use-rep", help="Use this entry of obsm in place of X."),
    flag("--mask-var", help="Use only the genes flagged in this column of var."),
)

preprocessing = group(
    "preprocessing",
    flag("--target-sum", type=float, help="Scale each sample to this total."),
    flag("--log1p", is_flag=True, help="Take log(1 + x)."),
    flag("--n-top-genes", type=COUNT, help="Keep this many variable genes."),
    flag("--scale", is_flag=True, help="Standardise each gene."),
    flag("--max-value", type=float, help="Clip standardised values to this size."),
    flag("--n-pcs", type=COUNT, help="Keep this many principal components."),
)

_METRIC = (
    flag("--metric", help="See `daskcorr metrics`. The default suits the axis."),
    flag("--alpha", type=float, help="The power of |rho| in the sqrt_abs metrics."),
    flag("--p", type=int, help="The power in wasserstein, 1 or 2."),
    flag("--n-neighbors", type=COUNT, help="The neighbours in the graph of geodesic (10)."),
    flag("--dtype", type=click.Choice(["float32", "float64"]), help="float32 unless given."),
)
metric = group(
    "metric",
    flag("--axis", type=AXIS, default="obs", help="Compare samples (obs) or genes (var)."),
    *_METRIC,
)
gene_metric = group("metric", *_METRIC)

channels = click.option(
    "--channel",
    "channels",
    multiple=True,
    type=click.Path(path_type=Path),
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
        type=click.Path(path_type=Path),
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
    flag("--scheduler", help="Use the running Dask cluster at this address."),
    flag("--scratch", type=click.Path(file_okay=False), help="A folder for temporary files."),
    flag("-q", "--quiet", is_flag=True, help="Show no progress bars."),
)

reference = click.option(
    "--reference", type=click.Path(path_type=Path), help="Compare DATA with this data, not itself."
)

random_state = click.option(
    "--random-state", "--seed", type=click.IntRange(min=0), default=0, help="The seed (0)."
)
