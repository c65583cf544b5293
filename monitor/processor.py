"""Counts a batch exactly once: load, step, send, commit."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from monitor.config import Settings
from monitor.events import Batch, Label, Origin, Reject, Rows
from monitor.prepare import ScoredBatch, prepare
from monitor.review_intake import ReviewIntake, restore_reviews
from monitor.routing import budget, by_client
from monitor.routing.budget import Reserve
from monitor.routing.escalations import Escalation, event_ids
from monitor.routing.past import PastDecisions
from monitor.routing.policy import Policy
from monitor.routing.reasons import Reason, reason_bits
from monitor.scoring.scores import Scores
from monitor.stats.grid import Bools, Floats, Ints
from monitor.step import CountedRows, step
from monitor.store import OffsetMoved, Position, Shard, Store, StoreUnavailable
from monitor.store.change import Change, Loaded
from monitor.store.turns import Turns
from monitor.sums import defaults
from monitor.sums.of_verdicts import SampledVerdicts

#: Returns once the escalations and the rejects that it is given are safely on their way.
Send = Callable[[list[Escalation], list[Reject]], Awaitable[None]]


class TooHeavy(Exception):
    """A commit would have had a greater `Receipt.weight` than was allowed."""

    def __init__(self, weight: int) -> None:
        super().__init__(f"its weight is {weight}")
        self.weight = weight


class SendOnce:
    """Sends one batch's outputs, so that a retry neither repeats nor contradicts any."""

    def __init__(self, send: Send) -> None:
        #: Whether the store failed during a try, and so may have lost what that try wrote.
        self.interrupted = False
        self._send = send
        self._event_ids: set[str] = set()
        self._refused: set[Origin] = set()
        self._refusing = asyncio.Lock()
        self._reasons: dict[str, list[str]] = {}

    def reasons(self, scores: Scores) -> Ints:
        """The reasons with which each row may already have gone out, or 0."""
        if not self._reasons:
            return np.zeros(scores.size, dtype=np.intp)
        return np.array(
            [reason_bits(tuple(self._reasons.get(e, ()))) for e in event_ids(scores)], np.intp
        )

    async def __call__(self, escalations: list[Escalation], rejects: list[Reject]) -> None:
        # These are noted first, because a send that fails may have got some of them out.
        self._reasons.update((event["event_id"], event["reasons"]) for event in escalations)
        if escalations := [e for e in escalations if e["event_id"] not in self._event_ids]:
            await self._send(escalations, [])
            self._event_ids.update(escalation["event_id"] for escalation in escalations)
        # A message makes one dead letter, though its events may be on several shards.
        async with self._refusing:
            if rejects := [reject for reject in rejects if reject.origin not in self._refused]:
                await self._send([], rejects)
                self._refused.update(reject.origin for reject in rejects)


# No repr: `asyncio.run` takes the repr of what it returns, which for a batch takes seconds.
@dataclass(frozen=True, repr=False)
class Receipt:
    """What came of a batch that was committed."""

    #: What it added to the report's `events`.
    counts: dict[str, int]
    escalations: list[Escalation]
    rejects: list[Reject]
    #: These two are of one share only. They are for replay, whose store has one shard.
    verdicts: SampledVerdicts
    counted: CountedRows
    #: How often it was stepped again because another batch had written the same requests.
    retries: int
    #: The work of its longest commit, as the requests and buckets that it touched.
    weight: int

    def __add__(self, other: "Receipt") -> "Receipt":
        return replace(
            self,
            counts={name: count + other.counts[name] for name, count in self.counts.items()},
            escalations=self.escalations + other.escalations,
            rejects=self.rejects + other.rejects,
            retries=self.retries + other.retries,
            weight=max(self.weight, other.weight),
        )


