"""Shows explanations: as part of a report, and as the output of `monitor explain`."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from monitor.events import iso
from monitor.explain import Explanation, Question, wording
from monitor.explain.fields import alert_fields
from monitor.outputs.dates import Dates
from monitor.outputs.escaping import printable
from monitor.outputs.report_schema.drift import ExplanationReport


def explanation_report(found: Explanation, dates: Dates) -> ExplanationReport:
    fields, overall = alert_fields(found), found.overall
    return ExplanationReport(
        measure=found.measure.name,
        pattern=found.pattern,
        since=iso(found.since) if dates.dated else None,
        until=iso(found.until) if dates.dated else None,
        rows=None if dates.dated else [dates.row(found.since), dates.row(found.until)],
        compared=found.compared,
        observed=overall and round(overall.observed, 6),
        expected=overall and round(overall.expected, 6),
        **fields,
    )


def examples(ids: Sequence[str]) -> str:
    return f"For example: {', '.join(ids)}" if ids else ""


def in_brief(found: Explanation, dates: Dates) -> str:
    """One paragraph for a report, which is empty unless something stands out."""
    if found.pattern not in ("slices", "group", "mix"):
        return ""
    when = dates.between(found.since, found.until)
    shown = examples(found.slices[0].examples if found.slices else found.examples)
    return f"{'From' if dates.dated else 'In'} {when}: {wording.sentences(found)} {shown}".rstrip()


def for_terminal(asked: Question, found: Explanation, dates: Dates, live: bool) -> RenderableType:
    """With `live`, it also gives the command that holds each slice."""
    lines = [("", ""), (wording.sentences(found), "bold")]
    if found.examples:
        lines += [("", ""), (examples(found.examples), "")]
    for one in found.slices:
        size = f"about {one.requests:,} requests, measured on {one.level.sampled:,}"
        if one.requests == one.level.sampled:
            size = f"{one.requests:,} requests"
        lines += [("", ""), (f"{wording.conditions(one.tags)}: {size}", "")]
        lines.append((f"  {examples(one.examples)}", ""))
        if live:
            command = wording.hold_command(asked.model, one.tags)
            lines.append((f"  To send it to people: {command}", "cyan"))
    scope = [f"{part} {name}" for part in ("version", "segment") if (name := getattr(asked, part))]
    when = dates.between(found.since, found.until)
    title = " · ".join([asked.model, *scope, found.measure.name, when])
    return Group(*(Text(printable(text), style) for text, style in [(title, "dim"), *lines]))
