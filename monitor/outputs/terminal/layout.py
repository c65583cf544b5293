"""Lays the report out: what was counted, each model, and the alerts."""

import sys
from collections.abc import Iterable, Iterator

from rich.console import Console, Group, RenderableType
from rich.rule import Rule
from rich.text import Text

from monitor.drift import wording
from monitor.drift.status import Alert
from monitor.evaluation.snapshot import ModelView, Snapshot
from monitor.outputs import drift_findings, explanations, headline, learning, scope, verdict
from monitor.outputs.assessment import Assessment
from monitor.outputs.dates import Dates, moment
from monitor.outputs.numbers import counted
from monitor.outputs.responses import acknowledgement, hold_sentence
from monitor.outputs.terminal import tables
from monitor.outputs.terminal.facts import facts
from monitor.outputs.terminal.pieces import hanging, mark, plain, sentence
from monitor.outputs.terminal.tables import Part

#: With more models than this, each has a row and a verdict, and `--model` gives the rest.
_MOST_MODELS_IN_FULL = 3
_RESOLVED_ALERTS = 8
_WIDEST = 110

_AssessedModel = tuple[ModelView, Assessment]


def write(shown: RenderableType, wrap: bool = True) -> None:
    """Print to standard output, in colour only if that is a terminal.

    Without `wrap`, long lines stay whole, so that a command in one can be pasted.
    """
    console = Console()
    console.width = min(console.width, _WIDEST)
    with console.capture() as captured:
        console.print(shown, soft_wrap=not wrap)
    text = "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, "replace").decode(console.encoding))
    sys.stdout.flush()


def report(snapshot: Snapshot) -> RenderableType:
    """Lay out the whole report, with the models that need attention first."""
    judged = verdict.worst_first(snapshot)
    views = [view for view, _ in judged]
    parts: list[Part] = [_heading(snapshot)]
    if len(views) > 1:
        parts += _overview(snapshot, judged)
    if len(views) <= _MOST_MODELS_IN_FULL:
        parts += (part for view in views for part in _model(snapshot, view))
    parts += _alerts(snapshot)
    parts.append(tables.queues(snapshot))
    if len(views) > 1 or any(view.segments or view.versions for view in views):
        parts.append(Text(tables.LEGEND, "dim"))
    if len(views) > _MOST_MODELS_IN_FULL:
        parts.append(Text("For one model's segments, classes and more: --model NAME", "dim"))
    return spaced(parts)


def spaced(parts: Iterable[Part]) -> Group:
    """Stack the parts that aren't None, with blank lines between them."""
    return Group(*[each for part in parts if part is not None for each in ("", part)][1:])


def _heading(snapshot: Snapshot) -> RenderableType:
    lines = [
        Text.assemble(("Confidence report", "bold"), plain(f" · {scope.title(snapshot)}")),
        Text(" · ".join(scope.counts(snapshot)), "dim"),
    ]
    lines += (plain(f"The monitor is blind: {each.cause}.", "yellow") for each in snapshot.blind)
    if snapshot.rebuilt and snapshot.rebuilt.complete_since > 0:
        since = moment(snapshot.rebuilt.complete_since)
        lines.append(Text(f"Redis was rebuilt: figures are whole only from {since} UTC.", "yellow"))
    if hindsight := scope.hindsight(snapshot):
        lines.append(Text(hindsight, "yellow"))
    if snapshot.labels_lost:
        lost = counted(snapshot.labels_lost, "label")
        lines.append(Text(f"The figures lack {lost}, read too late to be joined.", "yellow"))
    lines += (plain(hold_sentence(hold), "yellow") for hold in snapshot.holds)
    if not snapshot.models:
        lines.append(Text("No predictions have been counted yet."))
    return Group(*lines)


def _overview(snapshot: Snapshot, judged: list[_AssessedModel]) -> Iterator[Part]:
    yield tables.Compared("Model", [(_title(v), j.level, v.whole.figures) for v, j in judged])
    if len(judged) > _MOST_MODELS_IN_FULL:
        yield hanging((mark(j.level), plain(v.name, "bold"), plain(j.text)) for v, j in judged)
        for note in learning.cannot_alert_in_brief(snapshot):
            yield hanging([sentence(note)])
        yield tables.penalties("All models", [view.whole.figures for view, _ in judged])


def _model(snapshot: Snapshot, view: ModelView) -> Iterator[Part]:
    figures = view.whole.figures
    yield Rule(plain(_title(view), "bold"), align="left", style="dim")
    if said := headline.sentence(snapshot, view):
        yield plain(said, "bold")
    yield hanging(map(sentence, verdict.findings(snapshot, view.name)))
    explained = snapshot.explanations.get(view.name)
    if explained and (said := explanations.in_brief(explained, Dates.of(snapshot))):
        yield hanging([(mark("note"), plain(said))])
    yield facts(snapshot, view)
    yield tables.parts(snapshot, view.name, "version", view.versions)
    yield tables.parts(snapshot, view.name, "segment", view.segments)
    yield tables.reliability(figures)
    yield tables.classes(figures)
    yield tables.members(figures)
    yield tables.reviews(figures)
    yield tables.penalties("Cost of\nan error", [figures])


def _title(view: ModelView) -> str:
    return view.name if view.whole.live else f"{view.name} (retired)"


def _alerts(snapshot: Snapshot) -> Iterator[Part]:
    """List the alerts that are firing, then the most recently resolved."""
    events = [e for e in snapshot.drift.history if e["model"] in snapshot.models]
    ended = {e["alert_id"]: e for e in events if e["state"] == "resolved"}
    past = [e for e in events if e["state"] == "firing" and e["alert_id"] in ended]
    firing = [alert for alert in snapshot.drift.firing if alert["model"] in snapshot.models]
    if not firing and not past:
        return
    yield Rule(Text("Alerts", "bold"), align="left", style="dim")
    dates = Dates.of(snapshot)
    for alert in firing:
        level = drift_findings.level(alert)
        state = Text(f"Firing since {dates.at(alert['time'])}, id {alert['alert_id']}\n", "bold")
        text = f"{alert['message']} {wording.current_state(alert)}"
        said = plain(dates.reword(text.rstrip()))
        yield hanging(
            [(mark(level), Text.assemble(state, said, _why(alert), _acknowledged(alert)))]
        )
    for alert in reversed(past[-_RESOLVED_ALERTS:]):
        end = ended[alert["alert_id"]]
        how = end["resolution"].replace("_", " ")
        fired = dates.at(alert["time"]).removesuffix(" UTC")
        state = Text(f"Fired {fired}, resolved {dates.at(end['time'])}: {how}\n")
        level = "unknown" if verdict.doubts(snapshot, alert["model"]) else "ok"
        said = plain(dates.reword(alert["message"]), "dim")
        yield hanging([(mark(level), Text.assemble(state, said, _why(end), _acknowledged(end)))])
    if len(past) > _RESOLVED_ALERTS:
        yield Text(f"and {len(past) - _RESOLVED_ALERTS:,} earlier; --json has them all", "dim")


def _why(alert: Alert) -> Text:
    said = f"{alert.get('explanation') or ''} {explanations.examples(alert.get('examples', []))}"
    return Text.assemble("\n", plain(said.strip())) if said.strip() else Text()


def _acknowledged(alert: Alert) -> Text:
    said = acknowledgement(alert)
    return Text.assemble("\n", plain(said, "cyan")) if said else Text()
