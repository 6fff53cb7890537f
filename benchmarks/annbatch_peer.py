"""The peer of S16, in a Python of its own. Each line on standard input runs one epoch.

It reads its own sharded copy of the data, with the Rust codecs, at the best of a few settings.
"""

import itertools
import sys
import time
from pathlib import Path

import annbatch
import anndata as ad
import numpy as np
import zarr

zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
source, layout = Path(sys.argv[1]), np.load(sys.argv[2])
copy = source.with_suffix(".annbatch")
if not copy.exists():
    annbatch.write_sharded(zarr.open_group(copy, mode="w"), ad.read_zarr(source))
root = zarr.open_group(copy, mode="r")
stored, labels = ad.io.sparse_dataset(root["X"]), root["obs/label/codes"][:].astype(np.int64)
pixels, factor = (
    layout["pixels"],
    (1 / np.where(layout["span"] > 0, layout["span"], np.inf)).astype(np.float32),
)
blank = np.zeros(45 * 45, np.float32)
blank[pixels] = -layout["low"] * factor


def epoch(chunk_size, chunks):
    loader = annbatch.Loader(
        batch_size=256,
        chunk_size=chunk_size,
        preload_nchunks=chunks,
        shuffle=True,
        return_index=True,
    ).add_dataset(stored)
    for batch in loader:
        block = batch["X"]
        images = np.zeros((block.shape[0], len(blank)), np.float32)
        starts = np.repeat(np.arange(0, images.size, len(blank)), np.diff(block.indptr))
        images.ravel()[starts + pixels.take(block.indices)] = block.data * factor.take(
            block.indices
        )
        if layout_has_offsets:
            images += blank
        yield images.reshape(-1, 1, 45, 45), labels[batch["index"]]


def seconds(settings):
    start = time.perf_counter()
    for _ in itertools.islice(epoch(*settings), 512):
        pass
    return time.perf_counter() - start


layout_has_offsets = blank.any()
best = min([(64, 256), (256, 64), (512, 32), (512, 64)], key=seconds)
total = sum(images.sum(dtype=float) for images, _ in epoch(*best))
print(total, f"the peer mixes {best[1]} runs of {best[0]} rows", flush=True)
for _ in sys.stdin:
    print(sum(len(codes) for _, codes in epoch(*best)), flush=True)
