"""Each command in a process of its own, beside a script that does its main work with the peers.

The scripts write no report, checksum or record.
"""

import os
import shlex
import shutil
import tempfile
from unittest import mock

from benchmarks import memory
from benchmarks.survey.features import SIZES, Feature, gene_sets
from benchmarks.survey.inputs import FOLDER, Input
from benchmarks.timing import Row, race

_OUT = FOLDER / "out.zarr"
_PEERS = "from pathlib import Path; from benchmarks.survey.peers import *; "


class _Process:
    """A job that runs Python `code`, and then knows its peak memory."""

    def __init__(self, code):
        self.code, self.peak = code, None

    def __call__(self):
        shutil.rmtree(_OUT, ignore_errors=True)
        self.peak = memory.measured(self.code)[1]


def _ours(line):
    return _Process(f"from daskcorr.cli import main; main({shlex.split(line)})")


def _command(line, script="", peer="", n=2_000, width=120, needs="", variants=SIZES):
    """`needs` is a command whose output is {fit}."""

    def pair(given):
        names = {"data": given.data, "fit": FOLDER / "fit", "out": f"-o {_OUT}"}
        if "{sets}" in line:
            labels, names["sets"] = gene_sets(given)
            labels.to_csv(FOLDER / "labels.csv", index_label="gene")
            names["labels"] = FOLDER / "labels.csv"
        if needs:
            shutil.rmtree(names["fit"], ignore_errors=True)
            _ours(f"{needs} -o {{fit}}".format(**names))()
        paths = f"data, out = Path({str(given.data)!r}), Path({str(FOLDER / 'peer')!r}); "
        where = " --workers 2" * given.workers
        theirs = _Process(_PEERS + paths + script) if script else None
        return _ours(line.format(**names) + where), theirs

    work = f"`daskcorr {line.partition(' {')[0]}`"
    return Feature(work, peer, Input(n, width, held="file.h5ad"), pair, variants, None)


_METRIC, _BOTH = "--metric correlation", (*SIZES, "workers")
_TRAINING = "--label label --n-splits 2 --max-epochs 3"
COMMANDS = [
    _command(
        f"distances {{data}} {_METRIC} {{out}}",
        "stored(data, out.with_suffix('.zarr'))",
        "NumPy and zarr",
        variants=_BOTH,
    ),
    _command(
        f"neighbors {{data}} {_METRIC} {{out}}",
        "write(neighbours(data, 15).ravel(), out)",
        "faiss",
        8_000,
        variants=_BOTH,
    ),
    _command(
        f"cluster {{data}} -k 12 {_METRIC} {{out}}",
        "write(clusters(data, 12), out)",
        "FasterPAM and scikit-learn",
        variants=_BOTH,
    ),
    _command(
        f"cluster --bootstrap 50 {{data}} -k 12 {_METRIC} {{out}}",
        "replicates(data, 12, 50, 'pam')",
        "a FasterPAM loop",
        800,
    ),
    _command("modules {data} {out}", "write(modules(data, 12), out)", "fastcluster", 300, 4_000),
    _command(
        "convert {data} {out}", "convert(data, out.with_suffix('.zarr'))", "anndata", 20_000, 500
    ),
    _command(
        f"compare {{data}} {_METRIC} --metric abs_pearson -k 12 --bootstrap 10 {{out}}", n=500
    ),
    _command("assign {data} --fit {fit} {out}", needs="cluster {data} -k 12", n=5_000),
    _command("annotate {data} {fit} --overwrite", needs="cluster {data} -k 12", n=5_000),
    _command("enrich {labels} --annotations {sets} {out}", width=1_000),
    _command("images {data} {out}", width=400),
    _command(f"train {{data}} {_TRAINING} --n-repeats 1 {{out}}", n=400, width=400),
    _command(
        "predict {data} --model {fit} {out}",
        needs=f"train {{data}} {_TRAINING} --n-repeats 0",
        n=400,
        width=400,
        variants=(),
    ),
    _command("plan {data} -k 12"),
]


def starting():
    lines = {"--help": "--help", "metrics": "metrics", "simulate": f"simulate tropical -o {_OUT}"}
    for name, line in lines.items():
        job = _ours(line)
        yield Row(f"`daskcorr {name}`", race(job, repeats=3)[0], notes=memory.peak(job.peak))
    job = _ours(f"cluster {Input(300, 120, held='file.h5ad').data} -k 4 --bootstrap 10 -o {_OUT}")
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        first, second = race(job, job, repeats=1, warm_up=False)
    work = "`daskcorr cluster --bootstrap 10`, 300 × 120, with an empty compile cache"
    yield Row(work, first, notes=f"the second run takes {second:.1f} s")
