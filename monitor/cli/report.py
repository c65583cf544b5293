"""`monitor report` prints the report of a running deployment."""

import time
from dataclasses import replace

from monitor.cli import showing
from monitor.cli.common import settings_from
from monitor.cli.deployment import blindness, run_on_deployment
from monitor.cli.options import (
    ConfigOption,
    HtmlOption,
    JsonOption,
    ModelOption,
    SegmentOption,
    SinceOption,
    UntilOption,
    VersionOption,
    WindowOption,
)
from monitor.evaluation.evaluator import evaluate
from monitor.evaluation.shifts import with_shifts
from monitor.store import Store


def report(
    as_json: JsonOption = False,
    html: HtmlOption = None,
    window: WindowOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    model: ModelOption = None,
    segment: SegmentOption = None,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    settings, now = settings_from(config), time.time()
    filters = showing.Filters(window, since, until, model, segment, version)
    selection = filters.selection(now)

    async def show(store: Store) -> None:
        blind = await blindness(store, now)
        snapshot = await evaluate(store, settings, now, selection, quoting=True)
        snapshot = replace(snapshot, blind=blind)
        await showing.show(store, await with_shifts(store, snapshot), as_json, html)

    run_on_deployment(settings, show)
