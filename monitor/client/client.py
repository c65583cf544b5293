"""`Client`: decides locally, while two threads refresh the policy and publish the events."""

import asyncio
import atexit
import json
import math
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.util import Finalize, register_after_fork
from typing import Any, Literal, Self
from urllib.parse import quote

from monitor.client import documents
from monitor.client.buffer import EventBuffer, EventKind
from monitor.client.connection import MonitorAddress, MonitorConnection
from monitor.client.decision import Decision, decide, undecided
from monitor.client.publisher import Complaints, EventPublisher
from monitor.events import ClientNote, LabelSource, Refusal
from monitor.routing.policy import Policy

_CLOSE_TIMEOUT = 5.0
#: While there is no policy at all, it is asked for this often, in seconds.
_RETRY_FIRST_POLICY = 0.5
#: Deciding on this does the work that a policy puts off until its first use.
_WARM_UP = {"id": "1", "model": "m", "confidence": 1.0}


@dataclass(frozen=True)
class ClientStats:
    """What has become of one process's events."""

    #: The monitor has stored these.
    sent: int
    waiting: int
    #: The monitor can't use these.
    rejected: int
    #: These found no room in the buffer, or were still in it when the client closed.
    dropped: int
    #: How many of the dropped ones were held requests, which no reviewer will see.
    dropped_held: int
    #: Seconds since the policy was last fetched, or None if it never was.
    policy_age: float | None


