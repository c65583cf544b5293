"""The `error_rate` alert. `python -m benchmarks.error_rate` runs more seeds, and for longer."""

import asyncio

import msgspec
import numpy as np
import pytest

from monitor.config import Settings
from monitor.drift import edits, stored, summaries, watcher
from monitor.drift.state import DriftState
from monitor.outputs.prometheus.catalogue import ALERTS, BASELINES
from monitor.outputs.report_schema import AlertReport
from monitor.stats.wobble import Wobble
from monitor.sums.buckets import annex
from tests.drift.support import DAY, HOUR, states
from tests.outputs.exported import families
from tests.simulations import drift_feed as feed
from tests.simulations import error_rate
from tests.simulations.real_traffic import traffic
from tests.support import Monitor, stated

LIMITED = {"alerts": {"max_error": "5%"}, "baseline": {"size": 10**9}}


def minutes(rates, start=0, answered=True, **where):
    """A minute of 500 labels for each error rate."""
    wrong = np.concatenate([np.arange(500) < round(500 * rate) for rate in rates])
    confidence = np.resize([0.6, 0.75, 0.85, 0.93, 0.97], len(wrong))
    time = 60 * (start + np.arange(len(wrong)) // 500)
    return feed.steps(confidence, ~wrong, time, answered=np.full(len(wrong), answered), **where)


def alerts(steps, state=None, **settings):
    steps = sorted(steps, key=lambda step: step.time)
    return list(feed.alerts(steps, Settings(**LIMITED | settings), state))


def sent_after(monitor, after=120):
    """Let time pass, and return the alerts that are then sent."""
    sent = []

    async def send(events):
        sent.extend(events)

    monitor.now += after
    asyncio.run(watcher.advance(monitor.store, monitor.settings, monitor.now, send))
    return sent


def spread(n, wrong_every, name="", **fields):
    return [
        stated(f"{name}{i}", 0.6 + i % 13 * 0.03, correct=i % wrong_every > 0, **fields)
        for i in range(n)
    ]


def test_it_needs_no_baseline_and_reaches_every_output():
    monitor = Monitor(**LIMITED).take(*spread(1_200, 3, version="v2"))
    [alert] = sent_after(monitor)
    AlertReport.model_validate(alert)
    assert (alert["kind"], alert["severity"], alert["expected"]) == ("error_rate", "critical", 0.05)
    assert alert["message"] == (
        "m version v2: the error rate of automatic answers passed its limit of 5% to reach 33.3%, "
        "since about 2026-01-05 12:00 UTC (1,200 labels)."
    )
    model, snapshot = monitor.model(), monitor.snapshot()
    assert model["verdict"]["level"] == "alert"
    assert model["verdict"]["text"].startswith("Too many errors in version v2: ")
    assert {"kind": "error_rate", "state": "firing"}.items() <= model["drift"]["checks"][-1].items()
    exported = {family.name: family.samples[0].value for family in families(ALERTS, snapshot)}
    assert exported["monitor_drift_expected"] == 0.05
    assert "error_rate" not in str(list(families(BASELINES, snapshot)))


def test_held_requests_and_untrusted_labels_raise_none():
    monitor = Monitor(**LIMITED).take(*spread(600, 1, penalty=1_000), *spread(100, 50, "fine"))
    monitor.take(*(stated(f"c{i}") for i in range(600)))
    monitor.take(*({"id": f"c{i}", "correct": False, "source": "feedback"} for i in range(600)))
    assert not sent_after(monitor)


@pytest.mark.parametrize("labels", [{}, {"mature_after": "2h"}])
@pytest.mark.parametrize(("group_by", "fired"), [(None, 1), ("chat", 0)])
def test_a_group_counts_once_whenever_labels_mature(labels, group_by, fired):
    monitor = Monitor(**LIMITED, labels=labels, drift={"group_by": group_by})
    monitor.take(*spread(600, 1, tags={"chat": "one"}), *spread(300, 50, "fine"))
    early = sent_after(monitor)
    assert not (labels and early)
    assert len(early + sent_after(monitor, 4 * HOUR)) == fired


def test_a_mature_hour_that_the_release_helped_to_count_is_left_out():
    monitor = Monitor(**LIMITED, labels={"mature_after": "2h"}).take(*spread(600, 1_000, "old"))
    for bucket in [bucket for bucket in monitor.store._buckets if bucket[0] >= annex(0)]:
        del monitor.store._buckets[bucket]
    assert not sent_after(monitor.take(*spread(600, 1))) + sent_after(monitor, 4 * HOUR)


def test_one_incident_is_one_alert_that_lasts_until_the_rate_is_back():
    rates = [0.04] * 30 + [0.2] * 10 + [0.07] * 60 + [0.15] * 5 + [0.04] * 60
    steps = [
        step
        for index in range(3)
        for step in minutes(rates, segment=np.full(500 * len(rates), index))
    ]
    fired, resolved = alerts(steps)
    assert (fired["segment"], fired["at"] // 60) == (None, 31)
    assert (resolved["resolution"], resolved["current_observed"]) == ("recovered", 0.04)
    assert resolved["at"] > 105 * 60


def test_a_segment_is_tested_alone_only_against_a_limit_of_its_own():
    def firing(first, second, **own):
        steps = minutes([first] * 40, segment=np.zeros(20_000, int))
        steps += minutes([second] * 40, segment=np.ones(20_000, int))
        models = {"model": {"segments": {"s1": {"routing": own}}}}
        found = alerts(steps, alerts={}, routing={"max_error": "5%"}, models=models)
        return [(event["segment"], event["expected"]) for event in found]

    assert firing(0.01, 0.08, audit_rate=0.5) == []
    assert firing(0.04, 0.18, max_error="20%") == []
    assert firing(0.04, 0.04, max_error="1%") == [("s1", 0.01)]
    assert set(firing(0.15, 0.15, max_error="1%")) == {(None, 0.05), ("s1", 0.01)}


def test_a_models_own_limit_comes_before_the_deployments_and_the_promise():
    own = {"m": {"alerts": {"max_error": 0.1}}}
    settings = Settings(routing={"max_error": 0.01}, alerts={"max_error": "3%"}, models=own)
    assert [settings.for_model(name).error_limit(None) for name in "mn"] == [0.1, 0.03]


@pytest.mark.parametrize(
    ("answered", "settings", "why"),
    [
        (True, {"alerts": {"max_error": "40%"}}, "limit_changed"),
        (True, {"alerts": {}}, "limit_changed"),
        (False, {}, "held_back"),
    ],
)
def test_it_ends_when_its_limit_moves_or_nothing_is_answered(answered, settings, why):
    state = DriftState("model")
    assert states(alerts(minutes([0.3] * 5), state)) == ["firing"]
    state = stored.decode(stored.encode(state))
    [ended] = alerts(minutes([0.3] * 5, 5, answered), state, **settings)
    assert ended["resolution"] == why


def test_accepting_or_resetting_a_baseline_leaves_it_firing():
    state = DriftState("model")
    alerts(minutes([0.3] * 5), state)
    edits.accept(state, None, Settings().baseline, feed.START + 300)
    edits.reset(state, None, None, feed.START + 300)
    assert not state.unsent
    assert not alerts(minutes([0.3] * 5, 5), state)


@pytest.mark.parametrize(("settings", "format"), [({}, 1), (LIMITED, 2)])
def test_only_a_limit_changes_what_the_drift_tests_store(settings, format, monkeypatch):
    monitor, changes = Monitor(**settings), []
    commit = monitor.store.commit
    monkeypatch.setattr(monitor.store, "commit", lambda c, *a: changes.append(c) or commit(c, *a))
    sent_after(monitor.take(*spread(150, 50)))
    sent_after(monitor.take(*spread(20, 5, "pending")))
    document = asyncio.run(monitor.store.document("drift:m")).data
    [scope] = msgspec.msgpack.decode(document)["scopes"].values()
    assert {change.format for change in changes} == {format}
    assert ("error_rate" in scope, "routed" in scope["pool"]) == (format == 2,) * 2
    assert (scope["pool"]["row"][0], "error_rate" in scope["checks"]) == (
        [summaries.ROUTED.start],
        False,
    )
    [read] = stored.decode(document).scopes.values()
    assert summaries.answered(read.pending.row)[0] == 20 * (format == 2)


def test_twice_the_limit_is_found_within_a_day_and_the_limit_itself_is_not():
    made = traffic("independent", 0, days=3)
    [fired] = error_rate.alerts(error_rate.spoilt(made, 2, 2 * DAY), error_rate.true_rate(made))
    assert 2 * DAY < fired["at"] < 3 * DAY


def test_a_new_stream_is_taken_to_be_dependent_until_it_shows_otherwise(monkeypatch):
    clumpy = minutes([0.12, 0.11, 0, 0.02, 0] * 4)
    assert not alerts(clumpy)
    monkeypatch.setattr(Wobble, "wary", lambda self: self)
    assert alerts(clumpy)


def test_conversations_that_share_an_outcome_raise_none_at_the_limit():
    made = traffic("shared_outcome", 0, days=3)
    assert not error_rate.alerts(made, error_rate.true_rate(made))


def test_retries_of_one_wrong_request_raise_none(monkeypatch):
    burst = feed.steps(
        np.full(60, 0.93), np.zeros(60, bool), np.full(60, 6_000), answered=np.ones(60, bool)
    )
    steps = minutes([0.05] * 150) + burst
    assert not alerts(steps)
    monkeypatch.setattr("monitor.stats.limit_shifts.LONGEST_BURST", 0)
    assert alerts(steps)
