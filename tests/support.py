"""Drives the real decoder, processor and evaluator from plain synchronous tests."""

import asyncio
import json
import random

from monitor.config import Settings
from monitor.evaluation.evaluator import Selection, evaluate
from monitor.events import Batch, is_label
from monitor.inputs.messages.decoder import Decoder
from monitor.outputs.json_report import document
from monitor.processor import Processor, SendOnce
from monitor.store import MemoryStore

NOW = 1_767_614_400.0  # noon, 5 January 2026


def batch_of(events, settings, stamp=NOW):
    """Origins are indices into `events`."""
    decoded = {}
    for role in ("predictions", "labels"):
        rows = [i for i, event in enumerate(events) if _is_label(event) == (role == "labels")]
        values = [json.dumps(events[i]).encode() for i in rows]
        decoded[role] = Decoder(settings.inputs, role, packs=True, in_columns=True).decode(
            values, rows, [stamp] * len(rows)
        )
    predictions, labels = decoded.values()
    rejects, absent = predictions.rejects + labels.rejects, predictions.absent + labels.absent
    found = predictions.found | labels.found
    return Batch(predictions.predictions, labels.labels, rejects, absent, found)


def _is_label(event):
    return is_label(event) or "model" not in event


class Monitor:
    def __init__(self, **settings):
        self.settings = Settings(**settings)
        self.store = MemoryStore()
        self.processor = Processor(self.store, self.settings)
        self.now = NOW
        self.escalations, self.rejects = [], []

    def restart(self, **settings):
        self.settings = Settings(**settings)
        self.processor = Processor(self.store, self.settings)
        return self

    def take(self, *events, written=None):
        async def send(escalations, rejects):
            self.escalations += escalations
            self.rejects += rejects

        self.store.expire(self.now)
        batch = batch_of(events, self.settings, written or self.now)
        asyncio.run(self.processor.process(batch, self.now, send=SendOnce(send)))
        return self

    def one_by_one(self, *events):
        for event in events:
            self.take(event)
        return self

    def snapshot(self, quoting=False, **selection):
        self.store.expire(self.now)
        chosen = Selection(**selection)
        return asyncio.run(evaluate(self.store, self.settings, self.now, chosen, quoting=quoting))

    def report(self, **selection):
        return document(self.snapshot(**selection))

    def model(self, name="m", **selection):
        return self.report(**selection)["models"][name]


def stated(id, confidence=0.9, **fields):
    return {"id": id, "model": "m", "confidence": confidence, **fields}


def mixed_traffic(seed, requests=40):
    """Every kind of prediction, several models to an id, and labels that compete."""
    rng = random.Random(seed)
    classes = ["cat", "dog", "emu"]

    def vector(k=3):
        weights = [rng.random() ** 3 + 1e-3 for _ in range(k)]
        return [weight / sum(weights) for weight in weights]

    kinds = {
        "panel": lambda: {
            "members": [vector(), vector(), rng.choice([None, vector()])],
            "classes": classes,
        },
        "maps": lambda: {"probs": dict(zip(classes, vector(), strict=True))},
        "votes": lambda: {"votes": rng.choices(classes, k=5)},
        "binary": lambda: {"probability": rng.random(), "classes": classes[:2]},
        "llm": lambda: {
            "confidence": rng.choice([0.3, 0.5, 0.95, 1.0]),
            "answer": rng.choice(classes),
            "decision": rng.choice([None, "answer", "abstain"]),
        },
    }
    events = []
    for id in range(requests):
        time = NOW - rng.uniform(0, rng.choice([200, 9_000, 300_000]))
        for model in rng.sample(sorted(kinds), rng.randint(0, 3)):
            outcome = rng.choice(
                [{}, {}, {"correct": rng.random() < 0.7}, {"label": rng.choice(classes[:2])}]
            )
            slices = {"segment": rng.choice([None, "a", "b"]), "version": rng.choice([None, "v2"])}
            events.append(
                {"id": id, "model": model, "time": time, **slices, **kinds[model](), **outcome}
            )
        for n in range(rng.choice([0, 1, 1, 3])):
            truth = rng.choice([{"label": rng.choice(classes)}, {"correct": rng.random() < 0.5}])
            source = rng.choice(["outcome", "outcome", "review", "feedback"])
            model = rng.choice([None, None, "llm"])
            label = {
                "id": str(id),
                "model": model,
                "time": time + n // 2,
                "source": source,
                **truth,
            }
            events += [label] * (label not in events)
    return events


def differences(left, right, path=""):
    """Where two reports differ by more than rounding."""
    if isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
        return [d for key in left for d in differences(left[key], right[key], f"{path}/{key}")]
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        return differences(dict(enumerate(left)), dict(enumerate(right)), path)
    if isinstance(left, float) and isinstance(right, float):
        # A deviation is a square root, which magnifies rounding near zero.
        tolerance = 1e-6 if path.endswith("deviation") else 1e-12 + 1e-9 * abs(left)
        return [] if abs(left - right) <= tolerance else [(path, left, right)]
    return [] if left == right else [(path, left, right)]
