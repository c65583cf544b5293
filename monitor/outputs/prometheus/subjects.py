"""Finds in a snapshot what each group of metrics measures, leaving out what has retired."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.drift.baselines import ERROR_RATE
from monitor.drift.status import (
    Alert,
    BaselineStatus,
    CheckStatus,
)
from monitor.drift.usual import Range
from monitor.evaluation.figures import Answered, Bin, Figures, Member, PenaltyRow, Reviews
from monitor.evaluation.snapshot import (
    ModelFigures,
    ModelView,
    QueueView,
    ScopeView,
    ShownHold,
    Snapshot,
)
from monitor.outputs.prometheus.families import Subjects
from monitor.routing.promises import Promise
from monitor.stats.drift_curve import TruthfulDrift
from monitor.stats.grid import CONFIDENCE, fixed_bin

#: The one window for which series are exported by bin or by λ.
DETAIL_WINDOW = "24h"


class Expectation(NamedTuple):
    accuracy: float | None
    drift: TruthfulDrift | None
    usual: Range | None


class ConfidenceBin(NamedTuple):
    """`labelled` is None where the window has too few labels, or the bin has none."""

    predictions: float
    labelled: Bin | None
    baseline: float | None


def deployment(snapshot: Snapshot) -> Subjects[Snapshot]:
    return [((), snapshot)]


def queues(snapshot: Snapshot) -> Subjects[QueueView]:
    return [((name,), queue) for name, queue in snapshot.queues.items()]


def holds(snapshot: Snapshot) -> Subjects[list[ShownHold]]:
    models = dict.fromkeys(hold.model for hold in snapshot.holds)
    return [((model,), [h for h in snapshot.holds if h.model == model]) for model in models]


def scopes(model: ModelFigures) -> Subjects[ScopeView]:
    return _scopes(model.view)


def windows(model: ModelFigures) -> Subjects[Figures]:
    for names, scope in _scopes(model.view):
        for window, figures in scope.windows.items():
            yield (*names, window), figures


def labelled_windows(model: ModelFigures) -> Subjects[Figures]:
    return ((names, f) for names, f in windows(model) if _enough_labels(model, f))


def answered(model: ModelFigures) -> Subjects[Answered]:
    for names, figures in windows(model):
        found = figures.answered
        few = (found.labelled or 0) < model.calibration.min_labels
        yield names, replace(found, error=None, error_interval=None) if few else found


def model_windows(model: ModelFigures) -> Subjects[Figures]:
    if model.view.whole.live:
        for window, figures in model.view.whole.windows.items():
            yield (model.view.name, window), figures


def members(model: ModelFigures) -> Subjects[Member]:
    for names, figures in model_windows(model):
        # Two members may have been given one name, and a repeated series would be refused.
        for name, member in {member.name: member for member in figures.members}.items():
            yield (*names, name), member


def reviews(model: ModelFigures) -> Subjects[Reviews]:
    for names, figures in model_windows(model):
        for reason, reviewed in figures.reviews.items():
            yield (*names, reason), reviewed


def misread(snapshot: Snapshot) -> Subjects[float]:
    """One share for each model and kind, though several fields may be absent."""
    shares: dict[tuple[str | None, str], float] = {}
    for found in snapshot.misread:
        if found.model is None or snapshot.models[found.model].whole.live:
            shares[found.model, found.kind] = found.count / found.among
    return shares.items()


def promises(snapshot: Snapshot) -> Subjects[Promise]:
    for model in snapshot.models:
        for promise in snapshot.promises_of(model):
            yield (model, promise.segment, promise.version), promise


def promised_thresholds(snapshot: Snapshot) -> Subjects[float]:
    for _, promise in promises(snapshot):
        for stream, least in promise.thresholds.items():
            yield (stream.model, stream.segment, stream.version), least


def penalties(model: ModelFigures) -> Subjects[PenaltyRow]:
    for name, figures in _detailed(model):
        for row in figures.penalties:
            if not _enough_labels(model, figures):
                row = replace(
                    row, utility_always_answer=None, utility_stated=None, utility_calibrated=None
                )
            if row.labelled_stated < (needed := model.calibration.min_labels):
                row = replace(row, error_stated=None)
            if row.labelled_calibrated < needed:
                row = replace(row, error_calibrated=None)
            yield (name, DETAIL_WINDOW, f"{row.penalty:g}"), row


def confidence_bins(model: ModelFigures) -> Subjects[ConfidenceBin]:
    bins = model.calibration.bins
    into = fixed_bin(CONFIDENCE.edges, bins)
    for name, figures in _detailed(model):
        shapes, drift = figures.shapes, model.drift
        predictions = np.bincount(into, shapes.stated_n, bins).tolist()
        graded = shapes.graded.merge(into, bins)
        for index in range(bins):
            n, stated, hits = (float(column[index]) for column in graded)
            lower, upper, labelled, baseline = index / bins, (index + 1) / bins, None, None
            if n > 0 and _enough_labels(model, figures):
                labelled = Bin(lower, upper, round(n), stated / n, hits / n)
                inside = into == index
                baseline = drift.expected_accuracy(
                    None, shapes.graded.n * inside, shapes.graded.stated * inside
                )
            if predictions[index] or labelled:
                names = name, DETAIL_WINDOW, f"{upper:.3f}"
                yield names, ConfidenceBin(predictions[index], labelled, baseline)


def expectations(model: ModelFigures) -> Subjects[Expectation]:
    bins = model.calibration.bins
    for names, figures in windows(model):
        drift, segment, shapes = model.drift, names[1], figures.shapes
        accuracy = drift.expected_accuracy(segment, shapes.stated_n, shapes.stated_sum)
        enough = _enough_labels(model, figures)
        moved = drift.truthful_drift(segment, shapes.graded, bins) if enough else None
        # Only a whole model has these, since every segment's would add many series.
        usual = None
        if enough and names[1:3] == (None, None):
            expected = drift.calibration(None).usual_accuracy(shapes.graded)
            usual = expected.over(shapes.graded.n.sum()) if expected else None
        yield names, Expectation(accuracy, moved, usual)


def checks(snapshot: Snapshot) -> Subjects[CheckStatus]:
    for model, drift in snapshot.drift.models.items():
        for check in drift.checks:
            yield (model, check.segment, check.version, check.kind), check


def alerts(snapshot: Snapshot) -> Subjects[Alert]:
    for names, check in checks(snapshot):
        if alert := check.alert:
            yield (*names, alert["severity"], alert["direction"]), alert


def baselines(snapshot: Snapshot) -> Subjects[BaselineStatus]:
    for model, drift in snapshot.drift.models.items():
        in_use = {(check.segment, check.kind): check.baseline for check in drift.checks}
        for (segment, kind), baseline in in_use.items():
            if kind != ERROR_RATE:
                yield (model, segment, kind), baseline


def _scopes(view: ModelView) -> Subjects[ScopeView]:
    """A model as a whole, then its segments, then its versions."""
    found: list[tuple[tuple[str | None, ...], ScopeView]] = [((view.name, None, None), view.whole)]
    found += [((view.name, name, None), scope) for name, scope in view.segments.items()]
    found += [((view.name, None, name), scope) for name, scope in view.versions.items()]
    return [(names, scope) for names, scope in found if scope.live]


def _detailed(model: ModelFigures) -> Iterator[tuple[str, Figures]]:
    if model.view.whole.live:
        yield model.view.name, model.view.whole.windows[DETAIL_WINDOW]


def _enough_labels(model: ModelFigures, figures: Figures) -> bool:
    return figures.labelled >= model.calibration.min_labels
