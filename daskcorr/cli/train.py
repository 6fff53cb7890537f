"""`daskcorr train`."""

from typing import Any

import click

from daskcorr.cli import options
from daskcorr.cli.options import COUNT, flag

FILES = ("scores.csv", "model.zarr", "saliency.csv", "report.html")


@click.command()
@options.data
@options.channels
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
@options.group(
    "training",
    flag("--max-epochs", type=COUNT, default=100, help="The limit on training."),
    flag("--device", default="cpu", help="Where torch trains, such as cuda."),
)
@options.igtd
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def train(
    data: Any,
    channels: Any,
    label: str,
    groups: str | None,
    study: Any,
    training: Any,
    arranging: Any,
    preprocessing: Any,
    random_state: int,
    output: Any,
    runtime: Any,
) -> None:
    """Cross-validate a CNN on IGTD images of DATA, then train one on all of it.

    It writes scores.csv, model.zarr, saliency.csv and report.html. A linear model and a shuffled
    layout run on the same folds, as controls. Preprocessing is fitted in each training fold. The
    model has the metric of the best mean accuracy. Finished folds are kept if it is interrupted.
    """
    from daskcorr import nn, planning
    from daskcorr.cli import jobs
    from daskcorr.data.labels import class_codes
    from daskcorr.data.table_caching import staged
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.igtd.options import check_after
    from daskcorr.nn import demands
    from daskcorr.persistence import save
    from daskcorr.report.training import best_metric, by_gene, summarise
    from daskcorr.runtime import memory

    if not study["n_repeats"] and len(study["metrics"]) > 1:
        raise click.UsageError("With --n-repeats 0 nothing chooses between metrics; give one.")
    shared = {**jobs.igtd_options(arranging), **training, "random_state": random_state}
    shared["preprocessor"] = jobs.preprocessor(preprocessing, of_genes=True)
    with jobs.running(runtime) as stack:
        if study["n_repeats"]:
            memory.require_workers(demands.IMPORTS, "cross-validation")
        tables = jobs.read_channels(data, channels, output)
        tables[0], classes, codes = class_codes(tables[0], label)
        if groups is not None:
            tables[0], _, groups = class_codes(tables[0], groups, "group")
        model = nn.IGTDClassifier(
            study["metrics"][0], layer=data["layer"], use_rep=data["use_rep"], **shared
        )
        check_after(model, shared["preprocessor"], tables)
        steps = jobs.steps_of(preprocessing, of_genes=True)
        fold = demands.of_a_fold(
            tables, steps, arranging["n_features"], has_controls=bool(study["n_repeats"])
        )
        task = planning.Rows(demands.SAMPLE_BYTES, "training on", fold, "keep fewer features")
        jobs.follow(stack, planning.Read(tables, steps, "var"), task)
        tables, labels, scores = [staged(table) for table in tables], classes[codes], None
        job = [jobs.identity(table, "var") for table in tables], classes, codes, groups
        job_options = study, arranging, training["max_epochs"], preprocessing, random_state
        out = jobs.folder(output, FILES[not study["n_repeats"] :], *job, *job_options)
        if study["n_repeats"]:
            scores = nn.cross_validate(
                tables, label=labels, groups=groups, checkpoint=out.checkpoint, **study, **shared
            )
            model.set_params(metric=best_metric(scores))
        saliency = model.fit(tables, labels, groups=groups).saliency(tables)
        save(model, out.draft("model.zarr"))
        for name, table in {"scores.csv": scores, "saliency.csv": by_gene(saliency)}.items():
            if table is not None:
                write_csv(table, out.draft(name))
        facts = {**getattr(scores, "attrs", {}), "preprocessing": steps}
        summary = summarise(scores, model, saliency, tables, labels)
        jobs.write_report(out, f"Classifying {jobs.name_of(data)} by {label}", summary, facts)
