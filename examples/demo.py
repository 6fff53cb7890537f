"""The main job on simulated counts: cluster the cells, then train a CNN on images of them.

Usage: python examples/demo.py FOLDER [N_CELLS]
"""

import shlex
import subprocess
import sys
from pathlib import Path

import daskcorr as dc

folder = Path(sys.argv[1])
n_cells = int(sys.argv[2]) if len(sys.argv) > 2 else 1_000
folder.mkdir(parents=True, exist_ok=True)
data = folder / "simulated_cells.h5ad"
if not data.exists():
    dc.datasets.counts(n_cells, 2_000, n_types=5).write_h5ad(data)

common = "--label label --target-sum 10000 --log1p --n-top-genes 256"
jobs = {
    "clusters": f"cluster {common} --scale --n-pcs 20 -k 5 --bootstrap 100",
    "training": f"train {common} --n-splits 3 --n-repeats 1 --max-epochs 10",
}
for name, job in jobs.items():
    command = ["daskcorr", *job.split(), str(data), "-o", str(folder / name)]
    print("\n$", shlex.join(command), flush=True)
    subprocess.run([sys.executable, "-m", *command], check=True)
print("\nOpen the reports:", *(folder / name / "report.html" for name in jobs), sep="\n  ")
