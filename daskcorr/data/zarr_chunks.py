"""Plain chunks of a local zarr array, decoded on the calling thread.

Through zarr's event loop a chunk of a megabyte costs about four times what decoding it does.
"""

from collections.abc import Callable
from typing import Any

import numcodecs
import numpy as np

from daskcorr.data.safe_zarr import folder_of
from daskcorr.types import Array

_SELF_DESCRIBING = {"blosc": numcodecs.Blosc, "zstd": numcodecs.Zstd}


def band_reader(stored: Any) -> Callable[[int], Array] | None:
    """What gives the i-th chunk, if chunks are whole rows, one a file, and simply compressed."""
    if (folder := folder_of(stored)) is None:
        return None
    if stored.shards or stored.filters or stored.chunks[1:] != stored.shape[1:]:
        return None
    record: Any = stored.metadata.to_dict()
    if record["zarr_format"] == 2:
        names, is_plain = [codec.codec_id for codec in stored.compressors], record["order"] == "C"
    else:
        first, *names = (codec["name"] for codec in record["codecs"])
        is_plain = first == "bytes" and "big" not in str(record["codecs"][0])
    if not is_plain or len(names) != 1 or names[0] not in _SELF_DESCRIBING:
        return None
    codec, rows, corner = _SELF_DESCRIBING[names[0]](), stored.chunks[0], [0] * (stored.ndim - 1)

    def read(i: int) -> Array:
        try:
            packed = (folder / stored.metadata.encode_chunk_key((i, *corner))).read_bytes()
        except FileNotFoundError:  # it holds only the fill value
            return stored[i * rows : (i + 1) * rows]
        values = np.frombuffer(codec.decode(packed), stored.dtype).reshape(stored.chunks)
        return values[: stored.shape[0] - i * rows]

    return read


def read_rows(stored: Any, span: slice) -> Array:
    """`stored[span]`, by `band_reader` if that serves."""
    read, rows = band_reader(stored), stored.chunks and stored.chunks[0]
    if read is None or span.stop <= span.start:
        return stored[span]
    out = np.empty((span.stop - span.start, *stored.shape[1:]), stored.dtype)
    for top in range(span.start // rows * rows, span.stop, rows):
        part = read(top // rows)[max(span.start - top, 0) : span.stop - top]
        out[max(top - span.start, 0) :][: len(part)] = part
    return out
