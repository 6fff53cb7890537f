"""One store of every kind, and the answers that it gave when it was written.

At each new format, run `python tests/store/samples.py tests/store/format_N.zip` with the release
that brings it. format_1.zip is from commit 8b85ee1.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import daskcorr as dc
from daskcorr.cli import main

ANSWERS = "answers.json"


def data():
    """Twelve samples of two kinds, from no generator that a library could change."""
    kinds = np.arange(12) % 2
    values = np.arange(96).reshape(12, 8) ** 2 % 7 + 9 * (np.arange(8) % 2 == kinds[:, None])
    table = pd.DataFrame(values.astype(float), [f"s{i}" for i in range(12)], list("abcdefgh"))
    return table, np.array(["low", "high"])[kinds]


def write():
    table, kinds = data()
    steps = dc.Preprocessor(log1p=True, scale=True, n_pcs=3)
    matrix = dc.distances(steps.fit_transform(table))
    fit, logged = dc.pam(matrix, 2), dc.Preprocessor(log1p=True)
    things = {
        "against": dc.distances(table[:3], reference=table, metric="manhattan", dtype="float64"),
        "agglomerative": dc.Agglomerative(2).fit(table),
        "choice": dc.choose_k(matrix, [2, 3]),
        "distances": matrix,
        "igtd": dc.IGTD().fit(table),
        "kmedoids": dc.KMedoids(2).fit(table),
        "model": dc.nn.IGTDClassifier(preprocessor=logged, max_epochs=9).fit(table, kinds),
        "modules": dc.modules(table, min_size=2),
        "neighbours": dc.neighbors(matrix, 2),
        "pam": fit,
        "preprocessor": steps,
        "silhouette": dc.silhouette(matrix, fit.labels),
        "stability": dc.stability(matrix, 2, n_boot=3),
        "table": pd.DataFrame({"model": ["a", "b"], "score": [0.5, np.nan]}),
        "tree": dc.linkage(matrix),
    }
    for name, thing in things.items():
        dc.save(thing, f"{name}.zarr", chunks=8)
    table.to_csv("data.csv")
    main(["images", "data.csv", "--rows", "obs", "-o", "images"], standalone_mode=False)


def answers(thing):
    """What a user gets from a loaded thing, as plain values by name."""
    table, _ = data()
    if isinstance(thing, dc.Distances):
        found = {"values": thing.to_numpy(), "rows": thing.labels[0], "columns": thing.labels[1]}
    elif isinstance(thing, xr.Dataset):
        found = dict(thing.variables)
        found |= {"assigned": dc.assign(table, thing).distance} if "medoids" in thing else {}
    elif isinstance(thing, xr.DataArray):
        found = {"values": thing, **thing.coords}
    elif isinstance(thing, pd.DataFrame):
        found = dict(thing.items())
    elif hasattr(thing, "predict_proba"):
        found = {"classes": thing.classes_, "values": thing.predict_proba(table)}
    else:
        values = thing.transform(table) if hasattr(thing, "transform") else thing.labels_
        found = {"values": getattr(values, "X", values)}
    return {name: np.asarray(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write()
        stores = sorted(Path().rglob("*.zarr"))
        Path(ANSWERS).write_text(json.dumps({p.as_posix(): answers(dc.load(p)) for p in stores}))
        shutil.make_archive(str(archive.with_suffix("")), "zip")
