"""Words the headline: how much is answered automatically, and how much of that is wrong."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.drift.baselines import ERROR_RATE
from monitor.evaluation.figures import Answered
from monitor.evaluation.snapshot import ModelView, Snapshot
from monitor.outputs.assessment import Assessment
from monitor.outputs.numbers import counted, percent
from monitor.outputs.promises import share
from monitor.sums.buckets import WINDOWS

#: Segments with no labels are mentioned if they have this share of the answered requests.
_UNSEEN_SHARE = 0.1


class _Measured(NamedTuple):
    labelled: int
    error: float
    low: float
    high: float


def _measured(answered: Answered) -> _Measured | None:
    if not answered.labelled or answered.error is None or answered.error_interval is None:
        return None
    return _Measured(answered.labelled, answered.error, *answered.error_interval)


def sentence(snapshot: Snapshot, view: ModelView) -> str:
    """The headline of a model. It is empty if the window has neither requests nor labels."""
    answered, shadow = view.whole.figures.answered, _in_shadow(snapshot, view)
    if answered.coverage is None:
        return f"Of its earlier automatic answers, {errors(answered)}." if answered.labelled else ""
    lead = "In shadow mode, it would answer" if shadow else "It answered"
    if not answered.requests and not answered.labelled:
        return f"{lead} no request automatically."
    lead += f" {percent(answered.coverage)} of requests automatically"
    if answered.labelled is None:
        return f"{lead}. {_since_the_upgrade(view)}"
    if not answered.labelled:
        return f"{lead}. None of those has a fair label yet, so their error rate is unknown."
    return f"{lead}. Of those, {errors(answered)}.{_reweighted(view)}"


def errors(answered: Answered) -> str:
    found = _measured(answered)
    assert found is not None
    labels = counted(found.labelled, "label")
    return f"{percent(found.error)} were wrong (95% interval {interval(answered)}, {labels})"


def interval(answered: Answered) -> str:
    found = _measured(answered)
    return f"{percent(found.low)} to {percent(found.high)}" if found else ""


def over_limit(snapshot: Snapshot, view: ModelView) -> Iterator[Assessment]:
    """Warn of a window that is over its limit as a whole, unless the alert says so already."""
    firing = ((alert["model"], alert["kind"]) for alert in snapshot.drift.firing)
    if (view.name, ERROR_RATE) in firing:
        return
    own, found = snapshot.settings.for_model(view.name), _measured(view.whole.figures.answered)
    limits = [own.error_limit(stream.segment) for stream in view.whole.streams]
    if found and None not in limits and found.low > (limit := max(filter(None, limits))):
        yield Assessment(
            "warning",
            f"Over this period, {percent(found.error)} of its automatic answers were wrong, "
            f"against a limit of {share(limit)}.",
        )


def regressions(view: ModelView) -> Iterator[Assessment]:
    """Name the releases that fell. One that has retired no longer calls for a warning."""
    for fall in view.regressions:
        live, mix = (
            view.versions[fall.version].live,
            " on the same mix of segments" * fall.by_segment,
        )
        yield Assessment(
            "warning" if live else "ok",
            f"Version {fall.version}{' is' if live else ', which has retired, was'} less accurate "
            f"than {fall.earlier}: accuracy fell from {percent(fall.before)} to "
            f"{percent(fall.after)}{mix}.",
        )


def _in_shadow(snapshot: Snapshot, view: ModelView) -> bool:
    own = snapshot.settings.for_model(view.name)
    return any(own.routing_for(stream.segment).shadow for stream in view.whole.streams)


def _since_the_upgrade(view: ModelView) -> str:
    """Stand in for a window that release 0.1.0 counted, with the longest that it didn't."""
    for name in reversed(WINDOWS):
        if (answered := view.whole.windows[name].answered).labelled:
            return f"In the last {name}, {errors(answered)}. Release 0.1.0 kept no such figure."
    return "Their error rate is unknown, since release 0.1.0 counted some of these labels."


def _reweighted(view: ModelView) -> str:
    """Give the rate by traffic too, if some segments are labelled so much more that it differs."""
    whole = _measured(view.whole.figures.answered)
    parts = [scope.figures.answered for scope in view.segments.values()]
    known = [(part.requests, found) for part in parts if (found := _measured(part))]
    requests = sum(n for n, _ in known)
    if not whole or not requests or sum(found.labelled for _, found in known) < whole.labelled:
        return ""
    lowest, error, highest = (
        sum(n * getattr(found, name) for n, found in known) / requests
        for name in ("low", "error", "high")
    )
    if not lowest <= whole.error <= highest:
        return f" Some segments are labelled more than others: by traffic, it is {percent(error)}."
    if (unseen := 1 - requests / view.whole.figures.answered.requests) >= _UNSEEN_SHARE:
        return f" That leaves out segments with no labels, which have {percent(unseen)} of them."
    return ""
