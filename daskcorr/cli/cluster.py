"""`daskcorr cluster`."""

from typing import Any

import click

from daskcorr.cli import options

FILES = ("labels.csv", "result.zarr", "report.html")


@click.command()
@options.data
@options.group(
    "clustering",
    options.flag(
        "-k",
        "ks",
        required=True,
        help="The number of clusters, or a range to choose from, as 2:12.",
    ),
    options.CRITERION,
    options.flag(
        "--method", type=click.Choice(options.METHODS), default="pam", help="PAM or a linkage."
    ),
    options.bootstrap(0),
)
@options.resampling
@click.option("--label", help="A column of known labels to compare the clusters with.")
@options.metric
@options.preprocessing
@options.random_state
@options.output
@options.runtime
def cluster(
    data: Any,
    clustering: Any,
    resampling: Any,
    label: str | None,
    metric: Any,
    preprocessing: Any,
    random_state: int,
    output: Any,
    runtime: Any,
) -> None:
    """Cluster DATA; write labels.csv, result.zarr and report.html.

    DATA is any file that `daskcorr convert` takes, several of them as one atlas, or a store
    written by `daskcorr distances`.
    """
    from daskcorr import analysis
    from daskcorr.cli import jobs
    from daskcorr.io.labels import labels_along
    from daskcorr.io.staging import staged
    from daskcorr.io.text import write_csv
    from daskcorr.persistence import save
    from daskcorr.report.clustering import summarise

    clustering["ks"] = list(options.parse_ks(clustering["ks"]))
    matrix, known = (
        jobs.stored_distances(
            data, output, metric, preprocessing, {"label": label, "groups": resampling["groups"]}
        ),
        None,
    )
    with jobs.running(runtime):
        if matrix is None:
            table = jobs.read(data, output)
            plan = jobs.planned(table, None, preprocessing, metric)
            plan.clustering(clustering["ks"], clustering["method"], clustering["n_boot"])
            if (steps := jobs.preprocessor(preprocessing)) and steps.cells:
                table = table.with_named_rows()
            if label is not None:
                table, known = labels_along(table, label, metric["axis"])
            if resampling["groups"] is not None:
                table, resampling["groups"] = labels_along(
                    table, resampling["groups"], metric["axis"]
                )
            table = staged(table)
            job = jobs.identity(table, metric["axis"]), metric, preprocessing, known
        else:
            job = matrix.source.facts.fingerprint, matrix.names, None, None
        out = jobs.folder(
            output,
            FILES,
            *job,
            clustering,
            random_state,
            *(part for pair in jobs.given(resampling).items() for part in pair),
        )
        everyone = matrix.names if matrix else table.names(metric["axis"])
        matrix = matrix or jobs.compared(
            table, preprocessing, metric, checkpoint=out.checkpoint_of("preprocessing")
        )
        result, matrix = analysis.analyse(
            matrix,
            known=known,
            checkpoints=(out.checkpoint, out.checkpoint_of("bootstrap")),
            random_state=random_state,
            **clustering,
            **jobs.given(resampling),
        )
        if len(everyone) > len(matrix):
            result.attrs["n_filtered"] = len(everyone) - len(matrix)
        save(result, out.draft("result.zarr"))
        write_csv(analysis.by_profile(result, everyone), out.draft("labels.csv"))
        jobs.write_report(
            out, f"Clusters of {jobs.name_of(data)}", summarise(result, matrix), result.attrs
        )
