"""Gives the rows of files a clock that never runs backwards, and merges files by it."""

import heapq
import pickle
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from monitor.config.base import DAY
from monitor.events import Reject, seconds
from monitor.inputs.chunks import Chunk, Row
from monitor.inputs.lines import BLOCK_ROWS

#: A file with no times is taken at 100 rows a minute.
SECONDS_PER_ROW = 0.6

_FURTHEST_AHEAD = 3_653 * DAY
_FURTHEST_BACK = -62_135_596_800  # The year 1.


class Track:
    """One file's chunks, oldest first. What kind of file it is shows in its first events."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._limit = time.time() + _FURTHEST_AHEAD
        head = _until_events(chunks)
        self.chunks: Iterator[Chunk] = chain(head, chunks)
        times = self._own_times(head)
        if _newest_first(times):
            backwards = _reversed(self.chunks)
            head = _until_events(backwards)
            self.chunks = chain(head, backwards)
        self.only_labels = all(all(chunk.is_label) for chunk in head)
        self.timed = bool(times)
        self.shuffled = not _newest_first(times) and times != sorted(times)
        #: The first time in the file, which also stamps any rows above it that have none.
        self.start = next(self._times(e for chunk in head for e in chunk.events), 0.0)

    def _times(self, events: Iterable[Any]) -> Iterator[float]:
        times = (seconds(event["time"]) for event in events if event.get("time") is not None)
        return (when for when in times if _FURTHEST_BACK < when < self._limit)

    def _own_times(self, head: list[Chunk]) -> list[float]:
        predictions = [event for chunk in head for event in chunk.predictions()]
        return list(self._times(predictions or [e for chunk in head for e in chunk.events]))

    def sort(self) -> None:
        """Put all the rows in order of time, in memory. Those with none go last."""

        def when(event: Any) -> float:
            return next(self._times([event]), self._limit)

        rejects: list[Reject] = []
        rows = sorted(_rows(_by_row(self.chunks), rejects), key=lambda row: when(row.event))
        self.start = when(rows[0].event)
        self.chunks = _chunked(iter(rows), rejects)

    def by_time(self, start: float) -> Iterator[Chunk]:
        """Stamp each row with the latest time so far, and make each `time` Unix seconds."""
        clock, limit = start, self._limit
        for chunk in self.chunks:
            chunk.stamps = []
            for event in chunk.events:
                if (when := event.get("time")) is not None:
                    event["time"] = when = seconds(when)
                    if clock < when < limit:
                        clock = when
                chunk.stamps.append(clock)
            yield chunk


def arrange(tracks: list[Track]) -> tuple[bool, Iterator[Chunk]]:
    """Whether the files have times, and their rows as one stamped stream."""
    leading = [track for track in tracks if not track.only_labels] or tracks
    timed = any(track.timed for track in leading)
    held = [t for t in tracks if t not in leading and not (timed and t.timed)]
    flowing = [track for track in tracks if track not in held]
    if timed:
        for track in flowing:
            if track not in leading and track.shuffled:
                track.sort()  # Or one late label would hold back the rest, past the join horizon.
        first = min(track.start for track in flowing if track.timed)
        streams = [track.by_time(track.start if track.timed else first) for track in flowing]
        chunks = streams[0] if len(streams) == 1 else _merged(streams)
    else:
        chunks = _by_row(chain.from_iterable(track.chunks for track in flowing))
    if held:
        chunks = _with_labels(chunks, chain.from_iterable(track.by_time(0) for track in held))
    return timed, chunks


def _until_events(chunks: Iterator[Chunk]) -> list[Chunk]:
    """The first chunks, up to one that has an event, or as many as are worth holding."""
    head = []
    for chunk in islice(chunks, 16):
        head.append(chunk)
        if chunk.events:
            break
    return head


def _newest_first(times: list[float]) -> bool:
    falls = sum(later < earlier for earlier, later in pairwise(times))
    rises = sum(later > earlier for earlier, later in pairwise(times))
    return falls > 3 * rises and times[-1] < times[0]


def _reversed(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The rows from last to first, by way of a temporary file so that memory stays flat."""
    with tempfile.TemporaryFile() as spill:
        starts = []
        for chunk in chunks:
            starts.append(spill.tell())
            pickle.dump(chunk, spill)
        for start in reversed(starts):
            spill.seek(start)
            chunk = pickle.load(spill)
            for column in (chunk.events, chunk.origins, chunk.is_label):
                column.reverse()
            yield chunk


def _by_row(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    done = 0
    for chunk in chunks:
        chunk.stamps = (np.arange(done, done + len(chunk.events)) * SECONDS_PER_ROW).tolist()
        done += len(chunk.events)
        yield chunk


def _rows(chunks: Iterable[Chunk], rejects: list[Reject]) -> Iterator[Row]:
    for chunk in chunks:
        rejects += chunk.rejects
        yield from chunk.rows()


def _chunked(rows: Iterator[Row], rejects: list[Reject]) -> Iterator[Chunk]:
    """Gather rows into chunks, each with the rejects that were met on the way to it."""
    while (some := list(islice(rows, BLOCK_ROWS))) or rejects:
        yield Chunk.of(some, rejects.copy())
        rejects.clear()


def _merged(streams: list[Iterator[Chunk]]) -> Iterator[Chunk]:
    rejects: list[Reject] = []
    rows = heapq.merge(*(_rows(stream, rejects) for stream in streams), key=attrgetter("stamp"))
    return _chunked(iter(rows), rejects)


def _with_labels(chunks: Iterator[Chunk], labels: Iterable[Chunk]) -> Iterator[Chunk]:
    """Hold labels that have no place on the clock, and let each arrive with its prediction."""
    rejects: list[Reject] = []

    def rows() -> Iterator[Row]:
        waiting: defaultdict[str, list[Row]] = defaultdict(list)
        for row in _rows(labels, rejects):
            waiting[row.event["id"]].append(row)
        stamp = 0.0
        for row in _rows(chunks, rejects):
            stamp = row.stamp
            yield row
            if not row.is_label:
                yield from (Row(stamp, *held[1:]) for held in waiting.pop(row.event["id"], ()))
        yield from (Row(stamp, *held[1:]) for held in chain.from_iterable(waiting.values()))

    return _chunked(rows(), rejects)
