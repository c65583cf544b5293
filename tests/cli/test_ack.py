import asyncio
import json

import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.drift import acks, watcher
from monitor.outputs.prometheus.catalogue import ALERTS
from monitor.outputs.report_schema import JsonReport
from monitor.respond.notes import ResponseError
from tests.cli.test_baseline import NAME, deployment, predictions, work  # noqa: F401
from tests.drift.test_error_rate import LIMITED, sent_after, spread
from tests.outputs.exported import families
from tests.support import Monitor


def run(*arguments, status=0):
    result = CliRunner().invoke(app, list(arguments), env={"COLUMNS": "110"})
    assert result.exit_code == status, result.output
    assert not isinstance(result.exception, Exception)
    return result.output


def test_an_acknowledgement_shows_wherever_its_alert_does(work):  # noqa: F811
    assert run("ack") == "No alert is firing.\n"
    work(predictions(6_000, 0))
    (alert,) = work(predictions(2_000, 0.3))
    id = alert["alert_id"]
    assert id in run("ack") and "Not acknowledged" in run("ack")

    run("ack", id[:6].upper(), "--note", "[red]rolling back\x1b", "--by", "Zoë")
    assert work(predictions(500, 0.3)) == []
    for command in (["ack"], ["report"], ["baseline", "show"]):
        shown = " ".join(run(*command).split())
        assert id in shown and "Acknowledged by Zoë at" in shown
        assert "UTC: [red]rolling back" in shown and "\x1b" not in shown
    report = JsonReport.model_validate_json(run("report", "--json"))
    (firing,) = [check.alert for check in report.models[NAME].drift.checks if check.alert]
    assert firing.acknowledged.by == "Zoë"
    assert report.alerts[0].acknowledged.note == "[red]rolling back\x1b"

    run("baseline", "reset", NAME)
    (resolved,) = work()
    assert (resolved["state"], resolved["acknowledged"]["by"]) == ("resolved", "Zoë")
    assert "resolved at" in run("ack", id, status=1)


def test_it_can_be_taken_back_and_bad_input_changes_nothing(work):  # noqa: F811
    work(predictions(6_000, 0))
    id = work(predictions(2_000, 0.3))[0]["alert_id"]
    for arguments, cause in [
        (["zzzzzz"], "no alert has the id"),
        ([id[:2]], "at least 4"),
        ([id, "--note", "x" * 1_001], "at most 1,000"),
        ([id, "--by", " "], "needs a name"),
        (["--note", "seen"], "give the alert's id"),
    ]:
        assert cause in run("ack", *arguments, status=1)
    assert "Not acknowledged" in run("ack")
    assert json.loads(run("ack", id, "--json"))["alerts"][0]["acknowledged"]["by"]
    assert "Not acknowledged" in run("ack", id, "--undo")


def test_only_the_alert_that_is_named_is_acknowledged_in_the_metrics():
    monitor = Monitor(**LIMITED)
    monitor.take(*spread(1_200, 3, version="a"), *spread(1_200, 3, version="b"))
    first, _ = sent_after(monitor)
    store, settings = monitor.store, monitor.settings
    asyncio.run(acks.acknowledge(store, settings, first["event_id"], monitor.now, "me"))
    (family,) = [f for f in families(ALERTS, monitor.snapshot()) if "acknowledged" in f.name]
    assert {s.labels["version"]: s.value for s in family.samples} == {"a": 1, "b": 0}


def test_a_start_that_two_ids_share_is_refused(monkeypatch):
    async def status(*_):
        firing = [{"alert_id": "abcd1"}, {"alert_id": "abcd2"}]
        return type("Status", (), {"firing": firing, "history": []})

    monkeypatch.setattr(watcher, "status", status)
    with pytest.raises(ResponseError, match="abcd1 and abcd2"):
        asyncio.run(acks.acknowledge(None, None, "abcd", 0, "me"))
