"""Publishes buffered events from a thread of its own."""

import logging
import random
import threading
from collections.abc import Callable
from http import HTTPStatus

from pydantic_core import from_json

from monitor.client import documents
from monitor.client.buffer import EventBuffer, EventKind
from monitor.client.connection import MonitorConnection
from monitor.events import CLIENT_NOTE, MAX_MESSAGE_BYTES
from monitor.inputs.messages.validation import too_large
from monitor.routing.policy import Policy

log = logging.getLogger("monitor.client")

_BATCH_EVENTS, _BATCH_BYTES = 1_000, 500_000
#: In seconds: how long events gather, and the waits after a first failure and after many.
_LINGER, _FIRST_WAIT, _LONGEST_WAIT = 0.05, 0.1, 5.0


class Complaints:
    """Logs a trouble when it begins, and then at the 10th time, the 100th and so on."""

    def __init__(self, what: str) -> None:
        self._what, self._times = what, 0

    def add(self, cause: object) -> None:
        self._times += 1
        if str(self._times).rstrip("0") == "1":
            log.warning("%s: %s (%d so far)", self._what, cause, self._times)

    def clear(self) -> None:
        self._times = 0


class EventPublisher:
    """Any thread may add events. The lock is never held during I/O, so `add` doesn't block."""

    def __init__(
        self,
        connection: MonitorConnection,
        buffer: EventBuffer,
        policy: Callable[[], Policy | None],
    ) -> None:
        self.buffer, self._connection, self._policy = buffer, connection, policy
        self.sent = self.rejected = 0
        self._changed = threading.Condition()
        self._in_flight: tuple[EventKind, list[bytes]] = EventKind.HELD, []
        self._batch_events, self._flushing, self._stopped = _BATCH_EVENTS, 0, False
        self._failures = Complaints("events wait, because the monitor doesn't take them")
        self._refusals = Complaints("the monitor rejected an event")
        self._drops = Complaints("the buffer is full, and events were dropped")
        self._dropped = 0

    @property
    def waiting(self) -> int:
        return len(self.buffer) + len(self._in_flight[1])

    @property
    def dropped(self) -> int:
        return sum(self.buffer.dropped[kind] for kind in EventKind)

    def add(self, kind: EventKind, event: bytes) -> None:
        with self._changed:
            self.buffer.add(kind, event)
            if self._stopped:
                self.buffer.drop_all()
            elif len(self.buffer) == 1:
                self._changed.notify_all()

    def reject(self, why: str) -> None:
        """Count an event that can't be used."""
        with self._changed:
            self.rejected += 1
        self._refusals.add(why)

    def flush(self, timeout: float) -> bool:
        with self._changed:
            self._flushing += 1
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: not self.waiting, timeout)
            finally:
                self._flushing -= 1

    def stop(self) -> None:
        """Count all that is left as dropped, though a batch that is in flight may yet arrive."""
        with self._changed:
            left, self._stopped = self.waiting, True
            self._end_batch(unsent=True)
        if left:
            log.warning("the client closed with %d events unpublished", left)

    def run(self) -> None:
        wait = _FIRST_WAIT
        while batch := self._next_batch():
            try:
                self._post(*batch)
            except Exception as error:  # The thread must outlive any fault.
                self._failures.add(error)
                self._end_batch(unsent=True)
                self._pause(wait * random.uniform(0.5, 1))
                wait = min(wait * 2, _LONGEST_WAIT)
            else:
                self._failures.clear()
                wait = _FIRST_WAIT
            if (dropped := self.dropped) > self._dropped and not self._stopped:
                self._drops.add(f"{dropped} events in all")
                self._dropped = dropped

    def _next_batch(self) -> tuple[EventKind, list[bytes]] | None:
        with self._changed:
            self._changed.wait_for(lambda: self.buffer or self._stopped)
            if len(self.buffer) < self._batch_events:
                self._changed.wait_for(lambda: self._flushing, _LINGER)
            if self._stopped:
                return None
            self._in_flight = self.buffer.take(self._batch_events, _BATCH_BYTES)
            return self._in_flight

    def _pause(self, seconds: float) -> None:
        """A flush cuts the wait short, since the monitor may be back before its deadline."""
        with self._changed:
            self._changed.wait_for(lambda: self._stopped, _FIRST_WAIT)
            self._changed.wait_for(lambda: self._flushing or self._stopped, seconds - _FIRST_WAIT)

    def _end_batch(self, unsent: bool) -> None:
        """Stop counting the batch as in flight. An `unsent` one goes back into the buffer."""
        with self._changed:
            if unsent:
                self.buffer.put_back(*self._in_flight)
            if self._stopped:
                self.buffer.drop_all()
            self._in_flight = EventKind.HELD, []
            self._changed.notify_all()

    def _post(self, kind: EventKind, batch: list[bytes]) -> None:
        refusals = self._refusals_of(kind, batch)
        if refusals is None:
            self._batch_events = len(batch) // 2
            self._end_batch(unsent=True)
            return
        for index, why in refusals.items():
            self.reject(why)
            if kind == EventKind.HELD:
                self._replace(batch[index], why)
        self._batch_events = min(self._batch_events * 2, _BATCH_EVENTS)
        with self._changed:
            if not self._stopped:
                self.sent += len(batch) - len(refusals)
            self._end_batch(unsent=False)

    def _refusals_of(self, kind: EventKind, batch: list[bytes]) -> dict[int, str] | None:
        """Post a batch. Returns why events were rejected, by index, or None if it must be split."""
        if len(batch[0]) > MAX_MESSAGE_BYTES:  # Such an event is in a batch by itself.
            return {0: too_large().detail}
        path = "/v1/labels" if kind == EventKind.LABEL else "/v1/predictions"
        reply = self._connection.request(path, b"\n".join(batch) + b"\n")
        answer = reply.document()
        if reply.status == 200 and "accepted" in answer:
            return {each["index"]: each["detail"] for each in answer.get("rejected", ())}
        if reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            return None if len(batch) > 1 else {0: str(reply.unexpected())}
        raise reply.unexpected()

    def _replace(self, event: bytes, why: str) -> None:
        """Send a stand-in for a held prediction, unless it was one."""
        document = from_json(event)
        if not document.pop(CLIENT_NOTE).get("native"):
            self.add(EventKind.HELD, documents.stand_in(document, self._policy(), why))
