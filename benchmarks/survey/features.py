"""The functions and estimators, each with its peer and its usual input."""

import io
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import daskcorr as dc
from benchmarks.survey import peers
from benchmarks.survey.inputs import FOLDER, Input

SIZES = ("tiny", "tenfold")
VALUES = (*SIZES, "tall", "wide", "sparse", "float64", "counts", "ties", "duplicates")
FILES = ("h5ad", "zarr", "zarr by columns", "zarr in crumbs")
KS = ("k = 2", "k = 500")
EVERYTHING = (*VALUES, "missing", *FILES, "workers")


def close(ours, theirs, tolerance=2e-3):
    ours, theirs = (x.toarray() if hasattr(x, "toarray") else np.asarray(x) for x in (ours, theirs))
    ours, theirs = (x[:500] if x.ndim == 2 else x for x in (ours, theirs))
    there = np.isfinite(theirs)
    np.testing.assert_allclose(ours[there], theirs[there], tolerance, tolerance)


def no_worse(ours, theirs):
    assert ours <= 1.03 * theirs + 1e-3, (ours, theirs)


@dataclass(frozen=True)
class Feature:
    """`pair` of an input gives our job and the peer's, whose results `check` compares."""

    work: str
    peer: str
    usual: Input
    pair: Callable
    variants: tuple[str, ...] = SIZES
    check: Callable | None = close


def _distances(data, **options):
    return dc.distances(data, **{"metric": "correlation", **options})


def _whole(ours, peer):
    """A pair that starts from the data, and takes k."""
    return lambda given: [partial(job, given.data, given.k) for job in (ours, peer)]


def _matrix(metric, peer, name, n=1_200, variants=VALUES, kind="float32"):
    pair = _whole(lambda x, _: dc.distances(x, metric=metric).to_numpy(), lambda x, _: peer(x))
    return Feature(f"`{metric}` matrix", name, Input(n, 120, kind=kind), pair, variants)


def _but(*names):
    return tuple(name for name in VALUES if name not in names)


def _against(given):
    data, reference = given.data, given.data[: 40 * given.k]
    ours = lambda: _distances(data, reference=reference).to_numpy()  # noqa: E731
    return ours, partial(peers.against, data, given.k)


def _saving(given):
    def ours(data=given.data):
        shutil.rmtree(FOLDER / "out.zarr", ignore_errors=True)
        dc.save(_distances(data), FOLDER / "out.zarr")

    return ours, partial(peers.stored, given.data, FOLDER / "peer.zarr")


def _loading(given):
    stored = [job() for job in _saving(given)][1]
    return lambda: dc.load(FOLDER / "out.zarr").to_numpy(), lambda: stored[:]


def _tree(method, variants):
    metric = "sqrt_signed_pearson" if method == "ward" else "correlation"
    pair = _whole(
        lambda x, _: dc.linkage(_distances(x, metric=metric), method=method).linkage.data[:, 2],
        lambda x, _: peers.tree(x, method),
    )
    alike = partial(close, tolerance=0.05)  # near-ties may fall either way
    return Feature(f"{method} tree".capitalize(), _TREE, Input(1_500, 120), pair, variants, alike)


def _cutting(given):
    tree = dc.linkage(_distances(given.data))
    return (
        lambda: np.sort(np.bincount(dc.cut(tree, k=given.k).labels.data)),
        lambda: np.sort(np.bincount(peers.cut(tree.linkage.data, given.k))[1:]),
    )


def _silhouette(given):
    data, labels = given.data, np.arange(given.n) % given.k
    return lambda: dc.silhouette(_distances(data), labels), partial(peers.silhouette, data, labels)


def _replicates(method, n_boot=20):
    return _whole(
        lambda x, k: dc.stability(_distances(x), k, method=method, n_boot=n_boot),
        lambda x, k: peers.replicates(x, k, n_boot, method),
    )


def _assigning(given, estimator=False):
    data, few = given.data, given.data[:1_000]
    if estimator:
        model = dc.KMedoids(given.k, metric="correlation").fit(few)
        ours, medoids = lambda: model.transform(data).min(axis=1), model.medoid_indices_
    else:
        fit = dc.pam(_distances(few), given.k)
        ours, medoids = lambda: dc.assign(data, fit).distance, fit.medoids.data
    return ours, partial(peers.assign, data, peers.dense(few[medoids]))


