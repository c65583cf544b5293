"""Figures and a policy lose nothing on their way from the evaluator to those who serve them."""

import asyncio
import json
import time
import zlib
from dataclasses import replace

import msgspec
import pytest

from monitor.config import Settings
from monitor.drift import watcher
from monitor.evaluation.evaluator import evaluate
from monitor.outputs import html, json_report
from monitor.respond import holds
from monitor.service import sharing
from monitor.service.evaluator import Evaluator
from monitor.service.publication import Publication
from monitor.service.upkeep import Upkeep
from tests.outputs.exported import exposition
from tests.outputs.html.served import QUICK, incident
from tests.support import NOW, Monitor, mixed_traffic

SECRET = "open-sesame-0123456789"


@pytest.fixture(scope="module")
def monitor():
    """It has alerts, versions, segments, ensembles, a promise, a queue and a hold."""
    monitor = Monitor(
        **QUICK,
        http={"token": SECRET},
        queues={"default": {"reviews_per_hour": 100}},
        models={"alpha": {"routing": {"max_error": 0.3}}},
    )
    monitor.take(*mixed_traffic(1))
    events = incident()

    async def ignore(alerts):
        pass

    for minute in range(20):
        monitor.now = NOW + 60 * (minute + 1)
        monitor.take(*(e for e in events if monitor.now - 60 <= e["time"] < monitor.now))
        asyncio.run(watcher.advance(monitor.store, monitor.settings, monitor.now, ignore))
    asyncio.run(holds.place(monitor.store, "beta", {"lang": SECRET}, 600, monitor.now, SECRET))
    return monitor


@pytest.fixture(scope="module")
def published(monitor):
    evaluator = Evaluator(monitor.settings, monitor.store, None, lambda: monitor.now)
    stored = msgspec.msgpack.encode(asyncio.run(evaluator.evaluate()))
    return msgspec.msgpack.decode(stored, type=Publication)


def test_reports_are_the_same_from_a_publication_or_a_brief_snapshot(monitor, published):
    def reports(snapshot):
        return json_report.render(snapshot), asyncio.run(html.page(monitor.store, snapshot))

    whole = monitor.snapshot()
    assert whole.drift.firing and whole.policy.promises and whole.holds and whole.queues
    brief = asyncio.run(evaluate(monitor.store, monitor.settings, monitor.now, brief=True))
    assert reports(published.snapshot(monitor.settings)) == reports(brief) == reports(whole)


def test_the_metrics_are_those_of_a_whole_snapshot(monitor, published):
    assert b"".join(map(zlib.decompress, published.metrics)) == exposition(monitor.snapshot())


def test_the_policy_is_the_same(monitor, published):
    learnt, unpacked = monitor.snapshot().policy, published.policy.unpack(monitor.settings)
    page = json.loads(published.policy.page_with(monitor.settings, unpacked.holds))
    assert page == unpacked.to_json() == learnt.to_json()
    assert "holds" in page
    assert (unpacked.promises, unpacked.holds) == (learnt.promises, learnt.holds)
    assert {queue: demand.tolist() for queue, demand in unpacked.demand.items()} == {
        queue: demand.tolist() for queue, demand in learnt.demand.items()
    }
    lifted = replace(learnt.holds, rules=())
    assert "holds" not in json.loads(published.policy.page_with(monitor.settings, lifted))


def test_it_holds_no_secret_and_quotes_no_request(published):
    policy, plain = published.policy, published.plain.values()
    parts = [policy.learnt, policy.page, *published.metrics, *published.models, *plain]
    text = b"".join(map(zlib.decompress, parts))
    assert b"triage" in text
    assert SECRET.encode() not in text and b"req-" not in text


@pytest.mark.parametrize(
    ("period", "age", "stale"), [(5, 30, False), (5, 61, True), (100, 270, False), (100, 301, True)]
)
def test_stale_figures_are_withheld(monitor, published, period, age, stale):
    upkeep = Upkeep(monitor.settings, Monitor().processor, None)
    assert b"monitor_snapshot_stale 1.0" in b"".join(upkeep.exposition())
    upkeep.adopt(msgspec.structs.replace(published, period=period), time.monotonic() - age)
    text = b"".join(upkeep.exposition())
    assert b"monitor_snapshot_stale %d.0" % stale in text
    assert (b"monitor_accuracy" not in text, bool(upkeep.blind())) == (stale, stale)


def test_an_evaluation_that_ends_late_replaces_no_later_one(monitor, published):
    upkeep = Upkeep(monitor.settings, Monitor().processor, None)
    upkeep.adopt(published, time.monotonic())
    upkeep.adopt(msgspec.structs.replace(published, id="late"), time.monotonic() - 10)
    assert upkeep.latest.publication is published


def test_only_workers_with_the_same_code_and_rules_share(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_PACKAGE", tmp_path)
    (tmp_path / "code.py").write_text("one = 1")
    plain = sharing.fingerprint(Settings())
    assert plain == sharing.fingerprint(Settings(http={"port": 1}, worker={"log_level": "debug"}))
    assert plain != sharing.fingerprint(Settings(models={"m": {"routing": {"penalty": 9}}}))
    assert plain != sharing.fingerprint(Settings(worker={"evaluate_every": 9}))
    (tmp_path / "code.py").write_text("one = 2")
    assert plain != sharing.fingerprint(Settings())
