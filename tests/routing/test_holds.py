"""Holds, through the processor that the service uses."""

import asyncio
import json
import time
from hashlib import sha256

import numpy as np
import pytest

from monitor.client import decide
from monitor.config.base import DAY, HOUR
from monitor.outputs.prometheus.catalogue import HOLDS
from monitor.respond import holds
from monitor.respond.notes import ResponseError
from monitor.routing.policy import Policy
from monitor.service.holds import HoldingProcessor
from monitor.store import MemoryStore
from tests.drift.test_error_rate import LIMITED, sent_after
from tests.outputs.exported import families
from tests.routing.test_past import read_back
from tests.support import NOW, Monitor, batch_of, differences, stated

DE, EN = {"lang": "de"}, {"lang": "en"}


class Holding(Monitor):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.processor = HoldingProcessor(self.store, self.settings, lambda: self.now)

    def hold(self, seconds=HOUR, model="m", **where):
        asyncio.run(holds.place(self.store, model, where, seconds, self.now, "me", "bad text"))
        return self

    def lift(self):
        asyncio.run(holds.lift(self.store, "m", None, self.now))
        return self

    def held(self):
        return [event["id"] for event in self.escalations if "hold" in event["reasons"]]

    def served(self):
        asyncio.run(self.processor.read_holds())
        return json.loads(json.dumps(self.processor.policy.to_json()))


@pytest.mark.parametrize(
    ("where", "inside", "outside"),
    [
        ({}, {}, {"model": "other"}),
        (DE, {"tags": {"lang": " de "}}, {"tags": {"lang": "DE", "country": "de"}}),
        (DE | {"client": "5.2"}, {"tags": DE | {"client": 5.2}}, {"tags": DE | {"client": "5.20"}}),
        ({"beta": "true"}, {"tags": {"beta": True}}, {}),
        ({"segment": "eu"}, {"segment": "eu"}, {"segment": "eu", "tags": {"segment": "us"}}),
        ({"segment": "eu"}, {"segment": "us", "tags": {"segment": "eu"}}, {"version": "eu"}),
        ({"segment": "cafe\u0301"}, {"segment": "café"}, {"segment": "cafe"}),
        (DE | {"version": "42"}, {"version": 42, "tags": DE}, {"version": 41, "tags": DE}),
        ({"answer": "Paris"}, {"answer": "**paris**."}, {"answer": "Paris", "tags": {"answer": 1}}),
        ({"answer": "B"}, {"answer": "B) copper"}, {"answer": "A) tin"}),
        ({"answer": "true"}, {"answer": True}, {"answer": False}),
        (
            {"answer": "b"},
            {"answer": 1, "classes": ["a", "b"]},
            {"answer": 0, "classes": ["a", "b"]},
        ),
        (
            {"answer": "1"},
            {"confidence": None, "probability": 0.9},
            {"confidence": None, "probability": 0.1},
        ),
        (
            {"answer": "cat"},
            {"confidence": None, "probs": {"cat": 0.9, "dog": 0.1}},
            {"answer": "dog"},
        ),
    ],
)
def test_the_worker_and_the_client_hold_the_same_slice(where, inside, outside):
    monitor, events = Holding(), [stated("in", **inside), stated("out", **outside)]
    monitor.now = time.time()
    assert monitor.hold(**where).take(*events).held() == ["in"]
    policy = monitor.served()
    assert [decide(policy, event).hold for event in events] == [True, False]
    assert decide(policy, events[0]).message == "Requests like it have been put on hold."


def test_the_policy_hides_the_slice_and_says_where_tags_come_from():
    monitor = Holding(inputs={"fields": {"tags": {"tongue": "context.l"}}})
    monitor.now = time.time()
    assert "holds" not in monitor.served()
    policy = monitor.hold(tongue="klingon").served()
    assert not {"klingon", "bad text"} & set(json.dumps(policy).split('"'))
    assert "tags" not in policy["settings"]["inputs"]["fields"]
    hashed = sha256(f"{policy['holds']['salt']}\0tongue\0klingon".encode()).hexdigest()[:32]
    assert policy["holds"]["rules"][0]["where"] == [[hashed]]
    assert decide(policy, stated(1, context={"l": "klingon"})).hold
    assert "holds" not in monitor.lift().served()