def gene_sets(given):
    """Clusters of n genes, and a GMT file with `width` sets of them."""
    rng, path = np.random.default_rng(0), FOLDER / "sets.gmt"
    names = np.array([f"g{j}" for j in range(given.n)])
    sizes = np.minimum(rng.lognormal(3.5, 1, given.width).astype(int) + 2, given.n)
    sets = ("\t".join(rng.choice(names, size, replace=False)) for size in sizes)
    path.write_text("".join(f"T{i}\t\t{genes}\n" for i, genes in enumerate(sets)))
    return pd.Series(rng.integers(given.k, size=given.n), names, name="cluster"), path


def _enriching(given):
    labels, path = gene_sets(given)
    return lambda: np.sort(dc.enrich(labels, annotations=path).p), partial(
        peers.enrich, labels, path
    )


def _annotating(given):
    adata = given.annotated
    found = dc.neighbors(_distances(adata), given.k)

    def ours():
        dc.annotate(adata, found, overwrite=True)
        return adata.obsp["connectivities"].sum()

    return ours, partial(peers.connectivities, found.indices.data, found.distances.data)


def _components(data, _):
    how = {"target_sum": 1e4, "log1p": True, "n_top_genes": 500, "scale": True, "max_value": 10}
    return np.abs(np.asarray(dc.Preprocessor(**how, n_pcs=20).fit_transform(data).X)[:, :3])


def _alike(ours, theirs):
    assert np.corrcoef(ours[:, 0], theirs[:, 0])[0, 1] > 0.9  # genes that tie are chosen otherwise


def _reading(held, peer, name, usual, variants):
    rows = {"rows": "obs"} if held.startswith("table") else {}
    pair = _whole(lambda x, _: dask.compute(dc.read(x, **rows).X)[0], lambda x, _: peer(x))
    usual = Input(*usual[:2], kind=usual[2], held=held)
    return Feature(f"Reading {held.rpartition('.')[2]}", name, usual, pair, variants)


def _painting(given):
    data = given.data
    igtd = dc.IGTD().fit(data[:2_000])
    layout = igtd.pixels_ @ [igtd.shape_[1], 1], igtd.low_, igtd.span_, igtd.shape_
    return partial(igtd.transform, data), partial(peers.images, data, *layout)


def _network(given, predicting):
    adata, model = given.annotated, dc.nn.IGTDClassifier(method="published", max_steps=0)
    fit = partial(model.set_params(max_epochs=3).fit, adata, "label")
    job = partial(fit().predict_proba, adata) if predicting else fit
    return job, None


def _alone(job):
    return lambda given: (partial(job, given.data, given.k), None)


def _dynamic(given):
    return partial(dc.cut, dc.linkage(_distances(given.data)), min_size=10), None


def _precomputed(given):
    square = _distances(given.data).to_numpy()
    return lambda: dc.distances(square, metric="precomputed"), partial(peers.is_valid, square)


def _edges(given):
    found = dc.neighbors(_distances(given.annotated), given.k)
    return lambda: (dc.edge_list(found), dc.network(found)), None


def _keeping(given):
    fit, path = dc.pam(_distances(given.annotated), given.k), FOLDER / "fit.zarr"
    return lambda: (dc.save(fit, path, overwrite=True), dc.load(path)), None


def _drawing(given):
    matrix = _distances(given.data)
    fit, tree = dc.stability(matrix, given.k, n_boot=5), dc.linkage(matrix)
    figures = {
        dc.plot.clustermap: (matrix, fit),
        dc.plot.embedding: (matrix, fit),
        dc.plot.silhouette: (fit, dc.silhouette(matrix, fit)),
        dc.plot.stability: (fit,),
        dc.plot.consensus: (fit,),
        dc.plot.dendrogram: (tree,),
    }

    def ours():
        for draw, what in figures.items():
            draw(*what, ax=Figure().add_subplot()).figure.savefig(io.BytesIO(), format="png")

    return ours, None


def _validating(given):
    how = {"n_splits": 2, "n_repeats": 1, "max_epochs": 3}
    return partial(dc.nn.cross_validate, given.annotated, label="label", **how), None


