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
    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.data.labels import column_of
    from daskcorr.data.table_caching import staged
    from daskcorr.formats.csv_writer import write_csv
    from daskcorr.persistence import save
    from daskcorr.report.clustering import summarise
    from daskcorr.validation.scored_clustering import scored_clustering
    from daskcorr.workflows import analysis

    clustering["ks"] = options.parse_ks(clustering["ks"])
    matrix, known = (
        jobs.stored_distances(
            data, output, metric, preprocessing, {"label": label, "groups": resampling["groups"]}
        ),
        None,
    )
    axis, groups = metric["axis"], resampling["groups"]
    task = planning.Clustering(
        **clustering, resampling=jobs.given(resampling), has_label=label is not None
    )
    with jobs.running(runtime) as stack:
        if matrix is None:
            table, (known, resampling["groups"]), source = jobs.to_cluster(
                data, output, preprocessing, metric, label, groups
            )
            jobs.follow(stack, source, task)
            table = staged(table)
            job = jobs.identity(table, axis), metric, preprocessing, known
        else:
            jobs.follow(stack, planning.Stored(matrix), task)
            job = matrix.source.facts.fingerprint, matrix.names, None, None
        clustering["ks"] = list(clustering["ks"])
        out = jobs.folder(
            output,
            FILES,
            *job,
            clustering,
            random_state,
            *(part for pair in jobs.given(resampling).items() for part in pair),
        )
        n = len(matrix) if matrix else table.shape[axis == "var"]
        matrix = matrix or jobs.compared(
            table, preprocessing, metric, checkpoint=out.checkpoint_of("preprocessing")
        )
        if (dropped := n - len(matrix)) and matrix.recipe:
            known, resampling["groups"] = (
                None if title is None else column_of(matrix.recipe.table, title, axis)
                for title in (label, groups)
            )
        result, matrix = scored_clustering(
            matrix,
            known=known,
            checkpoints=(out.checkpoint, out.checkpoint_of("bootstrap")),
            random_state=random_state,
            **clustering,
            **jobs.given(resampling),
        )
        if dropped:
            result.attrs["n_filtered"] = dropped
        everyone = table.notes if dropped and axis == "obs" else None
        save(result, out.draft("result.zarr"))
        write_csv(analysis.by_profile(result, everyone), out.draft("labels.csv"))
        jobs.write_report(
            out, f"Clusters of {jobs.name_of(data)}", summarise(result, matrix), result.attrs
        )
