"""What a user would write without daskcorr, at its fastest. Each imports only what it needs."""

from pathlib import Path

import numpy as np


def loaded(data):
    if not isinstance(data, Path):
        return data
    import anndata

    return (anndata.read_zarr if data.is_dir() else anndata.read_h5ad)(data).X


def dense(data):
    values = loaded(data)
    values = values.toarray() if hasattr(values, "toarray") else values
    return values.astype(np.float32, copy=False)


def unit(values, centre=True):
    values = values - values.mean(axis=1, keepdims=True) if centre else values
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def gaps(rows, others=None):
    """1 - rho of unit rows. The copy avoids the slower symmetric product."""
    found = rows @ (rows if others is None else others).T.copy()
    return np.maximum(np.subtract(1, found, out=found), 0, out=found)


def _with_missing(values, method):
    import pandas as pd

    return 1 - pd.DataFrame(values.T).corr(method).to_numpy()


def pearson(data):
    values = loaded(data)
    if hasattr(values, "toarray") and values.shape[1] > 4 * values.shape[0]:
        means = np.asarray(values.mean(axis=1))
        products = (values @ values.T).toarray() - values.shape[1] * means * means.T
        spread = np.sqrt(products.diagonal())
        return 1 - products / spread / spread[:, None]
    values = dense(values)
    return _with_missing(values, "pearson") if np.isnan(values[:9]).any() else gaps(unit(values))


def spearman(data):
    from scipy.stats import rankdata

    if np.isnan((values := dense(data))[:9]).any():
        return _with_missing(values, "spearman")
    return gaps(unit(rankdata(values, axis=1).astype(np.float32)))


def cosine(data):
    from sklearn.metrics.pairwise import cosine_distances

    values = loaded(data)
    is_sparse = hasattr(values, "toarray")
    return cosine_distances(values) if is_sparse else gaps(unit(dense(values), centre=False))


def kendall(data):
    values = dense(data)
    i, j = np.triu_indices(values.shape[1], 1)
    return gaps(unit(np.sign(values[:, i] - values[:, j]), centre=False))


def bicor(data):
    values = dense(data)
    values = values - np.median(values, axis=1, keepdims=True)
    scaled = values / (9 * np.median(np.abs(values), axis=1, keepdims=True))
    return gaps(unit(values * np.maximum(1 - scaled**2, 0) ** 2, centre=False))


def euclidean(data):
    from sklearn.metrics.pairwise import euclidean_distances

    return euclidean_distances(loaded(data))


def manhattan(data):
    from scipy.spatial.distance import pdist, squareform
    from sklearn.metrics.pairwise import manhattan_distances

    values = loaded(data)
    is_sparse = hasattr(values, "toarray")
    return manhattan_distances(values) if is_sparse else squareform(pdist(values, "cityblock"))


def jaccard(data):
    flags = (dense(data) != 0).astype(np.float32)
    shared, sizes = flags @ flags.T.copy(), flags.sum(axis=1)
    return 1 - shared / (sizes + sizes[:, None] - shared)


def wasserstein(data):
    values = np.sort(dense(data))
    return manhattan(values) / values.shape[1]


def wasserstein_gaussian(data):
    from scipy.spatial.distance import cdist

    values = dense(data)
    moments = np.column_stack([values.mean(axis=1), values.std(axis=1)])
    return cdist(moments, moments)


def jensenshannon(data):
    from scipy.spatial.distance import pdist, squareform

    return squareform(pdist(dense(data), "jensenshannon")) / np.sqrt(np.log(2))


def tropical(data):
    from scipy.spatial.distance import squareform

    values = dense(data)
    ranges = [np.ptp(values[i + 1 :] - row, axis=1) for i, row in enumerate(values)]
    return squareform(np.concatenate(ranges))


def geodesic(data):
    from scipy.sparse.csgraph import dijkstra
    from sklearn.neighbors import kneighbors_graph

    graph = kneighbors_graph(loaded(data), 10, mode="distance")
    return dijkstra(graph.maximum(graph.T))


def genes(data):
    return pearson(loaded(data).T)


def against(data, k):
    rows = unit(dense(data))
    return gaps(rows, rows[: 40 * k])


def is_valid(square):
    from scipy.spatial.distance import is_valid_dm

    return is_valid_dm(square)


def stored(data, path):
    import zarr

    codec = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    how = {"chunks": (1024, 1024), "compressors": codec, "overwrite": True}
    return zarr.create_array(path, data=pearson(data), **how)


def neighbours(data, k):
    import faiss

    rows = np.ascontiguousarray(unit(dense(data)))
    return 1 - faiss.knn(rows, rows, k + 1, faiss.METRIC_INNER_PRODUCT)[0][:, 1:]


