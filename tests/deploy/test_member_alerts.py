"""The shipped rules, on what the pipeline exports for simulated ensembles.

Every model gets 100,000 requests a day. A faulty member fails after the first half hour.
"""

import asyncio
import json
from collections import defaultdict

import numpy as np
import pytest

from monitor.config import Settings
from monitor.inputs.messages.decoder import Decoder
from monitor.offline.replay import Replay
from tests.deploy.support import check_rules
from tests.outputs.exported import exposition

START = 1_800_000_000
SCRAPE_EVERY, FAILS_AT, ENDS_AT = 2, 30, 110  # minutes
PER_SCRAPE = round(100_000 / 1_440 * SCRAPE_EVERY)
NAMES = ["forest", "linear", "network"]


def fraud(rng):
    """0.5% positives. The forest gives exactly 0 to 98% of requests, and the others nearly 0."""
    logit = rng.normal(-9.0, 3.0, (PER_SCRAPE, 1)) + rng.normal(0, 0.5, (PER_SCRAPE, 3))
    scores = 1 / (1 + np.exp(-logit))
    scores[:, 0] = np.round(scores[:, 0], 1)
    return scores.tolist()


def _distributions(rng):
    logits = rng.normal(0, 2.5, (PER_SCRAPE, 1, 4)) + rng.normal(0, 0.8, (PER_SCRAPE, 3, 4))
    return np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True)


def classifier(rng):
    return _distributions(rng).tolist()


def partly_hard(rng):
    """The forest gives hard labels, so its top probability never varies."""
    members = _distributions(rng)
    members[:, 0] = np.eye(4)[members[:, 0].argmax(axis=1)]
    return members.tolist()


def voters(rng):
    return np.array(list("abcd"))[_distributions(rng).argmax(axis=2)].tolist()


def sound(answer, rng):
    return None if rng.random() < 0.01 else answer


def times_out(answer, rng):
    return None if rng.random() < 0.3 else answer


def stuck_on(constant):
    return lambda answer, rng: constant


#: Each model's traffic, what becomes of the network's answers, the alert, and its minutes' delay.
MODELS = {
    "fraud": (fraud, sound, None, None),
    "fraud-timing-out": (fraud, times_out, "MonitorMemberMissing", 14),
    "fraud-stuck-on-0": (fraud, stuck_on(0.0), "MonitorMemberStuck", 74),
    "fraud-stuck-on-its-mean": (fraud, stuck_on(0.005), "MonitorMemberStuck", 74),
    "classifier-timing-out": (classifier, times_out, "MonitorMemberMissing", 14),
    "classifier-stuck": (classifier, stuck_on([0.28, 0.24, 0.24, 0.24]), "MonitorMemberStuck", 18),
    "partly-hard": (partly_hard, sound, None, None),
    "voters": (voters, sound, None, None),
    "voters-stuck": (voters, stuck_on("d"), "MonitorMemberDissenting", 24),
}


def predictions(minute, rng):
    for model, (traffic, fault, _, _) in MODELS.items():
        network = fault if minute > FAILS_AT else sound
        field = "votes" if traffic is voters else "members"
        for index, members in enumerate(traffic(rng)):
            members[2] = network(members[2], rng)
            event = {"id": f"{minute}-{index}", "model": model, "member_names": NAMES}
            yield json.dumps(event | {field: members}).encode()


async def scrapes():
    settings, rng = Settings(), np.random.default_rng(0)
    replay, decoder = Replay(settings), Decoder(settings.inputs, "predictions")
    pages = []
    for minute in range(0, ENDS_AT + 1, SCRAPE_EVERY):
        values = list(predictions(minute, rng))
        stamps = [START + 60.0 * minute] * len(values)
        batch = decoder.decode(values, range(len(values)), stamps)
        assert not batch.rejects
        await replay.feed(batch)
        pages.append(exposition(await replay.snapshot()).decode())
    return pages


def member_series(pages):
    """In promtool's notation, as two workers would export them."""
    found = defaultdict(lambda: ["stale"] * len(pages))
    for scrape, page in enumerate(pages):
        lines = [line for line in page.splitlines() if line.startswith("monitor_member_")]
        for line in lines:
            series, value = line.rsplit(" ", 1)
            found[series][scrape] = value
    return [
        {"series": series.replace("{", f'{{instance="{worker}",'), "values": " ".join(values)}
        for series, values in found.items()
        for worker in "ab"
    ]


def fired(selector, by_minute, expected):
    """Expects just these (alert, model) pairs to have fired by then, once each, for the network."""
    ever = f'max_over_time(ALERTS{{alertstate="firing", {selector}}}[1d])'
    return {
        "expr": f"count by (alertname, model, member) ({ever})",
        "eval_time": f"{by_minute}m",
        "exp_samples": [
            {"labels": f'{{alertname="{alert}", model="{model}", member="network"}}', "value": 1}
            for alert, model in expected
        ],
    }


def test_the_simulated_fraud_is_rare_and_its_scores_are_nearly_all_near_0():
    rng = np.random.default_rng(0)
    scores = np.concatenate([fraud(rng) for _ in range(500)])
    assert scores.mean() == pytest.approx(0.005, rel=0.3)
    assert (scores < 0.01).mean() > 0.9
    assert (scores[:, 0] == 0).mean() > 0.97


def test_failing_members_are_named_and_sound_ones_never(tmp_path):
    faults = {(alert, model): delay for model, (*_, alert, delay) in MODELS.items() if alert}
    also = ("MonitorMemberDissenting", "classifier-stuck")
    checks = [
        fired('member!=""', FAILS_AT, []),
        fired('member!=""', ENDS_AT, [*faults, also]),
        *(
            fired(f'alertname="{alert}", model="{model}"', FAILS_AT + delay, [(alert, model)])
            for (alert, model), delay in faults.items()
        ),
    ]
    series = member_series(asyncio.run(scrapes()))
    case = {"interval": f"{SCRAPE_EVERY}m", "input_series": series, "promql_expr_test": checks}
    check_rules(tmp_path, [case])
