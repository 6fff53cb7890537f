"""Tiles computed by torch, on one GPU or on one for each worker."""

import importlib.util
import re
import threading
from typing import Any

import numpy as np

from daskcorr.errors import InputError, MissingExtraError
from daskcorr.metrics import Metric
from daskcorr.pairwise import sweeps
from daskcorr.pairwise.sources.base import Source, View, count, positions
from daskcorr.pairwise.sources.computed import Computed
from daskcorr.runtime import cluster, memory, task_context
from daskcorr.types import Array, Index

TORCH_ON_CPU = "torch-cpu"
_SIDE = 6_144
_LONGEST = 2**28
# Less than this is quicker on the processor than there and back.
_WORTH_A_GPU = 2**18
_uploading = threading.Lock()


def checked(device: Any, metric: Metric) -> str | None:
    """The device's name, or None for the numba kernels. One that is absent is refused."""
    if device is None or (name := str(device)) == "cpu":
        return None
    if not re.fullmatch(rf"cuda(:\d+)?|{TORCH_ON_CPU}", name):
        raise InputError(f"device must be cpu, cuda, cuda:N or {TORCH_ON_CPU}, not {name!r}")
    require_core(metric)
    if client := task_context.client():
        for worker, fault in cluster.ask(client, _fault, name).items():
            if fault:
                raise InputError(f"on the worker {worker}, {fault}")
    elif fault := _fault(name):
        raise (InputError if importlib.util.find_spec("torch") else MissingExtraError)(fault)
    return name


def require_core(metric: Metric) -> None:
    """Refuse a metric that only the processor can compute."""
    if metric.on_device is None:
        what = "with missing values" if metric.allows_missing else "as it is registered"
        raise InputError(f"{metric.name} {what} runs only on the processor; leave device out")


def _fault(name: str) -> str | None:
    if not importlib.util.find_spec("torch"):
        return f'the device {name} needs torch: pip install "daskcorr[gpu]"'
    from daskcorr.kernels.tensors import devices

    there = devices.count("cpu" if name == TORCH_ON_CPU else "cuda")
    if int(name.partition(":")[2] or 0) < there:
        return None
    return f"the device {name} is not available: torch sees {there} GPUs; leave device out"


class OnDevice(Computed):
    """Profiles stay on the device while they fit there. A client with no GPU uses the processor."""

    def __init__(self, plain: Computed, device: str) -> None:
        vars(self).update(vars(plain))
        self.device, self.pair_seconds = device, plain.pair_seconds / 20
        side = _SIDE if device != TORCH_ON_CPU else 1_024
        self.tile_shape = (max(min(side, _LONGEST // (8 * self.profiles.shape[1])), 16),) * 2
        self._here: tuple[Any, str | None, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_here": None}

    def _placed(self) -> tuple[str | None, Any]:
        """This process's device, if it has one, and the profiles on it, if they fit."""
        with _uploading:
            if self._here is None or self._here[0] is not self.profiles:
                self._here = self.profiles, *self._upload()
        return self._here[1:]

    def _upload(self) -> tuple[str | None, Any]:
        name, worker = str(self.device), cluster.worker_name()
        if fault := _fault(name):
            if worker is None:
                return None, None
            raise InputError(f"on the worker {worker}, {fault}")
        from daskcorr.kernels.tensors import devices

        if name == "cuda" and worker is not None:  # local and Slurm workers are numbered
            name = f"cuda:{int(re.findall(r'[0-9]+', f'0 {worker}')[-1]) % devices.count(name)}"
        name = "cpu" if name == TORCH_ON_CPU else name
        held = self.profiles
        if isinstance(held, np.ndarray) and 2 * held.nbytes < devices.free_bytes(name):
            return name, devices.onto(name, held)
        return name, None

    def tensor(self, rows: Index, cols: Index) -> Any:
        from daskcorr.kernels.tensors import cores, devices, folds

        device, held = self._placed()
        if device is None:
            return devices.onto("cpu", super().tile(rows, cols))
        a, b = (
            devices.onto(device, self.rows(side))
            if held is None
            else held[side if isinstance(side, slice) else devices.beside(held, side)]
            for side in (rows, cols)
        )
        assert self.metric.on_device
        core, options = self.metric.on_device
        tile = getattr(cores, core)(a, b, **options)
        tile = tile.float() if self.dtype == np.float32 else tile.double()
        if not self.metric.is_trusted and not tile.isfinite().all():
            raise InputError(f"{self.metric.name} is too large for {self.dtype}; scale the data")
        return folds.zero_where_same(tile, positions(rows), positions(cols))

    def tile(self, rows: Index, cols: Index) -> Array:
        terms = count(rows) * count(cols) * self.profiles.shape[1]
        if (terms < _WORTH_A_GPU and self.device != TORCH_ON_CPU) or not self._placed()[0]:
            return super().tile(rows, cols)
        return np.ascontiguousarray(self.tensor(rows, cols).cpu().numpy())

    def view(self, rows: Index, cols: Index) -> View:
        return View(self, rows, cols)


def whole_tensor(source: Source) -> Any:
    """The whole matrix on the source's device, from its upper triangle."""
    from daskcorr.kernels.tensors import devices

    shape, corner = (source.n_rows, source.n), source.tensor(slice(0, 1), slice(0, 1))
    if corner.device.type == "cpu":
        memory.require(source.nbytes, "the matrix", "use tiles")
    if source.nbytes > 0.9 * (free := devices.free_bytes(str(corner.device))):
        raise InputError(
            f"the matrix needs {memory.readable(source.nbytes)}, but {corner.device} has "
            f"{memory.readable(free)} free; use dc.save or dc.neighbors"
        )
    out = corner.new_empty(shape)
    for rows, cols in sweeps.grid(shape, source.tile_shape, upper=source.is_square):
        tile = source.tensor(rows, cols)
        if source.is_square and rows == cols:
            tile = tile.triu_() + tile.T
        elif source.is_square:
            out[cols, rows] = tile.T
        out[rows, cols] = tile
    return out
