"""The rows of the speed table. Each yields its figures, with their targets."""

import asyncio
import json
import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.speed import history, latency, million, most_streams, replays, scripts
from benchmarks.speed.backlogs import MOST_STREAMS, STREAMS, Backlogs
from benchmarks.speed.figure import Figure
from benchmarks.speed.rig import WrongCounts, consuming
from benchmarks.speed.traffic import Traffic
from monitor.evaluation.evaluator import evaluate

_SCRAPE_EVERY = 15
_REAL_DATA = "llm_confidence.csv.gz"


#: Each row, with the sides of `Backlogs` that it needs.
_NEEDS = {
    "worker": ["worker"],
    "floor": ["floor", "worker"],
    "faust": ["faust", "worker"],
    "quix": ["quix", "worker"],
    "streams": ["streams", "worker"],
    "growth": ["short", "worker"],
    "names": ["fixed_names", "new_names"],
    "cluster": ["worker", "cluster", "streams", "cluster_streams"],
    "million": ["cluster", "shards", "cluster_streams", "shards_streams"],
    "scripts": ["worker", "streams", "most_streams"],
    "latency": ["worker"],
    "evaluation": ["worker"],
    "retries": [],
    "memory": [],
    "peak": [],
    "replay": [],
}


class Rows:
    """For one kind of traffic. Rows share their runs through the backlogs."""

    NAMES = tuple(_NEEDS)

    def __init__(self, rig, cluster, kind, scale, rounds):
        self._rig, self._kind, self._scale, self._rounds = rig, kind, scale, rounds
        self._backlogs = Backlogs(rig, cluster, kind, scale, rounds)
        self._cluster = cluster
        self._median = self._backlogs.median

    def figures(self, names):
        self._backlogs.run({side for name in names for side in _NEEDS[name]})
        for name in names:
            yield from getattr(self, name)()

    @property
    def _quarter_load(self):
        """Predictions a second."""
        return self._backlogs.predictions_share / self._median(lambda r: r.worker.wall) / 4

    def worker(self):
        median = self._median
        yield Figure("Worker, events per CPU-second", median(lambda r: 1 / r.worker.cpu), "{:,.0f}")
        yield Figure("Worker, events per second", median(lambda r: 1 / r.worker.wall), "{:,.0f}")
        busy = median(lambda r: r.worker.cpu / r.worker.wall)
        yield Figure("Events a second, over events a CPU-second", busy, "{:.0%}", at_least=0.8)
        busy = median(lambda r: r.worker.batches_cpu / r.worker.wall)
        yield Figure("The same for the batches' process alone", busy, "{:.0%}")
        redis_cpu = median(lambda r: r.worker.redis_cpu)
        yield Figure("Redis, CPU per event", redis_cpu * 1e6, "{:.1f} µs")
        fed = median(lambda r: r.worker.wall / r.worker.redis_cpu)
        yield Figure("Busy workers that one Redis core feeds", fed, "{:.1f}")

    def floor(self):
        rate = self._median(lambda r: 1 / r.floor)
        share = self._median(lambda r: r.floor / r.worker.cpu)
        target = {"ensembles": 0.55, "llm": 0.45}[self._kind]
        yield Figure("The floor, events per CPU-second", rate, "{:,.0f}")
        yield Figure("Against the floor", share, "{:.0%}", at_least=target)

    def faust(self):
        rate = self._median(lambda r: 1 / r.faust)
        times = self._median(lambda r: r.faust / r.worker.cpu)
        yield Figure("Stock Faust, events per CPU-second", rate, "{:,.0f}")
        yield Figure("Against stock Faust", times, "{:.1f}×", at_least=8)

    def quix(self):
        """Quix reads no labels, so the worker pays for its labels and gets no credit for them."""
        rate = self._median(lambda r: 1 / r.quix)
        times = self._median(lambda r: r.quix / r.worker.cpu) * self._backlogs.predictions_share
        target = {"ensembles": 4, "llm": 6}[self._kind]
        yield Figure("Quix Streams, predictions per CPU-second", rate, "{:,.0f}")
        yield Figure("Against Quix Streams", times, "{:.1f}×", at_least=target)

    def streams(self):
        share = self._median(lambda r: r.worker.cpu / r.streams.cpu)
        redis_cpu = self._median(lambda r: r.streams.redis_cpu)
        yield Figure(f"{STREAMS} streams against one", share, "{:.0%}", at_least=0.5)
        yield Figure(f"Redis at {STREAMS} streams, CPU per event", redis_cpu * 1e6, "{:.1f} µs")

    def growth(self):
        peak = self._median(lambda r: r.worker.peak_memory)
        cpu = self._median(lambda r: r.worker.cpu / r.short.cpu)
        memory = self._median(lambda r: r.worker.peak_memory / r.short.peak_memory)
        yield Figure("Worker, peak memory", peak / 1e6, "{:.0f} MB")
        yield Figure("Ten times the events: CPU", cpu - 1, "{:+.0%}", under=0.2)
        yield Figure("Ten times the events: memory", memory - 1, "{:+.0%}", under=0.2)

    def names(self):
        rate = self._median(lambda r: 1 / r.fixed_names.cpu)
        share = self._median(lambda r: r.fixed_names.cpu / r.new_names.cpu)
        yield Figure("Fixed class names, events per CPU-second", rate, "{:,.0f}")
        yield Figure("New names in each request, against that", share, "{:.0%}", at_least=0.5)

    def cluster(self):
        yield from self._three_nodes("worker", "cluster", "", under=0.45)
        yield from self._three_nodes("streams", "cluster_streams", f", {STREAMS} streams")

    def _three_nodes(self, one, three, load, under=None):
        def ratio(part):
            return self._median(lambda r: part(getattr(r, three)) / part(getattr(r, one)))

        name = f"Busiest of three nodes against one{load}"
        yield Figure(f"{name}: CPU", ratio(lambda c: max(c.node_cpu)), "{:.0%}", under=under)
        yield Figure(f"{name}: memory", ratio(lambda c: max(c.node_memory)), "{:.0%}", under=under)
        dearer = ratio(lambda c: c.cpu)
        yield Figure(f"Worker's CPU, three shards over one{load}", dearer, "{:.2f}×")

    def million(self):
        cost, horizon = self._backlogs.cost, self._rig.settings().join.horizon
        yield from million.cores(cost("cluster"), cost("shards"), "one stream")
        yield million.memory(cost("cluster"), self._backlogs.messages, horizon)
        spread = cost("cluster_streams"), cost("shards_streams")
        yield from million.cores(*spread, f"{STREAMS} streams")
        with self._rig.deployment():
            alone = asyncio.run(self._evaluate_a_week(self._rig))
        with (rig := self._rig.on(self._cluster)).deployment():
            sharded = asyncio.run(self._evaluate_a_week(rig))
        yield Figure("  The one evaluator, for a week of them on one shard", alone, "{:.2f} CPU-s")
        yield Figure("  And for each further shard", (sharded - alone) / 2, "{:.2f} CPU-s")

    def scripts(self):
        """The median of the rounds' longest, since Redis's timer runs while it awaits a core."""
        rig, kind, cost = self._rig, self._kind, self._backlogs.cost

        def longest(load, size):
            found = []
            for _ in range(self._rounds):
                with rig.deployment():
                    found.append(asyncio.run(load(rig, kind, size)))
            return np.median(found)

        loads = {
            "one stream": cost("worker").longest_script,
            f"{STREAMS} streams": cost("streams").longest_script,
            f"{MOST_STREAMS:,} streams": cost("most_streams").longest_script,
            "compaction": longest(scripts.compaction, MOST_STREAMS),
            "drift tests that catch up": longest(scripts.catching_up, self._scale),
        }
        for name, seconds in loads.items():
            yield Figure(f"Longest Redis script: {name}", seconds * 1000, "{:.0f} ms", under=50)

    def latency(self):
        rate = self._quarter_load
        p50, p99 = self._latency(rate, streams=1)
        yield Figure("A quarter of full load, predictions per second", rate, "{:,.0f}")
        yield Figure("Prediction to escalation, median", p50, "{:.0f} ms")
        yield Figure("Prediction to escalation, p99", p99, "{:.0f} ms", under=250)
        _, p99 = self._latency(rate / 2, STREAMS)
        name = f"The same with {STREAMS} streams, at half that rate"
        yield Figure(name, p99, "{:.0f} ms", under=250)

    def _latency(self, rate, streams):
        traffic = Traffic(self._kind, int(10 * rate), streams)
        return np.percentile(self._rig.delays(traffic, rate), [50, 99]) * 1000

    def evaluation(self):
        """Then the latency again, on a worker that evaluates that week and is scraped."""
        rate = self._quarter_load
        with self._rig.deployment() as deployment:
            cpu = asyncio.run(self._evaluate_a_week(self._rig))
            yield Figure(f"Evaluating {STREAMS} streams over 7 days", cpu, "{:.2f} CPU-s", under=2)
            worker = consuming(deployment.worker())
            # The worker spends at most a tenth of its time evaluating: wait for the next round.
            traffic = Traffic(self._kind, int(max(10, 15 * cpu) * rate))
            with _scraping(worker):
                delays = latency.delays(deployment, traffic, rate)
        p99 = np.percentile(delays, 99) * 1000
        yield Figure("Prediction to escalation meanwhile, p99", p99, "{:.0f} ms", under=250)

    async def _evaluate_a_week(self, rig):
        settings = rig.settings()
        async with rig.store() as store:
            await history.fill(store, settings, self._kind, STREAMS)
            began = time.process_time()
            snapshot = await evaluate(store, settings, time.time())
            spent = time.process_time() - began
        if (found := sum(len(model.segments) for model in snapshot.models.values())) != STREAMS:
            raise WrongCounts(f"{found} streams were evaluated, for {STREAMS}.")
        return spent

    def retries(self):
        if self._kind != "llm":
            return
        path, source = _shared_ids(self._rig.folder)
        with self._rig.deployment() as deployment:
            workers = [deployment.worker(wait=False) for _ in range(2)]
            for worker in workers:
                consuming(worker.wait_until_ready(), partitions=4)
            deployment.run("send", path)
            deployment.drain()
            batches = [worker.metric("monitor_worker_batches_total") for worker in workers]
            retried = sum(w.metric("monitor_worker_retried_batches_total") for w in workers)
            expected = json.loads(deployment.run("replay", "--json", path).stdout)["events"]
            if (found := deployment.report()["events"]) != expected or not all(batches):
                raise WrongCounts(f"Two workers counted {found} for {expected}, in {batches}.")
        yield Figure(f"Two workers on {source}, batches", sum(batches), "{:.0f}")
        yield Figure("Batches retried", retried / sum(batches), "{:.1%}", under=0.05)

    def memory(self):
        if self._kind != "llm":
            return
        # Just past a doubling of Redis's hash tables, where a key costs the most.
        traffic = Traffic(self._kind, 140_000, labelled=False)
        with self._rig.redis.client() as client:
            client.flushall()
            before = client.info("memory")["used_memory"]
            self._rig.worker(traffic)
            time.sleep(5)  # Until Redis has rehashed, it holds the old tables too.
            each = (client.info("memory")["used_memory"] - before) / traffic.size
        yield Figure("Redis memory per waiting prediction", each, "{:.0f} bytes", under=250)

    def peak(self):
        if self._kind != "ensembles":
            return
        models = max(round(most_streams.MODELS * min(self._scale, 1)), 1)
        peak = most_streams.peak_memory(self._rig, models)
        name = f"Peak memory of all processes at {models * most_streams.SEGMENTS:,} streams"
        yield Figure(name, peak / 1e6, "{:.0f} MB", under=500)

    def replay(self):
        if self._kind == "llm":
            yield from replays.figures(self._rig.folder, self._scale, self._rounds)


@contextmanager
def _scraping(worker):
    stop = threading.Event()

    def scrape():
        wait = 3
        while not stop.wait(wait):
            worker.get("/metrics")
            wait = _SCRAPE_EVERY

    thread = threading.Thread(target=scrape)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _shared_ids(folder):
    """The real file in which 11 models answer each id, or else a simulated one of its size."""
    real = Path(os.environ.get("CONFIDENCE_MONITOR_DATA", ""), _REAL_DATA)
    if real.exists():
        return real.resolve(), _REAL_DATA
    rng, path = np.random.default_rng(0), folder / "shared_ids.csv"
    rows = [
        f"{id},model-{model},{confidence:.2f},{rng.random() < confidence}\n"
        for id in range(6_500)
        for model, confidence in enumerate(rng.uniform(0.4, 1, 11))
    ]
    path.write_text("id,model,confidence,correct\n" + "".join(rng.permutation(rows)))
    return path, "simulated shared ids"
