"""python -m benchmarks.serve.speed [batches | latency]. Exits 1 on a missed target."""

import argparse
import asyncio
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import aiohttp
import numpy as np
import psutil

from benchmarks.speed.figure import Figure
from benchmarks.speed.rig import Rig, WrongCounts
from benchmarks.speed.traffic import KINDS, Traffic
from tests.services import Kafka, Redis, wait_for
from tests.services.serving import Serve

_BATCH, _SENDERS = 1_000, 4
_RATE = 200


def batches(folder, kind, scale, streams):
    traffic = Traffic(kind, int(300_000 * scale), streams)
    with Redis(folder / "redis") as redis, Kafka(folder / "kafka") as kafka:
        worker = Rig(folder, kafka, redis).worker(traffic)
    bodies = list(_bodies(traffic))
    with Serve(folder / "batches") as serve:
        before = _cpu(serve)
        asyncio.run(_post_all(serve, iter(bodies)))
        wait_for(lambda: not serve.metric("monitor_worker_lag_messages"), "the backlog")
        cpu = (_cpu(serve) - before) / traffic.messages
        _check(serve, traffic)
        size = serve.metric("monitor_worker_folder_used_bytes")
    yield Figure("Worker, events per CPU-second", 1 / worker.cpu, "{:,.0f}")
    yield Figure("serve, events per CPU-second", 1 / cpu, "{:,.0f}")
    yield Figure("Against the worker", worker.cpu / cpu, "{:.0%}", at_least=0.5)
    yield Figure("Against the worker and Redis", (worker.cpu + worker.redis_cpu) / cpu, "{:.0%}")
    yield Figure("Folder, for each prediction", size / traffic.size, "{:.0f} bytes")


def latency(folder, kind, scale, streams):
    """It lasts long enough for several evaluations and a snapshot."""
    traffic = Traffic(kind, int(40 * _RATE * scale), streams)
    with Serve(folder / "latency") as serve:
        before = _cpu(serve)
        delays = np.array(asyncio.run(_one_by_one(serve, traffic))) * 1_000
        cpu = (_cpu(serve) - before) / traffic.size * _RATE
        _check(serve, traffic)
    name = f"Single predictions at {_RATE} a second"
    yield Figure(f"{name}, p50", np.median(delays), "{:.1f} ms")
    yield Figure(f"{name}, p99", np.quantile(delays, 0.99), "{:.1f} ms", under=25)
    yield Figure(f"{name}, CPU", cpu, "{:.0%}")


def _bodies(traffic):
    requests, now = traffic.requests(), time.time()
    while some := list(islice(requests, _BATCH)):
        yield "predictions", b"\n".join(request.at(now) for request in some)
        yield "labels", b"\n".join(request.label for request in some if request.label)


async def _post(session, role, body):
    async with session.post(f"/v1/{role}", data=body, raise_for_status=True) as response:
        await response.read()


async def _post_all(serve, bodies):
    async def send():
        for role, body in bodies:
            await _post(session, role, body)

    async with aiohttp.ClientSession(f"http://{serve.address}") as session:
        await asyncio.gather(*(send() for _ in range(_SENDERS)))


async def _one_by_one(serve, traffic):
    """A prediction's clock starts when it was due, so a slow answer delays no later one."""

    async def send(request, due):
        await _post(session, "predictions", request.at(time.time()))
        delay = time.monotonic() - due
        if request.label:
            await _post(session, "labels", request.label)
        return delay

    requests, tasks = list(traffic.requests()), []
    async with aiohttp.ClientSession(f"http://{serve.address}") as session:
        start = time.monotonic()
        for number, request in enumerate(requests):
            due = start + number / _RATE
            await asyncio.sleep(due - time.monotonic())
            tasks.append(asyncio.create_task(send(request, due)))
        return await asyncio.gather(*tasks)


def _check(serve, traffic):
    report = serve.report()
    found = report["events"]["predictions"], sum(m["labelled"] for m in report["models"].values())
    if found != (traffic.size, traffic.labels):
        raise WrongCounts(f"serve counted {found} predictions and labels, on {traffic}.")


def _cpu(serve):
    times = psutil.Process(serve.process.pid).cpu_times()
    return times.user + times.system


def main():
    rows = {"batches": batches, "latency": latency}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serve.speed")
    parser.add_argument("row", nargs="?", choices=rows, help="only this row")
    parser.add_argument("--kind", choices=KINDS, help="only this traffic")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the events")
    parser.add_argument("--streams", type=int, default=1)
    arguments, missed = parser.parse_args(), 0
    for kind in [arguments.kind] if arguments.kind else KINDS:
        print(f"{KINDS[kind]}, 20% labelled, 2% escalated", flush=True)
        for name in [arguments.row] if arguments.row else rows:
            with tempfile.TemporaryDirectory(prefix="monitor-bench-") as folder:
                for figure in rows[name](Path(folder), kind, arguments.scale, arguments.streams):
                    print(figure, flush=True)
                    missed += figure.missed
    if missed:
        sys.exit(f"Targets missed: {missed}")


if __name__ == "__main__":
    main()
