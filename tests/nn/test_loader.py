import functools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import daskcorr as dc
from daskcorr.nn import images as reading
from daskcorr.nn import ordering
from tests.containers import CONTAINERS, annotated

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def streamed(monkeypatch):
    """Even a tiny file is read in many windows and chunks."""
    monkeypatch.setattr(reading, "SMALL_BYTES", 0)
    monkeypatch.setattr(reading, "Order", functools.partial(ordering.Order, window_values=0))
    monkeypatch.setattr(ordering, "LEAST_WINDOW", 128)
    monkeypatch.setattr("daskcorr.data.row_readers.LEAST_READ", 400)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("container", ["numpy", "h5ad", "zarr_csr"])
@pytest.mark.usefixtures("streamed")
def test_each_cell_comes_once_an_epoch_in_a_new_order(workers, container, tmp_path, rng):
    values = rng.random((10, 6))
    data = CONTAINERS[container](values, tmp_path)
    igtd, options = dc.IGTD().fit(data), {"label": np.arange(10) * 3, "batch_size": 3}
    expected, orders = igtd.transform(values), []
    batches = dc.nn.loader(data, igtd, num_workers=workers, **options)
    for loader in (batches, batches, dc.nn.loader(data, igtd, num_workers=workers, **options)):
        images, codes = map(torch.cat, zip(*loader, strict=True))
        assert codes.dtype == torch.int64
        assert sorted(codes.tolist()) == list(range(10))
        assert np.array_equal(images, expected[codes])
        orders.append(codes.tolist())
    assert orders[0] == orders[2] != orders[1]


def test_unshuffled_and_unlabelled(rng):
    values = rng.random((10, 6))
    igtd = dc.IGTD().fit(values)
    batches = dc.nn.loader(values, igtd, batch_size=4, shuffle=False)
    assert len(batches) == 3
    assert np.array_equal(torch.cat(list(batches)), igtd.transform(values))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.diagonal
def test_every_container_gives_the_same_batches(container, tmp_path, rng):
    values = (rng.poisson(0.7, (300, 7)) * [1, 1, 1, -1, 1, 1, 1]).astype(np.float32)
    values[100:140] = 0
    igtd, rows = dc.IGTD(n_features=5).fit(values), np.arange(300)
    found, expected = (
        list(dc.nn.loader(data, igtd, label=rows, batch_size=32))
        for data in (CONTAINERS[container](values, tmp_path), values)
    )
    assert [len(codes) for _, codes in found] == [32] * 9 + [12]
    for (images, codes), (_, same) in zip(found, expected, strict=True):
        assert torch.equal(codes, same)
        assert np.array_equal(images, igtd.transform(values[codes]))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"compressors": zarr.codecs.BloscCodec()},
        {"compressors": zarr.codecs.GzipCodec()},
        {"serializer": zarr.codecs.BytesCodec(endian="big")},
        {"shards": (14, 5)},
        {"zarr_format": 2},
        {"zarr_format": 2, "order": "F"},
    ],
)
def test_chunks_are_decoded_as_zarr_decodes_them(layout, tmp_path, rng):
    values = rng.random((100, 5))
    values[20:50] = 3  # these chunks are not written
    zarr.create_array(tmp_path / "x.zarr", data=values, chunks=(7, 5), fill_value=3, **layout)
    igtd = dc.IGTD().fit(values)
    batches = dc.nn.loader(tmp_path / "x.zarr", igtd, shuffle=False)
    assert np.array_equal(torch.cat(list(batches)), igtd.transform(values))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("workers", [0, 2])
def test_preprocessed_channels_stream(workers, tmp_path):
    counts = dc.datasets.counts(400, 30, depth=40)
    counts.write_h5ad(tmp_path / "x.h5ad", compression="gzip")
    steps = dc.Preprocessor(target_sum=100, log1p=True).fit(counts)
    igtd = dc.IGTD().fit([counts, steps.transform(counts)])
    lazy = [tmp_path / "x.h5ad", steps.transform(tmp_path / "x.h5ad")]
    batches = dc.nn.loader(lazy, igtd, label=np.arange(400), num_workers=workers)
    images, rows = map(torch.cat, zip(*batches, strict=True))
    assert np.array_equal(images, igtd.transform([counts, steps.transform(counts)])[rows])


