import asyncio
import json
import re
import time
from uuid import uuid4

import numpy as np
import pytest
from typer.testing import CliRunner

from monitor.cli import app
from monitor.config import Settings
from monitor.drift import watcher
from monitor.events import Batch
from monitor.processor import Processor
from monitor.store.redis import RedisStore

NAME = "[bold]m\x1b"


def predictions(n, gap, **fields):
    rng = np.random.default_rng(n)
    scores = rng.uniform(0.6, 1, n)
    right = rng.random(n) < scores - gap
    return [
        {"id": uuid4().hex, "model": NAME, "members": [p, p], "label": int(z), **fields}
        for p, z in zip(scores.tolist(), right, strict=True)
    ]


@pytest.fixture(autouse=True)
def deployment(monkeypatch, redis_url):
    monkeypatch.setenv("MONITOR_REDIS__URL", redis_url)
    monkeypatch.setenv("MONITOR_REDIS__PREFIX", uuid4().hex)
    monkeypatch.setenv("MONITOR_BASELINE__MIN_DURATION", "0")


@pytest.fixture
def work():
    """Does a worker's minute on some predictions, and returns the alerts that it sends."""
    clock = iter(range(int(time.time()) - 3_600, 2**40, 60))

    async def minute(events):
        settings, batch, now, sent = Settings(), Batch(), next(clock), []
        for event in events:
            batch.predictions.append(event, None, now)

        async def send(alerts):
            sent.extend(alerts)

        store = await RedisStore.open(settings)
        await Processor(store, settings).process(batch, now)
        await watcher.advance(store, settings, now + 60, send)
        await store.close()
        return sent

    return lambda events=(): asyncio.run(minute(events))


def baseline(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, ["baseline", *map(str, arguments)], input=input)
    assert result.exit_code == status, result.output
    assert not isinstance(result.exception, Exception)
    return result.output


def test_show_gives_progress_then_the_curve_and_keeps_names_as_text(work):
    assert "No model has a baseline yet" in baseline("show")
    work(predictions(500, 0, segment="[red]eu"))
    shown = baseline("show")
    assert "learning, 25%" in shown
    assert "[bold]m\\x1b" in shown
    assert "[red]eu" in shown
    work(predictions(1_500, 0))
    assert all(word in baseline("show", NAME) for word in ("learned", "0.9 to 0.95", "Positive"))


def test_accept_resolves_the_alert_and_the_version_is_then_normal(work):
    work(predictions(3_000, 0, version="1"))
    [alert] = work(predictions(2_500, 0.2, version="2"))
    assert "Firing:" in baseline("show")
    assert "accepted version 2" in baseline("accept", NAME, "--version", "2")
    [resolved] = work(predictions(2_600, 0.2, version="2"))
    assert (resolved["alert_id"], resolved["state"]) == (alert["alert_id"], "resolved")
    assert "accepted (version 2)" in baseline("show")


def test_accept_can_be_previewed_and_undone(work):
    work(predictions(3_000, 0))
    work(predictions(1_000, 0.3))
    work(predictions(2_500, 0.3))
    preview = " ".join(baseline("accept", NAME, "--dry-run").split())
    assert re.search(r"calibration .* 2,500 (79|80)\.\d% (49|50|51)\.\d%", preview)
    assert "This ends the alert: " in preview
    assert "Firing:" in baseline("show")
    baseline("accept", NAME)
    assert [event["state"] for event in work(predictions(1_100, 0.3))] == ["resolved"]
    assert "as they were before" in baseline("undo", NAME)
    assert [event["state"] for event in work(predictions(1_200, 0.3))] == ["firing"]
    assert "no change of baselines to undo" in baseline("undo", NAME, status=1)


def test_reset_forgets_only_what_was_asked(work):
    work(predictions(2_000, 0, segment="eu"))
    baseline("reset", NAME, "--segment", "eu", "--kind", "confidence")
    assert len(json.loads(baseline("export", NAME))["baselines"]) == 5
    baseline("reset", NAME)
    assert "no complete baseline" in baseline("export", NAME, status=1)


def test_an_export_can_be_imported_under_another_name(work, tmp_path):
    work(predictions(2_000, 0))
    baseline("export", NAME, "--output", tmp_path / "baseline.json")
    baseline("import", tmp_path / "baseline.json", "--model", "copy")

    def rounded(model):
        return json.loads(baseline("export", model), parse_float=lambda x: round(float(x), 9))

    assert rounded("copy") == rounded(NAME) | {"model": "copy"}
    assert [alert["model"] for alert in work(predictions(1_000, 0.2, model="copy"))] == ["copy"]


def test_a_fitted_baseline_tests_the_first_live_labels(work, tmp_path):
    path = tmp_path / "validation.jsonl"
    events = predictions(3_000, 0, segment="big") + predictions(10, 0, segment="tiny")
    path.write_text("\n".join(map(json.dumps, events)))
    baseline("fit", path, "--output", tmp_path / "fitted.json")
    fitted = json.loads((tmp_path / "fitted.json").read_text())["baselines"]
    assert [entry["segment"] for entry in fitted] == [None, "big"]
    assert "No model" in baseline("show")
    assert "other doesn't have the 100" in baseline("fit", path, "--model", "other", status=1)
    baseline("fit", path)
    assert [alert["kind"] for alert in work(predictions(1_000, 0.2))] == ["calibration_drift"]


def test_fit_leaves_out_requests_whose_labels_are_not_mature(tmp_path, monkeypatch):
    monkeypatch.setenv("MONITOR_LABELS__DEFAULT", "0")
    monkeypatch.setenv("MONITOR_LABELS__MATURE_AFTER", "59m")
    path, output = tmp_path / "validation.csv", tmp_path / "fitted.json"
    lines = [f"{i},m,0.01,{1_767_225_600 + 60 * i}" for i in range(300)]
    path.write_text("\n".join(["id,model,probability,time", *lines]))
    baseline("fit", path, "--output", output)
    [entry] = json.loads(output.read_text())["baselines"]
    assert [band["labels"] for band in entry["positive"]] == [240]


def test_fit_says_if_its_files_seem_misread(tmp_path):
    path, output = tmp_path / "validation.csv", tmp_path / "fitted.json"
    lines = [f"{i},m,cat,0.9,Q-{i % 2}" for i in range(200)]
    path.write_text("\n".join(["id,model,answer,confidence,label", *lines]))
    assert "None of 200 labels equals its answer" in baseline("fit", path, "--output", output)


def one_band(**changed):
    band = {"up_to": 0.9, "labels": 10, "stated": 0.88, "observed": 0.8, **changed}
    entry = {"kind": "calibration_drift", "segment": None, "confidence": [band]}
    return json.dumps({"format": 1, "model": "m", "baselines": [entry]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a baseline file"),
        (b'{"model": "\xff"}', "not a baseline file"),
        ('{"format": 2}', "$.format"),
        (one_band(observed=1.5), "observed"),
        (one_band(up_to=0.91), "up_to is 0.91"),
        (one_band(labels=0), "empty baseline"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    assert cause in baseline("import", "-", input=text, status=1)
    assert "No model" in baseline("show")


@pytest.mark.parametrize("command", ["show", "reset", "accept", "export"])
def test_an_unknown_model_is_an_error(command):
    assert "nobody" in baseline(command, "nobody", status=1)
    assert "No model" in baseline("show")
