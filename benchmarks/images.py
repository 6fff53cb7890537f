"""IGTD's layout, the loader and the network."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import anndata as ad
import dask
import numpy as np
import pandas as pd
import zarr

import daskcorr as dc
from benchmarks import memory
from benchmarks.clustering import seeded
from benchmarks.timing import Row, race

STEPS = "dc.Preprocessor(target_sum=1e4, log1p=True, n_top_genes=2_000)"


def real(name):
    return Path(os.environ["DASKCORR_TEST_DATA"], "data", name)


def fits(data, **options):
    return seeded(lambda seed: dc.IGTD(random_state=seed, **options).fit(data))


def layout():
    data = dc.read(real("igtd/Example_Gene_Expression_Tabular_Data.txt"), rows="obs")
    for method in ("fast", "published"):
        dc.IGTD(method=method, n_features=300).fit(data)
    for metric in ("euclidean", "correlation"):
        ours, found = fits(data, metric=metric)
        screened, others = fits(data, metric=metric, method="published")
        plain = mock.patch("daskcorr.igtd.search.SCREENED_FROM", np.inf)(
            fits(data, metric=metric, method="published")[0]
        )
        time, theirs, tuned = race(ours, plain, screened, repeats=3, warm_up=False)
        for _ in range(5):
            ours(), screened()
        errors = [np.mean([fit.error_ for fit in each]) for each in (found, others)]
        notes = f"`published`, which screens, {tuned:.3g} s; mean errors of 8 seeds "
        notes += f"{errors[0]:.4g} and {errors[1]:.4g}"
        yield Row(f"IGTD, 1,600 features, `{metric}`", time, "the published search", theirs, notes)


def real_layouts():
    for name in ("colon", "leukemia", "prostate", "arcene", "ovarian"):
        data = real(f"classification/{name}.h5ad")
        (ours, found), (peer, others) = fits(data), fits(data, method="published")
        time, theirs = race(ours, peer, repeats=1, warm_up=False)
        notes = f"errors {found[0].error_:.5g} and {others[0].error_:.5g}"
        yield Row(f"IGTD, {name}", time, "`published`", theirs, notes)


def in_a_process(budget, job):
    """The seconds of `job`, the peak memory, and what it printed."""
    setup = f"import time, dask, daskcorr as dc; dask.config.set({{'daskcorr.memory': {budget!r}}})"
    _, peak, lines = memory.measured(f"{setup}\nt = time.time()\n{job}\nprint(time.time() - t)")
    return float(lines[-1]), memory.peak(peak), " ".join(lines[:-1])


def wide_layout():
    path = memory.DATA / "wide.h5ad"
    if not path.exists():
        steps = dc.Preprocessor(target_sum=1e4, log1p=True)
        steps.fit_transform(dc.datasets.counts(1_000, 20_000, depth=10_000)).write_h5ad(path)
    job = f"errors = dc.IGTD().fit({str(path)!r}).errors_; print(f'{{errors[-1] / errors[0]:.3f}}')"
    time, peak, share = in_a_process("3.5GB", job)
    yield Row(
        "IGTD, 20,000 genes of 1,000 cells", time, notes=f"{peak}; {share} of the first error"
    )


def count_store(copies=1):
    """500,000 simulated cells sorted by type, or several copies of them, as sparse zarr."""
    path = memory.DATA / f"counts-{copies}.zarr"
    if not path.exists():
        if copies == 1:
            data = dc.datasets.counts(500_000, 2_000, n_types=20, depth=300)
            data = data[np.argsort(data.obs["label"].cat.codes.to_numpy(), kind="stable")].copy()
        else:
            data = ad.read_zarr(count_store())
        root = zarr.open_group(path.with_suffix(".draft"), mode="w")
        layout = {
            "chunks": (2**18,),
            "indptr_dtype": "int64",
            "compressors": zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle", clevel=3),
        }
        ad.io.write_elem(root, "X", data.X, dataset_kwargs=layout)
        for _ in range(copies - 1):
            ad.io.sparse_dataset(root["X"]).append(data.X)
        obs = pd.concat([data.obs] * copies, ignore_index=True)
        ad.io.write_elem(root, "obs", obs.set_axis(obs.index.astype(str)))
        ad.io.write_elem(root, "var", data.var)
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        path.with_suffix(".draft").rename(path)
    return path


def loader():
    """annbatch needs Python 3.12: DASKCORR_BENCH_PYTHON may name one that has annbatch[zarrs]."""
    path, saved = count_store(), memory.DATA / "igtd.zarr"
    igtd = dc.IGTD().fit(path)
    dc.save(igtd, saved, overwrite=True)
    batches, sums = dc.nn.loader(path, igtd, label="label"), []
    expected = sum(float(images.sum(dtype=float)) for images, _ in batches)
    np.savez(
        memory.DATA / "layout.npz", pixels=igtd.pixels_ @ [45, 1], span=igtd.span_, low=igtd.low_
    )
    python = os.environ.get("DASKCORR_BENCH_PYTHON", sys.executable)
    script = [
        python,
        Path(__file__).with_name("annbatch_peer.py"),
        path,
        memory.DATA / "layout.npz",
    ]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        total, settings = peer.stdout.readline().strip().split(" ", 1)
        np.testing.assert_allclose(float(total), expected, rtol=1e-5)

        def theirs():
            print(file=peer.stdin, flush=True)
            sums.append(int(peer.stdout.readline()))

        time, other = race(lambda: sums.append(sum(len(y) for _, y in batches)), theirs, repeats=3)
    assert set(sums) == {500_000}
    yield Row("An epoch of 500,000 cells", time, "annbatch and a NumPy scatter", other, settings)
    for copies in (1, 4):
        job = f"dc.nn.loader({str(count_store(copies))!r}, dc.load({str(saved)!r}), label='label')"
        time, peak, _ = in_a_process(None, f"for _ in {job}: pass")
        yield Row(f"Imports and an epoch of {500_000 * copies:,} cells", time, notes=peak)


def fold():
    data = dc.datasets.simulate("tropical")

    def ours():
        model = dc.nn.IGTDClassifier(method="published", max_steps=0, max_epochs=15)
        return model.fit(data, "y")

    with dask.config.set(scheduler="sync"):
        (time,) = race(ours, repeats=3)
    yield Row("15 epochs on 200 images of 50 × 50, one thread", time)


def held_out(name, path, budget):
    job = f"""
scores = dc.nn.cross_validate(
    {str(path)!r}, label="label", n_splits=5, n_repeats=1, max_folds=1, preprocessor={STEPS})
print(", ".join(f"{{row.model}} {{row.accuracy:.3f}}" for row in scores.itertuples()))"""
    time, peak, scores = in_a_process(budget, job)
    return Row(f"The CNN and both controls on {name}", time, notes=f"{peak}; {scores}")


def worm():
    yield held_out("worm neurons", real("single_cell/cao_worm_neuron.h5ad"), None)


def atlas():
    yield held_out("500,000 cells from zarr", count_store(), "1.2GB")


BENCHMARKS = {
    "S15": layout,
    "S15-real": real_layouts,
    "wide": wide_layout,
    "S16": loader,
    "fold": fold,
    "worm-cnn": worm,
    "atlas-cnn": atlas,
}