_NUMPY, _PAM = "float32 NumPy", "NumPy and FasterPAM"
_TREE, _PDIST = "NumPy and fastcluster", "SciPy `pdist`"

FEATURES = [
    _matrix("correlation", peers.pearson, _NUMPY, variants=EVERYTHING),
    _matrix(
        "signed_spearman", peers.spearman, "SciPy's ranks and NumPy", 600, (*VALUES, "missing")
    ),
    _matrix("cosine", peers.cosine, _NUMPY),
    _matrix("signed_kendall", peers.kendall, "signs and BLAS", 400, _but("wide", "sparse")),
    _matrix("signed_bicor", peers.bicor, _NUMPY, variants=_but("sparse", "ties")),
    _matrix("euclidean", peers.euclidean, "scikit-learn"),
    _matrix("manhattan", peers.manhattan, _PDIST, 700),
    _matrix("jaccard", peers.jaccard, "flags and BLAS", kind="ties", variants=VALUES[:5]),
    _matrix("wasserstein", peers.wasserstein, _PDIST, 700),
    _matrix("wasserstein_gaussian", peers.wasserstein_gaussian, "SciPy `cdist`"),
    _matrix("jensenshannon", peers.jensenshannon, _PDIST, 250),
    _matrix("tropical", peers.tropical, "NumPy `ptp`", 500),
    _matrix("geodesic", peers.geodesic, "scikit-learn and SciPy", 400, VALUES[:4]),
    Feature(
        "Matrix of genes",
        _NUMPY,
        Input(5_000, 600),
        _whole(lambda x, _: _distances(x, axis="var").to_numpy(), lambda x, _: peers.genes(x)),
        (*_but("wide"), *FILES, "workers"),
    ),
    Feature("Against 480 references", _NUMPY, Input(5_000, 120), _against),
    Feature(
        "Matrix to zarr", "NumPy and zarr", Input(1_200, 120), _saving, (*SIZES, "workers"), None
    ),
    Feature("Matrix from zarr", "zarr", Input(1_200, 120), _loading),
    Feature(
        "Neighbours",
        "faiss",
        Input(4_000, 120),
        _whole(lambda x, k: dc.neighbors(_distances(x), k).distances, peers.neighbours),
        (*VALUES, *FILES, *KS, "workers"),
    ),
    Feature(
        "Euclidean neighbours",
        "scikit-learn",
        Input(4_000, 40),
        _whole(
            lambda x, k: dc.neighbors(dc.distances(x, metric="euclidean"), k).distances,
            peers.nearby,
        ),
        (*VALUES, *KS),
    ),
    Feature(
        "Pairs within a radius",
        "faiss",
        Input(4_000, 120),
        _whole(
            lambda x, _: dc.neighbors(_distances(x), radius=0.3).sizes["edge"],
            lambda x, _: peers.within(x, 0.3),
        ),
    ),
    Feature(
        "PAM",
        _PAM,
        Input(1_500, 120),
        _whole(lambda x, k: float(dc.pam(_distances(x), k).loss), peers.pam),
        (*EVERYTHING, *KS),
        no_worse,
    ),
    Feature(
        "`KMedoids.fit`",
        _PAM,
        Input(1_500, 120),
        _whole(lambda x, k: dc.KMedoids(k, metric="correlation").fit(x).inertia_, peers.pam),
        check=no_worse,
    ),
    _tree("average", EVERYTHING),
    *(_tree(method, ("tiny", "ties", "duplicates")) for method in ("single", "complete", "ward")),
    Feature(
        "`Agglomerative.fit`",
        _TREE,
        Input(1_200, 120),
        _whole(
            lambda x, k: dc.Agglomerative(k, metric="correlation").fit(x).linkage_[:, 2],
            lambda x, _: peers.tree(x),
        ),
    ),
    Feature("Cut", "SciPy `fcluster`", Input(1_500, 120), _cutting, (*SIZES, *KS)),
    Feature("Dynamic cut", "", Input(1_500, 120), _dynamic),
    Feature(
        "Silhouette",
        "NumPy and scikit-learn",
        Input(1_500, 120),
        _silhouette,
        (*SIZES, *KS, "workers"),
    ),
    Feature(
        "Choosing k from 2 to 12",
        "FasterPAM and scikit-learn",
        Input(700, 120),
        _whole(lambda x, k: dc.choose_k(_distances(x), range(2, k + 1)), peers.choose_k),
        check=None,
    ),
    *(
        Feature(
            f"20 {name} replicates",
            peer,
            Input(700, 120),
            _replicates(method),
            (*SIZES, *KS, "workers"),
            None,
        )
        for name, method, peer in (("PAM", "pam", _PAM), ("tree", "average", _TREE))
    ),
    Feature(
        "AU values, 10 × 10 replicates",
        _TREE,
        Input(200, 400),
        _whole(
            lambda x, _: dc.multiscale(_distances(x), n_boot=10),
            lambda x, _: peers.multiscale(x, 10),
        ),
        check=None,
    ),
    Feature(
        "Comparing two metrics",
        _PAM,
        Input(500, 120),
        _whole(
            lambda x, k: dc.compare(x, metrics=["correlation", "abs_pearson"], k=k, n_boot=10),
            lambda x, k: [peers.replicates(x, k, 10, "pam") for _ in range(2)],
        ),
        check=None,
    ),
    Feature(
        "Gene modules",
        "NumPy and fastcluster, with a plain cut",
        Input(300, 2_000),
        _whole(lambda x, _: dc.modules(x), peers.modules),
        (*SIZES, "counts", "h5ad"),
        None,
    ),
    Feature("Assigning", _NUMPY, Input(20_000, 120), _assigning, (*SIZES, "sparse", *KS)),
    Feature(
        "`KMedoids.transform`", _NUMPY, Input(20_000, 120), partial(_assigning, estimator=True)
    ),
    Feature("Enrichment", "sets and SciPy", Input(2_000, 1_000), _enriching, (*SIZES, "k = 2")),
    Feature("Neighbours into AnnData", "scanpy", Input(5_000, 40), _annotating),
    Feature(
        "Counts to components",
        "scanpy",
        Input(3_000, 3_000, kind="sparse"),
        _whole(_components, lambda x, _: peers.components(x)),
        (*SIZES, "counts", *FILES, "workers"),
        _alike,
    ),
    Feature(
        "Imputing",
        "",
        Input(300, 300, kind="ties"),
        _alone(lambda x, _: dc.Preprocessor(log1p=True, impute=True).fit_transform(x)),
    ),
    _reading(
        "table.csv",
        peers.table,
        "pandas",
        (2_000, 500, "float32"),
        (*SIZES, "tall", "wide", "counts", "missing"),
    ),
    _reading("table.parquet", peers.table, "pandas", (2_000, 500, "float32"), SIZES),
    _reading("10x", peers.tenx, "scanpy", (3_000, 3_000, "sparse"), SIZES),
    _reading("file.h5ad", peers.loaded, "anndata", (3_000, 3_000, "sparse"), (*SIZES, "counts")),
    _reading(
        "rows.zarr",
        peers.loaded,
        "anndata",
        (3_000, 3_000, "sparse"),
        (*SIZES, "counts", *FILES[2:]),
    ),
    Feature(
        "IGTD",
        "`published`",
        Input(500, 400),
        _whole(
            lambda x, _: dc.IGTD().fit(x).error_,
            lambda x, _: dc.IGTD(method="published").fit(x).error_,
        ),
        (*SIZES, "tall", "ties"),
        no_worse,
    ),
    Feature(
        "Images", "a NumPy scatter", Input(5_000, 400), _painting, (*SIZES, "float64", "counts")
    ),
    Feature("Training for 3 epochs", "", Input(400, 900), partial(_network, predicting=False)),
    Feature("Predicting", "", Input(400, 900), partial(_network, predicting=True)),
    Feature("Cross-validation in 2 folds", "", Input(400, 400), _validating),
    Feature("Checking a precomputed matrix", "SciPy", Input(1_200, 120), _precomputed, check=None),
    Feature(
        "Row means through xarray",
        _NUMPY,
        Input(1_500, 120),
        _whole(
            lambda x, _: _distances(x).to_xarray().mean("obs_1").to_numpy(),
            lambda x, _: peers.pearson(x).mean(axis=1),
        ),
    ),
    Feature("Edge list and network", "", Input(5_000, 40), _edges),
    Feature("Saving and loading clusters", "", Input(5_000, 40), _keeping),
    Feature("Six figures", "", Input(1_500, 120), _drawing),
]
