"""`daskcorr train`."""

from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.options import COUNT, flag

FILES = ("scores.csv", "report.html")


@click.command()
@options.data
@click.option("--label", required=True, help="The column that holds the classes.")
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
    flag("--n-repeats", type=COUNT, default=10, help="Repeats of the cross-validation."),
    flag("--positive", help="Score this class, not the mean over classes."),
    flag("--max-epochs", type=COUNT, default=100, help="The limit on training."),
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
    flag("--device", default="cpu", help="Where torch trains, such as cuda."),
)
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def train(
    data: Any,
    label: str,
    study: Any,
    preprocessing: Any,
    random_state: int,
    output: Any,
    runtime: Any,
) -> None:
    """Cross-validate a CNN on IGTD images of DATA; write scores.csv and report.html.

    A linear model and a shuffled layout run on the same folds, as controls. Preprocessing is
    fitted in each training fold.
    """
    from daskcorr.cli import jobs
    from daskcorr.io.labels import split_labels
    from daskcorr.io.staging import staged
    from daskcorr.io.text import write_csv
    from daskcorr.nn import cross_validate
    from daskcorr.report.training import summarise

    with jobs.running(runtime):
        table, labels = split_labels(jobs.read(data, output), label)
        table = staged(table)
        job = jobs.identity(table, "var"), labels, study, preprocessing, random_state
        out = jobs.folder(output, FILES, *job)
        steps = jobs.preprocessor(preprocessing)
        scores = cross_validate(
            table, label=labels, preprocessor=steps, random_state=random_state, **jobs.given(study)
        )
    out.open()
    with out.file("scores.csv") as path:
        write_csv(scores, path)
    facts = {**scores.attrs, "preprocessing": jobs.given(preprocessing)}
    jobs.write_report(out, f"Classifying {data['path'].name} by {label}", summarise(scores), facts)
