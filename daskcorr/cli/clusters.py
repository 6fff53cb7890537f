"""The commands that find clusters, and those that use them."""

from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.calling import job
from daskcorr.cli.options import COUNT, PATH, flag
from daskcorr.cluster import METHODS

_METHODS = click.Choice(list(METHODS))
_CRITERION = flag(
    "--criterion",
    type=click.Choice(["calinski_harabasz", "silhouette", "elbow", "stability"]),
    default="calinski_harabasz",
    help="What chooses k.",
)
_ONTOLOGY = flag("--ontology", type=PATH, help="The OBO file that a GAF needs.")
_RESAMPLING = (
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


def _ks(ctx: click.Context, param: click.Parameter, text: str | None) -> range | None:
    """The values of -k: one number, or FIRST:LAST with both included."""
    if text is None:
        return None
    first, _, last = text.partition(":")
    try:
        ks = range(int(first), int(last or first) + 1)
    except ValueError:
        ks = range(0)
    if not ks:
        raise click.UsageError(f"-k takes a number or a range such as 2:12, not {text!r}.")
    return ks


def _bootstrap(default: int) -> click.Option:
    names, count = ("--bootstrap", "--n-boot", "n_boot"), click.IntRange(min=0)
    return flag(*names, type=count, default=default, help="Replicates that score stability.")


@job(
    "analysis:cluster",
    flag(
        "-k",
        required=True,
        callback=_ks,
        help="The number of clusters, or a range to choose from, as 2:12.",
    ),
    _CRITERION,
    flag("--method", type=_METHODS, default="pam", help="PAM or a linkage."),
    _bootstrap(0),
    flag("--label", help="A column of known labels to compare the clusters with."),
    options.SEED,
    resampling=_RESAMPLING,
    distance=(options.AXIS_FLAG, *options.METRIC),
    preprocessing=options.PREPROCESSING,
)
def cluster() -> None:
    """Cluster DATA; write labels.csv, result.zarr and report.html.

    DATA is any file that `daskcorr convert` takes, several of them as one atlas, or a store
    written by `daskcorr distances`.
    """


@job(
    "compare:comparison",
    options.SEED,
    study=(
        flag(
            "--metric",
            "metrics",
            multiple=True,
            required=True,
            help="Repeat it; each is set against the first. Options follow a colon: NAME:alpha=2.",
        ),
        flag(
            "--method",
            "methods",
            multiple=True,
            type=_METHODS,
            default=["pam"],
            help="PAM or a linkage; may be repeated.",
        ),
        flag("--label", help="A column of known labels, for the adjusted Rand index."),
        flag(
            "-k",
            callback=_ks,
            help="A number or a range. By default the number of labels, or else 2:20.",
        ),
        _CRITERION,
        options.AXIS_FLAG,
        _bootstrap(100),
        flag("--n-repeats", type=COUNT, default=1, help="How many bootstraps."),
        flag("--nodes", is_flag=True, help="Also count the nodes of each tree that dissolve."),
        flag("--annotations", type=PATH, help="A GAF or GMT file, for clusters of genes."),
        _ONTOLOGY,
        options.DTYPE,
    ),
    resampling=_RESAMPLING,
    preprocessing=options.PREPROCESSING,
    reading=options.READING,  # each file is a data set, so nothing is joined
)
def compare() -> None:
    """Cluster each DATA under each metric and method; write comparison.csv and report.html.

    Finished data sets are kept if it is interrupted.
    """


@job(
    "genes:modules",
    finding=(
        flag("--min-size", type=int, default=20, help="The fewest genes in a module."),
        flag("--deep-split", type=int, default=1, help="0 to 4; higher gives smaller modules."),
        flag(
            "--min-membership", type=float, help="The least correlation of a gene with its module."
        ),
    ),
    distance=options.METRIC,
    preprocessing=options.PREPROCESSING,
)
def modules() -> None:
    """Find modules of co-expressed genes in DATA.

    It writes modules.csv (each gene's module, sign and membership), eigengenes.csv, result.zarr
    and report.html.
    """


@job(
    "genes:enrich",
    flag("--annotations", type=PATH, required=True, help="A GAF, or gene sets in a .gmt file."),
    _ONTOLOGY,
    argument=click.Argument(["labels"], type=PATH),
    reading=(),
    runtime=(),
)
def enrich() -> None:
    """Find the terms that each cluster of genes is rich in; write enrichment.csv and report.html.

    LABELS is the folder that `cluster --axis var` or `modules` wrote, its result.zarr, or a table
    of gene names with a column `cluster` or `module`.
    """


@job(
    "saved_fits:assign",
    flag(
        "--fit",
        "--model",
        type=PATH,
        required=True,
        help="The folder that `daskcorr cluster` wrote with PAM, or its result.zarr.",
    ),
)
def assign() -> None:
    """Give the samples of DATA the clusters of their nearest medoids; write labels.csv.

    Genes are matched by name, and the preprocessing of the fit is applied unchanged.
    """


@click.command()
@click.argument("data", type=PATH)
@click.argument("result", type=PATH)
@click.option("--key", help="The column and the entry of uns; by default the method's name.")
@click.option("--overwrite", is_flag=True, help="Replace what is there under this key.")
def annotate(**flags: Any) -> None:
    """Write RESULT into DATA, an h5ad file or AnnData zarr store, where scanpy looks for it.

    RESULT is the folder that cluster, assign, modules or neighbors wrote, or its result.zarr.
    """
    from daskcorr.workflows.saved_fits import annotate

    click.echo(annotate(**flags))
