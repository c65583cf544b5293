"""What the page says of each model, and in which order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from monitor.drift.baselines import CALIBRATION
from monitor.drift.status import ModelDrift
from monitor.evaluation.explanations import MOST_EXPLAINED
from monitor.evaluation.figures import Bin, ClassRow, Figures
from monitor.evaluation.snapshot import ModelView, ScopeView, Snapshot
from monitor.evaluation.timeline import Timeline
from monitor.outputs import drift_findings, headline
from monitor.outputs.assessment import Assessment, Level
from monitor.outputs.dates import Dates
from monitor.outputs.html import causes, charts, diagrams, history
from monitor.outputs.html.causes import ShownCause
from monitor.outputs.html.history import AlertPeriod
from monitor.outputs.html.plots import Chart
from monitor.outputs.numbers import counted
from monitor.outputs.responses import hold_sentence
from monitor.outputs.verdict import findings, worst_first
from monitor.routing.promises import Promise
from monitor.stats.curves import wilson
from monitor.streams import Stream, digest
from monitor.sums.buckets import ALL, WINDOWS

#: Each model's whole timeline, and its last day's if the whole is long.
Timelines: TypeAlias = dict[str, tuple[Timeline, Timeline | None]]

#: A last day with traffic in fewer periods than this isn't worth a chart of its own.
_FEWEST_RECENT = 6
#: A rolling window's reliability curve needs this many labels.
_RECENT_LABELS = 300


class PartRow(NamedTuple):
    """A segment or a version. `gap` is the 95% interval of its confidence less its accuracy."""

    name: str
    figures: Figures
    firing: bool
    gap: tuple[float, float] | None


@dataclass(frozen=True)
class Section:
    anchor: str
    name: str
    level: Level
    #: For the table of all models: the most urgent finding, its cause, and what else is said.
    gist: str
    why: str
    asides: list[str]
    #: The alerts, worst first, and the findings that aren't about one.
    firing: list[AlertPeriod]
    resolved: list[AlertPeriod]
    findings: list[Assessment]
    #: What stands out in the view apart from its alerts, or else why that isn't shown.
    cause: ShownCause | None
    unexplained: str
    #: The holds in force: in words, and by their conditions.
    holds: list[str]
    held: list[dict[str, str] | None]
    headline: str
    figures: Figures
    timelines: list[Chart]
    charts: list[Chart]
    #: Why there are few charts or none.
    uncharted: str
    segments: list[PartRow]
    versions: list[PartRow]
    classes: list[ClassRow]
    #: A row for each stream under a promise, with its threshold.
    thresholds: list[tuple[Promise, Stream, float]]


def sections(snapshot: Snapshot, timelines: Timelines) -> list[Section]:
    """Build a section for each model, worst first. One that has no timeline goes without."""
    return [
        _section(snapshot, model, *timelines.get(model.name, (None, None)))
        for model, _ in worst_first(snapshot)
    ]


def _section(
    snapshot: Snapshot, model: ModelView, whole: Timeline | None, recent: Timeline | None
) -> Section:
    drift = snapshot.drift.models.get(model.name, ModelDrift())
    figures, fewest = model.whole.figures, snapshot.settings.calibration.min_labels
    charted = max(figures.predictions, figures.labelled) >= fewest
    firing, resolved = history.alert_periods(snapshot, model.name)
    marks = history.Marks(
        firing + resolved,
        snapshot.shifts.get(model.name, []),
        drift.calibration(_only_segment(model)).usual_accuracy(figures.shapes.graded),
        Dates.of(snapshot),
    )
    timelines = []
    if whole and charted:
        timelines.append(history.chart("timeline", "How has it changed?", whole, marks))
    if recent and charted and (recent.predictions > 0).sum() >= _FEWEST_RECENT:
        timelines.append(history.chart("recent", "The last 24 hours", recent, marks))
    found = findings(snapshot, model.name)
    of_alerts = {each.text for each in drift_findings.alerts(snapshot, model.name)}
    worrying = found[0].level in ("alert", "warning")
    told = [alert.cause for alert in firing if alert.cause]
    cause = causes.of_view(snapshot, model.name, told, worrying)
    holds = [hold for hold in snapshot.holds if hold.model == model.name]
    return Section(
        anchor=f"model-{digest(model.name):x}",
        name=model.name,
        level=found[0].level,
        gist=found[0].text,
        why=next((each.text for each in [*told, cause] if each), ""),
        cause=cause,
        unexplained=_unexplained(snapshot) if worrying and not told else "",
        holds=list(map(hold_sentence, holds)),
        held=[hold.where for hold in holds],
        asides=list(map(hold_sentence, holds)) + _asides(found),
        firing=firing,
        resolved=resolved,
        findings=[each for each in found if each.text not in of_alerts],
        headline=headline.sentence(snapshot, model),
        figures=figures,
        timelines=[chart for chart in timelines if chart],
        charts=_charts(snapshot, model, drift) if charted else [],
        uncharted=_uncharted(figures, fewest),
        segments=_worst_first(model.segments, {check.segment for check in drift.drifted}),
        versions=_worst_first(model.versions, {check.version for check in drift.drifted}),
        thresholds=[
            (promise, stream, least)
            for promise in snapshot.promises_of(model.name)
            for stream, least in promise.thresholds.items()
            if stream in model.whole.streams
        ],
        classes=sorted(
            figures.classes,
            key=lambda row: (
                -_distance_from_zero(_gap(row.mean_confidence, row.accuracy, row.labelled))
            ),
        ),
    )


def _asides(found: list[Assessment]) -> list[str]:
    """The table of all models has room to say only that there is more."""
    worrying = sum(each.level in ("alert", "warning") for each in found[1:])
    more = [f"And {counted(worrying, 'more finding')} below."] * bool(worrying)
    return more + [each.text for each in found if each.level == "note"]


def _unexplained(snapshot: Snapshot) -> str:
    if snapshot.withheld:
        return snapshot.withheld
    if len(snapshot.models) > MOST_EXPLAINED:
        return "To see which requests are affected, choose this model alone."
    return ""


def _uncharted(figures: Figures, fewest: int) -> str:
    labels = round(figures.shapes.graded.n.sum())
    if labels >= fewest:
        return ""
    if figures.predictions < fewest:
        have = f"Too few requests to chart: {figures.predictions:,}"
    else:
        have = f"Too few labels to chart calibration: {labels:,}"
    return f"{have} of {fewest:,} (`calibration.min_labels`)."


def _only_segment(model: ModelView) -> str | None:
    """A report on one segment is drawn against that segment's baseline and rules."""
    segments = {stream.segment for stream in model.whole.streams}
    return segments.pop() if len(segments) == 1 else None


