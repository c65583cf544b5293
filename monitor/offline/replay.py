"""The worker's pipeline over recorded events, on their own clock, in memory."""

import asyncio
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby

from monitor.config import Settings
from monitor.config.base import DAY, HOUR, MINUTE
from monitor.config.settings import JoinSettings, RetentionSettings
from monitor.drift import watcher
from monitor.drift.status import Alert
from monitor.drift.steps import LONGEST_WAIT
from monitor.evaluation.evaluator import Selection, evaluate, learn_policy
from monitor.evaluation.misread import Misreading, misreadings
from monitor.evaluation.shifts import with_shifts
from monitor.evaluation.snapshot import Snapshot
from monitor.events import AbsentField, Batch
from monitor.offline.quiet_days import Piece, QuietDays
from monitor.offline.refits import Refits
from monitor.processor import Processor, Receipt, Send, SendOnce
from monitor.store.memory_rewind import RewindableStore
from monitor.sums.buckets import EVER

#: Where routing learns from the past, the policy is renewed after this many rows, or this long.
_RENEW_ROWS = 200
_RENEW_AFTER = 5 * MINUTE

#: Without times the clock stands in 1970, and a label that has a time is not in its future.
_ANY_DATE = 1e11


class Replay:
    """Feed it batches whose stamps never go back, then ask for a snapshot.

    Unless it `watches`, feeding runs no drift tests, which saves time where only sums are wanted.
    """

    def __init__(
        self,
        settings: Settings,
        timed: bool = True,
        send: Send | None = None,
        escalates: bool = True,
        observe: Callable[[Receipt], None] | None = None,
        watches: bool = True,
    ) -> None:
        self.settings = _for_replay(settings, timed)
        self.store = RewindableStore()
        self.now = 0.0
        #: Events taken in so far, bad ones aside.
        self.counted = 0
        self._processor = Processor(self.store, self.settings, replayed=True, escalates=escalates)
        self._send, self._observe, self._watches = send, observe, watches
        self._learns = any(
            rule.confidence == "calibrated"
            or settings.queue(rule.queue).reviews_per_hour is not None
            for rule in settings.all_routing()
        )
        self._refits = Refits(self.settings)
        self._days = QuietDays(self.store, self._processor, self.settings)
        # A record's lifetime counts from the end of its piece, so pieces are short beside it.
        self._longest = min(self.settings.join.horizon / 24, _RENEW_AFTER if self._learns else HOUR)
        self._rows = self._rows_at_renewal = 0
        #: Every alert event so far, oldest first.
        self.alerts: list[Alert] = []
        self._watched = -math.inf
        #: The mapped fields that each file has lacked so far, and those that any has had.
        self._absent: dict[tuple[str, str, str], AbsentField] = {}
        self._found: dict[tuple[str, str], int] = {}

    async def feed_all(self, batches: Iterable[Batch]) -> None:
        """The same as feeding each in turn, but quicker if they are sparse."""
        if self._learns or self._refits.wanted or not QuietDays.suit(self.settings):
            read: Iterable[tuple[Batch, float]] = ((batch, -math.inf) for batch in batches)
        else:
            read = self._days.read_ahead(batches)
        for batch, by_day_until in read:
            await self._feed(batch, by_day_until)
            await asyncio.sleep(0)  # An interrupt takes effect here.

    async def feed(self, batch: Batch) -> None:
        await self._feed(batch, -math.inf)

    async def finish(self) -> None:
        """No more will come: let the drift tests take the steps that are still open or pooled."""
        models = {stream.model for stream in await self.store.catalog()}
        step = max((self.settings.for_model(name).drift.step for name in models), default=0)
        await self._watch(self.now + step + LONGEST_WAIT)

    async def snapshot(self, selection: Selection | None = None) -> Snapshot:
        selection = selection or Selection()
        await self._count_fields()
        await self._watch(self.now)
        snapshot = await evaluate(
            self.store, self.settings, self.now, selection, complete=True, quoting=True
        )
        # A store keeps only the latest alerts, and a backtest wants them all.
        drift = snapshot.drift.with_history(self.alerts)
        return await with_shifts(
            self.store, replace(snapshot, drift=selection.narrow(drift, self.now))
        )

    async def misread(self, segment: str | None = None) -> list[Misreading]:
        """How all that was fed is misread, without the cost of a snapshot."""
        streams = [s for s in await self.store.catalog() if segment in (None, s.segment)]
        models = sorted({stream.model for stream in streams})
        await self._count_fields()
        return await misreadings(
            self.store, self.settings, models, [EVER], complete=True, quoting=True
        )

    async def _feed(self, batch: Batch, by_day_until: float) -> None:
        self._absent |= {(each.file, each.field, each.path): each for each in batch.absent}
        self._found |= batch.found
        if batch.rejects:
            await self._process(Batch(rejects=batch.rejects))
        for day, pieces in groupby(self._pieces(batch), lambda piece: piece.end // DAY):
            if (day + 1) * DAY <= by_day_until:
                await self._count_day(list(pieces))
                continue
            for piece in pieces:
                await self._move_to(piece.start)
                await self._count(piece)

    async def _count_day(self, pieces: list[Piece]) -> None:
        while pieces:
            await self._move_to(pieces[0].start)
            count = self._days.joinable(pieces[: self._before_renewal(pieces)])
            some, pieces = pieces[:count], pieces[count:]
            if not await self._count_together(some):
                await self._count(some[0])
                for piece in some[1:]:
                    await self._move_to(piece.start)
                    await self._count(piece)

    async def _count_together(self, pieces: list[Piece]) -> bool:
        watched = self._watched
        for piece in pieces:
            watched = piece.start if self._is_time_to_watch(piece.start, watched) else watched
        receipt = await self._days.count(pieces, watched if watched > self._watched else None)
        if receipt is None:
            return False
        self._watched, self.now = watched, max(self.now, pieces[-1].end)
        if self._send and receipt.escalations:
            await self._send(receipt.escalations, [])
        self._note(receipt, sum(piece.size for piece in pieces))
        return True

    async def _move_to(self, now: float) -> None:
        """Do what a worker does between batches."""
        if self._is_time_to_watch(now, self._watched):
            await self._watch(now)
        self.store.expire(now)
        await self._renew_policy(now)

    def _is_time_to_watch(self, now: float, watched: float) -> bool:
        return self._watches and now - watched >= HOUR

    async def _count(self, piece: Piece) -> None:
        self.now = max(self.now, piece.end)
        self._note(await self._process(piece.batch), piece.size)

    def _note(self, receipt: Receipt, rows: int) -> None:
        self._refits.note(receipt.verdicts)
        if self._observe:
            self._observe(receipt)
        self.counted += sum(receipt.counts.values()) - receipt.counts["rejected"]
        self._rows += rows

    async def _count_fields(self) -> None:
        """A file's batch says what all its rows so far have lacked, so only the last counts."""
        if self._absent:
            await self._process(Batch(absent=list(self._absent.values()), found=self._found))
            self._absent = {}

    async def _process(self, batch: Batch) -> Receipt:
        send = SendOnce(self._send) if self._send else None
        return await self._processor.process(batch, self.now, send=send)

    async def _watch(self, now: float) -> None:
        async def keep(events: list[Alert]) -> None:
            self.alerts += events

        self._watched = max(self._watched, now)
        await watcher.advance(self.store, self.settings, self._watched, keep)

    def _rows_between_renewals(self, rows: int) -> int:
        """The more has been learnt, the less a few rows change it.

        Where no decision depends on the policy, it only fills the report's table by λ.
        """
        if self._learns:
            return min(_RENEW_ROWS + rows // 200, 5 * _RENEW_ROWS)
        return min(_RENEW_ROWS + rows // 5, 500 * _RENEW_ROWS)

    def _is_renewed_at(self, rows: int) -> bool:
        return rows - self._rows_at_renewal >= self._rows_between_renewals(rows)

    def _before_renewal(self, pieces: list[Piece]) -> int:
        """How many of the next pieces are routed by the present policy."""
        totals = enumerate(accumulate((piece.size for piece in pieces), initial=self._rows))
        return next((count for count, rows in totals if self._is_renewed_at(rows)), len(pieces))

    async def _renew_policy(self, now: float) -> None:
        is_old = self._learns and now - self._processor.policy.time >= _RENEW_AFTER
        if is_old or self._is_renewed_at(self._rows):
            self._processor.policy = await learn_policy(self.store, self.settings, now)
            self._rows_at_renewal = self._rows
        else:
            self._processor.policy = await self._refits.apply(
                self.store, self._processor.policy, now
            )

    def _pieces(self, batch: Batch) -> Iterator[Piece]:
        """Cut a batch in time."""
        predictions, labels = batch.predictions.stamps, batch.labels.stamps
        p, q, before = 0, 0, self._rows
        while p < len(predictions) or q < len(labels):
            start = min(predictions[p : p + 1] + labels[q : q + 1])
            rows = min(self._rows_between_renewals(before + p + q), self._refits.rows)
            end, most = start + self._longest, p + rows
            if most < len(predictions):
                end = min(end, predictions[most - 1])
            p_end, q_end = (
                min(bisect_right(predictions, end, p), most),
                bisect_right(labels, end, q),
            )
            piece = Batch(batch.predictions.between(p, p_end), batch.labels.between(q, q_end))
            yield Piece(start, max(piece.predictions.stamps[-1:] + piece.labels.stamps[-1:]), piece)
            p, q = p_end, q_end


def _for_replay(settings: Settings, timed: bool) -> Settings:
    """A replay keeps every day for its report. Without times, nothing expires at all."""
    if timed:
        return settings.replace(retention=settings.retention.model_copy(update={"days": math.inf}))
    at_once = {"min_duration": 0.0}
    return settings.replace(
        join=JoinSettings.model_construct(horizon=math.inf),
        retention=RetentionSettings(minutes=math.inf, hours=math.inf, days=math.inf),
        limits=settings.limits.model_copy(update={"retire_after": math.inf, "future": _ANY_DATE}),
        baseline=settings.baseline.model_copy(update=at_once),
        models={
            name: model.model_copy(update={"baseline": model.baseline.model_copy(update=at_once)})
            for name, model in settings.models.items()
        },
    )
