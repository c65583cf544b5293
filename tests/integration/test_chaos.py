import re
import subprocess
import sys
from pathlib import Path

from benchmarks.chaos.run import run

ROOT = Path(__file__).parents[2]


def test_all_is_right_after_each_fault_and_the_checks_catch_each_mutation():
    options = ["--events", "24000", "--times", "1", "--mutations"]
    done = python("-m", "benchmarks.chaos", *options)
    last_line = done.splitlines()[-1]
    totals = {name: int(n.replace(",", "")) for n, name in re.findall(r"(\d\S*) (\w+)", last_line)}
    assert totals["faults"] == 15
    assert totals["mutations"] == 12
    assert totals["events"] >= 24_000


def test_all_is_right_on_a_cluster_whose_shards_fail_and_move(tmp_path, kafka):
    faults = ["kill another shard", "slots", "between commits"]
    totals = run(tmp_path, kafka, seed=1, events=4_000, times=1, cluster=True, only=faults)
    assert totals["faults"] == len(faults)


def test_the_row_by_row_model_imports_nothing_from_the_monitor():
    modules = python("-c", "import sys, benchmarks.chaos.model.ledger; print(*sys.modules)").split()
    assert "benchmarks.chaos.model.figures" in modules
    assert "monitor" not in modules


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
