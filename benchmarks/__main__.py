"""Run the named benchmarks, or all but the longest, and print one table row for each case."""

import importlib
import sys

import dask

TOPICS = "matrices atlas metrics clustering millions stability preprocessing workers model gpu"
TOPICS += " images small budgets release survey.running"
MODULES = [importlib.import_module(f"benchmarks.{name}") for name in TOPICS.split()]
BENCHMARKS = {name: run for module in MODULES for name, run in module.BENCHMARKS.items()}
LONGEST = "million-tree", "S15-real"

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"no benchmark {min(unknown)}; there are {', '.join(BENCHMARKS)}")
    print("| | Work | daskcorr | Peer | Ratio | Notes |\n|---|---|---|---|---|---|")
    with dask.config.set({"daskcorr.progress": False}):
        for name in sys.argv[1:] or [name for name in BENCHMARKS if name not in LONGEST]:
            for row in BENCHMARKS[name]():
                print(f"| {name} | {row}", flush=True)
