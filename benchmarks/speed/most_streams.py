"""A worker's peak memory with as many ensemble streams as the default limits allow."""

import json
import random
import time

from benchmarks.speed.meters import ProcessTree
from benchmarks.speed.rig import WrongCounts
from benchmarks.speed.traffic import CLASSES, MEMBERS
from tests.services import http_get

MODELS, SEGMENTS = 200, 10

_EACH = 32
_EVALUATIONS = 3
_SCRAPE_EVERY = 15
_PATIENCE = 780
_DURATION = 'monitor_worker_upkeep_duration_seconds{task="evaluate"}'


def peak_memory(rig, models=MODELS):
    """Bytes, for all its processes together.

    One worker fills Redis. Another is scraped through three evaluations, and serves the page once.
    """
    with rig.deployment(kafka__partitions=1) as deployment:
        rig.kafka.create_topics(*deployment.topics.values())
        deployment.produce("predictions", _predictions(models))
        filler = deployment.worker(worker__evaluate_every=3_600)
        deployment.drain(600)
        filler.stop()

        worker = deployment.worker(wait=False)
        tree = ProcessTree(worker.process.pid)
        for evaluation, metrics in enumerate(_evaluations(worker, tree), 1):
            if (last := f'model="m{models - 1}"') not in metrics:
                raise WrongCounts(f"An evaluation's metrics lack {last}.")
            if evaluation == 2:
                _get(worker, "/")
        tree.survey()
        found = json.loads(deployment.run("report", "--json").stdout)["models"].values()
        if (streams := sum(len(model["segments"]) for model in found)) != models * SEGMENTS:
            raise WrongCounts(f"The report has {streams} streams, for {models * SEGMENTS}.")
        return tree.peak_memory


def _evaluations(worker, tree):
    """The metrics after each evaluation, which is told from the last by how long it took."""
    seen, deadline = set(), time.monotonic() + _PATIENCE
    worker.wait_until_ready()
    while len(seen) < _EVALUATIONS:
        if time.monotonic() > deadline:
            raise RuntimeError(f"the worker evaluated {len(seen)} times:\n{worker.log[-2000:]}")
        for _ in range(_SCRAPE_EVERY * 2):
            tree.survey()
            time.sleep(0.5)
        metrics = _get(worker, "/metrics")
        took = {line for line in metrics.splitlines() if line.startswith(_DURATION)}
        if took - seen:
            seen |= took
            yield metrics


def _get(worker, path):
    """A page that takes over ten seconds to make gives a 503, and is there for a later try."""
    for _ in range(12):
        status, text = http_get(f"http://{worker.address}{path}", timeout=600)
        if status != 503:
            break
    if status != 200:
        raise RuntimeError(f"{path} gave {status}: {text[:500]}")
    return text


def _predictions(models):
    rng = random.Random(1)

    def vector():
        weights = [rng.random() ** 4 for _ in range(CLASSES)]
        return [round(weight / sum(weights), 3) for weight in weights]

    ensembles = [[vector()] * MEMBERS for _ in range(997)]
    return [
        {
            "id": number,
            "model": f"m{number % models}",
            "segment": f"s{number // models % SEGMENTS}",
            "members": rng.choice(ensembles),
            "label": rng.randrange(CLASSES),
        }
        for number in range(models * SEGMENTS * _EACH)
    ]
