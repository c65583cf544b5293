"""Says what a report covers, in the same words in the terminal and on the page."""

import math
from collections.abc import Iterator

from monitor.evaluation.snapshot import Snapshot
from monitor.outputs.dates import Dates, moment
from monitor.outputs.numbers import counted
from monitor.sums.buckets import ALL


def title(snapshot: Snapshot) -> str:
    """The chosen names and the period. It may hold users' text, so callers must escape it."""
    names = [f"{part} {name}" for part, name in snapshot.selection.names.items()]
    if snapshot.window == ALL:
        whole = "all time" if snapshot.dated else "all rows"
        return " · ".join([*names, whole if names else "everything seen"])
    return " · ".join([*names, _period(snapshot)])


def hindsight(snapshot: Snapshot) -> str | None:
    """The calibration that a request met is not kept, so a rebuild can't repeat it."""
    if not (snapshot.rebuilt and snapshot.rebuilt.time):
        return None
    return (
        f"Requests before {moment(snapshot.rebuilt.time)} UTC may have been calibrated again in a "
        "rebuild, which changes their figures for holding on calibrated confidence."
    )


def _period(snapshot: Snapshot) -> str:
    """The period that was asked for, widened to whole buckets."""
    dates, asked, views = Dates.of(snapshot), snapshot.selection.window, snapshot.models.values()
    since = min((view.since for view in views), default=asked.since)
    until = max((view.until for view in views), default=asked.until)
    until = until if math.isfinite(until) else snapshot.time
    if not views:
        return "the chosen period"
    if dates.dated and since <= 0:
        return f"up to {dates.at(until)}"
    return dates.between(since, until)


def counts(snapshot: Snapshot) -> Iterator[str]:
    """The events of the period. Only predictions are counted by model, segment and version."""
    events, narrowed = snapshot.events, bool(snapshot.selection.names)
    shown = sum(view.whole.figures.predictions for view in snapshot.models.values())
    # In a whole report, the two differ only by what was counted while it was being made.
    if shown < events["predictions"] and (narrowed or snapshot.window != ALL):
        yield f"{shown:,} of {counted(events['predictions'], 'prediction')}"
    else:
        yield counted(shown, "prediction")
    others = [
        counted(n, noun) + fate
        for n, noun, fate in (
            (events["labels"], "label", ""),
            (events["duplicates"], "duplicate", ""),
            (events["conflicts"], "conflict", ""),
            (events["rejected"], "event", " rejected"),
            (snapshot.labels_waiting, "label", " not yet joined"),
            (snapshot.labels_never_joined, "label", " never joined"),
        )
        if n
    ]
    yield from [f"in all traffic: {', '.join(others)}"] if narrowed and others else others
