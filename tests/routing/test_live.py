"""Routing through real workers, Kafka and Redis."""

import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from monitor.client import decide, fetch_policy
from monitor.config.base import HOUR
from tests.services import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "review_loop"


def test_two_workers_keep_to_one_budget(deploy):
    deployment = deploy(routing__penalty=10, queues__default__reviews_per_hour=50)
    workers = [deployment.worker(wait=False) for _ in range(2)]

    def assigned():
        return [w.metric("monitor_worker_partitions") if w.ready() else 0 for w in workers]

    wait_for(lambda: assigned() == [4, 4], "the workers to share the partitions", 90)
    # The budget is by the clock hour, so keep clear of its turn.
    if (left := HOUR - time.time() % HOUR) < 30:
        time.sleep(left)
    confidence = np.random.default_rng(0).uniform(0.1, 0.9, 2_000).tolist()
    events = [{"id": n, "model": "ab"[n % 2], "confidence": c} for n, c in enumerate(confidence)]
    deployment.produce("predictions", events)
    deployment.drain()

    sent = {event["id"]: event for event in deployment.read("escalations")}.values()
    actions = Counter(event["action"] for event in sent)
    assert actions == {"review": 50, "abstain": 1_950}
    assert all(("over_budget" in e["reasons"]) == (e["action"] == "abstain") for e in sent)
    assert np.mean([e["confidence"] for e in sent if e["action"] == "review"]) < 0.4
    assert all(
        worker.metric("monitor_worker_sent_total", role="escalations") > 0 for worker in workers
    )


def test_the_example_closes_the_loop(deploy):
    deployment = deploy(config=(EXAMPLE / "monitor.toml").read_text())
    url = f"http://{deployment.worker().address}/policy"

    def holds(confidence):
        return decide(fetch_policy(url), {"id": 1, "model": "adder", "confidence": confidence}).hold

    def serve(seconds):
        command = [sys.executable, EXAMPLE / "serve.py", "--policy", url, "--seconds", seconds]
        output = subprocess.check_output(command, env=deployment.environment(), text=True)
        return [int(held) for held in re.findall(r"held (\d+)", output)]

    command = [sys.executable, EXAMPLE / "review.py"]
    with subprocess.Popen(command, env=deployment.environment()) as reviewer:
        try:
            assert serve("1") == [0, 0]
            serve("5")
            wait_for(lambda: serve("1") and holds(0.95) and not holds(0.99), "the policy", 90)
        finally:
            reviewer.terminate()
    assert deployment.report()["models"]["adder"]["reviews"]["audit"]["wrong_rate"] > 0
