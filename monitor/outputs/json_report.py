"""Fills the JSON report's schema from a snapshot."""

import json
import math
from typing import Any

from monitor.drift.status import Alert, Expected, ModelDrift
from monitor.evaluation.figures import Figures
from monitor.evaluation.snapshot import MarkedShift, ModelView, Snapshot
from monitor.events import iso
from monitor.outputs import learning, misread, promises
from monitor.outputs.dates import Dates
from monitor.outputs.explanations import explanation_report
from monitor.outputs.report_schema.drift import AlertReport, CheckReport, DriftReport
from monitor.outputs.report_schema.figures import FiguresReport
from monitor.outputs.report_schema.models import (
    MisreadReport,
    ModelReport,
    PromiseReport,
    RegressionReport,
    SegmentReport,
    ShiftReport,
    ThresholdReport,
    VerdictReport,
)
from monitor.outputs.report_schema.top import (
    BlindReport,
    EventsReport,
    JsonReport,
    QueueReport,
    ScopeReport,
    UnjoinedLabelsReport,
)
from monitor.outputs.responses import hold_report
from monitor.outputs.verdict import verdict
from monitor.routing.promises import Promise


def document(snapshot: Snapshot) -> dict[str, Any]:
    """The report as plain dicts and lists."""
    rebuilt = snapshot.rebuilt
    report = JsonReport(
        time=iso(snapshot.time),
        window=snapshot.window,
        scope=ScopeReport.model_validate(snapshot.selection),
        dated=snapshot.dated,
        blind=[BlindReport(cause=cause, since=iso(since)) for cause, since in snapshot.blind],
        incomplete=list(snapshot.incomplete),
        withheld=snapshot.withheld,
        complete_since=iso(rebuilt.complete_since) if rebuilt else None,
        events=EventsReport.model_validate(snapshot.events),
        unjoined_labels=UnjoinedLabelsReport(
            waiting=snapshot.labels_waiting, never_joined=snapshot.labels_never_joined
        ),
        lost_labels=snapshot.labels_lost,
        models={name: _model(view, snapshot) for name, view in snapshot.models.items()},
        queues={name: QueueReport.model_validate(each) for name, each in snapshot.queues.items()},
        holds=list(map(hold_report, snapshot.holds)),
        alerts=[],
    )
    # Another release may have stored the alerts, so they are not validated: a field or a kind that
    # is unknown here goes through as it was sent.
    alerts = list(map(Dates.of(snapshot).alert, snapshot.drift.history))
    return report.model_dump(warnings=False) | {"alerts": alerts}


def render(snapshot: Snapshot) -> str:
    return json.dumps(document(snapshot), indent=1, allow_nan=False)


def _model(view: ModelView, snapshot: Snapshot) -> ModelReport:
    drift = snapshot.drift.models.get(view.name) or ModelDrift()
    explained = snapshot.explanations.get(view.name)
    return ModelReport(
        since=iso(view.since) if math.isfinite(view.since) else None,
        until=iso(view.until) if math.isfinite(view.until) else None,
        retired=not view.whole.live,
        **dict(FiguresReport.model_validate(view.whole.figures)),
        verdict=VerdictReport.model_validate(verdict(snapshot, view.name)),
        misread=[
            MisreadReport(kind=m.kind, count=m.count, among=m.among, message=misread.sentence(m))
            for m in snapshot.misread_of(view.name)
        ],
        shifts=[_shift(each, Dates.of(snapshot)) for each in snapshot.shifts.get(view.name, [])],
        drift=_drift(drift, snapshot.selection.segment, view.whole.figures, snapshot),
        explanation=explained and explanation_report(explained, Dates.of(snapshot)),
        promises=list(map(promise_report, snapshot.promises_of(view.name))),
        segments={
            name: SegmentReport(
                **dict(FiguresReport.model_validate(segment.figures)),
                drift=_drift(drift, name, segment.figures, snapshot),
            )
            for name, segment in view.segments.items()
        },
        versions={
            name: FiguresReport.model_validate(version.figures)
            for name, version in view.versions.items()
        },
        regressions=list(map(RegressionReport.model_validate, view.regressions)),
    )


def _shift(shift: MarkedShift, dates: Dates) -> ShiftReport:
    return ShiftReport(
        measure=shift.measure,
        began=iso(shift.began) if dates.dated else None,
        began_row=None if dates.dated else dates.row(shift.began),
        lasts=shift.ended is None,
        before=shift.before,
        after=shift.after,
        message=learning.shift_sentence(shift, dates),
    )


def promise_report(promise: Promise) -> PromiseReport:
    found = promise.found
    return PromiseReport(
        version=promise.version,
        segment=promise.segment,
        max_error=promise.goal.max_error,
        assurance=promise.goal.assurance,
        state=promises.state(found),
        thresholds=[
            ThresholdReport(segment=s.segment, threshold=least if math.isfinite(least) else None)
            for s, least in promise.thresholds.items()
        ],
        coverage=found.coverage,
        error=found.error,
        error_bound=found.error_bound,
        labels=found.labels,
        changed=found.changed,
        dispersion=found.dispersion,
        labels_needed=found.labels_needed,
        message=promises.sentence(promise),
    )


def _drift(
    drift: ModelDrift, segment: str | None, figures: Figures, snapshot: Snapshot
) -> DriftReport:
    shapes = figures.shapes
    moved = drift.truthful_drift(segment, shapes.graded, snapshot.settings.calibration.bins)
    baseline = drift.calibration(segment)
    return DriftReport(
        usual_accuracy=_by_period(baseline.usual_accuracy(shapes.graded)),
        usual_positives=_by_period(baseline.usual_positives()),
        expected_accuracy=drift.expected_accuracy(segment, shapes.stated_n, shapes.stated_sum),
        truthful_drift=moved.value if moved else None,
        truthful_drift_floor=moved.floor if moved else None,
        checks=[
            CheckReport(
                kind=check.kind,
                version=check.version,
                state=check.state,
                alert=_alert(check.alert or check.covered_by, Dates.of(snapshot)),
                evidence=round(check.evidence, 4),
                baseline=check.baseline.source,
                baseline_progress=check.baseline.progress,
                baseline_stalled=check.baseline.stalled,
            )
            for check in drift.checks
            if check.segment == segment
        ],
    )


def _alert(alert: Alert | None, dates: Dates) -> AlertReport | None:
    return None if alert is None else AlertReport.model_construct(**dates.alert(alert))


def _by_period(expected: Expected | None) -> dict[Any, list[float]]:
    ranges = expected.by_period() if expected else {}
    return {period: [float(f"{end:.4g}") for end in ends] for period, ends in ranges.items()}
