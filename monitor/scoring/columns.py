"""A batch's events, field by field, and the grouping of its rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence, Sized
from contextlib import suppress
from itertools import count, pairwise, repeat
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from monitor.events import EventColumns
from monitor.stats.grid import Floats, Ints

_NO_ROWS = np.arange(0)
_Value = TypeVar("_Value", bound=Hashable)
_Item = TypeVar("_Item")


class Columns:
    """A list of values for each field, with None where an event lacks the field."""

    def __init__(self, events: Sequence[Any]) -> None:
        self._size = len(events)
        self._columns = _of_like_events(events) or {
            field: list(map(dict.get, events, repeat(field))) for field in set().union(*events)
        }

    def __contains__(self, field: str) -> bool:
        return field in self._columns

    def __getitem__(self, field: str) -> list[Any]:
        return self._columns.get(field) or [None] * self._size

    def given(self, field: str) -> tuple[Ints, list[Any]]:
        """The rows that have a field, and its values there."""
        if (column := self._columns.get(field)) is None:
            return _NO_ROWS, []
        values = column if all(column) else [value for value in column if value is not None]
        if len(values) == self._size:
            return np.arange(self._size), values
        return np.flatnonzero([value is not None for value in column]), values

    def tuples(self, field: str, rows: Ints | list[int]) -> list[tuple[str, ...] | None]:
        """A field that lists names, at some rows. An empty list is the same as none."""
        if field not in self:
            return [None] * len(rows)
        column = self[field]
        return [tuple(column[row] or ()) or None for row in np.asarray(rows).tolist()]


def _of_like_events(events: Sequence[Any]) -> dict[str, list[Any]] | None:
    """A fast path: the columns of events that all have the same fields."""
    if isinstance(events, EventColumns):
        return events.columns
    if events and sum(map(len, events)) == len(events) * len(events[0]):
        with suppress(KeyError):
            return {field: list(map(itemgetter(field), events)) for field in events[0]}
    return None


def number_values(values: Iterable[_Value]) -> tuple[list[_Value], list[int]]:
    """The distinct values in order of first appearance, and each value's index among them."""
    index: defaultdict[_Value, int] = defaultdict(count().__next__)
    numbers = list(map(index.__getitem__, values))
    return list(index), numbers


def number_rows(*columns: Sequence[Hashable]) -> tuple[list[tuple[Any, ...]], Ints]:
    """As `number_values`, for the rows of some columns."""
    size = len(columns[0])
    if size and all(c[0] == c[-1] and c.count(c[0]) == size for c in columns):
        return [tuple([column[0] for column in columns])], np.zeros(size, np.intp)
    distinct, numbers = number_values(zip(*columns, strict=True))
    return distinct, np.fromiter(numbers, np.intp, size)


def number_keys(keys: NDArray[np.integer]) -> tuple[list[int], Ints]:
    """The distinct keys from the least up, and each key's index among them."""
    if _are_equal(keys):
        return keys[:1].tolist(), np.zeros(len(keys), np.intp)
    ordered = np.sort(keys)
    distinct = ordered[run_starts(ordered)]
    return distinct.tolist(), distinct.searchsorted(keys)


def rows_by(keys: NDArray[np.integer]) -> list[tuple[int, Ints]]:
    """Each distinct key from the least up, with the rows that have it, in order."""
    if not len(keys):
        return []
    if _are_equal(keys):
        return [(keys.item(0), np.arange(len(keys)))]
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    edges = [*run_starts(ordered).tolist(), len(keys)]
    return [(ordered.item(first), order[first:end]) for first, end in pairwise(edges)]


def run_starts(keys: NDArray[np.integer]) -> Ints:
    """Where each run of equal keys begins."""
    opens = np.empty(len(keys), bool)
    opens[:1], opens[1:] = True, keys[1:] != keys[:-1]
    return opens.nonzero()[0]


def _are_equal(keys: NDArray[np.integer]) -> bool:
    return len(keys) < 2 or not np.count_nonzero(keys != keys[0])


def pick(values: list[_Item], rows: Ints) -> list[_Item]:
    """The values at some rows, which are distinct and in order."""
    return values if len(rows) == len(values) else [values[row] for row in rows.tolist()]


def lengths(values: Sequence[Sized] | NDArray[np.object_]) -> Ints:
    return np.fromiter(map(len, values), np.intp, len(values))


def floats(values: Sequence[float]) -> Floats:
    return np.fromiter(values, np.float64, len(values))
