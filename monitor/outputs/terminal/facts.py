"""One model's figures as a few headed lines."""

from collections.abc import Callable, Iterator

from rich.table import Table

from monitor.drift.baselines import CALIBRATION
from monitor.evaluation.figures import Figures
from monitor.evaluation.snapshot import ModelView, Snapshot
from monitor.outputs import promises
from monitor.outputs.dates import Dates
from monitor.outputs.numbers import counted, over_floor, percent, signed, times, tiny
from monitor.outputs.terminal.pieces import topics
from monitor.stats.ensemble import UNSURE
from monitor.stats.grid import CONFIDENCE


def facts(snapshot: Snapshot, view: ModelView) -> Table:
    figures = view.whole.figures
    lines = {
        "Traffic": _traffic(figures),
        "Calibration": _calibration(figures),
        "Positives": _positives(figures),
        "Baseline": _baseline(snapshot, view),
        "Uncertainty": _uncertainty(figures),
        "Routing": _routing(figures),
        "Promise": _promises(snapshot, view),
    }
    return topics(lines)


def _traffic(figures: Figures) -> Iterator[str]:
    coverage = f" ({percent(figures.label_coverage)})" if figures.label_coverage else ""
    yield f"{counted(figures.predictions, 'prediction')}, {figures.labelled:,} labelled{coverage}"
    if figures.mean_confidence is not None:
        yield _listed(
            ("mean confidence", figures.mean_confidence, percent),
            ("accuracy", figures.accuracy, percent),
        )
    for source, other in figures.other_labels.items():
        labels = counted(other.labelled, f"{source} label")
        yield f"{labels} kept apart as no fair sample: {percent(other.accuracy)} right"
    if figures.unusable_labels:
        yield f"{counted(figures.unusable_labels, 'label')} could not score the prediction"
    if figures.folded:
        yield f"{counted(figures.folded, 'prediction')} past the cap on segments or versions"


def _calibration(figures: Figures) -> Iterator[str]:
    found = figures.calibration
    if found.truthful_confidence is None:
        return
    if (gap := found.overconfidence) is not None:
        yield f"confidence is {abs(gap) * 100:.1f} points {'over' if gap > 0 else 'under'} accuracy"
    ratio = f", {over_floor(found)} its" if found.noise_floor else ", against a"
    error, floor = tiny(found.truthful_confidence), tiny(found.noise_floor)
    yield f"truthful error {error}{ratio} noise floor of {floor}"
    yield _listed(
        ("ECE", found.ece, percent),
        ("Brier", found.brier, _decimal),
        ("classwise", found.truthful_classwise, tiny),
        ("multiclass", found.truthful_multiclass, tiny),
    )


def _positives(figures: Figures) -> Iterator[str]:
    if found := figures.positives:
        ratio = f" ({found.observed / found.expected:.2f}×)" if found.expected > 0 else ""
        yield f"{found.observed:,} observed, against {found.expected:,.1f} expected{ratio}"


def _baseline(snapshot: Snapshot, view: ModelView) -> Iterator[str]:
    drift = snapshot.drift.models.get(view.name)
    segment, dates = snapshot.selection.segment, Dates.of(snapshot)
    baseline = drift.baselines.get((segment, CALIBRATION)) if drift else None
    if drift is None or baseline is None:
        return
    if not baseline.complete:
        yield f"still learning ({int(baseline.progress * 100)}%), so calibration drift can't alert"
        return
    shapes = view.whole.figures.shapes
    source = f"{baseline.source} from {counted(baseline.size, 'label')}"
    source = "perfect calibration" if baseline.source == "perfect" else source
    expected = drift.expected_accuracy(segment, shapes.stated_n, shapes.stated_sum)
    yield source + (f", expects accuracy {percent(expected)}" if expected is not None else "")
    for what, usual in (
        ("accuracy", baseline.usual_accuracy(shapes.graded)),
        ("rate of positives", baseline.usual_positives()),
    ):
        if ranges := usual.by_period() if usual else None:
            each = (
                f"{percent(a)} to {percent(b)} over {dates.window(name)}"
                for name, (a, b) in ranges.items()
            )
            yield f"usual {what}: {', '.join(each)}"
    moved = drift.truthful_drift(segment, shapes.graded, snapshot.settings.calibration.bins)
    if moved and moved.floor:
        ratio = times(moved.value / moved.floor)
        yield f"truthful drift {tiny(moved.value)}, {ratio} its floor of {tiny(moved.floor)}"
    if baseline.relearnt:
        yield "learnt again after Redis lost it: it may hold an incident as normal"


def _uncertainty(figures: Figures) -> Iterator[str]:
    found = figures.uncertainty
    if signals := _listed(
        ("disagreement", found.disagreement, _decimal),
        ("entropy", found.entropy, _decimal),
        ("mutual information", found.mutual_information, _decimal),
    ):
        yield signals
    if found.diagnoses:
        yield _listed(*((name, share, percent) for name, share in found.diagnoses.items()))
        stated = figures.shapes.stated_n
        unsure = stated[CONFIDENCE.edges <= UNSURE].sum() / max(stated.sum(), 1)
        if unsure and found.diagnoses["agreed"]:
            yield (
                f"agreed doesn't mean sure: {percent(unsure)} of answers have a confidence of "
                f"{UNSURE:.0%} or less"
            )


def _routing(figures: Figures) -> Iterator[str]:
    found = figures.decisions
    if not figures.predictions:
        return
    reasons = ", ".join(
        f"{reason.replace('_', ' ')} {n:,}"
        for reason, n in found.reasons.items()
        if n and reason not in ("over_budget", "audit")
    )
    yield f"{percent(found.escalation_rate)} held back{': ' * bool(reasons)}{reasons}"
    if found.actions["abstain"] or found.reasons["audit"]:
        yield (
            f"{found.actions['review']:,} for review · {found.actions['abstain']:,} over budget · "
            f"{found.actions['audit']:,} more for audit"
        )
    if found.utility is not None:
        yield _listed(
            ("utility", found.utility, signed),
            ("always answering", found.utility_always_answer, signed),
            ("AUARC", found.auarc, _decimal),
        )
    if found.policy_consistency is not None:
        share, regret = percent(found.policy_consistency), found.normalized_regret
        yield f"{share} of its own decisions fit its confidence · regret {regret:.3f}"


def _promises(snapshot: Snapshot, view: ModelView) -> Iterator[str]:
    for promise in snapshot.promises_of(view.name):
        limit, assurance = map(promises.share, promise.goal[:2])
        how = "everything is held back" if promise.holding else promises.basis(promise.found)
        yield f"under {limit} wrong{promises.scope(promise)}, {assurance} sure: {how}"
        if not promise.holding:
            yield f"threshold {promises.by_segment(promise)}"


def _listed(*parts: tuple[str, float | None, Callable[[float], str]]) -> str:
    """Format figures given as (name, value, formatter), leaving out those that are None."""
    return " · ".join(f"{name} {shown(value)}" for name, value, shown in parts if value is not None)


def _decimal(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 or value <= 1e-12 else tiny(value)
