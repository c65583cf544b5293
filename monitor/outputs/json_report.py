"""The report as JSON."""

import json
import math
from dataclasses import asdict
from typing import Any

from monitor.engine.snapshot import ModelView, Snapshot
from monitor.events import iso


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
        "models": {name: _model(view) for name, view in snapshot.models.items()},
        "queues": {name: asdict(queue) for name, queue in snapshot.queues.items()},
        "alerts": [],
    }


def render(snapshot: Snapshot) -> str:
    return json.dumps(document(snapshot), indent=1, allow_nan=False)


def _model(view: ModelView) -> dict[str, Any]:
    return {
        "since": iso(view.since) if math.isfinite(view.since) else None,
        "until": iso(view.until) if math.isfinite(view.until) else None,
        "retired": not view.whole.live,
        **view.whole.figures.to_json(),
        "segments": {name: scope.figures.to_json() for name, scope in view.segments.items()},
        "versions": {name: scope.figures.to_json() for name, scope in view.versions.items()},
    }