def nearby(data, k):
    """scikit-learn picks a tree for few dimensions."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, n_jobs=2).fit(loaded(data)).kneighbors()[0]


def within(data, radius):
    import faiss

    rows = np.ascontiguousarray(unit(dense(data)))
    index = faiss.IndexFlatIP(rows.shape[1])
    index.add(rows)
    return (len(index.range_search(rows, 1 - radius)[1]) - len(rows)) / 2


def _fasterpam(matrix, k):
    import kmedoids

    return kmedoids.fasterpam(matrix.T, k, random_state=0, n_cpu=1)  # fastest in Fortran order


def pam(data, k):
    return _fasterpam(pearson(data), k).loss


def _tree(matrix, method="average"):
    import fastcluster
    from scipy.spatial.distance import squareform

    return fastcluster.linkage(squareform(matrix, checks=False), method, preserve_input=False)


def tree(data, method="average"):
    """Ward's distances are the roots of half the gaps."""
    matrix = pearson(data)
    return _tree(np.sqrt(matrix / 2) if method == "ward" else matrix, method)[:, 2]


def cut(rows, k):
    from scipy.cluster.hierarchy import fcluster

    return fcluster(rows, k, "maxclust")


def _widths(matrix, labels):
    from sklearn.metrics import silhouette_samples

    np.fill_diagonal(matrix, 0)
    return silhouette_samples(matrix, labels, metric="precomputed")


def silhouette(data, labels):
    return _widths(pearson(data), labels)


def clusters(data, k):
    matrix = pearson(data)
    labels = _fasterpam(matrix, k).labels
    return np.column_stack([labels, _widths(matrix, labels)])


def choose_k(data, k):
    matrix = pearson(data)
    return [_widths(matrix, _fasterpam(matrix, each).labels).mean() for each in range(2, k + 1)]


def replicates(data, k, n_boot, method):
    """Only the clustering of each replicate, with no score."""
    matrix, rng = pearson(data), np.random.default_rng(0)
    for _ in range(n_boot):
        drawn = np.unique(rng.integers(len(matrix), size=len(matrix)))
        part = matrix.take(drawn, axis=0).take(drawn, axis=1)
        _fasterpam(part, min(k, len(part))) if method == "pam" else cut(_tree(part), k)


def multiscale(data, n_boot):
    values, rng = dense(data), np.random.default_rng(0)
    for tenths in np.repeat(range(5, 15), n_boot):
        drawn = rng.integers(values.shape[1], size=values.shape[1] * tenths // 10)
        _tree(gaps(unit(values.take(drawn, axis=1))))


def modules(data, k):
    """With a plain cut, which is less work than the dynamic one."""
    rows = unit(dense(data).T)
    labels = cut(_tree(np.sqrt(np.abs(1 - np.abs(rows @ rows.T.copy())))), k)
    parts = (rows[labels == label] for label in np.unique(labels))
    return rows @ np.array([np.linalg.svd(part, full_matrices=False)[2][0] for part in parts]).T


def assign(data, medoids):
    return gaps(unit(dense(data)), unit(medoids)).min(axis=1)


def enrich(labels, path):
    from scipy.stats import hypergeom

    sets = [set(line.split("\t")[2:]) for line in path.read_text().splitlines()]
    known = set().union(*sets) & set(labels.index)
    members = [set(own.index) & known for _, own in labels.groupby(labels)]
    counts = [(len(a & b), len(a & known), len(b)) for a in sets for b in members]
    shared, of_term, of_cluster = np.array([each for each in counts if each[0]]).T
    return np.sort(hypergeom.sf(shared - 1, len(known), of_term, of_cluster))


def connectivities(indices, distances):
    from scanpy.neighbors._connectivity import umap

    n, k = indices.shape
    with_self = np.c_[np.arange(n), indices], np.c_[np.zeros(n, np.float32), distances]
    return umap(*with_self, n_obs=n, n_neighbors=k + 1).sum()


def components(data):
    import anndata
    import scanpy as sc

    adata = anndata.AnnData(loaded(data).astype(np.float32))
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=500, subset=True)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, 20, svd_solver="covariance_eigh" if adata.n_obs > 500 else "full")
    return np.abs(adata.obsm["X_pca"][:, :3])


def table(path):
    import pandas as pd

    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_numpy()
    with path.open() as file:  # Arrow is the faster until there are thousands of columns
        engine = "pyarrow" if file.readline().count(",") < 2_000 else "c"
    return pd.read_csv(path, index_col=0, engine=engine).to_numpy()


def tenx(path):
    import scanpy as sc

    return sc.read_10x_mtx(path).X


def convert(path, target):
    import anndata

    anndata.read_h5ad(path).write_zarr(target)


def images(data, pixels, low, span, shape):
    values = dense(data)
    found = np.zeros((len(values), shape[0] * shape[1]), np.float32)
    found[:, pixels] = (values - low.astype(np.float32)) / span.astype(np.float32)
    return found.reshape(-1, 1, *shape)


def write(values, path):
    import pandas as pd

    pd.DataFrame(values).to_csv(path)
