"""The JSON report is public, so what a release has written must stay as it was."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
from pydantic import ValidationError

from monitor.evaluation.evaluator import Selection
from monitor.evaluation.windows import Window
from monitor.outputs.json_report import document, render
from monitor.outputs.report_schema.figures import ReasonsReport, ReviewReason
from monitor.outputs.report_schema.top import JsonReport
from monitor.routing.reasons import REASONS
from monitor.store import Rebuild
from tests.outputs.recorded import START, ensemble, snapshot_of, stated

#: Every path and type that release 0.1.0 writes for `eventful_snapshot()`. Never remove a line.
RELEASED = Path(__file__).with_name("report-0.1.0.txt")

_BY_NAME = ("models", "segments", "versions", "queues")


def eventful_snapshot():
    """Traffic that gives every field of the report a value."""
    names = {"segment": "eu", "version": "v1"}
    events = [
        *ensemble(1500, **names, decision="answer"),
        *ensemble(300, classes=("a", "b", "c"), model="three", seed=1),
        *stated(1500, seed=8, **names),
        *stated(1000, seed=3, gap=0.4, start=START + 750, **names),
        *stated(4500, seed=4, start=START + 1250, **names),
        *stated(9000, seed=7, every=0.3, **names | {"segment": "us"}),
        *stated(600, model="bolder", seed=5, every=2, labelled=False),
        *stated(600, model="bolder", seed=6, start=START + 1200, labelled=False, confidence=0.99),
    ]
    for source in ("review", "feedback"):
        doubtful = {"id": source, "time": START, "model": "llm"}
        events += [
            doubtful | names | {"confidence": 0.1},
            doubtful | {"time": START + 9, "correct": False, "source": source},
        ]
    snapshot = snapshot_of(
        events,
        Selection("range", Window(since=START, until=START + 3000)),
        baseline={"size": 500, "min_duration": 0},
        queues={"default": {"reviews_per_hour": 10_000}},
    )
    return replace(snapshot, rebuilt=Rebuild(START, START))


def typed_paths(value, path="report"):
    """Lines such as `report.models.*.accuracy float`."""
    yield f"{path} {'null' if value is None else type(value).__name__}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from typed_paths(item, f"{path}.{'*' if path.endswith(_BY_NAME) else key}")
    elif isinstance(value, list):
        for item in value:
            yield from typed_paths(item, f"{path}[]")


@pytest.fixture(scope="module")
def snapshot():
    return eventful_snapshot()


def with_figures(snapshot, figures):
    view = snapshot.models["llm"]
    view = replace(view, whole=replace(view.whole, figures=figures))
    return replace(snapshot, models={"llm": view})


def test_every_released_path_keeps_its_type(snapshot):
    assert set(RELEASED.read_text().splitlines()) - set(typed_paths(document(snapshot))) == set()


def test_the_report_with_its_alerts_fits_the_schema(snapshot):
    report = JsonReport.model_validate_json(render(snapshot), strict=True)
    assert report.alerts
    assert [alert.model_extra for alert in report.alerts if alert.model_extra] == []


def test_the_schema_knows_every_reason():
    assert set(ReasonsReport.model_fields) == set(REASONS)
    assert set(get_args(ReviewReason)) == {*REASONS, "any"}


def fields_of(figures):
    return {field.name: getattr(figures, field.name) for field in fields(figures)}


def test_a_new_internal_field_stays_out(snapshot):
    figures = snapshot.models["llm"].whole.figures

    @dataclass(frozen=True)
    class Wider(type(figures)):
        scratch: int = 0

    report = document(with_figures(snapshot, Wider(**fields_of(figures))))
    assert report["models"]["llm"] == document(snapshot)["models"]["llm"]


def test_a_missing_internal_field_is_an_error(snapshot):
    figures = snapshot.models["llm"].whole.figures
    renamed = SimpleNamespace(**fields_of(figures.calibration))
    del renamed.ece
    figures = replace(figures, calibration=renamed)
    with pytest.raises(ValidationError, match=r"calibration\.ece"):
        document(with_figures(snapshot, figures))


def test_alerts_of_other_releases_go_through_as_they_were_sent(snapshot):
    newer = snapshot.drift.history[0] | {"kind": "latency_drift", "size": None, "runbook": ["a"]}
    del newer["cut"]
    events = [*snapshot.drift.history, newer]
    report = document(replace(snapshot, drift=replace(snapshot.drift, history=events)))
    assert json.dumps(report["alerts"]) == json.dumps(events)
