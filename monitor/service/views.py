"""Makes one view of the figures, as a page or as JSON. `reports.py` says when."""

import json
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from monitor.evaluation.evaluator import evaluate
from monitor.evaluation.selection import Selection, TypedFilters
from monitor.evaluation.shifts import with_shifts
from monitor.evaluation.snapshot import Blindness, Snapshot
from monitor.outputs import html, json_report
from monitor.outputs.html.live import Live
from monitor.outputs.html.sections import Timelines
from monitor.service.evaluator import Evaluator
from monitor.service.publication import Publication
from monitor.web.server import Page

HTML, JSON = "text/html; charset=utf-8", "application/json"

_NEEDS_ACCESS = (
    "The tags and ids that say which requests are affected are shown only on loopback, with "
    "`http.token`, or through a proxy that sets `http.identity_header`. "
    "`monitor explain` shows them too."
)
_NEEDS_STORE = "Which requests are affected can't be shown until the monitor can see again."


class Wanted(NamedTuple):
    """All that an answer depends on, apart from the figures. Only equals share one."""

    filters: TypedFilters
    content_type: str
    sees_requests: bool
    blind: tuple[Blindness, ...]
    incomplete: tuple[str, ...]


async def make(
    evaluator: Evaluator,
    wanted: Wanted,
    live: Live,
    source: Publication | tuple[Selection, float],
    reads: bool,
) -> tuple[Page, float]:
    """A view of a publication, or of a selection at some time, with the CPU-seconds that it took.

    Unless it `reads`, a publication is shown without the help of the store.
    """
    began, settings, sees = evaluator.cpu_time(), evaluator.settings, wanted.sees_requests
    if isinstance(source, Publication):
        snapshot = await evaluator.aside(partial(source.snapshot, settings))
        withheld = _NEEDS_STORE if sees else _NEEDS_ACCESS
    else:
        store, (selection, now) = await evaluator.store(), source
        snapshot = await evaluate(store, settings, now, selection, quoting=sees, brief=True)
        withheld = "" if sees else _NEEDS_ACCESS
    timelines = Timelines()
    if reads:
        snapshot = await with_shifts(store := await evaluator.store(), snapshot)
        if wanted.content_type == HTML:
            timelines = await html.read_timelines(store, snapshot)
    snapshot = replace(
        snapshot, blind=wanted.blind, incomplete=wanted.incomplete, withheld=withheld or None
    )
    page = await evaluator.aside(partial(_render, wanted, live, snapshot, timelines))
    return page, evaluator.cpu_time() - began


def apology(wanted: Wanted, live: Live, status: int, cause: str) -> Page:
    if wanted.content_type == JSON:
        return Page(json.dumps({"error": cause}), JSON, status)
    return Page(html.apology(cause, wanted.blind, live), HTML, status)


def _render(wanted: Wanted, live: Live, snapshot: Snapshot, timelines: Timelines) -> Page:
    if not snapshot.models and snapshot.selection.names:
        return apology(wanted, live, 404, snapshot.selection.nothing_seen())
    if wanted.content_type == JSON:
        return Page(json_report.render(snapshot).encode(), JSON)
    return Page(html.render(snapshot, timelines, live).encode(), HTML)
