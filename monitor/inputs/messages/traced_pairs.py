"""Puts a span together with its `gen_ai.choice` events, which the older conventions log apart.

The events have the reply, and only the span has the model, the response's id and the attributes.
Either may come first.
"""

import math
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from monitor.events import MAX_MEMBERS
from monitor.inputs.formats.otel import OUTPUT_MESSAGES, Operation
from monitor.inputs.messages.otlp import OtlpRecord

#: How long choices wait for their span. By default, spans are exported every 5 seconds.
WAIT_SECONDS = 10.0
#: How long a call's parts are kept, for an exporter that has to send one of them again.
KEPT_SECONDS = 120.0
#: The most text that is held of the choices that wait, and again of the parts that are kept.
KEPT_BYTES = 64 << 20


@dataclass
class _CallParts:
    span: OtlpRecord | None = None
    choices: list[OtlpRecord] = field(default_factory=list)
    size: int = 0

    @property
    def call(self) -> Operation:
        return Operation(self.span or self.choices[0], choices=tuple(self.choices))

    @property
    def is_whole(self) -> bool:
        if self.span is None or not self.choices:
            return False
        asked = self.span.attributes.get("gen_ai.request.choice.count")
        return len(self.choices) >= (asked if isinstance(asked, int) else 1)


class _HeldParts:
    """Calls' parts by span id, oldest first, each with when it was first put here and its size."""

    def __init__(self, room: float) -> None:
        self.entries: OrderedDict[str, tuple[_CallParts, float, int]] = OrderedDict()
        self._room = room

    def get(self, id: str) -> _CallParts | None:
        return self.entries[id][0] if id in self.entries else None

    def put(self, id: str, parts: _CallParts, now: float) -> None:
        _, since, size = self.entries.get(id, (parts, now, 0))
        self.entries[id] = parts, since, parts.size
        self._room -= parts.size - size

    def discard(self, id: str) -> None:
        if id in self.entries:
            self._room += self.entries.pop(id)[2]

    def expire(self, latest: float) -> list[_CallParts]:
        """Remove the parts that came by that time, and then the oldest until the rest fit."""
        removed = []
        while self.entries:
            id, (parts, since, _) = next(iter(self.entries.items()))
            if since > latest and self._room >= 0:
                break
            self.discard(id)
            removed.append(parts)
        return removed


class ChoicePairs:
    """Holds choices in memory, so it can't serve a topic, whose offset would move past them.

    One thread at a time may call it. `spans` are those that are known beforehand, by id.
    """

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        kept: float = KEPT_BYTES,
        spans: dict[str, OtlpRecord] | None = None,
    ) -> None:
        self._clock, self._known = clock, spans or {}
        #: The parts that wait are those whose choices haven't gone out.
        self._kept, self._waiting = _HeldParts(kept), _HeldParts(kept)

    @property
    def spans(self) -> dict[str, OtlpRecord]:
        return {id: parts.span for id, (parts, *_) in self._kept.entries.items() if parts.span}

    def pair(self, call: Operation) -> Operation | None:
        """The call with all that has come of it, or None if its choices must wait for more."""
        record = call.record
        is_bare = record.is_span and not call.choices and OUTPUT_MESSAGES not in record.attributes
        is_logged = not record.is_span and bool(call.choices)
        if not (record.span_id and (is_bare or is_logged)):
            return call
        id, now = record.span_id, self._clock()
        if is_bare and id in self._known:
            return call
        parts = self._kept.get(id) or self._waiting.get(id) or _CallParts(self._known.get(id))
        if is_bare:
            parts.span = record
            parts.size += len(repr(record))
        for choice in call.choices:
            if len(parts.choices) <= MAX_MEMBERS and choice not in parts.choices:
                parts.choices.append(choice)
                parts.size += len(repr(choice))
        self._kept.put(id, parts, now)
        if parts.is_whole:
            self._waiting.discard(id)
            return parts.call
        if is_bare:
            return call
        self._waiting.put(id, parts, now)
        return None

    def overdue(self, complete: bool = False) -> list[Operation]:
        """The calls that can wait no longer. The input is `complete` if no more will come."""
        now, released = self._clock(), []
        for parts in self._waiting.expire(math.inf if complete else now - WAIT_SECONDS):
            released.append(parts.call)
            parts.choices = []
        self._kept.expire(now - KEPT_SECONDS)
        return released
