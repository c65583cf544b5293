"""`monitor hold` sends a slice of a model's requests to people, and lists and lifts such holds."""

import json
import time
from difflib import get_close_matches
from typing import Annotated, Any

import typer

from monitor.cli.common import fail, say, settings_from, warn
from monitor.cli.options import ConfigOption
from monitor.cli.responding import ByOption, NoteOption, respond, who
from monitor.config import Settings
from monitor.config.base import HOUR, duration
from monitor.evaluation.snapshot import ShownHold
from monitor.explain.requests import Requests, StoredSamples, spans
from monitor.outputs.numbers import percent
from monitor.outputs.responses import hold_report, hold_sentence
from monitor.respond import holds
from monitor.respond.holds import Hold
from monitor.respond.notes import ResponseError
from monitor.store import Store
from monitor.sums.catalog import Catalog

_WHERE = typer.Option(
    metavar="NAME=VALUE",
    help="A tag, or the segment, version or answer, that requests must have. It may be repeated.",
)
_FOR = typer.Option("--for", metavar="DURATION", help="How long it lasts: 30m, 2h… 1h by default.")


def hold(
    model: Annotated[
        str | None, typer.Argument(help="The model's name. With --lift, a hold's id will do.")
    ] = None,
    where: Annotated[list[str] | None, _WHERE] = None,
    length: Annotated[str | None, _FOR] = None,
    note: NoteOption = None,
    by: ByOption = None,
    listing: Annotated[bool, typer.Option("--list", help="List the holds in force.")] = False,
    lift: Annotated[
        bool, typer.Option("--lift", help="End the model's holds, or just the one with --where.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the holds as JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    settings, name = settings_from(config), holds.model_name(model or "")
    placing = any(option is not None for option in (length, note, by))
    if listing and (lift or where or placing):
        fail("--list takes only a model and --json")
    if lift and placing:
        fail("--lift takes no --for, --note or --by")
    if not name and (lift or where or placing or model is not None):
        fail("name the model, as in: monitor hold MODEL --where lang=de --for 2h")

    async def work(store: Store) -> list[Hold]:
        conditions = holds.conditions([pair for text in where or () for pair in _pairs(text)])
        if lift:
            return await holds.lift(store, name, conditions or None, time.time())
        if listing or not name:
            found = (await holds.read(store)).in_force(time.time())
            return [each for each in found if name in ("", each.model)]
        seconds, catalog = _seconds(length), await store.catalog()
        _check_model(name, catalog, settings)
        placed = await holds.place(store, name, conditions, seconds, time.time(), who(by), note)
        await _tell_reach(store, placed, catalog, settings)
        return [placed]

    shown = list(map(ShownHold.of, respond(settings, work)))
    if as_json:
        print(json.dumps({"holds": [hold_report(each).model_dump() for each in shown]}, indent=1))
        return
    if not shown:
        say("No hold is in force.")
    for each in shown:
        say(f"Lifted hold {each.id} on {each.model}." if lift else hold_sentence(each))


def _pairs(text: str) -> list[tuple[str, Any]]:
    if text.lstrip().startswith("{"):
        try:
            pairs: list[tuple[str, Any]] = list(json.loads(text).items())
        except (ValueError, RecursionError):
            pairs = []
    else:
        name, equals, value = text.partition("=")
        pairs = [(name, value)] if equals else []
    if not pairs:
        raise ResponseError(f'--where takes lang=de, or {{"lang": "de"}}, and not {text[:100]!r}')
    return pairs


def _seconds(length: str | None) -> float:
    try:
        return HOUR if length is None else float(duration(length))
    except ValueError as error:
        raise ResponseError(f"--for {length}: {error}") from None


def _check_model(name: str, catalog: Catalog, settings: Settings) -> None:
    known = {stream.model for stream in catalog} | settings.models.keys()
    if name not in known:
        near = get_close_matches(name, known, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else "`monitor report` lists the models."
        raise ResponseError(f"no model {name!r} has been seen or has settings. {hint}")


async def _tell_reach(store: Store, hold: Hold, catalog: Catalog, settings: Settings) -> None:
    """Say on standard error how much a hold takes, since a misspelt tag would take nothing."""
    own = settings.for_model(hold.model)
    streams = {stream.number: stream for stream in catalog if stream.model == hold.model}
    segments = {stream.segment for stream in streams.values()} or {None}
    if any(own.routing_for(segment).shadow for segment in segments):
        warn("monitor: warning: where routing.shadow is on, a hold is counted but holds nothing.")
    if not hold.where:
        return
    last = max((catalog[stream].last for stream in streams.values()), default=hold.since)
    wanted = list(spans([last - HOUR, last + HOUR], time.time(), own.retention))
    sample = Requests.of(
        await StoredSamples.read(store, hold.model, "predictions", wanted), streams
    )
    if not len(sample):
        warn("monitor: warning: there are no recent requests against which to check --where.")
    elif (met := sample.meet(hold.where)).any():
        share = percent(float(sample.weight[met].sum() / sample.weight.sum()))
        warn(f"monitor: that is about {share} of its latest hour's requests.")
    else:
        warn(
            f"monitor: warning: none of {len(sample):,} sampled recent requests is spelt as "
            f"--where has it, so this may hold nothing. To end it: monitor hold {hold.id} --lift"
        )
