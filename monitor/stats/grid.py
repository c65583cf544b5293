"""Bins over [0, 1], and the sums kept in them."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]

#: A value this far above an edge still counts as on it, so rounding can't move it up a bin.
SLACK = 1e-7

#: Every fixed bin count that divides this is a merge of cells of `CONFIDENCE`.
RESOLUTION = 300


def fixed_bin(values: ArrayLike, bins: int) -> Ints:
    """The equal-width bin of each value. An edge belongs to the bin below it, and 0 to the first.

    >>> fixed_bin([0.0, 0.29, 0.3, 1.0], 100).tolist()
    [0, 28, 29, 99]
    """
    index = np.ceil((np.asarray(values, dtype=np.float64) - SLACK) * bins).astype(np.intp) - 1
    return np.maximum(index, 0)


def quantile_bin(counts: Floats, bins: int) -> Ints:
    """Merge ordered groups into at most `bins` bins of about equal count, splitting none.

    >>> quantile_bin(np.array([1.0, 1, 6, 1, 1]), 5).tolist()
    [0, 0, 2, 4, 4]
    """
    middle = np.cumsum(counts) - counts / 2
    index: Ints = np.minimum(middle * bins / max(counts.sum(), 1), bins - 1).astype(np.intp)
    return index


class Cells(NamedTuple):
    """Sums by bin: how many forecasts, what they stated in all, and how many came true."""

    n: Floats
    stated: Floats
    hits: Floats

    def merge(self, into: Ints, bins: int) -> "Cells":
        """Add each cell to the coarser bin that `into` names."""
        return Cells(*(np.bincount(into, sums, bins).astype(np.float64) for sums in self))


@dataclass(frozen=True, eq=False)
class Grid:
    """Fine cells, each given by its upper edge. Stored sums depend on these edges."""

    edges: Floats

    @property
    def size(self) -> int:
        return len(self.edges)

    def cell(self, values: ArrayLike) -> Ints:
        return np.searchsorted(self.edges, np.asarray(values, dtype=np.float64) - SLACK)

    def tally(self, stated: ArrayLike, happened: ArrayLike) -> Cells:
        """Sum forecasts and their 0/1 outcomes by cell."""
        values = np.asarray(stated, dtype=np.float64)
        each = Cells(np.ones(len(values)), values, np.asarray(happened, dtype=np.float64))
        return each.merge(self.cell(values), self.size)


_NEAR_ONE = [0.992, 0.995, 0.998, 0.999, 0.9995, 0.9998, 0.9999, 0.99999]
_NEAR_ZERO = np.outer([1e-5, 1e-4, 1e-3, 1e-2], [1, 1.5, 2, 3, 5, 7]).ravel()

#: For the confidence in an answer: edges at j/300, and finer near 1.
CONFIDENCE = Grid(np.union1d(np.arange(1, RESOLUTION + 1) / RESOLUTION, _NEAR_ONE))

#: For the probability of the positive class: logarithmic towards both ends.
POSITIVE = Grid(np.concatenate([_NEAR_ZERO, np.arange(2, 19) / 20, 1 - _NEAR_ZERO[::-1], [1.0]]))
