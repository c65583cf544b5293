"""`monitor plan` finds the threshold that keeps an error rate, in files or in a deployment."""

import asyncio
import sys
import time
from dataclasses import replace
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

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
    WindowOption,
)
from monitor.config import Settings, SettingsError
from monitor.config.base import ProperShare
from monitor.config.routing import Assurance
from monitor.evaluation import misread
from monitor.evaluation.misread import Misreading
from monitor.offline import planning
from monitor.offline.planning import ModelPlan, PlanRequest
from monitor.outputs import plans, terminal
from monitor.processor import Receipt
from monitor.store import Store
from monitor.streams import Stream

_Planned = tuple[list[ModelPlan], list[Misreading]]


def plan(
    files: FilesOrDeploymentArgument = None,
    max_error: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="How many answers may be wrong, as 0.02 or 2%."),
    ] = None,
    assurance: Annotated[
        str | None, typer.Option(metavar="SHARE", help="How sure to be, if not routing.assurance.")
    ] = None,
    per_hour: Annotated[
        float | None,
        typer.Option(metavar="N", help="Each model's requests an hour, if not the mean so far."),
    ] = None,
    minutes_per_review: Annotated[
        float, typer.Option(metavar="M", help="How long a person takes over one request.")
    ] = 2.0,
    as_json: JsonOption = False,
    window: WindowOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    model: ModelOption = None,
    segment: SegmentOption = None,
    version: Annotated[
        str | None, typer.Option(metavar="NAME", help="This version, and not the newest.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    settings = settings_from(config)
    filters = showing.Filters(window, since, until, model, segment)
    asked = PlanRequest(
        max_error=_share("--max-error", max_error, ProperShare),
        assurance=_share("--assurance", assurance, Assurance),
        per_hour=per_hour,
        minutes_per_review=minutes_per_review,
        selection=filters.selection(0),
        version=version,
    )
    for option, number in (("--per-hour", per_hour), ("--minutes-per-review", minutes_per_review)):
        if number is not None and not 0 < number < 1e12:
            fail(f"{option} must be over 0, and under a trillion")
    if not (asked.max_error or any(rule.max_error for rule in settings.all_routing())):
        fail("give --max-error, such as 2%, or set routing.max_error")
    try:
        if files:
            found, misreadings = asyncio.run(_from_files(files, settings, asked, filters))
        else:
            found, misreadings = _from_deployment(settings, asked, filters)
    except planning.NoGoal as error:
        fail(f"model {error} has no routing.max_error: give --max-error, or choose with --model")
    if not found:
        wanted = (("model", model), ("segment", segment), ("version", version))
        named = " and ".join(f"{part} {name!r}" for part, name in wanted if name)
        missing = f"nothing has been seen for {named}" if named else "no predictions have been seen"
        fail(missing + " in that period" * bool(window or since or until))
    if as_json:
        sys.stdout.write(plans.as_json(found, misreadings) + "\n")
    else:
        terminal.write(plans.for_terminal(found, misreadings))


def _share(option: str, text: str | None, kind: Any) -> float | None:
    try:
        return None if text is None else float(TypeAdapter(kind).validate_python(text))
    except ValidationError as error:
        fail(f"{option} {text}: {SettingsError.of(error)}")


async def _from_files(
    files: list[str], settings: Settings, asked: PlanRequest, filters: showing.Filters
) -> _Planned:
    with_penalties: set[Stream] = set()

    def observe(receipt: Receipt) -> None:
        scores, _, _ = receipt.counted
        rows, _ = scores.fields.given("penalty")
        with_penalties.update(scores.streams[index] for index in set(scores.stream[rows].tolist()))

    run, timed, misreadings = await count_files(files, settings, filters.segment, observe)
    selection = filters.selection(run.now)
    asked = replace(asked, selection=selection, timed=timed, with_penalties=with_penalties)
    return await planning.plan(run.store, run.settings, run.now, asked), misreadings


def _from_deployment(settings: Settings, asked: PlanRequest, filters: showing.Filters) -> _Planned:
    # Planning on files must not need the Redis client, which is slow to import.
    from monitor.cli.deployment import run_on_deployment

    async def read(store: Store) -> _Planned:
        now = time.time()
        live = replace(asked, selection=filters.selection(now), live=True)
        found = await planning.plan(store, settings, now, live)
        models, judged = [each.model for each in found], misread.latest(settings, now)
        misreadings = await misread.misreadings(store, settings, models, judged, False, True)
        showing.warn_of_misread(misreadings)
        return found, misreadings

    return run_on_deployment(settings, read)
