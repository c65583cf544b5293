"""Answers a question about a change, from the samples of its period and of the time before."""

import asyncio
import math
from dataclasses import dataclass, replace
from itertools import accumulate

from monitor.config import Settings
from monitor.config.base import DAY, HOUR, MINUTE
from monitor.explain.explanation import Explanation
from monitor.explain.inquiry import Inquiry
from monitor.explain.measures import Measurement
from monitor.explain.requests import Requests, StoredSamples, spans
from monitor.store import Store
from monitor.sums.catalog import Catalog
from monitor.sums.maturity import Maturity
from monitor.sums.samples import Population

#: A period is compared with this long before it. With no period given, this much is searched.
REFERENCE = 28 * DAY
#: Such a search reads the samples more finely within these times of the end.
_FINER = (DAY, 2 * HOUR)


@dataclass(frozen=True)
class Question:
    """What to explain. Times are those of predictions."""

    model: str
    segment: str | None = None
    version: str | None = None
    #: With no `since`, the period is the one in which something fell.
    since: float = -math.inf
    until: float = math.inf
    #: With none, it is accuracy, or confidence if there are too few labels.
    measure: Measurement | None = None
    #: Whether `since` is only a drift test's estimate, which the requests may improve on.
    roughly: bool = False


async def explain(store: Store, settings: Settings, question: Question, now: float) -> Explanation:
    """It only reads the store, and computes in a thread. Errors from the store are passed on."""
    catalog = await store.catalog()
    found = await _Reading(store, settings, catalog, question, now).answer()
    if found.pattern == "too_few" and question.measure is None:
        unlabelled = replace(question, measure=Measurement("confidence"))
        second = await _Reading(store, settings, catalog, unlabelled, now).answer()
        return found if second.pattern == "too_few" else second
    return found


class _Reading:
    """Reads the samples that one question needs, and hands them to an `Inquiry`."""

    def __init__(
        self, store: Store, settings: Settings, catalog: Catalog, question: Question, now: float
    ) -> None:
        self._store, self._question, self._now = store, question, now
        self._measure, own = question.measure or Measurement(), settings.for_model(question.model)
        self._retention, maturity = own.retention, Maturity(own)
        # Every version is a reference for the others, as it is in the drift tests.
        seen = {
            stream: info
            for stream, info in catalog.items()
            if stream.model == question.model and question.segment in (None, stream.segment)
        }
        self._streams = {stream.number: stream for stream in seen}
        self._first = min((info.first for info in seen.values()), default=now)
        self._end = min(question.until, now + 1)
        self._last = max((info.last for info in seen.values()), default=now)
        if self._measure.population == "labelled":
            self._end = min(self._end, maturity.until(now))

    async def answer(self) -> Explanation:
        question, end = self._question, self._end
        if question.roughly:
            since = question.since
            earliest = since - 2 * max(end - since, MINUTE)
            edges = [earliest - REFERENCE, earliest, end]
        elif question.since > -math.inf:
            since = question.since
            edges = [since - REFERENCE, since, end]
        else:
            latest = min(end, self._last + MINUTE)
            edges = [*(latest - back for back in (REFERENCE, *_FINER)), end]
            since = edges[0]
        since = max(since, self._first)
        edges = list(accumulate((max(edge, self._first) for edge in edges), max))
        searching = question.since == -math.inf
        measured = await self._read(self._measure.population, edges)
        traffic = await self._read("predictions", edges if searching else edges[1:])

        def work() -> Explanation:
            inquiry = self._inquiry(measured, traffic, since)
            if question.roughly:
                inquiry = inquiry.narrowed(edges[1])
            elif not inquiry.compared:
                inquiry = inquiry.anywhen()
            found = replace(inquiry.explanation(), segment=question.segment)
            # A period that was left open ends with its last request, and not by the clock.
            return replace(found, until=inquiry.last()) if question.until == math.inf else found

        return await asyncio.to_thread(work)

    def _inquiry(self, measured: StoredSamples, stored: StoredSamples, since: float) -> Inquiry:
        version = self._question.version
        own = {
            n: stream for n, stream in self._streams.items() if version in (None, stream.version)
        }
        traffic, requests = Requests.of(stored, own), Requests.of(measured, self._streams)
        requests = replace(requests, answers=traffic.answers)
        requests = requests.take(self._measure.applies(requests))
        return Inquiry(self._measure, requests, traffic, since, max(self._end, since))

    async def _read(self, population: Population, edges: list[float]) -> StoredSamples:
        wanted = list(spans(edges, self._now, self._retention))
        return await StoredSamples.read(self._store, self._question.model, population, wanted)
