"""Sums in their two forms: packed rows in a store, and dense tables in memory.

A bucket is a string of (key, value) rows in which a key may repeat. Adding to a bucket is
appending to it, and merging buckets is joining them, so a store needs no arithmetic. Now and then
a bucket is compacted to one row for each key.
"""

from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from monitor.stats.grid import Cells, Floats, Ints
from monitor.sums.tables import CellTables, Table

#: A row's key has the table's number in its high 12 bits, and the slot in its low 20. A compacted
#: bucket begins with a row whose key is 0, and whose value is the bucket's length then, in bytes.
ROW = np.dtype([("key", "<u4"), ("value", "<f8")])
SLOT_BITS = 20

#: A row with this bit in its key is for the drift tests alone, which add it to the table that the
#: other bits name. To every other reader its table is unknown.
DRIFT_ONLY = np.uint32(1 << 31)


class Layout:
    """Where each table lies in a dense vector, for one setting of `calibration.bins`."""

    def __init__(self, bins: int) -> None:
        self.bins = bins
        self.spans: dict[Table, slice] = {}
        # Position 0 takes the rows of tables that this release doesn't know. After each table
        # comes a spare position, which takes the rows of slots that it doesn't know.
        spare = [0]
        self._last_key = np.arange(1 << (32 - SLOT_BITS)) << SLOT_BITS
        self._shift = self._last_key.copy()
        for table in Table:
            start, size = spare[-1] + 1, table.size(bins)
            self.spans[table] = slice(start, start + size)
            self._last_key[table.number] += size
            self._shift[table.number] -= start
            spare.append(start + size)
        self._spare = np.array(spare)
        self.size = spare[-1] + 1

    def positions(self, keys: NDArray[np.uint32]) -> Ints:
        """Where the row with each key belongs in the dense vector."""
        positions = keys.astype(np.intp)
        table = positions >> SLOT_BITS
        np.minimum(positions, self._last_key.take(table), out=positions)
        positions -= self._shift.take(table)
        return positions

    def unpack(self, buckets: Iterable[bytes]) -> "Sums":
        rows = np.frombuffer(b"".join(buckets), dtype=ROW)
        dense = np.bincount(self.positions(rows["key"]), rows["value"], self.size)
        dense[self._spare] = 0
        return Sums(self, dense.astype(np.float64, copy=False))


@cache
def layout(bins: int) -> Layout:
    return Layout(bins)


def compact(bucket: bytes) -> bytes:
    """The same sums in one row for each key. Tables that this release doesn't know are kept."""
    rows = np.frombuffer(bytes(ROW.itemsize) + bucket, dtype=ROW)
    keys = rows["key"].astype(np.intp)
    order = keys.argsort()
    keys = keys.take(order)
    firsts = np.concatenate([[True], keys[1:] != keys[:-1]]).nonzero()[0]
    values = np.add.reduceat(rows["value"].take(order), firsts)
    values[0] = 1
    used = values.nonzero()[0]
    values[0] = len(used) * ROW.itemsize
    return pack_rows(keys[firsts[used]], values[used])


def compacted_length(bucket: bytes) -> int:
    """How long a bucket was when it was last compacted, or 0."""
    key, value = np.frombuffer(bucket, dtype=ROW, count=1)[0].item()
    return 0 if key else int(value)


def pack_rows(keys: Ints, values: Floats) -> bytes:
    rows = np.empty(len(keys), dtype=ROW)
    rows["key"], rows["value"] = keys, values
    return rows.tobytes()


def pack_sums(sums: Mapping[int, float]) -> bytes:
    """Rows for the sums, by key, that aren't 0."""
    return np.array([row for row in sums.items() if row[1]], ROW).tobytes()


def for_drift_only(bucket: bytes) -> bytes:
    rows = np.frombuffer(bucket, dtype=ROW)
    return pack_rows(rows["key"] | DRIFT_ONLY, rows["value"])


class Sums:
    """Every table, for some streams over some time."""

    def __init__(self, layout: Layout, dense: Floats) -> None:
        self.layout = layout
        self.dense = dense

    def __getitem__(self, table: Table) -> Floats:
        return self.dense[self.layout.spans[table]]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.layout, self.dense + other.dense)

    def total(self, table: Table) -> float:
        values = self[table]
        return float(values[0] if len(values) == 1 else values.sum())

    def count(self, table: Table) -> int:
        return round(self.total(table))

    def named(self, table: Table, slots: Mapping[str, int]) -> dict[str, float]:
        values = self[table].tolist()
        return {name: values[slot] for name, slot in slots.items()}

    def counts(self, table: Table, slots: Mapping[str, int]) -> dict[str, int]:
        return {name: round(value) for name, value in self.named(table, slots).items()}

    def cells(self, tables: CellTables) -> Cells:
        return Cells(*(self[table].copy() for table in tables))
