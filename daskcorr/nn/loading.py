"""`dc.nn.loader`."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from daskcorr.data.labels import class_codes
from daskcorr.errors import InputError, seed, whole_number
from daskcorr.formats.channels import as_channels
from daskcorr.igtd.transformer import IGTD, painter_of
from daskcorr.nn.images import Images, at_hand
from daskcorr.nn.ordering import Order
from daskcorr.preprocessing import frozen
from daskcorr.preprocessing.preprocessor import Preprocessor
from daskcorr.types import Array


def loader(
    data: Any,
    igtd: IGTD,
    *,
    label: Any = None,
    preprocessor: Preprocessor | None = None,
    batch_size: int = 256,
    shuffle: bool = True,
    num_workers: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    random_state: int | None = 0,
) -> "ImageLoader":
    """A torch `DataLoader` of `(images, labels)`, or of images alone if there is no `label`.

    No image is stored. Each row comes once an epoch, in a new order each epoch if `shuffle`.
    Under `torch.distributed` the ranks share the rows out, and get the same number of batches.

    Args:
        data: Anything `dc.IGTD` takes. Its features are matched to `igtd` by name.
        igtd: A fitted `dc.IGTD`.
        label: A column's name, or one label a row. Batches hold int64 codes of the sorted
            classes, which the loader's `classes` lists.
        preprocessor: Fitted steps to apply to each batch. By default, a raw file or AnnData gets
            those that the layout's training data had been through. No sample is filtered out.
        batch_size: Rows in a batch.
        shuffle: Mix rows from all over the data.
        num_workers: Processes that read the data. With 0, threads of this one do.
        rank: This process's number, if not that of `torch.distributed`.
        world_size: The number of ranks, likewise. With 1, this process gets every row.
        random_state: Seeds the orders. It must be the same on every rank.

    Returns:
        The loader. Its `classes` are the sorted classes, or None, and `set_epoch(epoch)` makes the
        next pass that of this epoch, counted from 0, as when training resumes.

    Examples:
        >>> import daskcorr as dc
        >>> cells = dc.datasets.cells(40, n_dims=9, n_types=2)
        >>> batches = dc.nn.loader(cells, dc.IGTD().fit(cells), label="label", batch_size=16)
        >>> [tuple(images.shape) for images, labels in batches]
        [(16, 1, 3, 3), (16, 1, 3, 3), (8, 1, 3, 3)]
    """
    tables, classes, codes = as_channels(data), None, None
    if label is not None:
        tables[0], classes, codes = class_codes(tables[0], label)
    tables = [
        frozen.caught_up(table, preprocessor)
        if preprocessor
        else frozen.like_training_data(table, igtd.preprocessor_)
        for table in at_hand(tables, load=False)
    ]
    painter, (rank, ranks) = painter_of(igtd, tables), _place(rank, world_size)
    images = Images(at_hand(tables, load=False), painter)
    order = images.order(
        whole_number("batch_size", batch_size),
        seed=seed(random_state) if shuffle else None,
        rank=rank,
        ranks=ranks,
    )
    workers = whole_number("num_workers", num_workers, least=0)
    return ImageLoader(_Batches(images, order, codes, workers), classes)


def _place(rank: int | None, ranks: int | None) -> tuple[int, int]:
    is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
    if ranks is None:
        ranks = torch.distributed.get_world_size() if is_shared else 1
    if rank is None and whole_number("world_size", ranks) > 1 and not is_shared:
        raise InputError("world_size needs this process's rank too")
    if rank is None:
        rank = torch.distributed.get_rank() if ranks > 1 else 0
    if whole_number("rank", rank, least=0) >= whole_number("world_size", ranks):
        raise InputError(f"rank must be below world_size, which is {ranks}, not {rank}")
    return rank, ranks


class _Batches(IterableDataset[Any]):
    def __init__(self, images: Images, order: Order, codes: Array | None, workers: int) -> None:
        self.images, self.order, self.codes, self.workers = images, order, codes, workers
        self.epoch = 0

    def __len__(self) -> int:
        return len(self.order)

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()  # there is one only inside someone else's DataLoader
        batches = self.images.batches(self.order, self.epoch, 0 if worker else self.workers)
        self.epoch += 1
        if worker:
            batches = itertools.islice(batches, worker.id, None, worker.num_workers)
        if self.codes is None:
            return (images for images, _ in batches)
        return ((images, torch.from_numpy(self.codes[rows])) for images, rows in batches)


class ImageLoader(DataLoader[Any]):
    """What `loader` returns."""

    def __init__(self, batches: _Batches, classes: Array | None) -> None:
        # With a generator of its own, it leaves torch's global random state alone.
        super().__init__(batches, None, generator=torch.Generator())
        self.classes, self._batches = classes, batches

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that of this epoch, counted from 0, as when training resumes."""
        self._batches.epoch = whole_number("epoch", epoch, least=0)
