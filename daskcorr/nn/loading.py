"""Batches of images, made from the table as they are needed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from daskcorr.errors import seed, whole_number
from daskcorr.igtd.painting import Painter
from daskcorr.igtd.transformer import IGTD
from daskcorr.io import blocks
from daskcorr.io.containers import as_table
from daskcorr.io.labels import class_codes, split_labels
from daskcorr.io.reader import BlockReader
from daskcorr.io.staging import reader_of, staged
from daskcorr.runtime import tiling
from daskcorr.types import Array

_BLOCKS_MIXED = 16


def loader(
    data: Any,
    igtd: IGTD,
    *,
    label: Any = None,
    batch_size: int = 256,
    shuffle: bool = True,
    num_workers: int = 0,
    random_state: int | None = 0,
) -> "ImageLoader":
    """A torch `DataLoader` of `(images, labels)`, or of images alone if there is no `label`.

    No image is stored. Each row comes once an epoch, in a new order each epoch if `shuffle`.

    Args:
        data: Anything `dc.distances` takes. Its features are matched to `igtd` by name.
        igtd: A fitted `dc.IGTD`.
        label: A column's name, or one label a row. Batches hold int64 codes of the sorted
            classes, which the loader's `classes` lists.
        batch_size: Rows in a batch.
        shuffle: Mix rows from blocks all over the data.
        num_workers: Processes that make batches; 0 makes them in this one.
        random_state: Seeds the orders.
    """
    table, classes, codes = as_table(data), None, None
    if label is not None:
        table, labels = split_labels(table, label)
        classes, codes = class_codes(labels)
    table = staged(table)
    batches = _Batches(
        reader_of(table),
        igtd.painter(table),
        codes,
        whole_number("batch_size", batch_size),
        seed(random_state) if shuffle else None,
    )
    return ImageLoader(batches, classes, whole_number("num_workers", num_workers, least=0))


class _Batches(IterableDataset[Any]):
    def __init__(
        self, reader: BlockReader, painter: Painter, codes: Array, size: int, seed: int | None
    ) -> None:
        self.reader, self.painter, self.codes = reader, painter, codes
        self.size, self.seed, self.epoch = size, seed, 0

    def __len__(self) -> int:
        return -(-self.reader.spans[-1].stop // self.size)

    def __iter__(self) -> Iterator[Any]:
        """Every worker draws the same order of rows, and makes its own share of the batches."""
        worker = get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        order, held = self._order(), {}
        starts = np.array([span.start for span in self.reader.spans])
        for batch in tiling.spans(len(order), self.size)[first::step]:
            rows = order[batch]
            homes = np.searchsorted(starts, rows, "right") - 1
            parts = []
            for number in np.unique(homes):
                if number not in held:
                    held[number] = self.reader.read(number)
                parts.append(held[number][rows[homes == number] - starts[number]])
            while len(held) > 2 * _BLOCKS_MIXED:
                del held[next(iter(held))]
            block = blocks.joined(parts)[np.argsort(np.argsort(homes, kind="stable"))]
            images = torch.from_numpy(self.painter(block))
            yield images if self.codes is None else (images, torch.from_numpy(self.codes[rows]))

    def _order(self) -> Array:
        spans = self.reader.spans
        if self.seed is None:
            return np.arange(spans[-1].stop)
        rng = np.random.default_rng([self.seed, self.epoch])
        numbers = rng.permutation(len(spans))
        groups = np.array_split(numbers, -(-len(spans) // _BLOCKS_MIXED))
        rows = (np.r_[tuple(spans[number] for number in group)] for group in groups)
        return np.concatenate([rng.permutation(group) for group in rows])


class ImageLoader(DataLoader[Any]):
    """What `loader` returns."""

    def __init__(self, batches: _Batches, classes: Array, num_workers: int) -> None:
        # With a generator of its own, it leaves torch's global random state alone.
        super().__init__(batches, None, num_workers=num_workers, generator=torch.Generator())
        self.classes, self._batches = classes, batches

    def __iter__(self) -> Any:
        self._batches.epoch += 1  # before the workers get their copies
        return super().__iter__()