def _charts(snapshot: Snapshot, model: ModelView, drift: ModelDrift) -> list[Chart]:
    figures, settings = model.whole.figures, snapshot.settings
    segment = _only_segment(model)
    routing = settings.for_model(model.name).routing_for(segment)
    baseline = drift.baselines.get((segment, CALIBRATION))
    if baseline and not baseline.complete:
        baseline = None
    recent = _recent(model.whole, Dates.of(snapshot)) if snapshot.window == ALL else None
    drifted = any(alert["kind"] == CALIBRATION for alert in drift.firing)
    if figures.shapes.graded.n.sum() < settings.calibration.min_labels:
        found = [charts.confidences(figures, settings.calibration.bins)]
        found.append(charts.disagreement(figures, routing))
    else:
        found = [
            diagrams.reliability(figures, baseline.curve if baseline else None, recent, drifted),
            diagrams.positives(figures, baseline.positive_curve if baseline else None),
            charts.disagreement(figures, routing),
            charts.coverage(figures, routing),
            charts.utility(figures),
        ]
    return [chart for chart in found if chart]


def _recent(scope: ScopeView, dates: Dates) -> tuple[str, list[Bin]] | None:
    """The shortest rolling window that has a curve of its own to show."""
    for window in WINDOWS:
        bins = scope.windows[window].reliability
        if _RECENT_LABELS <= sum(each.count for each in bins) <= scope.figures.labelled / 2:
            return f"Last {dates.window(window)}", bins
    return None


def _worst_first(scopes: Mapping[str, ScopeView], firing: set[str | None]) -> list[PartRow]:
    slices = []
    for name, scope in scopes.items():
        n, stated, hits = (float(column.sum()) for column in scope.figures.shapes.graded)
        gap = _gap(stated / n, hits / n, n) if n > 0 else None
        if scope.figures.predictions or scope.figures.labelled:
            slices.append(PartRow(name, scope.figures, name in firing, gap))
    return sorted(slices, key=lambda s: (not s.firing, -_distance_from_zero(s.gap) if s.gap else 2))


def _gap(confidence: float, accuracy: float, n: float) -> tuple[float, float]:
    low, high = wilson(accuracy, n)
    return confidence - float(high), confidence - float(low)


def _distance_from_zero(gap: tuple[float, float]) -> float:
    """Return how far an interval is from 0. Unlike its centre, this discounts small samples."""
    return max(gap[0], -gap[1])
