"""A stretch of a file: predictions and labels, still in the order they were written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import not_
from typing import Any, NamedTuple

from monitor.events import Batch, Refusal, Reject, Rows, is_label

#: A file's name, and a line of it counted from 1.
FileLine = tuple[str, int]


class Row(NamedTuple):
    stamp: float
    event: Any
    origin: FileLine
    is_label: bool


@dataclass(slots=True)
class Chunk:
    """Parallel lists, of which `stamps` is filled last, by `clock`."""

    #: A list, unless a table gave `EventColumns`. Whoever changes events asks for `listed`.
    events: Sequence[Any] = field(default_factory=list)
    origins: list[FileLine] = field(default_factory=list)
    is_label: list[bool] = field(default_factory=list)
    stamps: list[float] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Iterable[Row], rejects: list[Reject]) -> "Chunk":
        columns = [list(column) for column in zip(*rows, strict=True)] or [[], [], [], []]
        stamps, events, origins, labels = columns
        return cls(events, origins, labels, stamps, rejects)

    def listed(self) -> list[Any]:
        """The events, as a list that may be changed."""
        if not isinstance(self.events, list):
            self.events = list(self.events)
        return self.events

    def add(self, events: list[Any], origin: FileLine) -> None:
        """Add the events of one line."""
        self.listed().extend(events)
        self.origins += [origin] * len(events)
        self.is_label += map(is_label, events)

    def refuse(self, origin: FileLine, refusal: Refusal) -> None:
        self.rejects.append(refusal.at(origin))

    def rows(self) -> Iterator[Row]:
        return map(Row, self.stamps, self.events, self.origins, self.is_label)

    def predictions(self) -> list[Any]:
        return list(compress(self.listed(), map(not_, self.is_label)))

    def batch(self) -> Batch:
        if not any(self.is_label):
            return Batch(Rows(self.events, self.origins, self.stamps), Rows(), self.rejects)
        return Batch(
            self._select(list(map(not_, self.is_label))), self._select(self.is_label), self.rejects
        )

    def _select(self, mask: list[bool]) -> Rows[Any]:
        return Rows(
            list(compress(self.events, mask)),
            list(compress(self.origins, mask)),
            list(compress(self.stamps, mask)),
        )
