"""One run: a round of traffic for each fault, and the checks."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.chaos import checks
from benchmarks.chaos.faults import Faults
from benchmarks.chaos.traffic import Traffic
from tests.services import Deployment, Kafka, Redis, wait_for

_ROUND_SECONDS = 2


def run(folder, seed, events, times):
    """Raises AssertionError or TimeoutError on the first thing that is wrong."""
    with (
        Kafka(folder / "kafka") as kafka,
        Redis(folder / "redis") as redis,
        Deployment(folder, kafka, redis.url, kafka__session_timeout=3) as deployment,
        ThreadPoolExecutor(1) as background,
    ):
        traffic = Traffic(deployment, seed, folder / "events.jsonl")
        faults = Faults(deployment, redis, traffic, seed)
        schedule = faults.schedule(times)
        per_round = -(-events // (len(schedule) + 1))
        traffic.send(per_round, 0)
        deployment.drain()
        checkpoints = []
        for fault in schedule:
            began = time.monotonic()
            checkpoints.append(checks.Checkpoint.take(deployment))
            sending = background.submit(traffic.send, per_round, _ROUND_SECONDS)
            time.sleep(faults.random.uniform(0.3, 0.6) * _ROUND_SECONDS)
            fault()
            sending.result()
            deployment.drain(timeout=300)
            for worker in faults.workers:
                wait_for(worker.ready, "/readyz to recover")
                assert worker.get("/healthz")[0] == 200
            checks.counts(deployment, traffic.tally)
            took, name = time.monotonic() - began, fault.__name__.replace("_", " ")
            print(f"{name:28}{took:5.0f} s   exact at {traffic.tally['events']:,}", flush=True)
        found = checks.against_replay(deployment, traffic.path, checkpoints)
        return {"faults": len(schedule), "events": traffic.tally["events"], **found}
