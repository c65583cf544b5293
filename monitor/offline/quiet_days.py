"""A fast path for sparse files: the pieces of one day are counted as one batch.

A replay counts an hour at a time, and a batch of ten rows costs as much as one of hundreds. So a
day is tried at once, and taken back unless nothing in it depended on the hour: no row was refused
or repeated, no stream began, and no alert fired or ended.

Counts of events go to the minute, hour and day in which their batch ends. A day is therefore tried
only if the input goes on until its buckets of minutes and hours have expired.

The signs of misread input take their examples, and a few ids, from the first rows of each batch. So
a warning may quote another request of the same day.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from monitor.config import Settings
from monitor.config.base import DAY
from monitor.drift import watcher
from monitor.drift.explaining import Explainer
from monitor.drift.status import Alert
from monitor.events import Batch, Rows
from monitor.processor import Processor, Receipt
from monitor.store.memory_rewind import RewindableStore
from monitor.sums.catalog import Catalog

#: At most so many batches are read ahead, to see how long the input goes on.
_MOST_AHEAD = 8
#: Fewer pieces than this aren't worth a try.
_FEWEST_PIECES = 3
#: After each failure in a row twice as many tries are passed over, up to this many.
_LONGEST_PAUSE = 15


class Piece(NamedTuple):
    """A part of a batch, with its first and last stamp."""

    start: float
    end: float
    batch: Batch

    @property
    def size(self) -> int:
        return len(self.batch.predictions) + len(self.batch.labels)

    @property
    def events(self) -> list[Any]:
        return [*self.batch.predictions.events, *self.batch.labels.events]


class QuietDays:
    """For a replay whose routing doesn't depend on what has been counted."""

    def __init__(self, store: RewindableStore, processor: Processor, settings: Settings) -> None:
        self._store, self._processor, self._settings = store, processor, settings
        self._unexplained = settings.replace(
            explain=settings.explain.model_copy(update={"sample_size": 0})
        )
        self._kept = max(settings.retention.minutes, settings.retention.hours)
        self._pause = self._to_pass = 0

    @staticmethod
    def suit(settings: Settings) -> bool:
        """Groups and labels that mature are followed by the hour."""
        labels = [settings.labels, *(settings.for_model(name).labels for name in settings.models)]
        return not settings.has_groups() and not any(each.mature_after for each in labels)

    def read_ahead(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, float]]:
        """Yield each batch, with the time by which a day must end for it to be tried."""
        ahead: deque[tuple[Batch, float, float]] = deque()
        latest = -math.inf
        for batch in batches:
            first = min(batch.predictions.stamps[:1] + batch.labels.stamps[:1], default=latest)
            latest = max(batch.predictions.stamps[-1:] + batch.labels.stamps[-1:], default=latest)
            ahead.append((batch, first, latest))
            while ahead and (len(ahead) > _MOST_AHEAD or not self._awaits(*ahead[0][1:], latest)):
                yield ahead.popleft()[0], latest - self._kept
        for batch, _, _ in ahead:
            yield batch, latest - self._kept

    def _awaits(self, first: float, last: float, latest: float) -> bool:
        """Whether a batch is sparse enough to gain by reading on, and has yet to."""
        return _MOST_AHEAD * (last - first) > self._kept > latest - last - DAY

    def joinable(self, pieces: Sequence[Piece]) -> int:
        """How many of the first pieces would meet the same records in one batch as one by one.

        A request may be in two of them only as a new prediction, and then as its labels.
        """
        unlabelled: set[str] = set()
        others: set[str] = set()
        for count, piece in enumerate(pieces):
            predictions, labels = _ids(piece.batch.predictions), _ids(piece.batch.labels)
            expiries = self._store.expiries(predictions | labels)
            earliest = min([pieces[0].end + self._settings.join.horizon, *expiries.values()])
            recurs = predictions & unlabelled or (predictions | labels) & others
            if recurs or earliest <= piece.start or not _is_on_time(piece):
                return max(count, 1)
            unlabelled |= predictions
            others.update(labels, expiries, _with_outcomes(piece))
        return len(pieces)

    async def count(self, pieces: Sequence[Piece], watched: float | None) -> Receipt | None:
        """Count joinable pieces, and run the drift tests up to `watched`. It sends nothing.

        Returns None, with the store as it was, if they must be counted one by one.
        """
        if len(pieces) < _FEWEST_PIECES or (watched is not None and await self._explains(watched)):
            return None
        if self._to_pass:
            self._to_pass -= 1
            return None
        checkpoint, catalog = self._store.checkpoint(), await self._store.catalog()
        receipt = await self._processor.process(_joined(pieces), pieces[-1].end)
        if await self._is_plain(receipt, catalog, pieces) and not await self._alerts(watched):
            await self._backdate(pieces, receipt)
            self._pause = 0
            return receipt
        self._store.rewind(checkpoint)
        self._to_pass, self._pause = self._pause, min(2 * self._pause + 1, _LONGEST_PAUSE)
        return None

    async def _explains(self, now: float) -> bool:
        """Whether an explanation falls due by then. It must see only the requests before it."""
        explainer = Explainer(self._store, self._settings, now)
        for model in {stream.model for stream in await self._store.catalog()}:
            if explainer.has_work(await watcher.read(self._store, model)):
                return True
        return False

    async def _is_plain(self, receipt: Receipt, before: Catalog, pieces: Sequence[Piece]) -> bool:
        """Whether every row was new, and in a live stream of which nothing new was learnt."""
        new = receipt.counts["predictions"] + receipt.counts["labels"]
        if receipt.rejects or new != sum(piece.size for piece in pieces):
            return False
        after = await self._store.catalog()
        return all(
            (known := before.get(stream)) is not None
            and known.live(pieces[-1].end, self._settings.limits)
            and known == replace(after[stream], last=known.last)
            for stream in receipt.counted.scores.streams
        )

    async def _alerts(self, watched: float | None) -> list[Alert]:
        alerts: list[Alert] = []

        async def keep(events: list[Alert]) -> None:
            alerts.extend(events)

        if watched is not None:
            await watcher.advance(self._store, self._unexplained, watched, keep)
        return alerts

    async def _backdate(self, pieces: Sequence[Piece], receipt: Receipt) -> None:
        """Date each record and stream by its last piece, and not by the end of the day."""
        for piece in pieces:
            ids = _ids(piece.batch.predictions) | _ids(piece.batch.labels)
            self._store.expire_at(ids, piece.end + self._settings.join.horizon)
        scores = receipt.counted.scores
        ends = chain.from_iterable([piece.end] * len(piece.batch.predictions) for piece in pieces)
        last = dict(zip(scores.stream.tolist(), ends, strict=True))
        for end in set(last.values()):
            await self._store.retire([scores.streams[s] for s in last if last[s] == end], end)


def _ids(rows: Rows[Any]) -> set[str]:
    return set(rows.values("id"))


def _with_outcomes(piece: Piece) -> list[str]:
    predictions = piece.batch.predictions.events
    return [event["id"] for event in predictions if "label" in event or "correct" in event]


def _is_on_time(piece: Piece) -> bool:
    """Whether no event is ahead of the clock, and no label carries a prediction that may be."""
    return not any((e.get("time") or 0) > piece.end or e.get("prediction") for e in piece.events)


def _joined(pieces: Sequence[Piece]) -> Batch:
    batch = Batch()
    for piece in pieces:
        batch.predictions += piece.batch.predictions
        batch.labels += piece.batch.labels
    return batch
