"""`monitor replay` beside the pandas script that it replaces, as whole processes.

    python benchmarks/replay_speed.py [FILE]

FILE is a CSV of id, model, confidence and correct. Without one, 700,000 such rows are made.
The target is at most 10 times pandas' time. It needs pandas, which the product does not.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TARGET = 10
ROUNDS = 3

PANDAS = """
import sys
import pandas as pd

rows = pd.read_csv(sys.argv[1])
rows["bin"] = (rows.confidence * 15).astype(int).clip(upper=14)
sums = rows.groupby(["model", "bin"])[["confidence", "correct"]].sum()
print((sums.confidence - sums.correct).abs().groupby("model").sum() / rows.groupby("model").size())
"""


def make(path: Path, models: int = 14, requests: int = 50_000) -> Path:
    rng = np.random.default_rng(0)
    confidence = rng.beta(4, 1, models * requests)
    correct = rng.random(len(confidence)) < confidence**1.2
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("id,model,confidence,correct\n")
        for row, (stated, right) in enumerate(zip(confidence, correct, strict=True)):
            file.write(f"{row % requests},model-{row // requests},{stated:.5f},{right:d}\n")
    return path


def run(*arguments: str | Path) -> tuple[float, float]:
    """The wall-clock and CPU seconds of one Python process."""
    started, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system
    return time.perf_counter() - started, cpu - before.children_user - before.children_system


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1]) if sys.argv[1:] else make(Path(folder, "rows.csv.gz"))
        replay = ("-c", "from monitor.cli import main; main()", "replay", "--json", path)
        rounds = [(run("-c", PANDAS, path), run(*replay)) for _ in range(ROUNDS)]
    theirs, ours = np.median(rounds, axis=0)
    ratio = ours / theirs
    print(f"{f'median of {ROUNDS}':16}{'wall':>8}{'CPU':>8}")
    for name, (wall, cpu) in {"pandas, s": theirs, "replay, s": ours, "ratio": ratio}.items():
        print(f"{name:16}{wall:8.2f}{cpu:8.2f}")
    return int(ratio.max() > TARGET)


if __name__ == "__main__":
    sys.exit(main())
