"""The share answered automatically, and the share of those that was wrong."""

import asyncio
from dataclasses import replace

import pytest
from rich.console import Console

from monitor.outputs import headline, terminal
from monitor.outputs.html import page
from monitor.outputs.prometheus.catalogue import ANSWERED
from monitor.outputs.verdict import verdict
from monitor.sums.buckets import annex
from tests.outputs.exported import families
from tests.support import NOW, Monitor, stated

DAY = 86_400


def graded(right, wrong, confidence=0.9, name="", **fields):
    return [
        stated(f"{name}{confidence}-{i}", confidence, correct=i < right, **fields)
        for i in range(right + wrong)
    ]


def said(monitor):
    snapshot = monitor.snapshot()
    return headline.sentence(snapshot, snapshot.models["m"])


def shown(monitor, width=110):
    console = Console(width=width)
    with console.capture() as captured:
        console.print(terminal.report(monitor.snapshot()))
    return " ".join(captured.get().split())


def as_released(monitor, *events):
    """Count as release 0.1.0 does, with nothing in the annex."""
    commit = monitor.store.commit

    def without_annex(change, *others, **named):
        sums = {bucket: rows for bucket, rows in change.sums.items() if bucket[0] < annex(0)}
        return commit(replace(change, sums=sums), *others, **named)

    monitor.store.commit = without_annex
    monitor.take(*events)
    del monitor.store.commit
    return monitor


def test_only_fair_labels_of_answered_requests_count():
    events = [
        *graded(90, 10),
        *graded(5, 45, confidence=0.3),
        *graded(0, 10, name="strict", penalty=100),
        *graded(0, 10, name="abstained", decision="abstain"),
        *({"id": f"mute{i}", "model": "m", "text": "Paris", "correct": False} for i in range(10)),
        *(stated(f"complaint{i}") for i in range(20)),
        *({"id": f"complaint{i}", "correct": False, "source": "feedback"} for i in range(20)),
    ]
    assert Monitor().take(*events).model()["answered"] == {
        "requests": 120,
        "coverage": 0.6,
        "labelled": 100,
        "error": 0.1,
        "error_interval": pytest.approx([0.05523, 0.17437], abs=1e-5),
    }


def test_an_audit_is_answered_and_a_request_over_budget_is_not():
    queues = {"default": {"reviews_per_hour": 40, "audit_share": 0.5}}
    monitor = Monitor(routing={"audit_rate": 0.1}, queues=queues)
    monitor.take(*(stated(i, 0.9 if i < 100 else 0.2) for i in range(200)))
    reviewed = [each for each in monitor.escalations if each["action"] != "abstain"]
    monitor.take(*({"id": each["id"], "correct": False, "source": "review"} for each in reviewed))
    model, audits = monitor.model(), sum(each["action"] == "audit" for each in reviewed)
    assert model["decisions"]["reasons"]["over_budget"] > 50
    assert 0 < audits == model["answered"]["labelled"]
    assert model["answered"]["requests"] == 100


def test_a_correction_is_taken_back_as_it_was_routed():
    monitor = Monitor().take(*graded(4, 0, time=NOW - 5))
    monitor.restart(routing={"penalty": 100}).take({"id": "0.9-0", "correct": False, "time": NOW})
    answered = monitor.model()["answered"]
    assert (answered["labelled"], answered["error"]) == (4, 0.25)


def test_labels_count_once_they_are_mature():
    monitor = Monitor(labels={"mature_after": "1d", "default": True})
    monitor.take(*map(stated, range(10))).take({"id": 0, "correct": False})
    assert monitor.model()["answered"]["labelled"] == 0
    monitor.now += 2 * DAY
    assert monitor.model()["answered"]["error"] == 0.1


