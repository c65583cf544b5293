"""Reorders a file's rows through a temporary file, so that memory use stays constant."""

import heapq
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter
from typing import IO

from monitor.inputs.files.chunks import Chunk, Row

_RUN_ROWS = 32_768
_PIECE_ROWS = 256

STAMP = attrgetter("stamp")


def backwards(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Yield the rows from last to first."""
    with tempfile.TemporaryFile() as spill:
        for start in [_append(spill, chunk) for chunk in chunks][::-1]:
            spill.seek(start)
            chunk = pickle.load(spill)
            for column in (chunk.listed(), chunk.origins, chunk.is_label):
                column.reverse()
            yield chunk


def by_stamp(rows: Iterator[Row]) -> Iterator[Row]:
    """Sort rows with an external merge sort. Rows with equal stamps keep their order."""
    with tempfile.TemporaryFile() as spill:
        runs = []
        while run := sorted(islice(rows, _RUN_ROWS), key=STAMP):
            pieces = (run[at : at + _PIECE_ROWS] for at in range(0, len(run), _PIECE_ROWS))
            runs.append([_append(spill, piece) for piece in pieces])
        yield from heapq.merge(*(_read_run(spill, starts) for starts in runs), key=STAMP)


def _append(spill: IO[bytes], value: object) -> int:
    start = spill.tell()
    pickle.dump(value, spill)
    return start


def _read_run(spill: IO[bytes], starts: list[int]) -> Iterator[Row]:
    for start in starts:
        spill.seek(start)
        yield from pickle.load(spill)
