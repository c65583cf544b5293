"""The events that wait to be published, and which of them go when there is no more room."""

from collections import Counter, deque
from enum import IntEnum


class EventKind(IntEnum):
    """The kinds of event. The first is sent first, and dropped last."""

    HELD = 0
    LABEL = 1
    ANSWERED = 2


class EventBuffer:
    """Encoded events, oldest first within each kind. The caller does the locking."""

    def __init__(self, max_events: int, max_bytes: int) -> None:
        self._max_events, self._max_bytes = max_events, max_bytes
        self._queues: dict[EventKind, deque[bytes]] = {kind: deque() for kind in EventKind}
        self._events = self._bytes = 0
        self.dropped: Counter[EventKind] = Counter()

    def __len__(self) -> int:
        return self._events

    def add(self, kind: EventKind, event: bytes) -> None:
        self._queues[kind].append(event)
        self._grown(1, len(event))

    def put_back(self, kind: EventKind, events: list[bytes]) -> None:
        self._queues[kind].extendleft(reversed(events))
        self._grown(len(events), sum(map(len, events)))

    def take(self, max_events: int, max_bytes: int) -> tuple[EventKind, list[bytes]]:
        """Remove the next batch, which has at least one event. The buffer must not be empty."""
        kind, queue = next(item for item in self._queues.items() if item[1])
        batch = [self._pop(kind)]
        room = max_bytes - len(batch[0])
        while queue and len(batch) < max_events and (room := room - len(queue[0])) >= 0:
            batch.append(self._pop(kind))
        return kind, batch

    def drop_all(self) -> None:
        self._drop_to(0, 0)

    def _grown(self, events: int, size: int) -> None:
        self._events += events
        self._bytes += size
        self._drop_to(self._max_events, self._max_bytes)

    def _drop_to(self, events: int, size: int) -> None:
        while self._events > events or self._bytes > size:
            kind = max(kind for kind, queue in self._queues.items() if queue)
            self._pop(kind)
            self.dropped[kind] += 1

    def _pop(self, kind: EventKind) -> bytes:
        event = self._queues[kind].popleft()
        self._events -= 1
        self._bytes -= len(event)
        return event