def test_a_stale_policy_lets_a_hold_end(monkeypatch):
    policy, event = Policy.from_json(Holding().hold(**DE).served()), stated(1, tags=DE, time=NOW)
    for now, held in ((NOW - 5, True), (NOW + HOUR - 1, True), (NOW + HOUR, False)):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        assert decide(policy, event).hold == held


def test_what_counts_is_when_a_request_was_made_or_published():
    monitor = Holding().hold()
    monitor.take(stated("backlog"), written=NOW - 5).take(stated("sent late", time=NOW - 5))
    monitor.take({"id": "copy", "correct": True, "prediction": stated("copy", time=NOW - DAY)})
    monitor.now += 2 * HOUR
    monitor.take(stated("read late"), written=NOW + HOUR - 1)
    monitor.take(stated("made under it", time=NOW + 1), stated("after"))
    assert monitor.held() == ["sent late", "read late", "made under it"]
    assert monitor.model()["answered"]["labelled"] == 1


def test_an_evaluation_that_began_earlier_neither_drops_nor_revives_a_hold():
    monitor = Holding().take(stated(0))
    before = monitor.snapshot().policy
    monitor.hold().served()
    during, monitor.processor.policy = monitor.snapshot().policy, before
    assert "holds" in monitor.processor.policy.to_json()
    monitor.lift().served()
    monitor.processor.policy = during
    assert "holds" not in monitor.processor.policy.to_json()


def test_a_worker_puts_back_the_holds_that_the_store_loses():
    monitor = Holding().hold(**DE).take(stated(0))
    monitor.store = monitor.processor.store = MemoryStore()
    assert monitor.take(stated(1, tags=DE)).held() == ["1"]
    assert monitor.report(quoting=True)["holds"][0]["where"] == DE


def test_held_requests_go_first_within_the_budget_and_a_rebuild_counts_them_alike():
    settings = {"routing": {"penalty": 4}, "queues": {"default": {"reviews_per_hour": 3}}}
    events = [stated("unsure", 0.1), *(stated(n, 0.99, tags=DE) for n in range(5)), stated("sure")]
    monitor = Holding(**settings).hold(**DE).take(*events)
    assert [e["action"] for e in monitor.escalations] == [
        "abstain",
        *["review"] * 3,
        *["abstain"] * 2,
    ]
    assert monitor.escalations[-1]["reasons"] == ["over_budget", "hold"]
    assert monitor.escalations[-1]["expected_loss"] == 4
    again = Monitor(**settings)
    batch = batch_of(events, again.settings)
    asyncio.run(again.processor.process(batch, NOW, past=read_back(monitor)))
    assert again.model()["decisions"]["reasons"]["hold"] == 5
    assert differences(again.model(), monitor.model()) == []


def test_in_shadow_mode_a_hold_is_only_counted():
    monitor = Holding(routing={"shadow": True})
    monitor.now = time.time()
    assert monitor.hold().take(stated(1)).escalations == []
    assert monitor.model()["decisions"]["reasons"]["hold"] == 1
    assert not decide(monitor.served(), stated(2)).hold


def test_a_held_request_is_not_answered_even_when_its_label_is_corrected_after_the_hold():
    monitor = Holding().hold(**DE).take(stated("de", tags=DE), stated("en", correct=True))
    monitor.take({"id": "de", "correct": True})
    monitor.now += 60
    model = monitor.lift().take({"id": "de", "correct": False, "source": "review"}).model()
    assert [model["answered"][key] for key in ("requests", "labelled", "error")] == [1, 1, 0]
    assert (model["accuracy"], model["decisions"]["utility"]) == (0.5, 0.5)
    assert {why: r["wrong_rate"] for why, r in model["reviews"].items()} == {"hold": 1, "any": 1}
    assert [why for why, n in model["decisions"]["reasons"].items() if n] == ["hold"]


def test_a_default_label_is_taken_back_as_held_after_its_record_has_gone():
    monitor = Holding(labels={"default": True, "mature_after": "3d"})
    event = stated("de", tags=DE, time=NOW)
    monitor.hold(**DE).take(event, stated("en", time=NOW))
    monitor.now += 4 * DAY
    model = monitor.take({"id": "de", "correct": False, "prediction": event}).model()
    assert (model["accuracy"], model["answered"]["labelled"]) == (0.5, 1)
    assert model["answered"]["error"] == 0


