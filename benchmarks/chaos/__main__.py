import argparse
import shutil
import signal
import tempfile
from pathlib import Path

from benchmarks.chaos.run import run


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=3, help="how often each fault strikes")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended
    folder = Path(tempfile.mkdtemp(prefix="monitor-chaos-"))
    print(f"Logs are in {folder}, and are kept if the run fails.", flush=True)
    totals = run(folder, options.seed, options.events, options.times)
    shutil.rmtree(folder)
    print("The figures equal replay's, every escalation was sent, and no rebuild sent old work.")
    print(", ".join(f"{count:,} {name}" for name, count in totals.items()))


if __name__ == "__main__":
    main()
