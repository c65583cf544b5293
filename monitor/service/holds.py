"""Keeps the service's routing up to date with the holds in its store."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace

import structlog

from monitor.config import Settings
from monitor.events import Batch
from monitor.processor import Processor, Receipt, SendOnce
from monitor.respond.holds import DOCUMENT, HoldBook
from monitor.routing.holds import HoldRules
from monitor.routing.past import PastDecisions
from monitor.routing.policy import Policy
from monitor.service.repeating import repeat
from monitor.store import Position, Store
from monitor.store.base import Document

log = structlog.get_logger()

_POLL_SECONDS = 0.5


class HoldingProcessor(Processor):
    """Its `policy` has the latest holds, however long ago the rest of it was learnt.

    It reads them before each batch, so it knows of any hold that another worker has served.
    """

    def __init__(self, store: Store, settings: Settings, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._document: Document | None = None
        self._book, self._in_force = HoldBook(), 0
        self._holds: HoldRules | None = None
        #: The policy that was last given out, and the learnt one that it was made from.
        self._merged: tuple[Policy, Policy] | None = None
        self._reading = asyncio.Lock()
        super().__init__(store, settings)

    @property
    def policy(self) -> Policy:
        learnt, holds, merged = self._learnt, self._holds, self._merged
        if holds is None:
            return learnt
        if merged is None or merged[1] is not learnt or merged[0].holds is not holds:
            self._merged = merged = replace(learnt, holds=holds), learnt
        return merged[0]

    @policy.setter
    def policy(self, learnt: Policy) -> None:
        self._learnt = learnt

    async def process(
        self,
        batch: Batch,
        now: float,
        position: Position | None = None,
        send: SendOnce | None = None,
        past: PastDecisions | None = None,
        most_weight: float = math.inf,
    ) -> Receipt:
        if batch.predictions:
            await self.read_holds()
        return await super().process(batch, now, position, send, past, most_weight)

    async def follow_holds(self) -> None:
        """Keep `policy` fresh between batches, until cancelled. An outage lifts no hold."""
        await repeat(self.read_holds, _POLL_SECONDS)

    async def read_holds(self) -> None:
        """Raises `StoreUnavailable`."""
        # Readers take turns, or a late answer could replace a newer one.
        async with self._reading:
            await self._read_holds()

    async def _read_holds(self) -> None:
        document, now = await self.store.document(DOCUMENT), self._clock()
        changed = document is not None and document != self._document
        if document and changed:
            self._document, self._book = document, HoldBook.decode(document.data)
        in_force = self._book.in_force(now)
        if changed or len(in_force) != self._in_force:
            if in_force or self._in_force:
                log.info("holds in force", ids=[hold.id for hold in in_force])
            self._holds, self._in_force = self._book.rules(now), len(in_force)
        # No command deletes the document, so the store has lost it.
        lost = self._document if in_force and document is None else None
        if lost and await self.store.swap(DOCUMENT, None, lost.data):
            log.warning("the store lost its holds, and they have been put back")
