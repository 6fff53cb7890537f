"""A model of 100 and 1,000 workers, from what two workers are measured to do.

A job takes the client's own time, plus the scheduler's cost for each task, plus what passes through
the client's link, plus the workers' time shared out evenly. Nothing is assumed to overlap.
"""

import pickle
import time
from unittest import mock

import dask
import numpy as np

import daskcorr as dc
from benchmarks.millions import METRIC, cell_store
from daskcorr.pairwise import routes, sweeps
from daskcorr.runtime import cluster, scheduling
from daskcorr.runtime.starting import local_workers

LINK = 1.25e9  # bytes a second: 10 Gbit


def measured(client, job):
    """The client's seconds, the workers' seconds, the tasks, and the bytes sent and returned."""
    totals, gather, share = np.zeros(5), cluster.gather_in_order, cluster.share
    sent = set()

    def size(value):
        buffers = []
        head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        return len(head) + sum(buffer.raw().nbytes for buffer in buffers)

    def gathering(client, graph, keys, consume):
        def counted(result):
            totals[4] += size(result)
            totals[0] -= time.perf_counter()
            consume(result)
            totals[0] += time.perf_counter()

        totals[[0, 2]] += time.perf_counter(), len(keys)
        gather(client, graph, keys, counted)
        totals[0] -= time.perf_counter()

    def sharing(client, values):
        futures = share(client, values)
        totals[3] += sum(size(x) for x, f in zip(values, futures, strict=True) if f.key not in sent)
        sent.update(future.key for future in futures)
        return futures

    def busy():
        return sum(client.run(time.process_time).values())

    with mock.patch.multiple(cluster, gather_in_order=gathering, share=sharing):
        totals[:2] = -time.perf_counter(), -busy()
        job()
        totals[:2] += time.perf_counter(), busy()
    return totals


def line(work, n, client, busy, tasks, sent, returned, task_seconds):
    """Workers fetch what is sent from each other, which takes each of them one copy's time."""
    parts = {
        "client": client,
        "scheduler": tasks * task_seconds,
        "link": (2 * sent + returned) / LINK,
    }
    ends = (f"{sum(parts.values()) + busy / workers:,.0f} s" for workers in (100, 1_000))
    notes = ", ".join(f"{name} {seconds:,.1f} s" for name, seconds in parts.items())
    notes += f"; {busy:,.0f} worker seconds, {sent / 1e9:.2f} GB sent to each"
    return f"{work}, {n:,} cells | {' and '.join(ends)} | | | {notes} |"


def at_scale():
    with local_workers(2) as client, dask.config.set(scheduler=client):
        scheduling.run(int, range(200))
        started = time.perf_counter()
        scheduling.run(int, range(2_000))
        each = (time.perf_counter() - started) / 2_000
        yield f"One task | {1e3 * each:.2f} ms | | | |"

        def distances(n):
            return dc.distances(cell_store(n), metric=METRIC)

        dc.neighbors(distances(5_000), 15), dc.pam(distances(100_000), 30)
        for how, most in (
            ("profiles sent to each worker", np.inf),
            ("profiles in shared files", 0),
        ):
            with mock.patch.multiple(routes, _MOST_SENT=most, _SENT_FREELY=0):
                small, large = (
                    measured(client, lambda n=n: dc.pam(distances(n), 30))
                    for n in (10**6, 3 * 10**6)
                )
            for n in (10**7, 10**8):
                scaled = large + np.maximum(large - small, 0) * (n - 3e6) / 2e6
                yield line(f"PAM, {how}", n, *scaled, each)
        with mock.patch.multiple(routes, _MOST_SENT=0, _SENT_FREELY=0):
            own, busy, tasks, sent, returned = measured(
                client, lambda: dc.neighbors(distances(100_000), 15)
            )
        for n in (10**7, 10**8):
            blocks = sweeps._MOST_BLOCKS / 2
            linear = n / 100_000 * np.log2(blocks) / np.log2(tasks)  # a list for each round
            costs = (
                own * linear,
                busy * (n / 100_000) ** 2,
                blocks,
                sent * linear,
                returned * linear,
            )
            yield line("15 neighbours", n, *costs, each)


BENCHMARKS = {"model": at_scale}
