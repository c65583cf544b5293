"""`monitor plan`'s results, as JSON and for the terminal."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.rule import Rule

from monitor.evaluation.misread import Misreading
from monitor.offline.planning import ModelPlan, Workload
from monitor.outputs import misread, promises
from monitor.outputs.assessment import Assessment
from monitor.outputs.json_report import promise_report
from monitor.outputs.numbers import counted, percent
from monitor.outputs.terminal.layout import spaced
from monitor.outputs.terminal.pieces import hanging, plain, sentence, topics

#: A smaller share of requests that are held back for other reasons isn't worth a warning.
_NOTICEABLE = 0.005


def as_json(plans: Sequence[ModelPlan], misreadings: Sequence[Misreading]) -> str:
    models = {plan.model: _document(plan, misreadings) for plan in plans}
    return json.dumps({"models": models}, indent=1, allow_nan=False)


def for_terminal(plans: Sequence[ModelPlan], misreadings: Sequence[Misreading]) -> RenderableType:
    return spaced(_section(plan, misreadings) for plan in plans)


def _document(plan: ModelPlan, misreadings: Sequence[Misreading]) -> dict[str, Any]:
    found = plan.fixed
    return {
        "version": plan.version,
        "max_error": plan.goal.max_error,
        "assurance": plan.goal.assurance,
        "state": promises.state(found),
        "threshold": found.least[0] if math.isfinite(found.least[0]) else None,
        "error": found.error,
        "error_bound": found.error_bound,
        **vars(plan.workload),
        "per_hour": plan.per_hour,
        "minutes_per_review": plan.minutes_per_review,
        "requests": plan.requests,
        "labels": found.labels,
        "labels_needed": found.labels_needed,
        "message": _headline(plan),
        "warnings": list(_warnings(plan, misreadings)),
        "routing": {
            **vars(plan.promised_workload),
            "promises": [promise_report(promise).model_dump() for promise in plan.promises],
        },
    }


def _section(plan: ModelPlan, misreadings: Sequence[Misreading]) -> RenderableType:
    title = plan.model if plan.version is None else f"{plan.model}, version {plan.version}"
    warnings = [Assessment("warning", text) for text in _warnings(plan, misreadings)]
    safe = plan.fixed.error is not None
    lead = Assessment("warning" if not safe else "unknown" if warnings else "ok", _headline(plan))
    lines = {
        "Errors": [promises.basis(plan.fixed)] if safe else [],
        "Staff": list(_staff(plan)),
        "Routing": list(_routing(plan)),
    }
    return Group(
        Rule(plain(title, "bold"), align="left", style="dim"),
        hanging(map(sentence, [lead, *warnings])),
        topics(lines),
    )


def _headline(plan: ModelPlan) -> str:
    limit, assurance = map(promises.share, plan.goal[:2])
    if plan.penalised == 1:
        return "routing.penalty holds back all of its requests, so no threshold would answer any."
    if plan.fixed.error is None:
        lead = f"No single threshold is {assurance} sure to keep errors under {limit}."
        text = f"{lead} {promises.why_not(plan.fixed, plan.goal)}"
        if coverage := plan.promised_workload.coverage:
            text += f" routing.max_error would still answer {percent(coverage)}."
        return text
    return (
        f"Answer from a confidence of {promises.threshold(plan.fixed.least[0])}. That automates "
        f"{percent(plan.workload.coverage)} of requests, and is {assurance} sure to keep errors "
        f"under {limit}."
    )


def _warnings(plan: ModelPlan, misreadings: Sequence[Misreading]) -> Iterator[str]:
    yield from (misread.sentence(m) for m in misreadings if m.model in (None, plan.model))
    if plan.outdated:
        yield "Its accuracy changed during these labels. To plan on the later ones, give --since."
    if plan.also_held >= _NOTICEABLE:
        yield (
            f"Up to {percent(plan.also_held)} more of its requests are held back for disagreement, "
            "entropy or abstaining, and need reviewers too."
        )
    if plan.own_penalties:
        yield (
            "Some of its requests or answers have a penalty of their own. That may hold back more "
            "than is counted here, and take more reviewers."
        )
    if plan.group_by and plan.fixed.error is not None:
        yield (
            f"Requests that share the tag {plan.group_by} are counted as independent. If they tend "
            "to be wrong together, the threshold is less sure than that: choose a lower limit."
        )
    if plan.other_versions:
        others = counted(plan.other_versions, "earlier version")
        yield f"This leaves out {others}. To choose one, give --version."


def _staff(plan: ModelPlan) -> Iterator[str]:
    if plan.per_hour is None:
        yield "to count the reviewers, give the requests an hour with --per-hour"
    else:
        yield _load(plan.workload)
        minutes = f"{plan.minutes_per_review:g} min a review"
        yield f"at {_rate(plan.per_hour)} requests an hour, and {minutes}"
        if plan.penalised:
            yield f"routing.penalty alone holds back {percent(plan.penalised)} of its answers"


def _routing(plan: ModelPlan) -> Iterator[str]:
    load = f", with {_load(plan.promised_workload)}" if plan.per_hour is not None else ""
    yield f"routing.max_error would answer {percent(plan.promised_workload.coverage)}{load}"
    for promise in plan.promises:
        rest = " in the other segments" * (len(plan.promises) > 1)
        where = f" in {promise.segment}" if promise.segment else rest
        if math.isinf(promise.routing.penalty):
            yield f"everything{where} would be held back, as the penalty is inf"
        elif not promise.holding:
            yield f"threshold {promises.by_segment(promise)}{where * (len(promise.streams) == 1)}"
        elif plan.fixed.error is not None or promise.found.labels_needed:
            why = promises.why_not(promise.found, plan.goal)
            yield f"everything{where} would be held back. {why}"


def _load(workload: Workload) -> str:
    reviewers = counted(workload.reviewers or 0, "reviewer")
    return f"{reviewers} on duty for {_rate(workload.reviews_per_hour or 0)} reviews an hour"


def _rate(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
