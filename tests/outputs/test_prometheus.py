import subprocess
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from docs.generate import REFERENCE, pages
from monitor.config.base import DAY
from monitor.evaluation import evaluator
from monitor.evaluation.compute import compute_figures
from monitor.evaluation.misread import Misreading
from monitor.evaluation.snapshot import ShownHold
from monitor.kafka.metrics import WorkerMetrics
from monitor.misread.signs import Example
from monitor.outputs.prometheus.catalogue import GROUPS
from tests.outputs.exported import exposition
from tests.outputs.recorded import START, ensemble, snapshot_of, stated
from tests.services import tool
from tests.support import Monitor, mixed_traffic

AWKWARD = 'a "quoted"\\ name,\nwith {braces} and 名前'


@pytest.fixture(scope="module")
def busy():
    """A snapshot with something for every metric: the LLM has drifted by its end."""
    llm = {"version": "v1", "segment": AWKWARD, "decision": "answer"}
    unsure = stated(40, model="llm", labelled=False, seed=5, penalty=100, **llm)
    reviews = [
        {"id": e["id"], "time": e["time"] + 90, "correct": False, "source": "review"}
        for e in unsure
    ]
    return snapshot_of(
        [
            *stated(2_400, **llm),
            *stated(1_200, gap=0.3, start=START + 1_200, **llm),
            *ensemble(600, every=3, seed=1),
            *unsure,
            *reviews,
        ],
        baseline={"size": 1_000, "min_duration": 0},
        queues={"default": {"reviews_per_hour": 100}},
        models={"vision": {"routing": {"max_error": 0.3}}},
    )


def series(text):
    families = text_string_to_metric_families(text.decode())
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    """The one series with exactly these labels, or None."""
    return next((s.value for s in samples if s.name == name and s.labels == labels), None)


def test_every_metric_in_the_catalogue_is_exported_and_no_series_repeats(busy):
    misread = [Misreading("no_overlap", "llm", 40, 40, Example())]
    holds = [ShownHold(id, "llm", {"lang": "de"}, 0, 60, "me", None) for id in "ab"]
    samples = series(exposition(replace(busy, misread=misread, holds=holds)))
    assert {m.name for group in GROUPS for m in group.metrics} <= {s.name for s in samples}
    assert len({(s.name, *sorted(s.labels.items())) for s in samples}) == len(samples)


def test_promtool_accepts_the_snapshot_beside_the_workers_metrics(busy):
    registry = WorkerMetrics().registry
    text = generate_latest(registry) + exposition(busy)
    done = subprocess.run([tool("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_series_carry_the_snapshots_figures_and_the_users_names(busy):
    samples, llm = series(exposition(busy)), busy.models["llm"]
    for labels, scope in (
        ({}, llm.whole),
        ({"segment": AWKWARD}, llm.segments[AWKWARD]),
        ({"version": "v1"}, llm.versions["v1"]),
    ):
        for window, figures in scope.windows.items():
            found = value(samples, "monitor_accuracy", model="llm", window=window, **labels)
            assert found == figures.accuracy
    assert value(samples, "monitor_disagreement", model="llm", window="all") is None
    assert value(samples, "monitor_disagreement", model="vision", window="all") > 0


def test_a_drift_shows_as_state_direction_and_distance_from_the_baseline(busy):
    samples = series(exposition(busy))
    test = {"model": "llm", "version": "v1", "kind": "calibration_drift"}
    assert value(samples, "monitor_drift_firing", **test) == 1
    assert value(samples, "monitor_drift_evidence", **test) >= 1
    alert = test | {"severity": "critical", "direction": "overconfident"}
    assert value(samples, "monitor_drift_size", **alert) == pytest.approx(0.3, abs=0.15)
    recent = {"model": "llm", "window": "5m"}
    expected = value(samples, "monitor_expected_accuracy", **recent)
    assert expected - value(samples, "monitor_accuracy", **recent) == pytest.approx(0.3, abs=0.07)
    floor = value(samples, "monitor_truthful_drift_floor", **recent)
    assert value(samples, "monitor_truthful_drift", **recent) > 10 * floor
    learning = {"model": "vision", "kind": "calibration_drift"}
    assert 0 < value(samples, "monitor_baseline_progress_ratio", **learning) < 1


def test_bins_are_for_the_whole_model_and_one_window_and_add_up(busy):
    bins = [s for s in series(exposition(busy)) if s.name.startswith("monitor_bin_")]
    assert {(s.labels["window"], *sorted(s.labels)) for s in bins} == {
        ("24h", "bin", "model", "window")
    }
    labelled = [s for s in bins if s.name == "monitor_bin_labelled" and s.labels["model"] == "llm"]
    assert sum(s.value for s in labelled) == busy.models["llm"].whole.figures.labelled


@pytest.mark.parametrize(("labels", "shown"), [(29, False), (30, True)])
def test_labelled_figures_wait_for_enough_labels(labels, shown):
    samples = series(exposition(snapshot_of(stated(labels) + stated(50, labelled=False, seed=1))))
    names = {sample.name for sample in samples}
    for name in ("accuracy", "noise_floor", "utility", "bin_accuracy", "penalty_utility"):
        assert (f"monitor_{name}" in names) == shown
    assert value(samples, "monitor_labelled", model="llm", window="all") == labels


def test_retired_models_versions_and_segments_vanish():
    old = stated(50, model="gone") + stated(50, version="v1", segment="old", seed=1)
    new = stated(50, version="v2", segment="new", start=START + 8 * DAY)
    samples = series(exposition(snapshot_of(old + new)))
    for label, live in (("model", "llm"), ("version", "v2"), ("segment", "new")):
        assert {s.labels[label] for s in samples if label in s.labels} == {live}


def test_a_segment_costs_no_more_series_than_the_docs_say():
    events = ensemble(3_000, every=0.1, segment="eu", decision="answer")
    events += ensemble(1_000, every=0.2, segment="eu", decision="answer", start=START + 300)
    snapshot = snapshot_of(events, baseline={"size": 500, "min_duration": 0})
    counts = Counter(s.labels.get("segment") for s in series(exposition(snapshot)))
    assert f"at most {counts['eu']} series" in pages()[REFERENCE / "metrics.md"]


def test_the_text_is_what_the_client_library_would_write_however_it_is_cut(busy, monkeypatch):
    text = exposition(busy)
    parsed = list(text_string_to_metric_families(text.decode()))
    assert generate_latest(SimpleNamespace(collect=lambda: parsed)) == text
    assert len({family.name for family in parsed}) == len(parsed)
    monkeypatch.setattr("monitor.outputs.prometheus.exposition._PIECE", 700)
    assert exposition(busy) == text


def test_no_series_needs_the_tables_that_a_segments_windows_lack(monkeypatch):
    monitor = Monitor(calibration={"min_labels": 1}).take(*mixed_traffic(1))
    spared = exposition(monitor.snapshot())
    monkeypatch.setattr(evaluator, "compute_figures", lambda *given: compute_figures(*given[:4]))
    assert b'segment="' in spared and exposition(monitor.snapshot()) == spared
