"""`monitor explain` names the slice of traffic that accounts for a change."""

import asyncio
import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import typer

from monitor import explain as explaining
from monitor.cli import showing
from monitor.cli.common import fail, settings_from
from monitor.cli.counting import count_files
from monitor.cli.options import (
    ConfigOption,
    FilesOrDeploymentArgument,
    JsonOption,
    ModelOption,
    SegmentOption,
    SinceOption,
    UntilOption,
    VersionOption,
    WindowOption,
)
from monitor.config import Settings
from monitor.config.settings import RetentionSettings
from monitor.drift import explaining as of_alerts
from monitor.drift import watcher
from monitor.drift.lookup import UnknownAlert, find_alert
from monitor.drift.status import Alert
from monitor.evaluation import explanations
from monitor.events import time_of
from monitor.explain import Measurement, Question
from monitor.outputs import terminal
from monitor.outputs.dates import Dates
from monitor.outputs.explanations import explanation_report, for_terminal
from monitor.store import Store

_FOR_EVER = RetentionSettings(minutes=math.inf, hours=math.inf, days=math.inf)


class MeasureChoice(StrEnum):
    accuracy = "accuracy"
    confidence = "confidence"
    disagreement = "disagreement"


_MEASURES = {
    MeasureChoice.accuracy: Measurement("accuracy"),
    MeasureChoice.confidence: Measurement("confidence"),
    MeasureChoice.disagreement: Measurement("disagreement", rise=True),
}


def explain(
    files: FilesOrDeploymentArgument = None,
    alert: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Explain this alert, given its id or its start."),
    ] = None,
    model: ModelOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    window: WindowOption = None,
    segment: SegmentOption = None,
    version: VersionOption = None,
    measure: Annotated[
        MeasureChoice | None,
        typer.Option(help="What has worsened. By default accuracy, or confidence without labels."),
    ] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    settings = settings_from(config)
    filters = showing.Filters(window, since, until, model, segment, version)
    filters.selection(0)  # A mistyped option should fail now, not after a long file.
    if alert is not None and any((window, since, until, segment, version, measure)):
        fail("an alert has its own period, scope and measure, so give --alert alone")
    if not settings.explain.sample_size:
        fail("explain.sample_size is 0, so no requests are kept to explain a change from")
    asked = _Asked(filters, alert, _MEASURES[measure] if measure else None, as_json)
    if files:
        asyncio.run(_from_files(files, settings, asked))
    else:
        _from_deployment(settings, asked)


@dataclass(frozen=True)
class _Asked:
    filters: showing.Filters
    alert: str | None
    measure: Measurement | None
    as_json: bool

    async def answer(
        self, store: Store, settings: Settings, alerts: Sequence[Alert], dates: Dates, live: bool
    ) -> None:
        if self.alert is None:
            question = await self._question(store, dates.end)
        else:
            question = self._question_of_alert(self.alert, alerts)
        found = await explaining.explain(store, settings, question, dates.end)
        if self.as_json:
            scope = {part: getattr(question, part) for part in ("model", "segment", "version")}
            print(json.dumps(scope | explanation_report(found, dates).model_dump(), indent=1))
        else:
            terminal.write(for_terminal(question, found, dates, live), wrap=False)

    async def _question(self, store: Store, now: float) -> Question:
        selection = self.filters.selection(now)
        models = sorted(
            {stream.model for stream in await store.catalog() if selection.takes(stream)}
        )
        if not models:
            fail(selection.nothing_seen() if selection.names else "no predictions have been seen")
        if len(models) > 1:
            fail(f"choose a model with --model: {', '.join(models[:20])}{'…' * (len(models) > 20)}")
        return explanations.question(selection, models[0], now, self.measure)

    def _question_of_alert(self, given: str, alerts: Sequence[Alert]) -> Question:
        try:
            alert = find_alert(
                given, [a for a in alerts if self.filters.model in (None, a["model"])]
            )
        except UnknownAlert as error:
            fail(str(error))
        until = math.inf if alert["state"] == "firing" else time_of(alert["time"])
        return of_alerts.question(alert, until)


async def _from_files(files: list[str], settings: Settings, asked: _Asked) -> None:
    of_alert = asked.alert is not None
    if of_alert or asked.filters.since or asked.filters.until:
        # The period may lie anywhere in the files, so its finest samples must last to their end.
        settings = settings.replace(retention=_FOR_EVER)
    run, timed, _ = await count_files(files, settings, asked.filters.segment, watches=of_alert)
    if of_alert:
        await run.finish()
    await asked.answer(run.store, run.settings, run.alerts, Dates(timed, run.now), live=False)


def _from_deployment(settings: Settings, asked: _Asked) -> None:
    # Explaining files must not need the Redis client, which is slow to import.
    from monitor.cli.deployment import run_on_deployment

    async def read(store: Store) -> None:
        status = await watcher.status(store, settings, now := time.time())
        alerts = [*status.firing, *status.history]
        await asked.answer(store, settings, alerts, Dates(True, now), live=True)

    run_on_deployment(settings, read)
