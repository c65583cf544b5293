"""From a store's buckets to a snapshot of every figure, and to the routing policy."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from monitor.config import Settings
from monitor.config.base import DAY, HOUR, MINUTE
from monitor.drift import watcher
from monitor.drift.status import ModelDrift
from monitor.evaluation import misread
from monitor.evaluation.compute import compute_answered, compute_figures
from monitor.evaluation.explanations import explanations, unquoted
from monitor.evaluation.fair_labels import graded_cells, read_promises
from monitor.evaluation.releases import ReleaseJudge
from monitor.evaluation.selection import Selection
from monitor.evaluation.snapshot import (
    ModelFigures,
    ModelView,
    QueueView,
    ScopeView,
    ShownHold,
    Snapshot,
)
from monitor.evaluation.windows import STANDARD, ModelReader, Window, WindowSums
from monitor.respond import holds
from monitor.routing import budget
from monitor.routing.learning import Experience, Learner
from monitor.routing.policy import Policy, ReviewQueue
from monitor.routing.promises import promised, sharing
from monitor.stats.grid import Cells
from monitor.stats.recalibration import AGES
from monitor.store import Store
from monitor.streams import Stream
from monitor.sums.buckets import ALL, cover
from monitor.sums.catalog import DEPLOYMENT, LOSSES, Catalog, StreamInfo
from monitor.sums.rows import Sums, layout
from monitor.sums.tables import EVENT_SLOTS, HELD, Table

__all__ = ["Selection", "evaluate", "learn_policy"]

_StreamSums = dict[Stream, dict[str, WindowSums]]

#: The windows that recalibration learns from, shortest first. Reports show only standard ones.
_NAMES = {window.length: name for name, window in STANDARD.items()}
_LEARNT = {_NAMES.get(age, f"learnt from {age}s"): Window(age) for age in AGES}


async def evaluate(
    store: Store,
    settings: Settings,
    now: float,
    selection: Selection | None = None,
    *,
    complete: bool = False,
    quoting: bool = False,
    brief: bool = False,
    export: Callable[[ModelFigures], None] | None = None,
) -> Snapshot:
    """Work out every figure. It writes nothing, and yields to the event loop between streams.

    The input is `complete` if no more will come, as in a replay. With `quoting`, explanations and
    examples of misread input show requests, so the snapshot must not be served to everyone.

    The rolling windows of segments and versions are most of the work and of the memory, and only
    the metrics show them. A `brief` snapshot lacks them. With `export`, each model's figures
    are given to that as they are made, and the snapshot keeps no segment or version at all.
    """
    selection = selection or Selection()
    windows = STANDARD | {selection.name: selection.window}
    every, book = await store.catalog(), await holds.read(store)
    catalog = {stream: info for stream, info in every.items() if selection.takes(stream)}
    drift = selection.narrow(await watcher.status(store, settings, now), now)
    drift = drift if quoting else unquoted(drift)
    learner, models = Learner(settings), {}
    async for name, reader, sums in _read_models(store, settings, catalog, windows, now):
        less_holds = book.narrows(name, now)
        # A promise may span segments that aren't selected.
        promises = await read_promises(store, settings, name, every, now, less_holds=less_holds)
        learner.add(name, _experience(reader, sums, catalog, settings, now, less_holds), promises)
        view = await _view(store, name, reader, sums, catalog, settings, selection, now, brief)
        if export:
            export(ModelFigures(view, drift.models.get(name, ModelDrift()), settings.calibration))
            view = replace(view, segments={}, versions={})
        models[name] = view.briefly() if brief else view

    async def deployment(since: float, until: float = math.inf, stream: int = DEPLOYMENT) -> Sums:
        buckets = cover(since, until, now, settings.retention).of(stream)
        return layout(settings.calibration.bins).unpack(await store.read(buckets))

    window = selection.window
    since = max(window.since, now - window.length)
    events = await deployment(since, window.until)
    lost = await deployment(since, window.until, LOSSES)
    lost_lately = await deployment(now - DAY, stream=LOSSES)
    unjoined = (await deployment(-math.inf)).count(Table.WAITING_LABELS)
    waiting = min(
        (await deployment(now - settings.join.horizon)).count(Table.WAITING_LABELS), unjoined
    )
    # Unless a period is asked for, a running deployment says how its input is read now.
    judged = [cover(since, window.until, now, settings.retention)]
    if window == Window() and not complete:
        judged = misread.latest(settings, now)
    explained = await explanations(store, settings, models, selection, now) if quoting else {}
    return Snapshot(
        time=now,
        settings=settings,
        window=selection.name,
        selection=selection,
        events=events.counts(Table.EVENTS, EVENT_SLOTS),
        labels_waiting=waiting,
        labels_never_joined=unjoined - waiting,
        labels_lost=lost.count(Table.LOST_LABELS),
        labels_lost_in_a_day=lost_lately.count(Table.LOST_LABELS),
        models=models,
        queues=await _queues(store, settings, now),
        policy=learner.policy(now, book.rules(now)),
        holds=[
            ShownHold.of(hold, quoting)
            for hold in book.in_force(now)
            if selection.model in (None, hold.model) and hold.since <= window.until
        ],
        rebuilt=await store.rebuilt(),
        drift=drift,
        explanations=explained,
        misread=await misread.misreadings(store, settings, models, judged, complete, quoting),
        dropped_tags=await misread.dropped_tags(store),
    )


async def learn_policy(store: Store, settings: Settings, now: float) -> Policy:
    """Work out just the routing policy, which is the same as a snapshot's."""
    catalog, book = await store.catalog(), await holds.read(store)
    learner = Learner(settings)
    async for name, reader, sums in _read_models(store, settings, catalog, {}, now):
        less_holds = book.narrows(name, now)
        promises = await read_promises(store, settings, name, catalog, now, less_holds=less_holds)
        learner.add(name, _experience(reader, sums, catalog, settings, now, less_holds), promises)
    return learner.policy(now, book.rules(now))


