"""One worker evaluates for all, under a lease, and the others serve what it publishes.

Figures and policies depend on the settings, so workers share them only with those of the same
code and settings. While a change is rolled out, each side has a lease of its own.

The lease only saves work: any number of workers may evaluate and test for drift at once. So when in
doubt, a worker does that for itself.
"""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec
import structlog

from monitor.config import Settings
from monitor.service.publication import Publication
from monitor.service.repeating import repeat
from monitor.service.scheduler import Scheduler
from monitor.service.upkeep import Published, Upkeep
from monitor.store import StoreUnavailable
from monitor.store.lease import LEASE_SECONDS, EvaluationLease

log = structlog.get_logger()

_PACKAGE = Path(__file__).parents[1]
_POLL_SECONDS = 0.5
#: A worker stops waiting for another's figures when its own are this far on the way to stale.
_OVERDUE = 2 / 3
#: The sections of the settings that bear on no figure, no drift test and no policy.
_IRRELEVANT = {"kafka", "redis", "schema_registry", "serve", "http", "worker", "notify", "inbox"}


def fingerprint(settings: Settings) -> str:
    """It is equal for workers whose evaluations would be."""
    # A model inherits what it leaves unset, so a default that is spelt out may make a difference.
    given = json.loads(settings.model_dump_json(exclude=_IRRELEVANT, exclude_unset=True))
    parts = settings.worker.evaluate_every, given
    digest = blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=8)
    # Images that are built from different commits may have the same version number.
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class Sharing:
    """It puts the scheduler on and off duty."""

    def __init__(
        self,
        settings: Settings,
        upkeep: Upkeep,
        scheduler: Scheduler,
        answered_within: Callable[[float], bool],
    ) -> None:
        """`answered_within` says whether the evaluator has done so in the last so many seconds."""
        self._upkeep, self._scheduler, self._answered_within = upkeep, scheduler, answered_within
        self._lease = EvaluationLease(settings, fingerprint(settings))
        self._holding = False
        #: The id of the last publication that was fetched, and the last figures that Redis refused.
        self._fetched: str | None = None
        self._refused: Published | None = None
        scheduler.on_duty.clear()

    async def run(self) -> None:
        """Run until cancelled."""
        await repeat(self.take_turn, _POLL_SECONDS)

    async def close(self) -> None:
        """Let another worker take over at once."""
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(1):
                await self._lease.release()
        await self._lease.close()

    async def take_turn(self) -> None:
        """Claim or renew the lease, and publish or fetch. Raises `StoreUnavailable`."""
        on_duty = self._scheduler.on_duty
        try:
            fit = self._is_fit()
            if self._holding and not fit:
                await self._lease.release()
            self._note(holding=fit and await self._lease.claim())
            if self._holding:
                on_duty.set()
                await self._publish()
                return
            await self._fetch()
        except Exception:
            # A full Redis refuses the lease, and can still be read.
            on_duty.set()
            raise
        # A worker that has failed keeps trying, both to rejoin and for its metrics to show a fault
        # that all have.
        if not fit or self._upkeep.age > _OVERDUE * self._upkeep.stale_after:
            on_duty.set()
        else:
            on_duty.clear()

    def _is_fit(self) -> bool:
        """Whether the others could rely on this worker."""
        refused = self._refused is not None and self._refused is self._upkeep.latest
        return self._answered_within(LEASE_SECONDS) and not self._scheduler.failing and not refused

    def _note(self, holding: bool) -> None:
        if holding != self._holding:
            log.info("took the lease on evaluation" if holding else "left the lease on evaluation")
        self._holding = holding

    async def _publish(self) -> None:
        latest = self._upkeep.latest
        if latest is None or self._upkeep.stale:
            return
        stored, publication = await self._lease.stamp(), latest.publication
        age = time.monotonic() - latest.began
        if stored and (stored.id == publication.id or stored.age <= age):
            return
        try:
            data = msgspec.msgpack.encode(publication)
            await self._lease.publish(publication.id, data, age, publication.stale_after)
        except StoreUnavailable:
            self._refused = latest
            await self._lease.release()  # Half a publication could be what fills Redis.
            raise

    async def _fetch(self) -> None:
        asked, latest = time.monotonic(), self._upkeep.latest
        stored = await self._lease.stamp()
        if stored is None or stored.id in (self._fetched, latest and latest.publication.id):
            return
        began = asked - stored.age
        if began > (latest.began if latest else -math.inf) and (
            data := await self._lease.fetch(stored)
        ):
            self._fetched = stored.id
            publication = msgspec.msgpack.decode(data, type=Publication)
            self._upkeep.adopt(publication, began)
            self._scheduler.note(publication.took)
