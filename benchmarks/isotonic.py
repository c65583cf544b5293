"""Recalibrates each model in a CSV file, to see what `monitor compare` makes of unbiased models.

    python benchmarks/isotonic.py FILE [--smooth] [--seed N] | monitor compare -

An isotonic regression is fitted on a random half of the ids, and the other half is written with
its values as the confidence. The file needs the columns id, model, confidence and correct.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression


def recalibrated(training, held_out, smooth):
    levels = training.groupby("confidence")["correct"].agg(["mean", "size"])
    stated, n = levels.index.to_numpy(), levels["size"].to_numpy()
    fit = isotonic_regression(levels["mean"], weights=n)
    curve = fit.x
    if smooth:
        steps = fit.blocks[:-1]
        stated, curve = np.add.reduceat(stated * n, steps) / fit.weights, curve[steps]
    return held_out.assign(confidence=np.interp(held_out["confidence"], stated, curve))


def halves(table, seed):
    ids = np.random.default_rng(seed).permutation(np.unique(table["id"]))
    return table["id"].isin(ids[::2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--smooth", action="store_true", help="join the steps' centres by lines")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    table = pd.read_csv(options.file, usecols=["id", "model", "confidence", "correct"])
    trains = halves(table, options.seed)
    models = (
        recalibrated(rows[trains[rows.index]], rows[~trains[rows.index]], options.smooth)
        for _, rows in table.groupby("model")
    )
    pd.concat(models).to_csv(sys.stdout, index=False)
