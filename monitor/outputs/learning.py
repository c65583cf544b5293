"""What a verdict says while baselines are learning: what can't alert, and what shifted anyway."""

from collections.abc import Iterator

from monitor.config import ModelSettings
from monitor.drift.baselines import CALIBRATION, Kind
from monitor.drift.status import BaselineStatus
from monitor.evaluation.snapshot import MarkedShift, Snapshot
from monitor.outputs.assessment import Assessment
from monitor.outputs.dates import Dates
from monitor.outputs.numbers import percent, span

_MEASURES = {
    "accuracy": "Accuracy",
    "confidence": "Mean confidence",
    "disagreement": "Mean disagreement",
}


def cannot_alert(snapshot: Snapshot, model: str) -> Iterator[Assessment]:
    """Name the kinds of drift that can't alert yet, and the settings that they are waiting for."""
    # A whole model's stalled baseline has a warning of its own.
    waiting = {
        kind: baseline
        for kind, baseline in snapshot.learning(model).items()
        if not baseline.stalled or snapshot.selection.segment is not None
    }
    if waiting:
        names = [kind.removesuffix("_drift") for kind in waiting]
        lacking = _lacking(*next(iter(waiting.items())), snapshot.settings.for_model(model))
        text = f"It can't alert on {_either(names)} drift yet: its {names[0]} baseline {lacking}."
        yield Assessment("note", text)


def cannot_alert_in_brief(snapshot: Snapshot) -> Iterator[Assessment]:
    """The same for all models at once, where there is no room for each one's."""
    if waiting := [name for name in snapshot.models if any(cannot_alert(snapshot, name))]:
        who = (
            "No model can"
            if len(waiting) == len(snapshot.models)
            else f"{', '.join(waiting)} can't"
        )
        yield Assessment(
            "note",
            f"{who} alert on every kind of drift yet: a baseline needs `baseline.size` labels, "
            "over `baseline.min_duration`.",
        )


def _lacking(kind: Kind, baseline: BaselineStatus, own: ModelSettings) -> str:
    wanted, lasted = own.baseline, (baseline.until or 0) - (baseline.since or 0)
    parts = []
    if baseline.size < wanted.size:
        unit = "predictions"
        if kind == CALIBRATION:
            unit = "mature labels" if own.labels.mature_after else "labels"
        parts.append(f"has {baseline.size:,} of {wanted.size:,} {unit} (`baseline.size`)")
    if lasted < wanted.min_duration:
        parts.append(
            f"spans {span(lasted)} of {span(wanted.min_duration)} (`baseline.min_duration`)"
        )
    return " and ".join(parts) or "completes with its next data"


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shifts(snapshot: Snapshot, model: str) -> Iterator[Assessment]:
    """One finding for all of a model's marked shifts. A rise in accuracy alone is no warning."""
    if found := snapshot.shifts.get(model):
        better = all(each.measure == "accuracy" and each.after > each.before for each in found)
        said = " ".join(shift_sentence(each, Dates.of(snapshot)) for each in found)
        yield Assessment(
            "note" if better else "warning",
            f"{said} This is no alert: without a baseline, it can't be told from a usual swing.",
        )


def shift_sentence(shift: MarkedShift, dates: Dates) -> str:
    moved = "rose" if shift.after > shift.before else "fell"
    until = "" if shift.ended is None else f", until about {dates.at(shift.ended)}"
    return (
        f"{_MEASURES[shift.measure]} {moved} from {percent(shift.before)} to "
        f"{percent(shift.after)} at about {dates.at(shift.began)}{until}."
    )
