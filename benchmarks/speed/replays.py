"""`monitor replay` beside the pandas script that it replaces, as whole processes.

Most of the script's time goes on importing pandas. So the ratios are far lower where Python has no
cached bytecode, and each figure's name says whether it had.
"""

import gzip
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.speed.figure import Figure
from monitor.config.base import DAY, HOUR, MINUTE
from monitor.events import iso

_PANDAS = """
import sys
import pandas as pd

rows = pd.read_csv(sys.argv[1])
if "probability" in rows:
    rows["confidence"] = (rows.probability - 0.5).abs() + 0.5
    rows["correct"] = (rows.probability > 0.5) == rows.label
rows["bin"] = (rows.confidence * 15).astype(int).clip(upper=14)
sums = rows.groupby(["model", "bin"])[["confidence", "correct"]].sum()
print((sums.confidence - sums.correct).abs().groupby("model").sum() / rows.groupby("model").size())
"""
_REPLAY = "from monitor.cli import main; main()"
_MARCH_2013 = 1_362_096_000


def figures(folder, scale, rounds):
    """The real files are taken whole. `scale` multiplies the size of those that stand in."""
    for name, real, simulate, target in (
        ("ImageNet", "imagenet_top1.csv.gz", _dense_lines, 8),
        ("flights", "flights_lga.csv.gz", _sparse_lines, 12),
    ):
        path = Path(os.environ.get("CONFIDENCE_MONITOR_DATA", ""), real)
        if not path.exists():
            name, path = f"simulated {name}", folder / real
            with gzip.open(path, "wt", compresslevel=1) as file:
                file.writelines(simulate(np.random.default_rng(0), scale))
        replay = _REPLAY, "replay", "--json", path
        theirs, ours = np.swapaxes(
            [[_run(_PANDAS, path), _run(*replay)] for _ in range(rounds)], 0, 1
        )
        wall, cpu = np.median(ours / theirs, axis=0)
        bytecode = "cached" if Path(find_spec("pandas").cached).exists() else "no"
        seconds = np.median(ours[:, 1])
        yield Figure(f"Replay of {name}, with {bytecode} bytecode", seconds, "{:.1f} CPU-s")
        yield Figure("  Against pandas: CPU time", cpu, "{:.1f}×", under=target)
        yield Figure("  Against pandas: wall time", wall, "{:.1f}×", under=target)


def _run(*arguments):
    """The wall-clock and CPU seconds of one Python process."""
    started, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-c", *arguments], check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system
    return time.perf_counter() - started, cpu - before.children_user - before.children_system


def _dense_lines(rng, scale):
    """Fourteen models that answer the same requests, with no times."""
    requests = max(round(50_000 * scale), 1)
    confidence = rng.beta(4, 1, 14 * requests)
    correct = rng.random(len(confidence)) < confidence**1.2
    yield "id,model,confidence,correct\n"
    for row, (stated, right) in enumerate(zip(confidence, correct, strict=True)):
        yield f"{row % requests},model-{row // requests},{stated:.5f},{right:d}\n"


def _sparse_lines(rng, scale):
    """Ten months of one binary model with four tags, at 17 requests an hour by day."""
    days = np.repeat(np.arange(max(round(306 * scale), 1)), 282)
    minutes = rng.integers(16 * 12, size=len(days)) * 5
    times = np.sort(_MARCH_2013 + days * DAY + 6 * HOUR + minutes * MINUTE).tolist()
    yield "id,model,time,probability,label,tags.a,tags.b,tags.c,tags.d\n"
    for row, (when, p) in enumerate(zip(times, rng.beta(1.5, 12, len(times)), strict=True)):
        tags = ",".join(f"t{value}" for value in rng.integers([13, 68, 3, 2]))
        yield f"{row},m,{iso(when)},{p:.4f},{rng.random() < p:d},{tags}\n"
