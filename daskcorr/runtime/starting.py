"""The clusters that the command joins or starts."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask

from daskcorr.errors import InputError, MissingExtraError
from daskcorr.runtime import cluster

# Even with no dashboard a scheduler serves HTTP, by default on every interface.
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def connected(address: str) -> Any:
    """A client of the scheduler at `address`, with the TLS settings in Dask's configuration."""
    from distributed import Client

    try:
        return Client(address)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"no Dask scheduler at {address} accepts this client; check the address and, for "
            "tls://, distributed.comm.tls in Dask's configuration"
        ) from error


@contextlib.contextmanager
def local_workers(count: int, threads: int = 1, limit: int | None = None) -> Iterator[Any]:
    """A client of `count` new worker processes, which listen on loopback alone."""
    from distributed import Client, LocalCluster

    workers = LocalCluster(
        n_workers=count,
        threads_per_worker=threads,
        host="127.0.0.1",
        memory_limit=limit or cluster.memory_limit() // count,
        dashboard_address=None,
        scheduler_kwargs=dict(_NO_DASHBOARD),
        silence_logs=logging.CRITICAL,
    )
    with workers, Client(workers) as client:
        yield client


@contextlib.contextmanager
def slurm_workers(count: int) -> Iterator[Any]:
    """A client of `count` workers in Slurm jobs, as `jobqueue.slurm` in Dask's configuration says.

    Jobs that end are replaced. Unless TLS is set up there, the cluster gets keys of its own.
    """
    from distributed import Client, Security

    try:
        from dask_jobqueue.slurm import SLURMCluster
    except ImportError as error:
        raise MissingExtraError(
            'Slurm needs dask-jobqueue: pip install "daskcorr[slurm]"'
        ) from error
    settings = dask.config.get("jobqueue.slurm")
    if not (settings["cores"] and settings["memory"]):
        raise InputError(
            "set jobqueue.slurm.cores and memory in Dask's configuration; "
            "deploy/slurm/jobqueue.yaml is an example"
        )
    security = Security() if Security().require_encryption else True
    scheduler = {**_NO_DASHBOARD, **(settings.get("scheduler-options") or {})}
    keys = settings.get("shared-temp-directory") or str(Path.cwd())  # readable by this user alone
    with SLURMCluster(
        security=security, scheduler_options=scheduler, shared_temp_directory=keys
    ) as jobs:
        jobs.adapt(minimum=count, maximum=count)
        with Client(jobs) as client:
            yield client
