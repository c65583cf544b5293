"""Adds up a batch's columns into packed rows, for each stream and period."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.scoring.columns import number_keys, run_starts
from monitor.stats.grid import Bools, Floats, Ints
from monitor.sums.rows import ROW, SLOT_BITS, pack_rows
from monitor.sums.tables import CellTables, Table

#: A group is a stream and a period. In a sum's key here, its number stands above a row's key.
_KEY_BITS = 8 * ROW["key"].itemsize
#: From this many terms on, it pays to add a table up by slot before its terms are sorted.
_MANY = 200


class Tally:
    """Sums over a batch's requests, kept apart by stream and period."""

    def __init__(self, bins: int, streams: Ints, starts: Ints, signs: Floats | None = None) -> None:
        """Each request has its stream's index, the start of its period, and a weight.

        The weight is 1 to add the request, −1 to take it back and 0 to leave it out.
        """
        self._bins = bins
        self._signs = np.ones(len(streams)) if signs is None else signs
        periods, period = number_keys(starts)
        groups, group = number_keys(streams * len(periods) + period)
        self._groups = [(n // len(periods), periods[n % len(periods)]) for n in groups]
        self._group_keys = group << _KEY_BITS
        self._terms: list[tuple[Ints, Floats]] = []

    def blank(self) -> Self:
        """Another tally of the same requests, with nothing added yet."""
        other = copy(self)
        other._terms = []
        return other

    @property
    def empty(self) -> bool:
        return not self._terms

    def add(
        self,
        table: Table,
        values: ArrayLike | None = None,
        at: Ints | int = 0,
        rows: Ints | Bools | slice = slice(None),
    ) -> None:
        """Add `values`, or else 1, to the slots `at` of a table, for the requests in `rows`.

        `values` has an item for each of those requests. So has `at`, or else one for all. If `at`
        has a row of items, then so do any `values`.
        """
        weights, first = self._signs[rows], table.number << SLOT_BITS
        if not len(weights):
            return
        if len(weights) >= _MANY and len(self._groups) == 1 and np.shape(at)[:1] in ((), (1,)):
            self._terms.append(_totals(weights, values, np.ravel(at + first)))
            return
        groups = self._group_keys[rows]
        if isinstance(at, np.ndarray) and at.ndim == 2:
            groups, weights = groups[:, None], weights[:, None].repeat(at.shape[1], axis=1)
        if values is not None:
            weights = weights * np.asarray(values)
        if weights.size >= _MANY and len(self._groups) * table.size(self._bins) <= 8 * weights.size:
            size = table.size(self._bins)
            sums = np.bincount(((groups >> _KEY_BITS) * size + at).ravel(), weights.ravel())
            used = (sums != 0).nonzero()[0]
            groups, at, weights = used // size << _KEY_BITS, used % size, sums[used]
        self._terms.append((groups + (at + first), weights))

    def add_cells(
        self, tables: CellTables, at: Ints, stated: Floats, happened: ArrayLike, rows: Ints | Bools
    ) -> None:
        """Add to a count, to a sum of forecasts and to a sum of outcomes."""
        self.add(tables[0], at=at, rows=rows)
        self.add(tables[1], stated, at, rows)
        self.add(tables[2], happened, at, rows)

    def pack(self) -> "Packed":
        """One row for each sum that isn't 0."""
        if self.empty:
            return Packed(b"", [])
        keys, terms = (np.concatenate(part, axis=None) for part in zip(*self._terms, strict=True))
        order = keys.argsort()
        keys = keys[order]
        firsts = run_starts(keys)
        sums = np.add.reduceat(terms[order], firsts)
        used = (sums != 0).nonzero()[0]
        keys = keys[firsts[used]]
        ends = keys.searchsorted(np.arange(1, len(self._groups) + 1) << _KEY_BITS) * ROW.itemsize
        periods = list(zip(self._groups, ends.tolist(), strict=True))
        return Packed(pack_rows(keys & (1 << _KEY_BITS) - 1, sums[used]), periods)


def _totals(weights: Floats, values: ArrayLike | None, keys: Ints) -> tuple[Ints, Floats]:
    """The terms for requests that all add to the same keys."""
    if values is None:
        return keys, np.full(len(keys), weights.sum())
    return keys, np.einsum("n,n...->...", weights, np.asarray(values, np.float64))


class Packed(NamedTuple):
    """Rows in order of stream, then time, so that any bucket's share of them is one slice."""

    rows: bytes
    #: Each stream's index and period's start, with the offset at which their rows end.
    periods: list[tuple[tuple[int, int], int]]

    def by(self, span: int) -> Iterator[tuple[tuple[int, int], bytes]]:
        """Each stream and start, with its rows, which may be none. A span of 0 is all time."""
        ends = {
            (stream, span and start // span * span): end for (stream, start), end in self.periods
        }
        slices = map(slice, [0, *ends.values()], ends.values())
        return zip(ends, map(self.rows.__getitem__, slices), strict=True)
