"""The report's tables. Each function returns None if its table would be empty."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from monitor.drift.baselines import CALIBRATION, ERROR_RATE
from monitor.drift.status import ModelDrift
from monitor.evaluation.figures import Bin, Figures, PenaltyRow
from monitor.evaluation.snapshot import ScopeView, Snapshot
from monitor.outputs import headline, verdict
from monitor.outputs.assessment import Level
from monitor.outputs.numbers import NONE, percent, points, signed, span, tiny
from monitor.outputs.terminal.pieces import mark, plain, table
from monitor.routing.policy import PENALTIES

Part = RenderableType | None

#: A longer table keeps the rows that most need looking at.
_MOST_ROWS = 12
#: A bin with fewer labels than this, or fewer expected positives, is mostly noise.
_FEW_LABELS = 50
_FEW_POSITIVES = 10
#: The gap between confidence and accuracy that one block of a bar represents.
_BLOCK = 0.02
_LONGEST_BAR = 12

#: The columns that a narrow table drops, in turn.
_LEAST_NEEDED = (("Requests",), ("Error", "Floor"), ("Interval",))

LEGEND = (
    "Answered: the share answered automatically. Wrong: the share of those that was wrong, and "
    "its 95% interval. Gap: confidence less accuracy, in points. Error: the truthful calibration "
    "error. Floor: what it averages when every confidence is true."
)


@dataclass(frozen=True)
class Compared:
    """A table of models, segments or versions. If narrow, it drops columns before wrapping."""

    title: str
    rows: Sequence[tuple[str, Level, Figures]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        headers = [
            self.title,
            "",
            "Requests",
            "Labels",
            "Answered",
            "Wrong",
            "Interval",
            "Accuracy",
            "Gap",
            "Error",
            "Floor",
        ]
        rows: list[list[str | Text]] = [
            [
                name,
                mark(level),
                f"{figures.predictions:,}",
                f"{figures.labelled:,}",
                percent(figures.answered.coverage),
                percent(figures.answered.error),
                headline.interval(figures.answered).replace("% to ", "–"),
                percent(figures.accuracy),
                points(figures.calibration.overconfidence),
                tiny(figures.calibration.truthful_confidence),
                tiny(figures.calibration.noise_floor),
            ]
            for name, level, figures in self.rows
        ]
        roomy = options.update_width(2 * options.max_width)
        for dropped in _LEAST_NEEDED:
            if console.measure(table(headers, rows), options=roomy).maximum > options.max_width:
                kept = [header not in dropped for header in headers]
                rows = [list(compress(row, kept)) for row in rows]
                headers = list(compress(headers, kept))
        yield table(headers, rows)


def parts(snapshot: Snapshot, model: str, part: str, scopes: Mapping[str, ScopeView]) -> Part:
    """Tabulate a model's segments or its versions."""
    checks = snapshot.drift.models.get(model, ModelDrift()).drifted
    drifted = {getattr(check, part) for check in checks if check.kind in (CALIBRATION, ERROR_RATE)}
    fell = {each.version for each in snapshot.models[model].regressions if part == "version"}
    rows: list[tuple[str, Level, Figures]] = []
    for name, scope in sorted(scopes.items(), key=lambda item: item[1].seen.first):
        if scope.figures.predictions or scope.figures.labelled:
            level = verdict.calibration(snapshot, model, scope.figures).level
            level = "warning" if name in fell else level
            shown = name if scope.live else f"{name} (retired)"
            rows.append((shown, "alert" if name in drifted else level, scope.figures))
    if part == "version":
        kept, which = rows[-_MOST_ROWS:], "earlier"
    else:
        rows.sort(key=lambda row: (row[1] != "alert", row[1] != "warning", -_misstated(row[2])))
        kept, which = rows[:_MOST_ROWS], "more"
    return _cut(Compared(part.title(), kept), len(rows) - len(kept), which) if rows else None


def reliability(figures: Figures) -> Part:
    """Tabulate reliability by confidence, or for a binary task by the score of class 1."""
    if figures.positives:
        titles = "Score", "Positive"
        bins = _merge_small_bins(
            figures.positives.reliability, lambda b: b.count * b.stated, _FEW_POSITIVES
        )
    else:
        titles = "Confidence", "Right"
        bins = _merge_small_bins(figures.reliability, lambda b: b.count, _FEW_LABELS)
    rows = [(f"{_edge(b.lower)} to {_edge(b.upper)}", b.count, b.stated, b.observed) for b in bins]
    return _gaps(*titles, rows) if len(rows) > 1 else None


def _edge(edge: float) -> str:
    """Three digits, or near 1 enough to show how near it is.

    >>> [_edge(edge) for edge in (0.00012345, 0.9333, 0.99968, 0.9999968, 1)]
    ['0.000123', '0.933', '0.99968', '0.9999968', '1']
    """
    digits = 1 - math.floor(math.log10(1 - edge)) if 0.99 < edge < 1 else 3
    return f"{edge:.{digits}g}"


def classes(figures: Figures) -> Part:
    """Tabulate the classes, with the most miscalibrated first."""
    rows = [(c.name, c.labelled, c.mean_confidence, c.accuracy) for c in figures.classes]
    rows.sort(key=lambda row: -row[1] * abs(row[2] - row[3]))
    if not rows:
        return None
    made = _gaps("Predicted class", "Right", rows[:_MOST_ROWS])
    return _cut(made, len(rows) - _MOST_ROWS, "more")


