"""The report as JSON."""

import json
import math
from dataclasses import asdict
from typing import Any

from monitor.engine.snapshot import ModelView, Snapshot
from monitor.events import iso
from monitor.pipeline.figures import Figures
from monitor.pipeline.watch.status import ModelDrift


def document(snapshot: Snapshot) -> dict[str, Any]:
    rebuilt = snapshot.rebuilt
    return {
        "time": iso(snapshot.time),
        "window": snapshot.window,
        "complete_since": iso(rebuilt.complete_since) if rebuilt else None,
        "events": snapshot.events,
        "unjoined_labels": {
            "waiting": snapshot.labels_waiting,
            "never_joined": snapshot.labels_never_joined,
        },
        "models": {name: _model(view, snapshot) for name, view in snapshot.models.items()},
        "queues": {name: asdict(queue) for name, queue in snapshot.queues.items()},
        "alerts": snapshot.drift.history,
    }


def render(snapshot: Snapshot) -> str:
    return json.dumps(document(snapshot), indent=1, allow_nan=False)


def _model(view: ModelView, snapshot: Snapshot) -> dict[str, Any]:
    drift = snapshot.drift.models.get(view.name) or ModelDrift()

    def part(segment: str | None, figures: Figures) -> dict[str, Any]:
        return {**figures.to_json(), "drift": _drift(drift, segment, figures, snapshot)}

    return {
        "since": iso(view.since) if math.isfinite(view.since) else None,
        "until": iso(view.until) if math.isfinite(view.until) else None,
        "retired": not view.whole.live,
        **part(None, view.whole.figures),
        "segments": {name: part(name, scope.figures) for name, scope in view.segments.items()},
        "versions": {name: scope.figures.to_json() for name, scope in view.versions.items()},
    }


def _drift(
    drift: ModelDrift, segment: str | None, figures: Figures, snapshot: Snapshot
) -> dict[str, Any]:
    shapes = figures.shapes
    moved = drift.truthful_drift(segment, shapes.graded, snapshot.settings.calibration.bins)
    return {
        "expected_accuracy": drift.expected_accuracy(segment, shapes.stated_n, shapes.stated_sum),
        "truthful_drift": moved and moved.value,
        "truthful_drift_floor": moved and moved.floor,
        "checks": [
            {
                "kind": check.kind,
                "version": check.version,
                "state": check.state,
                "evidence": round(check.evidence, 4),
                "baseline": check.baseline.source,
                "baseline_progress": check.baseline.progress,
            }
            for check in drift.checks
            if check.segment == segment
        ],
    }