def traffic(monitor, minute, broken, labels_slice=True):
    """A minute of 1,000 requests. A third are German, and if `broken`, those are mostly wrong."""
    rng, events = np.random.default_rng(minute), []
    for n, confidence in enumerate(rng.uniform(0.96, 1, 1_000).tolist()):
        german = n % 3 == 0
        event = stated(f"{minute}-{n}", confidence, tags=DE if german else EN)
        if labels_slice or not german:
            event["correct"] = bool(rng.random() < (0.3 if german and broken else confidence))
        events.append(event)
    return sent_after(monitor.take(*events), 60)


@pytest.mark.parametrize(
    "routing", [{"max_error": "5%"}, {"confidence": "calibrated", "penalty": 10}]
)
def test_while_a_broken_slice_is_held_the_rest_is_answered_again(routing):
    def answers_english():
        return not decide(monitor.snapshot().policy, stated(1, 0.99, tags=EN)).hold

    monitor = Holding(routing=routing)
    for minute in range(2):
        traffic(monitor, minute, broken=True)
    assert not answers_english()
    monitor.hold(**DE)
    for minute in range(2, 14):
        traffic(monitor, minute, broken=True)
    assert answers_english()
    monitor.lift()
    assert not answers_english()


def test_reviews_of_a_held_slice_teach_the_curve_nothing():
    monitor = Holding(routing={"confidence": "calibrated", "penalty": 10}).hold(**DE)
    monitor.take(*(stated(n, 0.8, tags=DE) for n in range(300)))
    monitor.take(*({"id": n, "correct": False, "source": "review"} for n in range(300)))
    assert decide(monitor.lift().snapshot().policy, stated(1, 0.8)).calibrated_confidence > 0.6


@pytest.mark.parametrize(
    ("settings", "hold_for", "resolution"),
    [
        ({"baseline": {"size": 2_000, "min_duration": 0}}, HOUR, "held_back"),
        ({"baseline": {"size": 2_000, "min_duration": 0}}, 1, "recovered"),
        (LIMITED, HOUR, "held_back"),
    ],
)
def test_an_alert_that_ends_under_a_hold_does_not_claim_a_recovery(settings, hold_for, resolution):
    monitor = Holding(**settings)
    fired = [e for minute in range(6) for e in traffic(monitor, minute, broken=minute > 2)]
    assert [event["state"] for event in fired] == ["firing"]
    monitor.hold(hold_for, **DE)
    sent_after(monitor, 180)
    ended = next(e for m in range(6, 40) for e in traffic(monitor, m, True, labels_slice=False))
    assert ended["resolution"] == resolution
    assert ("had a hold" in ended["message"]) == (resolution == "held_back")


def test_only_those_who_may_see_requests_are_told_the_slice():
    monitor = Holding().take(stated(0)).hold(**DE).hold(60)
    assert [hold["where"] for hold in monitor.report(quoting=True)["holds"]] == [DE, {}]
    hidden = [(hold["where"], hold["by"], hold["note"]) for hold in monitor.report()["holds"]]
    assert hidden == [(None, None, None), ({}, None, None)]
    samples = [family.samples[0] for family in families(HOLDS, monitor.snapshot())]
    assert [(s.labels, s.value) for s in samples] == [({"model": "m"}, n) for n in (2, NOW + 60)]
    monitor.now += HOUR
    assert monitor.report()["holds"] == []


def test_holds_are_limited_in_number_and_do_not_pile_up():
    monitor = Holding()
    for day in range(3):
        monitor.now += DAY
        for n in range(holds.MAX_HOLDS):
            monitor.hold(HOUR + n, client=f"{day}.{n}")
    with pytest.raises(ResponseError, match="lift one first"):
        monitor.hold(**DE)
    monitor.hold(DAY, client="2.0")
    assert len(asyncio.run(holds.read(monitor.store)).holds) == 2 * holds.MAX_HOLDS


def test_a_slow_reading_does_not_undo_a_newer_hold():
    monitor = Holding().hold(**DE)
    document, turns = monitor.store.document, iter([20])

    async def slow_at_first(name):
        found = await document(name)
        for _ in range(next(turns, 0)):
            await asyncio.sleep(0)
        return found

    async def race():
        poll = asyncio.create_task(monitor.processor.read_holds())
        await asyncio.sleep(0)
        await holds.place(monitor.store, "m", EN, HOUR, monitor.now, "me")
        await asyncio.gather(monitor.processor.read_holds(), poll)

    monitor.store.document = slow_at_first
    asyncio.run(race())
    assert len(monitor.processor.policy.holds.rules) == 2
