"""What the release and the checkout are compared on.

Each contest prepares its input once, and returns a function that makes one run on a rig and gives
its figures by name. In all of them, lower is better.
"""

import resource
import subprocess
from functools import partial

import numpy as np

from benchmarks.speed.backlogs import SHORTEST, STREAMS
from benchmarks.speed.rig import WrongCounts, released_benchmarks
from benchmarks.speed.traffic import Traffic
from tests.services.released import released

_BACKLOG = 80_000
#: Predictions a second, which is under a quarter of what the release can take.
_RATE = 4_000
_SECONDS = 6

#: This runs in the release's Python, beside the release's own copy of the benchmarks.
_FILL = """
import asyncio, sys
folder, url, kind, streams = sys.argv[1:]
sys.path.insert(0, folder)
from benchmarks.speed import history
from monitor.config import Settings
from monitor.store.redis import RedisStore

async def fill(settings):
    store = await RedisStore.open(settings)
    await history.fill(store, settings, kind, int(streams))
    await store.close()

asyncio.run(fill(Settings(redis={"url": url})))
"""


def backlog(rig, kind, scale, streams):
    traffic = Traffic(kind, max(int(_BACKLOG * scale), SHORTEST), streams)
    rig.backlog(traffic)
    name = "1 stream" if streams == 1 else f"{streams} streams"

    def measure(side):
        cost = side.worker(traffic)
        return {
            f"{name}, CPU per event (µs)": cost.cpu * 1e6,
            f"{name}, wall time per event (µs)": cost.wall * 1e6,
        }

    return measure


def latency(rig, kind, scale):
    traffic = Traffic(kind, int(_RATE * max(_SECONDS * scale, 1)))

    def measure(side):
        p99 = np.percentile(side.delays(traffic, _RATE), 99)
        return {"Prediction to escalation, p99 (ms)": p99 * 1000}

    return measure


def evaluation(rig, kind, scale):
    """Times `monitor report --json` on a week of history, less its time on an empty store.

    The release writes the history, because both sides must be able to read that.
    """
    with rig.deployment() as deployment:
        arguments = [released_benchmarks(rig.folder), rig.redis.url, kind, str(STREAMS)]
        command = [released().python, "-c", _FILL, *arguments]
        subprocess.run(command, env=deployment.environment(), check=True)

    def measure(side):
        with side.deployment(empty=False, redis__prefix="unused") as unused:
            start_up, _ = _timed_report(unused)
        with side.deployment(empty=False) as filled:
            cpu, report = _timed_report(filled)
        if (found := sum(len(m["segments"]) for m in report["models"].values())) != STREAMS:
            raise WrongCounts(f"{side.program} evaluated {found} streams, for {STREAMS}.")
        return {f"Evaluating {STREAMS} streams (CPU-s)": cpu - start_up}

    return measure


def _timed_report(deployment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = deployment.report()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, report


CONTESTS = {
    "worker": partial(backlog, streams=1),
    "streams": partial(backlog, streams=STREAMS),
    "latency": latency,
    "evaluation": evaluation,
}
