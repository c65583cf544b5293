"""How long `Client.decide` takes, for each kind of output: `python -m benchmarks.client`.

The monitor is a `monitor serve` of its own, so the client's threads do their real work meanwhile.
CPU time is the calling thread's. The last column divides it by the time that the same machine
takes for one small numpy call, so that it can be compared between machines.
"""

import json
import tempfile
import time
import timeit

import numpy as np

from monitor.client import Client
from tests.services.serving import Serve

ROUTING = {"penalty": 10, "confidence": "calibrated", "audit_rate": 0.02}
CALLS = 1_000


def outputs(rng: np.random.Generator) -> dict[str, dict]:
    confidence = float(rng.beta(12, 1))
    weights = np.array([20.0] + [0.1] * 9)
    return {
        "confidence": {"answer": "Paris", "confidence": confidence},
        "LLM reply": {"text": json.dumps({"answer": "Paris", "confidence": confidence})},
        "10 classes": {"probs": rng.dirichlet(weights)},
        "5 votes": {"votes": rng.choice(["oak", "elm"], 5, p=[0.95, 0.05])},
        "5 members of 10 classes": {"members": rng.dirichlet(weights, 5)},
    }


def measure(client: Client) -> None:
    rng, one = np.random.default_rng(0), np.ones(1)
    samples = [outputs(rng) for _ in range(CALLS)]
    print("| Output | Held | CPU, ms | Median, ms | p99, ms | In numpy calls |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in samples[0]:
        unit = timeit.timeit(lambda: one + one, timer=time.thread_time, number=50_000) / 50_000
        waits, held, began = [], 0, time.thread_time()
        for number, sample in enumerate(samples):
            prediction = {"id": f"{kind} {number}", "model": kind, **sample[kind]}
            start = time.perf_counter()
            held += client.decide(prediction).hold
            waits.append(time.perf_counter() - start)
        cpu = (time.thread_time() - began) / CALLS
        median, p99 = np.percentile(waits, [50, 99]) * 1_000
        figures = f"{held / CALLS:.0%} | {cpu * 1_000:.2f} | {median:.2f} | {p99:.2f}"
        print(f"| {kind} | {figures} | {cpu / unit:.0f} |")
        client.flush()
    assert client.stats.sent == CALLS * len(samples[0]), client.stats


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Serve(folder, routing=ROUTING) as server,
        Client(f"http://{server.address}", wait=60) as client,
    ):
        measure(client)


if __name__ == "__main__":
    main()
