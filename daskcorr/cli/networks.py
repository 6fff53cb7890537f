"""The commands that make images, and classify them."""

from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.calling import call
from daskcorr.cli.options import COUNT, PATH, flag

_channels = click.option(
    "--channel",
    "channels",
    multiple=True,
    type=PATH,
    help="A further table of the same samples and genes, as another channel; may be repeated.",
)

_igtd = options.group(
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


@click.command()
@options.data
@_channels
@options.each(flag("--metric", default="euclidean", help="The distance between features."))
@_igtd
@click.option("--igtd", "fitted", type=PATH, help="Use this igtd.zarr, and fit nothing.")
@click.option("--label", help="A column of labels, which is kept out of the images.")
@click.option("--png", is_flag=True, help="Also write a PNG file for each sample.")
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def images(**flags: Any) -> None:
    """Lay the features of DATA out on a grid; write pixels.csv, images.zarr and igtd.zarr."""
    from daskcorr.workflows.images import images

    call(images, flags)


@click.command()
@options.data
@_channels
@click.option("--label", required=True, help="The column that holds the classes.")
@click.option("--groups", help="A column, such as the donor, whose samples stay in one fold.")
@options.group(
    "study",
    flag(
        "--metric",
        "metrics",
        multiple=True,
        default=["euclidean"],
        help="A feature distance; repeat to compare several.",
    ),
    flag("--n-splits", type=int, default=10, help="Folds."),
    flag(
        "--n-repeats",
        type=click.IntRange(min=0),
        default=10,
        help="Repeats of the cross-validation; 0 only trains the model.",
    ),
    flag("--max-folds", type=COUNT, help="Run only this many folds of each repeat."),
    flag(
        "--layout",
        type=click.Choice(["fold", "once"]),
        default="fold",
        help="Fit the layout in each fold, or once on all samples.",
    ),
    flag("--positive", help="Score this class, not the mean over classes."),
)
@options.each(
    flag("--max-epochs", type=COUNT, default=100, help="The limit on training."),
    flag("--device", default="cpu", help="Where torch trains, such as cuda."),
)
@_igtd
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def train(**flags: Any) -> None:
    """Cross-validate a CNN on IGTD images of DATA, then train one on all of it.

    It writes scores.csv, model.zarr, saliency.csv and report.html. A linear model and a shuffled
    layout run on the same folds, as controls. Preprocessing is fitted in each training fold. The
    model has the metric of the best mean accuracy. Finished folds are kept if it is interrupted.
    """
    from daskcorr.workflows.networks import train

    call(train, flags)


@click.command()
@options.data
@_channels
@click.option(
    "--model",
    "trained",
    type=PATH,
    required=True,
    help="The folder that `daskcorr train` wrote, or its model.zarr.",
)
@click.option("--label", help="A column of known classes, to give the accuracy.")
@click.option("--device", default="cpu", help="Where torch runs, such as cuda.")
@options.output
@options.runtime
def predict(**flags: Any) -> None:
    """Classify the samples of DATA with a trained model; write predictions.csv.

    Genes are matched by name. The model's own preprocessing is applied, to the layer that it was
    trained on unless you name another.
    """
    from daskcorr.workflows.networks import predict

    call(predict, flags)
