"""`daskcorr predict`."""

from pathlib import Path
from typing import Any

import click

from daskcorr.cli import options

FILES = ("predictions.csv",)


@click.command()
@options.data
@options.channels
@click.option(
    "--model",
    "saved",
    type=options.PATH,
    required=True,
    help="The folder that `daskcorr train` wrote, or its model.zarr.",
)
@click.option("--label", help="A column of known classes, to give the accuracy.")
@click.option("--device", default="cpu", help="Where torch runs, such as cuda.")
@options.output
@options.runtime
def predict(
    data: Any, channels: Any, saved: Path, label: str | None, device: str, output: Any, runtime: Any
) -> None:
    """Classify the samples of DATA with a trained model; write predictions.csv.

    Genes are matched by name. The model's own preprocessing is applied, to the layer that it was
    trained on unless you name another.
    """
    import pandas as pd

    from daskcorr import planning
    from daskcorr.cli import jobs
    from daskcorr.data.labels import class_codes
    from daskcorr.data.table_caching import staged
    from daskcorr.formats.csv_writer import named_rows, write_csv
    from daskcorr.formats.inputs import has_layers
    from daskcorr.nn import IGTDClassifier
    from daskcorr.nn.scores import accuracy

    model = jobs.saved(saved, "model.zarr", IGTDClassifier).set_params(device=device)
    if not (data["layer"] or data["use_rep"]) and has_layers(data["paths"]):
        data |= {"layer": model.layer, "use_rep": model.use_rep}
    with jobs.running(runtime) as stack:
        tables = jobs.read_channels(data, channels, output)
        if label is not None:
            tables[0], classes, codes = class_codes(tables[0], label)
        each = 8 * len(model.classes_) + 32 * (label is not None)
        jobs.follow(stack, planning.Read(tables, {}), planning.Rows(each, "classifying"))
        tables = [staged(table) for table in tables]
        job = [jobs.identity(table, axis) for table in tables for axis in ("obs", "var")]
        out = jobs.folder(output, FILES, job, model.weights_, model.classes_)
        chances = model.predict_proba(tables)

    def rows(span: slice) -> pd.DataFrame:
        some, kinds = chances[span], model.classes_
        columns = {"predicted": kinds[some.argmax(axis=1)], "probability": some.max(axis=1)}
        return pd.DataFrame(columns | {f"p_{x}": own for x, own in zip(kinds, some.T, strict=True)})

    write_csv(named_rows(tables[0].obs_names, rows), out.draft("predictions.csv"))
    out.commit()
    if label is not None:
        guesses = model.classes_[chances.argmax(axis=1)]
        click.echo(f"The accuracy is {accuracy(guesses, classes[codes]):.3f}.")
    click.echo(jobs.wrote(out))
