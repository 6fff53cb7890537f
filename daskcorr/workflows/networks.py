"""`daskcorr train` and `daskcorr predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from daskcorr import nn, planning
from daskcorr.data.labels import class_codes
from daskcorr.data.table_caching import staged
from daskcorr.errors import InputError
from daskcorr.formats.csv_writer import named_rows
from daskcorr.formats.inputs import has_layers
from daskcorr.igtd.options import check_after
from daskcorr.nn import demands
from daskcorr.nn.scores import accuracy
from daskcorr.workflows.images import igtd_options
from daskcorr.workflows.jobs import Job, Options, Stages, saved
from daskcorr.workflows.outputs import identity


def train(
    job: Job,
    *,
    channels: Sequence[Path],
    label: str,
    groups: Any,
    study: Options,
    arranging: Options,
    max_epochs: int,
    device: str,
    random_state: int,
) -> Stages:
    """Cross-validate, and write the scores and a model that is trained on all samples."""
    from daskcorr.report.training import best_metric, by_gene, summarise

    is_tested, steps, out = bool(study["n_repeats"]), job.steps(of_genes=True), job.out
    if not is_tested and len(study["metrics"]) > 1:
        raise InputError("with --n-repeats 0 nothing chooses between metrics; give one")
    shared: Options = igtd_options(arranging) | {"max_epochs": max_epochs, "device": device}
    shared |= {"random_state": random_state, "preprocessor": job.preprocessor(of_genes=True)}
    tables = job.read_channels(channels)
    tables[0], classes, codes = class_codes(tables[0], label)
    if groups is not None:
        tables[0], _, groups = class_codes(tables[0], groups, "group")
    matrix: Options = {name: job.reading.get(name) for name in ("layer", "use_rep")}
    model = nn.IGTDClassifier(study["metrics"][0], **matrix, **shared)
    check_after(model, shared["preprocessor"], tables)
    fold = demands.of_a_fold(tables, steps, arranging["n_features"], has_controls=is_tested)
    task = planning.Rows(demands.SAMPLE_BYTES, "training on", fold, "keep fewer features")
    yield planning.planned(planning.Read(tables, steps, "var"), task)

    tables, labels, scores = [staged(table) for table in tables], classes[codes], None
    files = [*["scores.csv"] * is_tested, "model.zarr", "saliency.csv", "report.html"]
    data = [identity(table, "var") for table in tables], classes, codes, groups
    out.open(files, *data, study, arranging, max_epochs, job.recorded_steps, random_state)
    if is_tested:
        scores = nn.cross_validate(
            tables, label=labels, groups=groups, checkpoint=out.checkpoint(), **study, **shared
        )
        model.set_params(metric=best_metric(scores))
        out.write("scores.csv", scores)
    saliency = model.fit(tables, labels, groups=groups).saliency(tables)
    out.write("model.zarr", model)
    out.write("saliency.csv", by_gene(saliency))
    facts = {**getattr(scores, "attrs", {}), "preprocessing": steps}
    summary = summarise(scores, model, saliency, tables, labels)
    out.finish_with_report(f"Classifying {job.name} by {label}", summary, facts)


def predict(
    job: Job, *, channels: Sequence[Path], trained: Path, label: str | None, device: str
) -> Stages:
    """Write each sample's class and the chances of all."""
    model, out = saved(trained, "model.zarr", nn.IGTDClassifier).set_params(device=device), job.out
    if not job.reading.keys() & {"layer", "use_rep"} and has_layers(job.data):
        job.reading |= {"layer": model.layer, "use_rep": model.use_rep}
    tables, kinds = job.read_channels(channels), model.classes_
    if label is not None:
        tables[0], classes, codes = class_codes(tables[0], label)
    each = 8 * len(kinds) + 32 * (label is not None)
    yield planning.planned(planning.Read(tables, {}), planning.Rows(each, "classifying"))

    tables = [staged(table) for table in tables]
    data = [identity(table, axis) for table in tables for axis in ("obs", "var")]
    out.open(["predictions.csv"], data, model.weights_, kinds)
    chances = model.predict_proba(tables)

    def rows(span: slice) -> pd.DataFrame:
        some = chances[span]
        columns = {"predicted": kinds[some.argmax(axis=1)], "probability": some.max(axis=1)}
        return pd.DataFrame(columns | {f"p_{x}": own for x, own in zip(kinds, some.T, strict=True)})

    out.write("predictions.csv", named_rows(tables[0].obs_names, rows))
    if label is not None:
        share = accuracy(kinds[chances.argmax(axis=1)], classes[codes])
        out.said.append(f"The accuracy is {share:.3f}.")
    out.finish()
