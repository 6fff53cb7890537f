"""Each script in `examples/`, at a small size."""

import runpy
import shutil
import sys
from pathlib import Path

import anndata as ad
import matplotlib
import pandas as pd
import pytest

import daskcorr as dc

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_demo(example):
    assert "report.html" in example("demo.py", "out", 100)
    assert dc.load("out/clusters/result.zarr").sizes["replicate"] == 100


def test_cell_types(example):
    dc.datasets.counts(200, 1_500, n_types=3).write_h5ad("x.h5ad")
    assert "3 types, of which 0 dissolved" in example("cell_types.py", "x.h5ad", "out")
    assert ad.read_h5ad("out/cells.h5ad").obs["type"].nunique() == 3


def test_gene_modules(example, rng):
    values = rng.normal(size=(30, 2)).repeat(25, axis=1) + rng.normal(0, 0.3, (30, 50))
    ad.AnnData(values).write_h5ad("x.h5ad")
    halves = (
        f"{name}\t\t" + "\t".join(map(str, range(at, at + 25)))
        for name, at in (("low", 0), ("high", 25))
    )
    Path("sets.gmt").write_text("\n".join(halves))
    assert "high" in example("gene_modules.py", "x.h5ad", "out", "sets.gmt")


@pytest.mark.parametrize("part", ["samples", "alpha", "stability", "genes", "cells", "merges"])
def test_correlation_paper(part, example, shared):
    example(
        "correlation_paper.py", part, "--sets", 1, "--repeats", 1, "--data", shared, "-o", "out"
    )
    assert pd.read_csv(next(Path("out").glob(f"{part}*.csv")))["dataset"].nunique() == 1


def test_igtd_paper_resumes_from_its_scores(example):
    scores = pd.read_csv(shutil.copy(EXAMPLES / "igtd_paper_scores.csv", "kept.csv"))
    gone = (scores["set"] == "tropical") & (scores["model"] == "linear") & (scores["fold"] == 3)
    scores[~gone].to_csv("kept.csv", index=False)
    example("igtd_paper.py", "--only", "tropical", "--repeats", 1, "--scores", "kept.csv")
    assert pd.read_csv("kept.csv").iloc[-1].equals(scores[gone].iloc[0])