def test_segments_versions_and_penalties_have_their_own():
    events = graded(8, 2, 0.95, segment="a", version="1") + graded(5, 5, 0.6, segment="b")
    model = Monitor().take(*events).model()
    scopes = model, model["segments"]["a"], model["segments"]["b"], model["versions"]["1"]
    assert [scope["answered"]["error"] for scope in scopes] == [0.35, 0.2, 0.5, 0.2]
    errors = {row["penalty"]: row["error_stated"] for row in model["penalties"]}
    assert (errors[1], errors[10], errors[100]) == (0.35, 0.2, None)


def test_a_period_that_the_release_counted_has_no_figure_and_a_later_one_stands_in():
    monitor = as_released(Monitor(), *graded(5, 5, name="old"))
    assert "release 0.1.0 counted some" in said(monitor)
    monitor.now += 3 * DAY
    answered = monitor.take(*graded(9, 1)).model()["answered"]
    assert (answered["requests"], answered["labelled"], answered["error"]) == (20, None, None)
    assert "In the last 24h, 10.0% were wrong" in said(monitor)


def test_corrections_by_the_release_give_no_figure_even_if_accuracy_is_unchanged():
    monitor = Monitor().take(*graded(1, 0, time=NOW - 5), *graded(0, 1, 0.2, time=NOW - 5))
    as_released(monitor, {"id": "0.9-0", "correct": False}, {"id": "0.2-0", "correct": True})
    model = monitor.model()
    assert (model["accuracy"], model["answered"]["error"]) == (0.5, None)


def test_every_report_leads_with_it():
    monitor = Monitor().take(*graded(90, 10, segment="a"), *graded(10, 15, 0.4, segment="a"))
    sentence = (
        "It answered 80.0% of requests automatically. Of those, 10.0% were wrong "
        "(95% interval 5.5% to 17.4%, 100 labels)."
    )
    text, snapshot = shown(monitor, 80), monitor.snapshot()
    assert text.index(sentence) < text.index("truthful error")
    assert "80.0% 10.0% 5.5–17.4%" in text
    assert sentence in asyncio.run(page(monitor.store, snapshot))
    exported = {family.name: family.samples[0].value for family in families(ANSWERED, snapshot)}
    assert list(exported.values()) == pytest.approx([0.8, 100, 0.1, 0.05523, 0.17437], abs=1e-5)


def test_a_few_labels_export_no_rate():
    snapshot = Monitor().take(*graded(3, 3), *graded(20, 20, 0.4)).snapshot()
    assert not [family for family in families(ANSWERED, snapshot) if "error" in family.name]


def test_shadow_mode_says_what_would_have_happened():
    monitor = Monitor(routing={"shadow": True}).take(*graded(9, 1), *graded(0, 10, 0.2))
    assert said(monitor).startswith("In shadow mode, it would answer 50.0% of requests")


def test_labels_that_lean_to_one_segment_are_remarked_on():
    unlabelled = [stated(i, segment="b") for i in range(800)]
    monitor = Monitor().take(*graded(100, 0, segment="a"), *unlabelled)
    assert said(monitor).endswith("segments with no labels, which have 88.9% of them.")
    monitor.take(*graded(50, 50, name="b", segment="b"))
    assert said(monitor).endswith("by traffic, it is 45.0%.")


def test_a_period_over_its_limit_is_a_warning():
    monitor = Monitor(alerts={"max_error": "2%"}).take(*graded(90, 10))
    found = verdict(monitor.snapshot(), "m")
    assert found.level == "warning"
    assert "10.0% of its automatic answers were wrong, against a limit of 2%." in found.text
    assert verdict(monitor.restart(alerts={"max_error": "8%"}).snapshot(), "m").level == "ok"


def test_members_that_agree_on_an_unsure_answer_are_remarked_on():
    monitor = Monitor().take({"id": 1, "model": "m", "members": [[0.37, 0.33, 0.2, 0.1]] * 3})
    assert "agreed doesn't mean sure: 100% of answers have a confidence of 50%" in shown(monitor)
    [escalation] = monitor.escalations
    assert escalation["diagnosis"] == "agreed"
    assert escalation["message"].endswith("they are unsure: their answer gets only 37%.")
