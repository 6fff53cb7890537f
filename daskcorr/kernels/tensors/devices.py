"""Moving arrays to a device, and what its arithmetic can be trusted with."""

import numpy as np
import torch
from torch import Tensor

from daskcorr.types import Array

_PROBE = 256


def count(kind: str) -> int:
    """How many devices of this kind, "cuda" or "cpu", this process can use."""
    return torch.cuda.device_count() if kind == "cuda" else 1


def free_bytes(device: str) -> float:
    """The room on a GPU, with what torch holds in reserve."""
    if not device.startswith("cuda"):
        return np.inf
    reserve = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + reserve


def onto(device: str | torch.device, values: Array) -> Tensor:
    """An array as a tensor, which may share its memory. Packed flags come as bytes."""
    values = np.require(values, requirements=["C", "W"])
    return torch.from_numpy(values.view(np.uint8) if values.dtype.kind == "u" else values).to(
        device
    )


def beside(other: Tensor, values: Array) -> Tensor:
    """An array as a tensor on the device of `other`."""
    return onto(other.device, values)


def multiplies_in_full(device: torch.device) -> bool:
    """Whether float32 products keep their bits. There are many ways to switch TF32 on."""
    near_one = torch.full((_PROBE, _PROBE), 1 + 2.0**-20, device=device, dtype=torch.float32)
    product = near_one @ torch.eye(_PROBE, device=device, dtype=torch.float32)
    return product.dtype == torch.float32 and bool((product == near_one).all())
