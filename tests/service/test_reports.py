"""`/` and `/v1/report`, over HTTP."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from monitor.drift.acks import acknowledge
from monitor.kafka.connection import KafkaUnavailable
from monitor.outputs.report_schema import JsonReport
from monitor.respond import holds
from monitor.service import views
from monitor.store import StoreUnavailable
from tests.outputs.html.served import QUICK, Served, incident, tagged_incident, traffic
from tests.outputs.html.support import HOSTILE


@pytest.fixture(scope="module")
def served():
    with Served(**QUICK) as server:
        yield server.take(incident())


def test_the_whole_report_fits_the_schema(served):
    report = JsonReport.model_validate_json(served.get("v1/report")[1], strict=True)
    assert {name: model.predictions for name, model in report.models.items()} == {
        "alpha": 1_000,
        "beta": 2_000,
        "triage": 2_000,
    }
    assert (report.blind, report.dated, report.scope.model) == ([], True, None)


@pytest.mark.parametrize(
    ("query", "predictions", "level", "alerts"),
    [
        ("model=triage&segment=&version=", 2_000, "alert", 1),
        ("version=v1", 1_000, "ok", 0),
        ("version=v2", 1_000, "alert", 1),
        ("segment=en", 1_000, "ok", 0),
        ("model=triage&window=5m", 600, "alert", 1),
        ("model=triage&until=2026-01-05T12:10:00Z", 1_000, "ok", 0),
        ("model=triage&since=2026-01-05T12:13:00Z&until=2026-01-05T12:16:00Z", 300, "alert", 1),
    ],
)
def test_a_view_keeps_to_its_scope(served, query, predictions, level, alerts):
    report = served.report(query)
    ((name, model),) = report["models"].items()
    assert (name, model["predictions"], model["verdict"]["level"]) == ("triage", predictions, level)
    assert len(report["alerts"]) == alerts
    assert any(check["alert"] for check in model["drift"]["checks"]) == bool(alerts)
    named = dict(re.findall(r"(model|segment|version)=(\w+)", query))
    assert report["scope"] == dict.fromkeys(("model", "segment", "version")) | named
    if "until" in query:
        assert not re.search(r"(current_time|until)\W+[\d-]+T12:1[7-9]", json.dumps(model))


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("window=soon", 400, "window soon: a duration is"),
        ("window=0s", 400, "window must be longer than 0"),
        ("since=yesterday", 400, "since yesterday: a time is"),
        ("until=nan", 400, "until nan: a time is"),
        ("since=1h&until=2h", 400, "since must be before until"),
        ("window=1h&since=2h", 400, "give window, or since and until, but not both"),
        ("model=alpha&model=beta", 400, "model is given more than once"),
        ("model=gamma", 404, "nothing has been seen for model 'gamma'"),
        ("model=alpha&version=v1", 404, "nothing has been seen for model 'alpha' and version 'v1'"),
    ],
)
def test_a_view_that_cannot_be_made_says_why(served, query, status, cause):
    found, text = served.get(f"v1/report?{query}")
    assert (found, json.loads(text)["error"][: len(cause)]) == (status, cause)
    found, text = served.get(f"?{query}")
    assert found == status
    assert cause.replace("'", "&#39;") in text


@pytest.mark.parametrize(
    "query",
    [
        "since=9999-12-31T23:59:59-12:00",
        "since=0001-01-01",
        "until=0001-01-01",
        "until=-5",
        f"window={'9' * 400}d",
        f"since={'9' * 400}d",
        f"until={'9' * 400}d",
        "window=P999999999999D",
        "model=%ff%00",
    ],
    ids=lambda query: query[:24],
)
def test_no_value_is_a_server_error(served, query):
    assert served.get(f"?segment=en&{query}")[0] in (200, 400, 404)
    assert served.get(f"v1/report?segment=en&{query}")[0] in (200, 400, 404)


@pytest.mark.parametrize("name", ["model", "since"])
def test_what_is_in_the_address_stays_text(served, name):
    for text in HOSTILE:
        assert text not in served.get(f"?{name}={quote(text)}")[1]


def test_the_page_links_to_the_inbox_if_there_is_one(served, monkeypatch):
    assert 'href="review"' not in served.get("?model=alpha")[1]
    monkeypatch.setattr(served.service.processor, "reviews", object())
    assert 'href="review"' in served.publish().get("?model=alpha")[1]


def test_a_crowd_shares_one_evaluation_until_the_next_snapshot(served, monkeypatch):
    made, evaluate = [], views.evaluate
    monkeypatch.setattr(views, "evaluate", lambda *a, **k: made.append(1) or evaluate(*a, **k))
    with ThreadPoolExecutor(10) as pool:
        assert len(set(pool.map(served.get, ["v1/report?model=beta"] * 30))) == len(made) == 1
    served.publish().report("model=beta")
    assert len(made) == 2


def test_a_blind_worker_calls_nothing_ok_and_without_redis_gives_its_last_figures(monkeypatch):
    with Served(**QUICK) as server:
        assert server.get()[0] == server.get("v1/report")[0] == 503
        assert (
            server.take(traffic("m", range(6))).report()["models"]["m"]["verdict"]["level"] == "ok"
        )
        health = server.service.health
        health.failed("probe", KafkaUnavailable("refused"))
        (first,) = server.report()["blind"]
        health.failed("batch", KafkaUnavailable("refused again"))
        health.recovered("probe")
        health.failed("batch", StoreUnavailable("refused"))
        monkeypatch.setattr(server.store, "catalog", None)
        report = server.report()
        assert report["blind"][0] == first
        assert [each["cause"] for each in report["blind"]] == [
            "Kafka is unavailable",
            "Redis is unavailable",
        ]
        assert (
            report["models"]["m"]["predictions"],
            report["models"]["m"]["verdict"]["level"],
        ) == (600, "unknown")
        assert server.get("v1/report?window=1h")[0] == 503


@pytest.mark.parametrize(
    ("http", "allowed", "stranger"),
    [
        (
            {"token": "open-sesame-0123456789"},
            {"Authorization": "Bearer open-sesame-0123456789"},
            {},
        ),
        ({}, {}, {"X-Forwarded-For": "192.0.2.1"}),
    ],
)
def test_tags_and_ids_are_shown_only_to_those_who_may_see_requests(http, allowed, stranger):
    with Served(http=http, **QUICK) as server:
        (alert,) = server.take(tagged_incident("a-secret-value")).report(**allowed)["alerts"]
        store, now, where = server.store, server.now, {"lang": "a-secret-value"}
        assert "monitor hold m --where lang=a-secret-value" in server.get(**allowed)[1]
        server.run(holds.place(store, "m", where, 600, now, "a-holder"))
        server.run(acknowledge(store, server.settings, alert["alert_id"], now, "ann", "a-note"))
        page = server.publish().get(**allowed)[1]
        assert "These are on hold." in page
        assert "monitor hold m" not in page
        assert "m is on hold for some requests" in server.get(**stranger)[1]
        for path in ("", "?model=m&window=5m", "v1/report", "v1/report?model=m&window=5m"):
            # Each kind of reader comes both before and after the other, within one snapshot.
            for headers in (stranger, allowed, stranger, allowed):
                status, text = server.get(path, **headers)
                assert status == 200
                assert "Calibration has drifted" in text
                shown = [part in text for part in ("a-secret-value", "req-", "a-holder", "a-note")]
                assert shown == [headers is allowed] * 4
                assert ("only on loopback" in text) == (headers is stranger)
        server.service.health.failed("probe", StoreUnavailable("refused"))
        assert "a-secret-value" not in server.get(**stranger)[1]
