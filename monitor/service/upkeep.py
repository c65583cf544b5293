"""The latest figures and policy that the service has, and whether they are still current."""

import asyncio
import math
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from prometheus_client import generate_latest

from monitor.config import Settings
from monitor.evaluation.snapshot import Blindness
from monitor.outputs.prometheus import Freshness
from monitor.processor import Processor
from monitor.routing.policy import Policy
from monitor.service.evaluator import Evaluator, EvaluatorHost
from monitor.service.publication import STALE_SECONDS, PackedPolicy, Publication
from monitor.web.server import Page


class Published(NamedTuple):
    publication: Publication
    #: When its evaluation began, by this process's monotonic clock and by the wall clock.
    began: float
    time: float
    #: It rises with each publication.
    generation: int


class Upkeep:
    """Use it on the main loop. It schedules nothing itself."""

    def __init__(self, settings: Settings, processor: Processor, evaluator: EvaluatorHost) -> None:
        #: It may be replaced by one that runs elsewhere.
        self.evaluator = evaluator
        self.latest: Published | None = None
        self._settings, self._processor = settings, processor
        self._started = time.monotonic()
        self._policy, self._policy_began = PackedPolicy.of(processor.policy), -math.inf
        self._written: tuple[Policy, asyncio.Future[bytes]] | None = None

    async def load_policy(self) -> None:
        """Route by what the store has learnt, without waiting for the first figures."""
        began = time.monotonic()
        self._route_by(await self.evaluator.call(Evaluator.learn_policy), began)

    async def test_for_drift(self) -> None:
        await self.evaluator.call(Evaluator.test_for_drift)

    async def evaluate(self, period: float, refresh: float) -> Publication:
        """Evaluate and serve the result, for a caller that keeps a pace of its own."""
        began = time.monotonic()
        publication = await self.evaluator.call(Evaluator.evaluate)
        self.adopt(replace(publication, period=period, refresh=refresh), began)
        return publication

    def adopt(self, publication: Publication, began: float) -> None:
        """Route by a publication and serve it, unless a later one is in hand."""
        if self.latest and began < self.latest.began:
            return
        self._route_by(publication.policy, began)
        generation = self.latest.generation + 1 if self.latest else 0
        wall_time = time.time() - (time.monotonic() - began)
        self.latest = Published(publication, began, wall_time, generation)

    @property
    def age(self) -> float:
        return time.monotonic() - (self.latest.began if self.latest else self._started)

    @property
    def stale_after(self) -> float:
        return self.latest.publication.stale_after if self.latest else STALE_SECONDS

    @property
    def stale(self) -> bool:
        return self.latest is None or self.age > self.stale_after

    def blind(self) -> list[Blindness]:
        if self.latest is None or not self.stale:
            return []
        return [Blindness("the figures are no longer being evaluated", self.latest.time)]

    def exposition(self) -> Iterator[bytes]:
        """The text of the metrics, in small pieces. Stale figures are left out."""
        latest, stale = self.latest, self.stale
        yield generate_latest(Freshness(self.age, stale))
        if latest and not stale:
            yield from map(zlib.decompress, latest.publication.metrics)

    async def policy_page(self) -> Page:
        """It is put together once for each policy and set of holds."""
        policy = self._processor.policy
        if self._written is None or self._written[0] is not policy:
            writing = asyncio.to_thread(self._policy.page_with, self._settings, policy.holds)
            self._written = policy, asyncio.ensure_future(writing)
        return Page(await asyncio.shield(self._written[1]), "application/json")

    def _route_by(self, policy: PackedPolicy, began: float) -> None:
        if began >= self._policy_began:
            self._processor.policy = policy.unpack(self._settings)
            self._policy, self._policy_began = policy, began
