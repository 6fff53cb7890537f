"""`cluster::pam`, its silhouette and `hclust` on 35 cancer data sets under six metrics."""

import numpy as np
import pandas as pd
import pytest

import daskcorr as dc
from tests import oracles


def integers(text):
    return np.array(text.split(","), int)


@pytest.mark.parametrize("number", range(35))
def test_r_agrees(number, shared):
    table = pd.read_csv(shared / "expected/r_clustering.tsv", sep="\t")
    name = table["dataset"].unique()[number]
    rows = table[table["dataset"] == name]
    assert len(rows) == 6
    values = dc.read(shared / f"data/cancer_clustering/{name}.h5ad").X.compute().astype(np.float64)
    scaled = dc.Preprocessor(scale=True).fit_transform(values)
    for row in rows.itertuples():
        matrix = dc.distances(scaled, metric=row.metric, dtype="float64")
        tree, fit = dc.linkage(matrix, method="average"), dc.pam(matrix, row.k, method="classic")
        assert tree.linkage[:, 2].sum() == pytest.approx(row.average_height_sum, rel=1e-7)
        assert oracles.same_partition(dc.cut(tree, k=row.k).labels, integers(row.average_labels))

        labels, square = integers(row.pam_labels), matrix.to_numpy()
        assert fit.loss == pytest.approx(row.pam_loss, rel=1e-7)
        width = pytest.approx(row.pam_silhouette, rel=1e-7, abs=5e-11)  # R printed ten decimals
        assert dc.silhouette(matrix, labels).mean() == width
        if not oracles.same_partition(fit.labels, labels):  # only where the two are tied
            theirs = integers(row.pam_medoids)
            assert oracles.loss(square, theirs) == pytest.approx(fit.loss, rel=1e-12)
            differing = list(set(theirs) ^ set(fit.medoids.values))
            sizes = np.minimum(*(np.bincount(a)[a] for a in (labels, fit.labels.values)))
            assert differing
            assert (sizes[differing] == 2).all()
