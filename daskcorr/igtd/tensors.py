"""Images written out: as one zarr tensor, and as PNG files."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskcorr.data import blocks, row_readers, safe_zarr
from daskcorr.data.names import as_names
from daskcorr.data.stamps import Stamp
from daskcorr.data.table_caching import accessible, staged
from daskcorr.errors import BudgetError, StoreError
from daskcorr.formats.channels import Channels
from daskcorr.igtd.painting import Painter
from daskcorr.runtime import memory, task_context, tiling
from daskcorr.runtime.locations import free_bytes
from daskcorr.runtime.scheduling import run
from daskcorr.store import stores

KIND = "images"
MOST_PICTURES = 100_000
_DIMS = ("obs", "channel", "row", "column")
_CHUNK_VALUES = 2**20
_CHUNKS_A_TASK = 8


def require_room(shape: Sequence[int], path: Path) -> None:
    """Refuse a tensor that might not fit on the disk."""
    if (needed := 4 * math.prod(shape)) > (free := free_bytes(path)):
        raise BudgetError(
            f"the images need up to {memory.readable(needed)}, but {path} has "
            f"{memory.readable(free)} free; keep fewer features, or stream with dc.nn.loader"
        )


def write(tables: Channels, painter: Painter, path: Path, attrs: Any) -> None:
    """Store the images of `tables` at `path`, where there is nothing yet."""
    n, one = tables[0].shape[0], painter.empty(0).shape[1:]
    step = min(max(_CHUNK_VALUES // math.prod(one), 1), n)
    root = stores.begin(path, KIND, "", ["images", "obs"], attrs)
    stores.write_variables(root, {"obs": xr.Variable("obs", tables[0].obs_names)})
    layout = {"shape": (n, *one), "chunks": (step, *one), "dtype": "float32", "fill_value": np.nan}
    stores.create_array(root, "images", _DIMS, **layout)
    tables = [accessible(staged(table), memory.allowance(2**26, 0.25)) for table in tables]
    sources = [table.runs if table.is_lazy else table.values for table in tables]
    chunk = 12 * step * math.prod(one)  # as rows, as images and encoded
    spans = tiling.spans(n, step * max(memory.allowance(_CHUNKS_A_TASK * chunk, 0.5) // chunk, 1))
    local = not all(table.is_lazy for table in tables)
    run(_write_rows, spans, sources, painter, path, label="images", local=local)
    stores.finish(path, "")


def _write_rows(sources: list[Any], painter: Painter, path: Path, span: slice) -> None:
    task_context.require_visible(path)
    rows = np.arange(tiling.size(span))
    images = painter.empty(len(rows))
    for channel, source in enumerate(sources):
        block = source.read(span) if hasattr(source, "read") else blocks.row_range(source, span)
        painter.paint(channel, blocks.as_block(block), rows, images, rows)
    stores.group(path, "r+")["images"].with_config({"write_empty_chunks": True})[span] = images


def read(path: Path) -> xr.DataArray:
    """A stored tensor, lazily."""
    with stores.opened(path) as (root, _):
        array, names = root["images"], as_names(stores.read_variable(root, path, "obs").data)
        if safe_zarr.lacks_chunks(array):
            raise StoreError(f"{path} lacks some chunks; write the images again")
        attrs = {key: value for key, value in root.attrs.items() if key != stores.MARK}
        reader = row_readers.OfArray(array, Stamp(path, "images"))
    like = np.empty((0, *array.shape[1:]), array.dtype)
    values = row_readers.as_dask(reader, array.shape, like, array.chunks[0])
    return xr.DataArray(values, {"obs": names}, _DIMS, "images", attrs)


def picture_names(samples: pd.Index, channels: int) -> list[str]:
    """A file name for each channel of each sample: its position, and what is safe of its name."""
    digits = len(str(len(samples) - 1))
    stems = (
        f"{i:0{digits}}_{re.sub(r'[^A-Za-z0-9_-]+', '_', str(name))[:80]}"
        for i, name in enumerate(samples)
    )
    ends = [f".{channel}" for channel in range(channels)] if channels > 1 else [""]
    return [f"{stem}{end}.png" for stem in stems for end in ends]


def write_pictures(
    images: xr.DataArray, paths: Sequence[Path], limits: tuple[float, float]
) -> None:
    """One grey PNG for each channel of each image, from black to white over `limits`."""
    from PIL import Image

    low, high = limits

    def write_some(span: slice) -> None:
        values = (images.data[span].compute(scheduler="sync") - low) / (high - low or 1)
        greys = np.rint(255 * values.clip(0, 1)).astype(np.uint8).reshape(-1, *images.shape[2:])
        for number, grey in enumerate(greys, span.start * images.shape[1]):
            with paths[number].open("wb") as file:
                Image.fromarray(grey).save(file, "PNG")

    run(write_some, tiling.spans(len(images), images.data.chunksize[0]), label="PNG", local=True)
