"""The commands that make images, and classify them."""

import click

from daskcorr.cli import options
from daskcorr.cli.calling import job
from daskcorr.cli.options import COUNT, PATH, flag

_CHANNELS = flag(
    "--channel",
    "channels",
    multiple=True,
    type=PATH,
    help="A further table of the same samples and genes, as another channel; may be repeated.",
)

_ARRANGING = (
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


@job(
    "images:images",
    _CHANNELS,
    flag("--metric", default="euclidean", help="The distance between features."),
    flag("--igtd", "fitted", type=PATH, help="Use this igtd.zarr, and fit nothing."),
    flag("--label", help="A column of labels, which is kept out of the images."),
    flag("--png", is_flag=True, help="Also write a PNG file for each sample."),
    options.SEED,
    arranging=_ARRANGING,
    preprocessing=options.PREPROCESSING,
)
def images() -> None:
    """Lay the features of DATA out on a grid; write pixels.csv, images.zarr and igtd.zarr."""


@job(
    "networks:train",
    _CHANNELS,
    flag("--label", required=True, help="The column that holds the classes."),
    flag("--groups", help="A column, such as the donor, whose samples stay in one fold."),
    flag("--max-epochs", type=COUNT, default=100, help="The limit on training."),
    flag("--device", default="cpu", help="Where torch trains, such as cuda."),
    options.SEED,
    study=(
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
    ),
    arranging=_ARRANGING,
    preprocessing=options.PREPROCESSING,
)
def train() -> None:
    """Cross-validate a CNN on IGTD images of DATA, then train one on all of it.

    It writes scores.csv, model.zarr, saliency.csv and report.html. A linear model and a shuffled
    layout run on the same folds, as controls. Preprocessing is fitted in each training fold. The
    model has the metric of the best mean accuracy. Finished folds are kept if it is interrupted.
    """


@job(
    "networks:predict",
    _CHANNELS,
    flag(
        "--model",
        "trained",
        type=PATH,
        required=True,
        help="The folder that `daskcorr train` wrote, or its model.zarr.",
    ),
    flag("--label", help="A column of known classes, to give the accuracy."),
    flag("--device", default="cpu", help="Where torch runs, such as cuda."),
)
def predict() -> None:
    """Classify the samples of DATA with a trained model; write predictions.csv.

    Genes are matched by name. The model's own preprocessing is applied, to the layer that it was
    trained on unless you name another.
    """
