import argparse
import gc
import shutil
import signal
import tempfile
from pathlib import Path

from benchmarks.chaos.run import run
from tests.services import Kafka


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--times", type=int, default=2, help="how often each fault strikes")
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="TEXT", help="only faults with this in their names"
    )
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--cluster", action="store_true", help="on three shards, with replicas")
    either.add_argument(
        "--mutations",
        dest="mutate",
        action="store_true",
        help="then show that the checks catch known harm",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # This lets the servers be ended.
    gc.set_threshold(100_000)  # The ledger only grows, so frequent collections find nothing.
    folder = Path(tempfile.mkdtemp(prefix="monitor-chaos-"))
    print(f"Logs are in {folder}, and are kept if the run fails.", flush=True)
    with Kafka(folder / "kafka") as kafka:
        totals = run(folder, kafka, **vars(options))
    shutil.rmtree(folder)
    print("Every check passed after every fault.")
    print(", ".join(f"{count:,} {name}" for name, count in totals.items()))


if __name__ == "__main__":
    main()