def test_a_sorted_file_is_mixed_and_no_chunk_is_read_much_more_than_once(
    streamed, monkeypatch, tmp_path, rng
):
    labels = np.repeat(list("abcd"), 2_000)
    data = annotated(sparse.random(8_000, 10, 0.5, "csr", np.float32, rng))
    data.obs["kind"] = labels
    data.write_zarr(tmp_path / "x.zarr")
    group = zarr.open_group(tmp_path / "x.zarr", use_consolidated=False)
    for name in ("data", "indices"):
        group["X"].create_array(name, data=getattr(data.X, name), chunks=(100,), overwrite=True)
    zarr.consolidate_metadata(tmp_path / "x.zarr")
    batches = dc.nn.loader(tmp_path / "x.zarr", dc.IGTD().fit(data), label="kind", batch_size=128)
    reads, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda at: reads.extend(at.parts[-3:-1]) or read(at))
    shares = np.array([np.bincount(codes, minlength=4) / len(codes) for _, codes in batches])
    assert batches.classes.tolist() == list("abcd")
    assert np.abs(shares - 0.25).max() < 0.1
    assert 400 <= reads.count("data") < 400 + 2 * ordering.STRETCHES


@given(
    n=st.integers(1, 9_000),
    size=st.integers(2, 700),
    ranks=st.integers(1, 5),
    seed=st.none() | st.integers(0, 9),
)
def test_ranks_share_the_rows_and_take_as_many_steps(n, size, ranks, seed):
    if n < ranks:
        with pytest.raises(ValueError, match="same number of batches"):
            ordering.Order(n, 2**20, size, seed, ranks=ranks)
        return
    rows = []
    for rank in range(ranks):
        order = ordering.Order(n, 2**20, size, seed, rank=rank, ranks=ranks)
        windows = list(order.windows(3))
        sizes = np.concatenate([np.diff(window.edges) for window in windows])
        assert len(sizes) == len(order) == -(-n // (ranks * size))
        assert 0 < sizes.min() <= sizes.max() <= size
        rows += [window.rows for window in windows]
    assert np.array_equal(np.sort(np.concatenate(rows)), np.arange(n))


RANK = """
import json, sys, numpy as np, torch, daskcorr as dc
rank, folder = int(sys.argv[1]), sys.argv[2]
torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
values = np.random.default_rng(0).random((33, 2))
batches = dc.nn.loader(values, dc.IGTD().fit(values), label=np.arange(33), batch_size=8)
rows = []
for _, codes in batches:
    torch.distributed.all_reduce(torch.ones(1))  # hangs unless both take as many steps
    rows += codes.tolist()
print(json.dumps(rows))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface")
def test_two_real_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, rank, tmp_path], stdout=subprocess.PIPE)
        for rank in "01"
    ]
    try:
        rows = [json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert sorted(rows[0] + rows[1]) == list(range(33))


def test_set_epoch_resumes_and_the_seed_matters(rng):
    values = rng.random((50, 4))
    igtd = dc.IGTD().fit(values)
    first, again, other = (dc.nn.loader(values, igtd, random_state=seed) for seed in (0, 0, 1))
    epochs = [next(iter(first)) for _ in range(3)]
    again.set_epoch(2)
    assert torch.equal(next(iter(again)), epochs[2])
    assert not torch.equal(next(iter(other)), epochs[0])


def test_faults_are_named(streamed, tmp_path, rng):
    values = rng.random((20, 4))
    igtd = dc.IGTD().fit(values)
    values[13, 2] = np.nan
    with pytest.raises(ValueError, match="missing or infinite"):
        list(dc.nn.loader(CONTAINERS["zarr_csr"](values, tmp_path), igtd))
    with pytest.raises(ValueError, match="rank must be below"):
        dc.nn.loader(values, igtd, rank=2, world_size=2)
