"""The peak memory of `monitor replay` on timed events, as the file grows past the join horizon.

    python benchmarks/replay_memory.py

Every request is new, and one in five is labelled ten minutes later. The target is that four
times the events take at most 10% more memory.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 1.1
DAYS = (3, 6, 12)
PER_DAY = 86_400
START = 1_735_689_600


def make(path: Path, requests: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        file.write("id,model,time,confidence,correct\n")
        for request in range(requests):
            time = START + request * 86_400 // PER_DAY
            file.write(f"{request},m,{time},{rng.uniform(0.6, 1):.3f},\n")
            if request >= 600 and request % 5 == 0:
                file.write(f"{request - 600},,{time},,{rng.random() < 0.8:d}\n")


def peak_megabytes(path: Path) -> float:
    command = [sys.executable, "-c", "from monitor.cli import main; main()", "replay", str(path)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("replay failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for days in DAYS:
            make(path, days * PER_DAY)
            peaks.append(peak_megabytes(path))
            print(f"{days:3} days {days * PER_DAY:10,} requests {peaks[-1]:6.0f} MB", flush=True)
    print(f"longest / shortest: {peaks[-1] / peaks[0]:.2f}")
    return int(peaks[-1] / peaks[0] > TARGET)


if __name__ == "__main__":
    sys.exit(main())
