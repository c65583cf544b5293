"""Moves alerts into the receivers' outboxes, and from there to the receivers.

Any number of workers may do both at once, since an outbox changes by compare-and-set. A message is
sent twice only if the receiver took it and the worker couldn't record that.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
import structlog
from prometheus_client import Counter, Gauge

from monitor.config import Settings
from monitor.errors import Unavailable
from monitor.notify.outbox import GIVE_UP_AFTER, LEASE, Notice, Outbox
from monitor.notify.receivers import NotDelivered, Receiver, receivers
from monitor.store import Store
from monitor.store.documents import edit_document
from monitor.threads import in_daemon_thread

log = structlog.get_logger()
T = TypeVar("T")

_PREFIX = "notify:"
#: In seconds: how often an outbox is looked at, and how long a send may take.
_LOOK_EVERY, _SEND_TIMEOUT = 1.0, LEASE - 15

_decode = msgspec.json.Decoder(Outbox).decode


class Notifier:
    """With no `notify.urls` it does nothing. Making one raises `Fatal` for a bad URL."""

    def __init__(
        self, settings: Settings, outcomes: Counter, failing: Gauge, clock: Callable[[], float]
    ) -> None:
        self.receivers = receivers(settings)
        self._least, self._clock = settings.notify.min_severity, clock
        self._outcomes, self._failing = outcomes, failing
        self._sends: dict[Receiver, Future[None]] = {}
        for receiver in self.receivers:
            for outcome in ("sent", "failed", "dropped"):
                outcomes.labels(receiver.position, outcome)

    async def queue(self, store: Store, events: Sequence[Mapping[str, Any]]) -> None:
        """Put alert events in every outbox. It waits for the store, and never for a receiver."""
        for receiver in self.receivers:
            try:
                notices = msgspec.convert(events, list[Notice])
                add = partial(Outbox.add, notices=notices, least=self._least, now=self._clock())
                self._count_dropped(receiver, await _edit(store, receiver, add))
            except msgspec.DecodeError:  # The alerts must still reach their topic.
                log.exception("notifying failed", receiver=receiver.position)
                self._count_dropped(receiver, len(events))

    async def run(self, store: Store) -> None:
        """Deliver until cancelled."""
        async with asyncio.TaskGroup() as group:
            for receiver in self.receivers:
                group.create_task(self._serve(store, receiver))
            if self.receivers:
                # An outbox that can't be read may be a later release's, and is left alone.
                with suppress(Unavailable, msgspec.DecodeError):
                    await self._forget_removed(store)
            await asyncio.Event().wait()

    async def deliver(self, store: Store, receiver: Receiver) -> bool:
        """Send a receiver its next message, if one is due. Returns whether one was delivered."""
        now, incidents = self._clock(), receiver.keeps_incidents

        def claim(outbox: Outbox) -> tuple[int, list[Notice], float | None]:
            return outbox.expire(now), outbox.claim(now, incidents), outbox.failing_since

        expired, notices, failing_since = await _edit(store, receiver, claim)
        self._count_dropped(receiver, expired)
        self._failing.labels(receiver.position).set(now - (failing_since or now))
        if not notices:
            return False
        about = {"receiver": receiver.position, "alerts": [each.event_id for each in notices[:10]]}
        try:
            await self._send(receiver, notices)
        except NotDelivered as error:
            self._outcomes.labels(receiver.position, "failed").inc()
            log.warning("notification failed, and will be tried again", cause=str(error), **about)
            await _edit(store, receiver, lambda outbox: outbox.failed(notices, self._clock()))
            return False
        self._outcomes.labels(receiver.position, "sent").inc()
        log.info("notification sent", **about)
        await _edit(store, receiver, lambda outbox: outbox.sent(notices, self._clock(), incidents))
        return True

    async def _serve(self, store: Store, receiver: Receiver) -> None:
        while True:
            try:
                while await self.deliver(store, receiver):
                    pass
            except Unavailable as error:
                log.debug("notifications postponed", cause=str(error))
            except Exception:
                log.exception("notifying failed", receiver=receiver.position)
                await asyncio.sleep(LEASE)
            await asyncio.sleep(_LOOK_EVERY)

    async def _send(self, receiver: Receiver, notices: list[Notice]) -> None:
        if (last := self._sends.get(receiver)) and not last.done():
            raise NotDelivered("it is still answering an earlier message")
        outcome = in_daemon_thread("notify", partial(receiver.send, notices))
        self._sends[receiver] = outcome
        try:
            await asyncio.wait_for(asyncio.wrap_future(outcome), _SEND_TIMEOUT)
        except TimeoutError:
            raise NotDelivered(f"it didn't answer in {_SEND_TIMEOUT:g} seconds") from None

    def _count_dropped(self, receiver: Receiver, dropped: int) -> None:
        if dropped:
            self._outcomes.labels(receiver.position, "dropped").inc(dropped)
            log.error("notifications dropped", receiver=receiver.position, count=dropped)

    async def _forget_removed(self, store: Store) -> None:
        """Delete the idle outboxes of other URLs. A busy one may be another worker's."""
        own = {_PREFIX + receiver.key for receiver in self.receivers}
        for name in await store.versions():
            if name.startswith(_PREFIX) and name not in own:
                version, outbox = await _read(store, name)
                if outbox.used + GIVE_UP_AFTER < self._clock():
                    await store.swap(name, version, None)


async def _read(store: Store, name: str) -> tuple[str | None, Outbox]:
    document = await store.document(name)
    if document is None:
        return None, Outbox()
    return document.version, _decode(document.data)


async def _edit(store: Store, receiver: Receiver, change: Callable[[Outbox], T]) -> T:
    name, encode = _PREFIX + receiver.key, msgspec.json.encode
    return await edit_document(store, name, change, decode=_decode, encode=encode, empty=Outbox)