async def _read_models(
    store: Store, settings: Settings, catalog: Catalog, windows: Mapping[str, Window], now: float
) -> AsyncIterator[tuple[str, ModelReader, _StreamSums]]:
    by_model: defaultdict[str, list[Stream]] = defaultdict(list)
    for stream in sorted(catalog, key=lambda stream: [name or "" for name in stream]):
        by_model[stream.model].append(stream)
    for name, streams in by_model.items():
        reader = ModelReader(store, settings, name, {**_LEARNT, **windows}, now, windows)
        yield name, reader, {s: await reader.read(s, catalog[s]) for s in streams}


async def _view(
    store: Store,
    name: str,
    reader: ModelReader,
    sums: _StreamSums,
    catalog: Catalog,
    settings: Settings,
    selection: Selection,
    now: float,
    brief: bool,
) -> ModelView:
    scopes: dict[tuple[Stream, ...], ScopeView] = {}

    def total(streams: Iterable[Stream], window: str) -> WindowSums:
        return reduce(WindowSums.plus, (sums[stream][window] for stream in streams))

    async def scope(streams: tuple[Stream, ...]) -> ScopeView:
        if streams not in scopes:
            latest = max((catalog[stream] for stream in streams), key=lambda info: info.last)
            info = StreamInfo(
                min(catalog[s].first for s in streams), latest.last, latest.classes, latest.members
            )
            windows, is_part = {}, len(streams) < len(sums)
            standard = [ALL] if brief and is_part else STANDARD
            for window in dict.fromkeys([*standard, selection.name]):
                tables = window == selection.name or not is_part
                windows[window] = compute_figures(
                    *total(streams, window), settings.calibration, info, tables
                )
            live = info.live(now, settings.limits)
            scopes[streams] = ScopeView(streams, info, live, windows, windows[selection.name])
            await asyncio.sleep(0)
        return scopes[streams]

    async def split(part: str) -> dict[str, ScopeView]:
        groups: defaultdict[str, list[Stream]] = defaultdict(list)
        for stream in sums:
            if (key := getattr(stream, part)) is not None:
                groups[key].append(stream)
        return {key: await scope(tuple(groups[key])) for key in sorted(groups)}

    chosen = reader.covers[selection.name]
    whole = await scope(tuple(sums))
    segments, versions = await split("segment"), await split("version")
    judge = ReleaseJudge(store, settings, sums, reader.covers, now)
    regressions = await judge.regressions(versions, selection.name)
    own = settings.for_model(name)
    answered = {
        key: compute_answered(*total(streams, selection.name))
        for key, streams in sharing(own, promised(own, sums)).items()
    }
    return ModelView(
        name, chosen.since, chosen.until, whole, segments, versions, regressions, answered
    )


async def _queues(store: Store, settings: Settings, now: float) -> dict[str, QueueView]:
    queues = {}
    for name in sorted({rule.queue for rule in settings.all_routing()}):
        if places := budget.places(settings, name):
            queue_hours = [
                budget.QueueHour(ReviewQueue(name), audits, int(now // HOUR))
                for audits in (False, True)
            ]
            reviews, audits = await store.spent(queue_hours)
            queues[name] = QueueView(sum(places), reviews, audits)
    return queues


def _experience(
    reader: ModelReader,
    sums: _StreamSums,
    catalog: Catalog,
    settings: Settings,
    now: float,
    less_holds: bool,
) -> dict[Stream, Experience]:
    """What the routing policy learns from each of a model's streams.

    While a slice is on hold, the policy decides only on the rest, and learns `less_holds`.
    """
    found = {}
    for stream, windows in sums.items():
        info = catalog[stream]
        watched = max(now - max(reader.covers["1h"].since, info.first), MINUTE)
        found[stream] = Experience(
            labels=[_fair(windows[name].mature, less_holds) for name in _LEARNT],
            demand=windows["1h"].sums[Table.DEMAND] * HOUR / watched,
            live=info.live(now, settings.limits),
        )
    return found


def _fair(sums: Sums, less_holds: bool) -> Cells:
    """The labels that are a fair sample of the requests at their confidence."""
    return Cells(*np.add(graded_cells(sums, less_holds), sums.cells(HELD)))
