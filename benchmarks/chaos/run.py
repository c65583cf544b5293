"""One run: a round of traffic for each fault, and all the checks after each."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.chaos import settings
from benchmarks.chaos.checks import replay
from benchmarks.chaos.checks.copies import Checkpoint
from benchmarks.chaos.checks.inspection import Inspection
from benchmarks.chaos.checks.problems import summary
from benchmarks.chaos.cluster_faults import SHARDS, ClusterFaults
from benchmarks.chaos.faults import Fault
from benchmarks.chaos.managed_redis import ManagedRedis
from benchmarks.chaos.model.ledger import Ledger
from benchmarks.chaos.mutations import Mutations
from benchmarks.chaos.node_faults import NodeFaults
from benchmarks.chaos.outputs import Outputs
from benchmarks.chaos.shards import Shards
from benchmarks.chaos.traffic import Traffic
from tests.services import Deployment, RedisCluster, wait_for

_ROUND_SECONDS = 1
#: The first round must be large enough to complete the baselines.
_FIRST_ROUND = 4_000
#: A run in which one of these decisions never came up has not tested it.
_DECISIONS = (
    *((settings.QUEUE, action) for action in ("review", "abstain", "audit")),
    "held back by calibration",
)


def run(folder, kafka, seed, events, times, cluster=False, mutate=False, only=()):
    """Raises AssertionError or TimeoutError on the first round in which anything is wrong.

    With `only`, a fault strikes only if one of those texts is in its name.
    """
    config, place = settings.config(events), folder / "redis"
    own = {"kafka__session_timeout": 3, "redis__cluster": cluster}
    with (
        RedisCluster(place, SHARDS, replicas=True) if cluster else ManagedRedis(place) as redis,
        Deployment(folder, kafka, redis.url, config, **own) as deployment,
    ):
        shards = Shards(deployment.name, SHARDS if cluster else 1)
        traffic = Traffic(deployment, Ledger(config), seed, folder / "events.jsonl")
        faults = (ClusterFaults if cluster else NodeFaults)(
            deployment, redis, shards, traffic, seed
        )
        outputs, inspection = Outputs(deployment, redis, shards), Inspection(traffic.ledger)
        schedule = faults.schedule(times, only)
        per_round = -(-events // (len(schedule) + 1))
        _round(Fault(no_fault), max(per_round, _FIRST_ROUND), faults, outputs, inspection)
        for fault in schedule:
            _round(fault, per_round, faults, outputs, inspection)
        problems = list(replay.check(outputs, traffic.path))
        # This last look finds whatever was sent late.
        problems += inspection.problems(outputs, traffic, Fault(no_fault), [])
        assert not problems, f"at the end:\n{summary(problems)}"
        unseen = [kind for kind in _DECISIONS if not inspection.escalations.kinds[kind]]
        assert not unseen, f"the traffic never led to {unseen}"
        totals = {
            "faults": len(schedule),
            "events": traffic.count,
            "escalations": len(inspection.escalations.first),
            "copies": inspection.copies.extra,
        }
        if mutate:
            for worker in faults.workers:
                worker.kill()
            totals["mutations"] = Mutations(redis.client(), outputs, traffic, inspection).run()
        return totals


def no_fault():
    pass


def _round(fault, events, faults, outputs, inspection):
    began, traffic = time.monotonic(), faults.traffic
    traffic.prepare(events, faults.variants_during(fault))
    checkpoints = [Checkpoint.take(outputs)]
    with ThreadPoolExecutor(1) as background:
        flowing = background.submit(traffic.flow, _ROUND_SECONDS)
        time.sleep(faults.random.uniform(0.2, 0.6) * _ROUND_SECONDS)
        checkpoints.append(Checkpoint.take(outputs))
        fault.strike()
        flowing.result()
    traffic.finish()
    faults.deployment.drain(timeout=180)
    for worker in faults.workers:
        wait_for(worker.ready, "/readyz to recover")
        assert worker.get("/healthz")[0] == 200
    if fault.empties:
        lost = [id for id in traffic.ledger.rows if outputs.shards.of(id) in fault.empties]
        traffic.ledger.recount(lost, settings.CHANGING, faults.variants[0]["trusted"])
    recovered = time.monotonic()
    problems = inspection.problems(outputs, traffic, fault, checkpoints, traffic.rows)
    assert not problems, f'after "{fault.name}":\n{summary(problems)}'
    times = f"{recovered - began:5.1f} s, checked in {time.monotonic() - recovered:.1f} s"
    print(f"{fault.name:32}{times}, right at {traffic.count:,} events", flush=True)
