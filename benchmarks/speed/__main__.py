"""python -m benchmarks.speed [ROW…]. Exits 1 on a missed target. See benchmarks/README.md."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.rig import Rig, WrongCounts
from benchmarks.speed.rows import Rows
from benchmarks.speed.traffic import KINDS
from tests.services import Kafka, Missing, Redis, RedisCluster


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(Rows.NAMES)}")
    parser.add_argument("--kind", choices=KINDS, help="only this traffic")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the backlogs' sizes")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side of a ratio")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.scale > 0:
        parser.error("--rounds and --scale must be positive")
    if unknown := set(arguments.rows) - set(Rows.NAMES):
        parser.error(f"no row is called {min(unknown)}: choose from {', '.join(Rows.NAMES)}")
    return arguments


def main():
    arguments, missed = parse_arguments(), 0
    with (
        tempfile.TemporaryDirectory(prefix="monitor-bench-") as folder,
        Redis(Path(folder, "redis")) as redis,
        RedisCluster(Path(folder, "cluster"), timeout=15) as cluster,
        Kafka(Path(folder, "kafka")) as kafka,
    ):
        for kind in [arguments.kind] if arguments.kind else KINDS:
            print(f"{KINDS[kind]}, 20% labelled, 2% escalated", flush=True)
            rig = Rig(Path(folder), kafka, redis)
            rows = Rows(rig, cluster, kind, arguments.scale, arguments.rounds)
            for figure in rows.figures(arguments.rows or Rows.NAMES):
                print(figure, flush=True)
                missed += figure.missed
    if missed:
        sys.exit(f"Targets missed: {missed}")


if __name__ == "__main__":
    try:
        main()
    except (Missing, WrongCounts) as error:
        sys.exit(str(error))
