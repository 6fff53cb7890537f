"""Whole commands under `--memory`: their peaks against the budget, and against `plan`'s figure.

A peak counts beyond that of the same command on 60 cells, which takes the imports and the kernels.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from dask.utils import parse_bytes

from benchmarks import memory
from benchmarks.atlas_files import atlas, sheet
from benchmarks.timing import Row
from daskcorr.runtime.memory import readable

TINY = 60


def _words(line, n, files):
    """`files` has the arguments of `atlas` for each input. SHEET stands for a sample sheet."""
    job, *flags = line.split()
    inputs = [
        atlas(n, **{**one, "columns": one.get("columns", 2) if n > TINY else 2}) for one in files
    ]
    return [job, *inputs, *(sheet(n) if word == "SHEET" else word for word in flags)]


def run(line, n, files):
    """The seconds and the whole peak of a command on n cells."""
    words = _words(line, n, files)
    with tempfile.TemporaryDirectory(dir=memory.DATA) as folder:
        return memory.command(*words, "-o", Path(folder, "out"))


def _planned(line, n, files):
    words = [sys.executable, "-m", "daskcorr", "plan", *_words(line, n, files)]
    printed = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return parse_bytes(re.search(r"Memory: about (.*) beside", printed)[1])


def measured(line, n, *files):
    """The row of a command on n cells, and the ratio of `plan`'s figure to its peak."""
    # The first of the tiny runs may compile.
    tiny = min(run(line, TINY, files)[1] for _ in range(2))
    seconds, peak = run(line, n, files)
    peak, ratio = peak - tiny, None
    notes = f"{memory.peak(peak)} above a tiny job's {readable(tiny)}"
    if line.split()[0] in ("cluster", "neighbors", "distances"):
        ratio = (planned := _planned(line, n, files)) / peak
        notes += f"; planned {readable(planned)} ({ratio - 1:+.0%})"
    first = files[0]
    data = f"{n:,} × {first['width']:,} {'counts' if first.get('counts') else 'values'}"
    data += f" in {first.get('ending', 'h5ad')}" + f", {len(files)} times" * (len(files) > 1)
    data += f" with {first['columns']} columns of `obs`" if "columns" in first else ""
    shown = re.sub(r"--(fit|model) \S+", r"--\1 …", line)
    return Row(f"`{shown}`, {data}", seconds, notes=notes), ratio


def _fitted(line, file):
    """A folder of results from a few cells, for a command that applies them to many."""
    path = memory.DATA / f"fit-{line.split()[0]}-{file['width']}"
    memory.command(*_words(line, 2_000, [file]), "-o", path, "--overwrite")
    return path


def two_million():
    wide, chunked = {"width": 10, "columns": 400}, {"width": 10, "ending": "zarr"}
    yield measured("cluster -k 8 --label type --memory 250MB", 2_000_000, wide)[0]
    line = "cluster -k 8 --samples SHEET --label batch --memory 250MB"
    yield measured(line, 2_000_000, chunked)[0]
    yield filtered_in_python()


def filtered_in_python():
    """Unlike the command, `dc.analyse` ends by widening its result to the rows it left out."""

    def analysed(n):
        call = f"dc.analyse({str(atlas(n, 10, 'zarr'))!r}, k=8, min_counts=1, memory='250MB')"
        return memory.measured(f"import daskcorr as dc; print({call}.filtered.mean().item())")

    tiny = min(analysed(TINY)[1] for _ in range(2))
    seconds, peak, (share,) = analysed(2_000_000)
    work = '`dc.analyse(k=8, min_counts=1, memory="250MB")`, 2,000,000 × 10 values in zarr'
    notes = f"{memory.peak(peak - tiny)} above a tiny job's {readable(tiny)}"
    return Row(f"{work}, {float(share):.0%} filtered", seconds, notes=notes)


def other_commands():
    dense, counts = {"width": 10, "columns": 400}, {"width": 600, "ending": "zarr", "counts": True}
    fit = _fitted("cluster -k 8", {"width": 10})
    model = _fitted("train --label type --n-splits 2 --n-repeats 1 --max-epochs 1", {"width": 10})
    for line in (f"assign --fit {fit}", "images", f"predict --model {model}", "convert"):
        yield measured(f"{line} --memory 250MB", 2_000_000, dense)[0]
    line = "compare --metric cosine --metric euclidean -k 8 --label type --bootstrap 0"
    yield measured(f"{line} --memory 250MB", 2_000_000, dense)[0]
    line = "train --label type --n-splits 2 --n-repeats 1 --max-epochs 1 --memory 250MB"
    yield measured(line, 500_000, {"width": 10})[0]
    yield measured("modules --log1p --memory 250MB", 1_000_000, counts)[0]


def _dense(width, ending="h5ad", seed=2):
    return {"width": width, "ending": ending, "seed": seed}


def _counts(width, ending="h5ad"):
    return {**_dense(width, ending), "counts": True}


# No figure in the planner was fitted to these.
GRID = (
    ("cluster -k 12 --memory 150MB", 700_000, _dense(16, "zarr")),
    ("cluster -k 5 --label type --threads 4 --memory 1GB", 250_000, _dense(40)),
    ("cluster -k 20 --metric euclidean --memory 120MB", 35_000, _dense(30)),
    ("cluster -k 6", 9_000, _dense(100, "zarr")),
    ("cluster -k 3:6 --memory 300MB", 120_000, _dense(12), _dense(12, seed=3)),
    ("cluster -k 6 --bootstrap 8 --groups donor --threads 6 --memory 180MB", 150_000, _dense(20)),
    ("cluster -k 7 --method average --memory 2GB", 11_000, _dense(25)),
    ("cluster -k 7 --method weighted --memory 260MB", 22_000, _dense(14, "zarr")),
    ("cluster -k 8 --preset single-cell --threads 4 --memory 500MB", 90_000, _counts(5_000)),
    ("neighbors -k 30 --memory 150MB", 130_000, _dense(8)),
    ("neighbors -k 50 --threads 1", 70_000, _dense(32, "zarr")),
    ("distances --axis var --memory 300MB", 80_000, _counts(3_000, "zarr")),
)


def against_plan():
    errors = []
    for job in GRID:
        row, ratio = measured(*job)
        errors.append(abs(ratio - 1))
        yield row
    close = sum(error <= 0.25 for error in errors)
    notes = f"{close} within 25%; the median error is {statistics.median(errors):.0%}"
    yield f"`plan` against the peak in these {len(errors)} jobs | | | | {notes} |"


BENCHMARKS = {"two-million": two_million, "atlas-commands": other_commands, "plan": against_plan}
