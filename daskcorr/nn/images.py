"""A table's rows as batches of images, painted as they are needed."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from daskcorr.data import blocks
from daskcorr.data.row_readers import Runs
from daskcorr.data.table_caching import SMALL_BYTES, accessible, staged
from daskcorr.formats.channels import Channels, with_rows
from daskcorr.igtd.painting import Painter
from daskcorr.nn.ordering import STRETCHES, WINDOW_VALUES, Order, Window
from daskcorr.runtime import memory, task_context
from daskcorr.types import Array

_KEPT_DECODED = 2**30
# A window and the next are held, with the places of their rows.
VALUE_BYTES, ROW_BYTES = 16, 160


def _cursor_bytes(channels: int) -> int:
    return memory.allowance(_KEPT_DECODED, 0.5) // (STRETCHES * channels)


def at_hand(tables: Channels, *, load: bool) -> Channels:
    """The tables, ready to give any rows. Unless `load`, only very small ones come into memory."""
    tables = [staged(table, load=load or table.nbytes <= SMALL_BYTES) for table in tables]
    return [accessible(table, 4 * _cursor_bytes(len(tables))) for table in tables]


class _Share(NamedTuple):
    """Some of a window: a block of each channel, and the place in the window of each row."""

    blocks: list[Array]
    places: Array


@dataclass(frozen=True)
class Images:
    """The images that `painter` makes of `tables`, which are `at_hand`."""

    tables: Channels
    painter: Painter

    def __len__(self) -> int:
        return self.tables[0].shape[0]

    def take(self, rows: Array) -> "Images":
        """The images of these ascending rows."""
        return replace(self, tables=[with_rows(table, rows) for table in self.tables])

    def loaded(self) -> "Images":
        """The same images, of tables in memory."""
        return replace(self, tables=[table.loaded() for table in self.tables])

    def order(self, batch_size: int, **options: Any) -> Order:
        """An `Order` of these rows."""
        return Order(len(self), sum(self.painter.widths), batch_size, **options)

    def in_order(self, batch_size: int) -> Iterator[tuple[torch.Tensor, Array]]:
        """`batches` of the rows in their own order, read as far ahead as the budget allows."""
        each = VALUE_BYTES + -(-ROW_BYTES // sum(self.painter.widths))
        wanted = min(WINDOW_VALUES, len(self) * sum(self.painter.widths) * 2)
        values = memory.allowance(wanted * each, 0.5) // each
        return self.batches(self.order(batch_size, window_values=values))

    def batches(
        self, order: Order, epoch: int = 0, workers: int = 0
    ) -> Iterator[tuple[torch.Tensor, Array]]:
        """Images and their rows. `workers` processes read ahead, or else this one's threads."""
        for window, shares in self._read(order, epoch, workers):
            homes, lines = np.empty((2, len(window.rows)), np.intp)
            for home, share in enumerate(shares):
                homes[share.places], lines[share.places] = home, np.arange(len(share.places))
            for start, stop in itertools.pairwise(window.edges):
                images = self.painter.empty(stop - start)
                for home, share in enumerate(shares):
                    slots = np.flatnonzero(homes[start:stop] == home)
                    for channel, block in enumerate(share.blocks):
                        self.painter.paint(channel, block, lines[start + slots], images, slots)
                yield torch.from_numpy(images), window.rows[start:stop]

    def _read(
        self, order: Order, epoch: int, workers: int
    ) -> Iterator[tuple[Window, list[_Share]]]:
        windows, count = order.windows(epoch), workers or task_context.threads()
        if not any(table.is_lazy for table in self.tables):
            reader = _Shares(self.tables, order, epoch, 1)
            yield from ((window, [reader.share(window, 0)]) for window in windows)
        elif workers:
            # With a generator of its own, it leaves torch's global random state alone.
            options: Any = {"collate_fn": _as_it_is, "generator": torch.Generator()}
            reader = _Shares(self.tables, order, epoch, count)
            shares = iter(DataLoader(reader, None, num_workers=count, **options))
            yield from ((window, [next(shares) for _ in range(count)]) for window in windows)
        else:
            yield from _ahead(windows, _Shares(self.tables, order, epoch, count))


class _Shares(IterableDataset[_Share]):
    """Reads windows in `count` shares. A stretch always falls in the same one."""

    def __init__(self, tables: Channels, order: Order, epoch: int, count: int) -> None:
        self.sources: list[Any] = [one.runs if one.is_lazy else one.values for one in tables]
        self.is_lazy = [table.is_lazy for table in tables]
        self.empty = [table.empty_block() for table in tables]
        self.order, self.epoch, self.count = order, epoch, count
        self.cursors: dict[tuple[int, int], Runs] = {}
        self.kept = _cursor_bytes(len(tables)) if any(self.is_lazy) else 0

    def __iter__(self) -> Iterator[_Share]:
        worker: Any = get_worker_info()
        return (self.share(window, worker.id) for window in self.order.windows(self.epoch))

    def share(self, window: Window, number: int) -> _Share:
        places = np.flatnonzero(window.stretches % self.count == number)
        places = places[np.argsort(window.stretches[places] * self.order.n + window.rows[places])]
        rows, stretches = window.rows[places], window.stretches[places]
        return _Share([self._block(c, rows, stretches) for c in range(len(self.sources))], places)

    def _block(self, channel: int, rows: Array, stretches: Array) -> Array:
        source = self.sources[channel]
        if not len(rows):
            return self.empty[channel]
        if not self.is_lazy[channel]:
            return blocks.as_block(source[rows])
        breaks = np.flatnonzero((np.diff(rows) != 1) | (np.diff(stretches) != 0)) + 1
        parts = []
        for first, stop in itertools.pairwise([0, *breaks, len(rows)]):
            if (key := (channel, stretches[first])) not in self.cursors:
                self.cursors[key] = source.cursor(self.kept)
            parts.append(self.cursors[key].read(slice(int(rows[first]), int(rows[stop - 1]) + 1)))
        return blocks.as_block(blocks.joined(parts))


def _as_it_is(share: Any) -> Any:
    return share


def _ahead(windows: Iterator[Window], reader: _Shares) -> Iterator[tuple[Window, list[_Share]]]:
    """Each window with its shares, while threads read the next."""
    with ThreadPoolExecutor(reader.count) as threads:
        ready: list[tuple[Window, list[_Share]]] = []
        for window in windows:
            shares = threads.map(reader.share, [window] * reader.count, range(reader.count))
            yield from ready
            ready = [(window, list(shares))]
        yield from ready
