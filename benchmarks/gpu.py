"""Distances on a GPU, beside torch's own. Without one, these say so and skip."""

import numpy as np

import daskcorr as dc
from benchmarks.timing import Row, race


def neighbours(device, n):
    import torch

    values = dc.datasets.cells(n, random_state=1).X
    found = {}

    def ours():
        found["ours"] = dc.neighbors(dc.distances(values, device=device), 15).distances.to_numpy()

    def peer():
        unit = torch.from_numpy(values).to(device.removeprefix("torch-"))
        unit = torch.nn.functional.normalize(unit - unit.mean(dim=1, keepdim=True))
        rows = unit.split(max(2**29 // n, 1))
        nearest = [torch.cdist(some, unit).topk(16, largest=False).values for some in rows]
        found["peer"] = torch.cat(nearest)[:, 1:].cpu().numpy() / 2

    time, theirs = race(ours, peer, repeats=3)
    np.testing.assert_allclose(found["ours"], found["peer"], atol=1e-4)
    return Row(f"15 neighbours, {n:,} cells, {device}", time, "`cdist` and `topk`", theirs)


def matrix(device, n):
    import torch

    values = np.random.default_rng(0).standard_normal((n, 1_000), np.float32)
    distances = dc.distances(values, metric="sqrt_abs_pearson", device=device)
    rows = torch.from_numpy(values).to(device.removeprefix("torch-"))
    time, bare = race(
        lambda: distances.to_torch()[0, 1].item(),
        lambda: (rows[: n // 10] @ rows.T)[0, 1].item(),
        repeats=3,
    )
    rate = f"{5 * bare / time:.0%} of the float32 matrix rate, counting the upper triangle"
    return Row(f"Full matrix left on {device}, {n:,} × 1,000", time, notes=rate)


def on_a_gpu():
    import torch

    if not torch.cuda.is_available():
        yield "skipped: torch sees no GPU | | | | |"
        return
    yield neighbours("cuda", 1_000_000)
    yield matrix("cuda", 100_000)


BENCHMARKS = {"gpu": on_a_gpu}