class Processor:
    """Counts batches into a store. The service and replay each have one.

    `policy` may be replaced at any time, and a batch keeps the one that it began with. `replayed`
    is as for `prepare`. Without `escalates`, escalations are counted but no events are made.
    """

    def __init__(
        self, store: Store, settings: Settings, replayed: bool = False, escalates: bool = True
    ) -> None:
        self.store = store
        self.policy = Policy(settings)
        self.reviews: ReviewIntake | None = None
        self._replayed, self._escalates = replayed, escalates
        self._turns = Turns()

    async def process(
        self,
        batch: Batch,
        now: float,
        position: Position | None = None,
        send: SendOnce | None = None,
        past: PastDecisions | None = None,
        most_weight: float = math.inf,
    ) -> Receipt:
        """Count a batch and move its partition's offset, in one commit on each shard.

        Outputs are sent before the commit, so a crash between the two repeats them and never loses
        them. Given the decisions of the `past`, it rebuilds: it repeats them and sends nothing.
        Raises `TooHeavy`, or what the store or `send` raises. It is then safe to call again with
        the same `send`. Calls for different partitions may overlap.
        """
        policy = self.policy

        async def count(shard: Shard, share: Batch) -> Receipt:
            scored = prepare(share, policy, now, self._replayed)
            async with self._turns.at(ids := scored.ids()):
                return await self._count(
                    shard, scored, ids, share.labels, position, send, past, most_weight
                )

        if not (reviews := self.reviews):
            return reduce(Receipt.__add__, await self.store.by_share(batch, position, count))

        async def restore() -> None:
            """Shard 0 may have lost the reviews of shares that won't be counted again."""
            if earlier := past or send:
                scored = prepare(batch, policy, now, self._replayed)
                await restore_reviews(reviews, scored, earlier.reasons(scored.scores), batch.labels)

        try:
            node = await self.store.first_node()
            if past or (send and send.interrupted):
                await restore()
            receipts = await self.store.by_share(batch, position, count)
            if await self.store.first_node() != node:
                await restore()
        except (StoreUnavailable, OffsetMoved) as error:
            if send:
                send.interrupted = True
            if isinstance(error, OffsetMoved):  # No further try will come.
                await restore()
            raise
        return reduce(Receipt.__add__, receipts)

    async def _count(
        self,
        shard: Shard,
        scored: ScoredBatch,
        ids: list[str],
        labels: Rows[Label],
        position: Position | None,
        send: SendOnce | None,
        past: PastDecisions | None,
        most_weight: float,
    ) -> Receipt:
        retries = 0
        reserve = partial(shard.reserve, position=position)
        while True:
            loaded = await _load(shard, scored, ids, position)
            reasons = await _decide(scored, loaded, reserve, send, past)
            reasons = by_client.reviewed_anyway(reasons, scored.routes, scored.client_held)
            stepped = step(scored, loaded, reasons)
            if (weight := _weight(ids, stepped.change)) > most_weight:
                raise TooHeavy(weight)
            events = []
            if self._escalates and not past:
                events = scored.escalations(reasons, stepped.escalated)
            if send and not past:
                await send(events, stepped.rejects)
            if self.reviews and not past:
                entries = stepped.counted.entries.take(stepped.escalated)
                await self.reviews.take(events, entries, labels, scored.now)
            if await shard.commit(stepped.change, loaded, position):
                return Receipt(
                    stepped.counts,
                    events,
                    stepped.rejects,
                    stepped.verdicts,
                    stepped.counted,
                    retries,
                    weight,
                )
            retries += 1


def _weight(ids: list[str], change: Change) -> int:
    """A request counts even if its record stays as it was, since it has been loaded.

    A bucket counts half. Records are mostly new keys, which cost more while Redis's table doubles.
    """
    return len(ids) + (len(change.sums) + len(change.marks)) // 2


async def _load(
    shard: Shard, batch: ScoredBatch, ids: list[str], position: Position | None
) -> Loaded:
    loaded = await shard.load(ids, position)
    if buckets := defaults.wanted_buckets(batch):
        marks = dict(zip(buckets, await shard.read(buckets), strict=True))
        return replace(loaded, marks=marks)
    return loaded


async def _decide(
    batch: ScoredBatch,
    loaded: Loaded,
    reserve: Reserve,
    send: SendOnce | None,
    past: PastDecisions | None,
) -> Ints:
    """Why each row is escalated: as the budgets allow now, or as it was in the `past`."""
    routes = batch.routes
    needs_place = budget.needs_place(batch.scores, routes, batch.settings) & ~batch.carried
    if past is None:
        sent = send.reasons(batch.scores) if send else np.zeros_like(routes.reasons)
        await _retake(batch, reserve, sent)
        spent = await _spend(batch, loaded, reserve, needs_place & (sent == 0), batch.clock)
        return np.where(sent, sent, spent)
    reasons = past.reasons(batch.scores)
    escalated = reasons > 0
    # Shadow traffic left no escalations to read, and those of carried predictions are too old.
    unsent = (routes.shadow | batch.carried) & ~escalated
    unknown = (batch.stamps < past.complete_since) & ~escalated & ~unsent
    # Unknown requests take places too, since they may have had them, but count as having none.
    spent = await _spend(batch, loaded, reserve, needs_place & (unsent | unknown), batch.stamps)
    denied = budget.without_places(routes.reasons, needs_place)
    return np.select([unsent, unknown], [spent, denied], reasons)


async def _spend(
    batch: ScoredBatch, loaded: Loaded, reserve: Reserve, due: Bools, clock: Floats
) -> Ints:
    """The rows' reasons, once the new requests among those `due` have claimed their places."""
    rows = [r for r in np.flatnonzero(due).tolist() if not batch.is_repeat(r, loaded.records)]
    candidates = budget.candidates(batch.scores, batch.routes, clock, rows, batch.settings)
    return await budget.spend(candidates, batch.routes.reasons, batch.policy, reserve)


async def _retake(batch: ScoredBatch, reserve: Reserve, sent: Ints) -> None:
    """Keep the places of the rows that an earlier try sent, which an outage may have wiped."""
    rows = np.flatnonzero((sent > 0) & (sent & Reason.OVER_BUDGET == 0)).tolist()
    candidates = budget.candidates(batch.scores, batch.routes, batch.clock, rows, batch.settings)
    given = ((c.queue_hour(bool(sent[c.row] & Reason.AUDIT)), c.holder) for c in candidates)
    await budget.retake(given, batch.settings, reserve)