def members(figures: Figures) -> Part:
    rows = figures.members
    if len(rows) > _MOST_ROWS:
        rows = sorted(rows, key=lambda member: -member.missing_rate - (member.dissent_rate or 0))
    scored = any(member.mean_score is not None for member in rows)
    headers = ("Member", "Missing", "Dissents", *(("Mean score", "Deviation") if scored else ()))
    made = table(
        headers,
        (
            (
                m.name,
                percent(m.missing_rate),
                percent(m.dissent_rate),
                *(NONE if x is None else f"{x:.3f}" for x in (m.mean_score, m.score_deviation)),
            )[: len(headers)]
            for m in rows[:_MOST_ROWS]
        ),
    )
    return _cut(made, len(rows) - _MOST_ROWS, "more") if rows else None


def reviews(figures: Figures) -> Part:
    rows = [
        (
            "all held back" if reason == "any" else reason.replace("_", " "),
            f"{r.reviewed:,}",
            percent(r.wrong_rate),
            span(r.mean_seconds),
        )
        for reason, r in figures.reviews.items()
    ]
    return table(("Reason for review", "Reviewed", "Wrong", "Mean wait"), rows) if rows else None


def penalties(title: str, models: Sequence[Figures]) -> Part:
    """Tabulate what routing would have done under each penalty λ, over all the models given."""

    def mean(index: int, read: Callable[[PenaltyRow], float | None], by: str) -> float | None:
        weights = [getattr(figures, by) for figures in models]
        values = (read(figures.penalties[index]) or 0 for figures in models)
        total = sum(weight * value for weight, value in zip(weights, values, strict=True))
        return float(total / sum(weights)) if any(weights) else None

    def error(index: int, rule: str) -> float | None:
        read = attrgetter(f"labelled_{rule}", f"error_{rule}")
        each = [read(figures.penalties[index]) for figures in models]
        labelled = sum(n for n, _ in each)
        return float(sum(n * (rate or 0) for n, rate in each) / labelled) if labelled else None

    if not any(figures.predictions for figures in models):
        return None
    rows: list[list[str | Text]] = []
    for index, penalty in enumerate(PENALTIES):
        held = [
            percent(mean(index, attrgetter(f"escalated_{rule}"), "predictions"))
            for rule in ("stated", "calibrated")
        ]
        wrong = [percent(error(index, rule)) for rule in ("stated", "calibrated")]
        earned = [
            mean(index, attrgetter(f"utility_{rule}"), "labelled")
            for rule in ("always_answer", "stated", "calibrated")
        ]
        best = max(round(utility or 0, 3) for utility in earned)
        utilities = [
            Text(signed(u), "green" if u is not None and round(u, 3) == best else "")
            for u in earned
        ]
        rows.append([f"λ = {penalty:g}", held[0], wrong[0], held[1], wrong[1], *utilities])
    headers = ["Held on\nstated", "Rest\nwrong", "Held on\ncalibrated", "Rest\nwrong"]
    headers += [f"Utility,\n{rule}" for rule in ("none held", "stated", "calibrated")]
    return table((title, *headers), rows)


def queues(snapshot: Snapshot) -> Part:
    rows = [
        (name, f"{queue.budget:,}", f"{queue.reviews:,}", f"{queue.audits:,}")
        for name, queue in snapshot.queues.items()
    ]
    return table(("Queue, this hour", "Budget", "Reviews", "Audits"), rows) if rows else None


def _misstated(figures: Figures) -> float:
    return figures.calibration.ece or 0


def _cut(made: RenderableType, left_out: int, which: str) -> RenderableType:
    note = plain(f"and {left_out:,} {which}; --json has them all", "dim")
    return Group(made, note) if left_out > 0 else made


def _merge_small_bins(
    bins: Sequence[Bin], size: Callable[[Bin], float], enough: float
) -> list[Bin]:
    """Join the smallest bin to its smaller neighbour, until they are few and large enough."""
    bins = list(bins)
    while len(bins) > 1:
        sizes = [size(b) for b in bins]
        if min(sizes) >= enough and len(bins) <= _MOST_ROWS:
            break
        at = sizes.index(min(sizes))
        if at == len(bins) - 1 or (at > 0 and sizes[at - 1] < sizes[at + 1]):
            at -= 1
        low, high = bins[at : at + 2]
        n = low.count + high.count
        stated = (low.count * low.stated + high.count * high.stated) / n
        observed = (low.count * low.observed + high.count * high.observed) / n
        bins[at : at + 2] = [Bin(low.lower, high.upper, n, stated, observed)]
    return bins


def _gaps(title: str, observed: str, rows: Sequence[tuple[str, int, float, float]]) -> Table:
    """Tabulate rows of (name, labels, stated, observed). Bars point right for overconfidence."""
    blocks = [round((stated - seen) / _BLOCK) for _, _, stated, seen in rows]
    blocks = [max(-_LONGEST_BAR, min(n, _LONGEST_BAR)) for n in blocks]
    left, right = max(0, -min(blocks)), max(0, *blocks)

    def bar(n: int) -> Text:
        under, over = ("■" * -n).rjust(left), ("■" * n).ljust(right)
        return Text.assemble((under, "cyan"), ("│", "dim"), (over, "yellow"))

    made = table(
        (title, "Labels", "Stated", observed, "Gap", ""),
        (
            (name, f"{labels:,}", percent(stated), percent(seen), points(stated - seen), bar(n))
            for (name, labels, stated, seen), n in zip(rows, blocks, strict=True)
        ),
    )
    made.columns[-1].justify = "left"
    return made
