"""The bootstrap, beside a FasterPAM loop and R's fpc and pvclust."""

import os
from pathlib import Path

import numpy as np

import daskcorr as dc
from benchmarks import memory, r
from benchmarks.clustering import cells, seeded
from benchmarks.millions import cell_store, from_zarr
from benchmarks.timing import Row, race


def real(name):
    return dc.read(Path(os.environ["DASKCORR_TEST_DATA"], "data", name)).X.compute()


def pam_replicates():
    import kmedoids

    square = cells(5_000).to_numpy()
    matrix = dc.distances(square, metric="precomputed")

    def loop(seed):
        rng = np.random.default_rng(seed)
        for replicate in range(100):
            drawn = np.unique(rng.integers(5_000, size=5_000))
            part = square.take(drawn, axis=0).take(drawn, axis=1)
            kmedoids.fasterpam(part.T, 10, random_state=replicate, n_cpu=1)

    dc.stability(matrix, 10, n_boot=2)
    ours, _ = seeded(lambda seed: dc.stability(matrix, 10, random_state=seed))
    time, theirs = race(ours, seeded(loop)[0], repeats=3, warm_up=False)
    yield Row("100 PAM replicates with all scores, 5,000 cells", time, "FasterPAM loop", theirs)


def clusterboot(genes, method, k, n_boot):
    """R's seconds, its mean Jaccard scores, and its clusters."""
    how = {
        "average": 'clustermethod=disthclustCBI, method="average"',
        "pam": "clustermethod=claraCBI, usepam=TRUE, diss=TRUE",
    }[method]
    script = f"""suppressMessages(library(fpc)); seconds <- system.time(
        b <- clusterboot(as.dist(sqrt(pmax(1 - abs(cor(t(x))), 0))), B={n_boot}, distances=TRUE,
            {how}, k={k}, count=FALSE, seed=1))[["elapsed"]]
        answer <- c(b$bootmean, b$partition - 1)"""
    seconds, answer = r.run(script, genes)
    return seconds, answer[:k], answer[k:].astype(int)


def jaccard_gaps(scores, means, labels):
    """Our mean Jaccard scores less R's, in standard errors of the difference."""
    ours = scores.labels.to_numpy()
    theirs = labels[np.unique(ours, return_index=True)[1]]
    assert np.array_equal(theirs[ours], labels)
    error = scores.jaccard.std("replicate").to_numpy() * np.sqrt(2 / scores.sizes["replicate"])
    return (scores.jaccard.mean("replicate").to_numpy() - means[theirs]) / np.maximum(error, 1e-9)


def tree_replicates():
    genes = real("yeast/01_alpha_factor.h5ad").T[:1_000]
    runs = [clusterboot(genes, "average", 10, 100) for _ in range(3)]
    ours, scores = seeded(
        lambda seed: dc.stability(
            dc.distances(genes, metric="sqrt_abs_pearson"), 10, method="average", random_state=seed
        )
    )
    (time,) = race(ours)
    gaps = jaccard_gaps(scores[0], *runs[0][1:])
    yield Row(
        "100 tree replicates, 1,000 yeast genes",
        time,
        "R `fpc::clusterboot`",
        np.median([run[0] for run in runs]),
        f"Jaccard means within {np.abs(gaps).max():.1f} standard errors",
    )


def pvclust(samples, n_boot):
    """R's seconds on two processes, and its merge heights, AU, BP and their standard errors."""
    script = f"""library(pvclust); colnames(x) <- seq_len(ncol(x)); rownames(x) <- seq_len(nrow(x))
        seconds <- system.time(p <- pvclust(t(x), method.hclust="average", nboot={n_boot},
            method.dist="correlation", parallel=2L, iseed=1, quiet=TRUE))[["elapsed"]]
        answer <- c(p$hclust$height, unlist(p$edges[c("au", "bp", "se.au", "se.bp")]))"""
    seconds, answer = r.run(script, samples)
    return seconds, answer.reshape(5, -1)


def support_gaps(tree, theirs):
    """Our AU and BP values less pvclust's, in standard errors of the difference."""
    np.testing.assert_allclose(tree.linkage[:, 2], theirs[0], rtol=1e-4)
    ours = tree[["au", "bp", "au_error", "bp_error"]].to_array().to_numpy()
    return (ours[:2] - theirs[1:3]) / np.maximum(np.hypot(ours[2:], theirs[3:]), 1e-3)


def au_values():
    samples = real("cancer_clustering/khan-2001.h5ad")
    theirs, answer = pvclust(samples, 1_000)
    matrix = dc.distances(samples, metric="correlation")
    dc.multiscale(matrix, n_boot=2)
    ours, trees = seeded(lambda seed: dc.multiscale(matrix, random_state=seed))
    (time,) = race(ours, repeats=3, warm_up=False)
    gaps = np.abs(support_gaps(trees[0], answer))
    notes = f"{(gaps < 2).mean():.0%} of AU and BP within 2 standard errors; most {gaps.max():.1f}"
    yield Row("AU values, 83 × 1,069, 10 × 1,000 replicates", time, "R pvclust", theirs, notes)


def without_a_matrix():
    for method, n_boot in (("pam", 100), ("average", 3)):
        job = f"dc.stability(d, 30, method={method!r}, n_boot={n_boot}).jaccard.mean().item()"
        time, _, peak, jaccard = from_zarr(cell_store(200_000), "3.2GB", job)
        notes = f"{memory.peak(peak)}; mean Jaccard {float(jaccard):.2f}"
        yield Row(f"{n_boot} {method} replicates, 200,000 cells, k = 30", time, notes=notes)


BENCHMARKS = {
    "S14": pam_replicates,
    "clusterboot": tree_replicates,
    "pvclust": au_values,
    "large-bootstrap": without_a_matrix,
}