class Client:
    """Make one for each process, and share it among threads and tasks. It survives a fork.

    Making it waits up to `wait` seconds for the first policy. After that, `decide` and `label` do
    no I/O and raise nothing. `fallback` is what `decide` does with a request when it has no
    policy, or can't score the prediction.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        fallback: Literal["hold", "answer"] = "hold",
        refresh: float = 5.0,
        wait: float = 2.0,
        max_events: int = 100_000,
        max_bytes: int = 64_000_000,
    ) -> None:
        if fallback not in ("hold", "answer"):
            raise ValueError('fallback must be "hold" or "answer"')
        if not (0 < refresh < math.inf and max_events > 0 and max_bytes > 0):
            raise ValueError("refresh, max_events and max_bytes must be over 0")
        self._address, self._limits = MonitorAddress(url, token), (max_events, max_bytes)
        self._holds_if_unsure, self._refresh = fallback == "hold", refresh
        #: The policy in use, or None until one has been fetched.
        self.policy: Policy | None = None
        self._fetched_at: float | None = None
        _open.add(self)
        self._start().wait(wait)

    def decide(self, prediction: Mapping[str, Any]) -> Decision:
        """Decide whether to hold an answer back, and publish the prediction with that decision."""
        now, policy, document = time.time(), self.policy, None
        try:
            document = documents.snapshot(prediction)
            if policy is None:
                decision = undecided(self._holds_if_unsure, document)
            else:
                decision = decide(policy, document)
        except Exception as error:  # Not even a fault of our own may fail the request.
            why = _cause(error)
            decision = undecided(self._holds_if_unsure, document, why)
            if document is None:
                self._publisher().reject(why)
                if decision.hold:
                    with suppress(Exception):
                        stand_in = documents.stand_in(prediction, policy, why)
                        self._publisher().add(EventKind.HELD, stand_in)
                return decision
        event = documents.encode(document, documents.note_of(decision, now))
        self._publisher().add(EventKind.HELD if decision.hold else EventKind.ANSWERED, event)
        return decision

    def label(
        self,
        id: str | int | Mapping[str, Any],
        label: Any = None,
        *,
        correct: bool | None = None,
        source: LabelSource | None = None,
        model: str | None = None,
    ) -> None:
        """Publish a request's true `label`, or whether its answer was `correct`.

        In place of the id, give a whole label event as the monitor is set to read it.
        """
        given = {"label": label, "correct": correct, "source": source, "model": model}
        fields = {name: value for name, value in given.items() if value is not None}
        note: ClientNote = {"time": time.time()}
        if not isinstance(id, Mapping):
            id, note["native"] = {"id": id}, True
        try:
            event = documents.encode(documents.snapshot({**id, **fields}), note)
        except Exception as error:
            self._publisher().reject(_cause(error))
        else:
            self._publisher().add(EventKind.LABEL, event)

    def verdict(self, id: str | int, timeout: float = 5.0) -> dict[str, Any] | None:
        """Ask the inbox about a request. Returns None if it doesn't have it, or not yet.

        Unlike `decide`, this blocks, and raises OSError if the monitor or its inbox is away.
        """
        self._publisher()
        reply = self._connection.request(f"/v1/verdicts/{quote(str(id), safe='')}", None, timeout)
        found = reply.document()
        if reply.status == 200 and "status" in found:
            return found
        if reply.status == 404 and found.get("status") == "unknown":
            return None
        raise reply.unexpected()

    @property
    def stats(self) -> ClientStats:
        publisher, fetched = self._publisher(), self._fetched_at
        return ClientStats(
            sent=publisher.sent,
            waiting=publisher.waiting,
            rejected=publisher.rejected,
            dropped=publisher.dropped,
            dropped_held=publisher.buffer.dropped[EventKind.HELD],
            policy_age=None if fetched is None else time.monotonic() - fetched,
        )

    def flush(self, timeout: float = _CLOSE_TIMEOUT) -> bool:
        """Wait up to `timeout` seconds until no event is waiting, and return whether that is so."""
        return self._publisher().flush(timeout)

    def close(self, timeout: float = _CLOSE_TIMEOUT) -> None:
        """Flush, drop what is left, and stop the threads. This happens at exit too."""
        self.flush(timeout)
        _open.discard(self)
        self._closed.set()
        self._events.stop()
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _publisher(self) -> EventPublisher:
        # Some servers, such as uWSGI, fork without running Python's hooks.
        if self._pid != os.getpid():
            with _starting.setdefault(os.getpid(), threading.Lock()):
                if self._pid != os.getpid():
                    self._start()
        return self._events

    def _start(self) -> threading.Event:
        """Set up this process. A child shares no lock, socket or event with its parent.

        Returns an event that is set once the policy has first been asked for.
        """
        asked, self._closed = threading.Event(), threading.Event()
        self._connection = MonitorConnection(self._address)
        buffer = EventBuffer(*self._limits)
        self._events = EventPublisher(self._connection, buffer, lambda: self.policy)
        self._pid = os.getpid()
        if self not in _open:
            self._events.stop()
            return asked
        for name, job in (("policy", lambda: self._follow(asked)), ("events", self._events.run)):
            threading.Thread(target=job, name=f"monitor-{name}", daemon=True).start()
        return asked

    def _follow(self, asked: threading.Event) -> None:
        failures, last = Complaints("the routing policy can't be fetched"), b""
        while not self._closed.is_set():
            try:
                reply = self._connection.request("/policy")
                if reply.status != 200:
                    raise reply.unexpected()
                if reply.body != last:
                    policy = Policy.from_json(json.loads(reply.body))
                    with suppress(Refusal):
                        decide(policy, _WARM_UP)
                    self.policy, last = policy, reply.body
                self._fetched_at = time.monotonic()
                failures.clear()
            except Exception as error:  # The last policy stays, and the thread goes on.
                failures.add(error)
            asked.set()
            self._closed.wait(min(self._refresh, math.inf if self.policy else _RETRY_FIRST_POLICY))


def _cause(error: Exception) -> str:
    return error.detail if isinstance(error, Refusal) else type(error).__name__


_open: set[Client] = set()
#: A lock for each process id, since a lock may be inherited in its locked state.
_starting: dict[int, threading.Lock] = {}


def _restart_all() -> None:
    """After a fork. If this waited for the first request, that would meet a stale policy."""
    for client in list(_open):
        client._publisher()


def _close_all() -> None:
    deadline = time.monotonic() + _CLOSE_TIMEOUT
    for client in list(_open):
        client.close(max(deadline - time.monotonic(), 0))


def _close_with_process(_: object = None) -> None:
    """A process that `multiprocessing` forks skips `atexit`, but runs these finalizers."""
    Finalize(None, _close_all, exitpriority=0)


atexit.register(_close_all)
_close_with_process()
register_after_fork(_close_all, _close_with_process)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
