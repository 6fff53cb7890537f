"""Lin and Wu 2026 again: six metrics on six simulations and five real sets, with two controls.

Usage: python examples/igtd_paper.py [--repeats 10] [--only colon ...] [--data FOLDER]

Scores are added to igtd_paper_scores.csv, and folds that are there already are not run again.
FOLDER holds data/classification, and is DASKCORR_TEST_DATA unless given.
"""

import argparse
import os
import shutil
from pathlib import Path

import pandas as pd

import daskcorr as dc

METRICS = ("euclidean", "correlation", "geodesic", "jensenshannon", "wasserstein", "tropical")
REAL = ("colon", "leukemia", "prostate", "arcene", "ovarian")
# To bound the cost, every set gets the epochs that make about 300 batches.
EPOCHS = {"colon": 100, "leukemia": 75, "prostate": 60, "arcene": 35, "ovarian": 25}
SIMULATION_EPOCHS = 35


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=10, help="passes of ten folds (10)")
    parser.add_argument("--only", nargs="+", choices=METRICS + REAL, default=METRICS + REAL)
    parser.add_argument("--data", type=Path, default=os.environ.get("DASKCORR_TEST_DATA"))
    parser.add_argument(
        "--scores", type=Path, default=Path(__file__).with_name("igtd_paper_scores.csv")
    )
    given = parser.parse_args()
    if {*given.only} & {*REAL} and not (
        given.data and (given.data / "data/classification").is_dir()
    ):
        parser.error("the real sets need --data; or choose simulations with --only")
    return given


def main(given):
    known = pd.read_csv(given.scores) if given.scores.exists() else None
    accuracy = {}
    for name in given.only:
        real = given.data and given.data / f"data/classification/{name}.h5ad"
        checkpoint = given.scores.with_suffix(f".{name}.zarr")
        scores = dc.nn.cross_validate(
            real if name in REAL else dc.datasets.simulate(name),
            label="y",
            positive=1,
            metrics=METRICS,
            layout="once",
            n_repeats=given.repeats,
            max_epochs=EPOCHS.get(name, SIMULATION_EPOCHS),
            checkpoint=checkpoint,
            finished=None if known is None else known[known["set"] == name],
        )
        known = pd.concat([known, scores.round(4).assign(set=name)])[["set", *scores]]
        known = known.drop_duplicates(["set", "model", "repeat", "fold"])
        known.to_csv(given.scores.with_suffix(".partial"), index=False)
        given.scores.with_suffix(".partial").replace(given.scores)
        shutil.rmtree(checkpoint, ignore_errors=True)
        compared = dc.nn.compare_models(scores)
        print(f"\n{name}\n{compared.round(3).to_string(index=False)}", flush=True)
        accuracy[name] = compared.set_index("model")["mean"]
    print(f"\nMean accuracy over {given.repeats} x 10 folds")
    print(pd.DataFrame(accuracy).T.round(3).to_string())


if __name__ == "__main__":
    main(arguments())
