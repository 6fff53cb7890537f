"""Peers in R."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np


def run(script, values):
    """The `seconds` and the flattened `answer` that `script` sets, given `values` as `x`."""
    with tempfile.TemporaryDirectory() as folder:
        np.asarray(values, np.float64).tofile(Path(folder, "x"))
        script = f"""x <- matrix(readBin("x", "double", {values.size}), {len(values)}, byrow=TRUE)
            set.seed(1); {script}
            writeBin(as.double(c(seconds, answer)), "out")"""
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True, capture_output=True)
        seconds, *answer = np.fromfile(Path(folder, "out"))
    return seconds, np.array(answer)
