"""What reviewers can do: list the open requests, lease one, give a verdict and undo it."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from monitor.config import Settings
from monitor.events import Answer
from monitor.inbox import index, verdicts
from monitor.inbox.lifecycle import Lifecycle
from monitor.inbox.records import ReviewRecords
from monitor.inbox.review import Review, ReviewLease, ReviewVerdict
from monitor.inbox.verdicts import ReviewRefused

#: While both kinds are waiting, one request in this many is an audit.
AUDIT_EVERY = 4
#: A reviewer is offered the first free request among this many that they haven't skipped.
MAX_LEASES = 500
#: Records are read this many at a time, since each may have a long context.
_READ = 20

NOT_IN_INBOX = "This request is not in the inbox."
_EXPIRED = "This request waited too long, so a review of it would no longer count."


class Reviewer(NamedTuple):
    name: str | None
    #: As in `ReviewLease`.
    holder: str


class Opinion(NamedTuple):
    """A verdict as it is given."""

    label: Answer | None
    correct: bool | Mapping[str, bool] | None
    note: str | None = None
    #: Whether it may replace an earlier verdict, and whether it waits for `inbox.undo_for`.
    replace: bool = False
    undoable: bool = False


class Inbox:
    """Its methods raise `ReviewRefused`, or `Unavailable` as the store does."""

    def __init__(
        self, settings: Settings, records: ReviewRecords, clock: Callable[[], float]
    ) -> None:
        self.settings, self.records, self.clock = settings.inbox, records, clock
        self.lifecycle = Lifecycle(settings)
        # Reviewers on one worker take turns, so that they don't all race for the same request.
        self._leasing = asyncio.Lock()

    async def queues(self) -> dict[str, int]:
        """How many requests are open in each queue that has ever had one."""
        return by_queue(await self.records.store.counts(), index.OPEN)

    async def open(
        self, queue: str | None, limit: int, offset: int = 0, skipped: Collection[str] = ()
    ) -> AsyncIterator[Review]:
        """The open requests of one queue or of all, in the order in which they should be seen."""
        order = await self._order(queue, offset + limit + len(skipped))
        ids = [id for id in order if id not in skipped][offset : offset + limit]
        for start in range(0, len(ids), _READ):
            for review in await self.records.get(ids[start : start + _READ]):
                if review.is_open and self.clock() < review.deadline:
                    yield review

    async def lease_next(
        self, reviewer: Reviewer, queue: str | None, skipped: Collection[str] = ()
    ) -> Review | None:
        _identify(reviewer)
        async with self._leasing:
            async for review in self.open(queue, MAX_LEASES, skipped=skipped):
                if not review.leased_to_other(reviewer.holder, self.clock()):
                    try:
                        return await self._change(review.id, lambda r: self._lease(r, reviewer))
                    except ReviewRefused:
                        continue  # Another worker's reviewer was first.
        return None

    async def lease(self, event_id: str, reviewer: Reviewer) -> Review:
        """Take one request, or keep it for longer."""
        _identify(reviewer)
        return await self._change(await self._id(event_id), lambda r: self._lease(r, reviewer))

    async def release(self, event_id: str, reviewer: Reviewer) -> Review:
        def release(review: Review) -> None:
            if review.lease and review.lease.holder == reviewer.holder:
                review.lease = None

        return await self._change(await self._id(event_id), release)

    async def judge(self, event_id: str, reviewer: Reviewer, opinion: Opinion) -> Review:
        """Close a request. Its labels are stored with it in one step, to be published later.

        A lease doesn't stand in the way: whoever gives a verdict first has closed it.
        """

        def judge(review: Review) -> None:
            if all(answer.event_id != event_id for answer in review.answers):
                raise ReviewRefused(404, NOT_IN_INBOX)
            now, earlier = self.clock(), review.draft or review.verdict
            if review.expired and not earlier:
                raise ReviewRefused(410, _EXPIRED)
            verdict = ReviewVerdict(
                # The later label wins, so a correction must be later whatever the clocks say.
                time=max([now, *(v.time + 0.001 for v in review.verdicts.values())]),
                label=opinion.label,
                reviewer=reviewer.name,
                note=opinion.note,
            )
            if opinion.correct is not None:
                verdict.correct = verdicts.judged(review, event_id, opinion.correct)
            if earlier and _said(earlier) == _said(verdict):
                return
            if earlier and not opinion.replace:
                raise _already(earlier)
            if review.expired or now >= review.deadline:
                raise ReviewRefused(410, _EXPIRED)
            verdicts.labels(review, verdict)
            review.draft, review.draft_until = verdict, now + self.settings.undo_for
            review.lease = None
            if not (opinion.undoable and self.settings.undo_for):
                self.lifecycle.seal(review, now)

        return await self._change(await self._id(event_id), judge)

    async def undo(self, event_id: str, reviewer: Reviewer) -> Review:
        """Withdraw a verdict whose label hasn't gone out, and lease the request again.

        After that it is returned as it is, and its verdict can only be replaced.
        """

        def undo(review: Review) -> None:
            if review.draft and review.draft.reviewer != reviewer.name:
                raise _already(review.draft)
            review.draft = None
            if not review.verdict:
                self._lease(review, reviewer)

        return await self._change(await self._id(event_id), undo)

    async def find(self, id: str) -> Review | None:
        for review in await self.records.get([id]):
            if review.answers or review.verdict:
                return review
        return None

    async def reviewed(self, since: float | None) -> AsyncIterator[list[Review]]:
        """The reviewed requests that are still kept, by the time of their verdicts."""
        async for page in self.records.pages(index.list_name("reviewed"), since, size=_READ):
            found = await self.records.get(list(map(index.id_in, page)))
            yield [review for review in found if review.answers and review.verdict]

    async def _order(self, queue: str | None, limit: int) -> list[str]:
        counts = await self.records.store.counts()
        taken, waiting = by_queue(counts, index.TAKEN), by_queue(counts, index.OPEN)
        queues = [name for name in waiting if queue in (None, name)]

        async def ids(kind: index.ListKind) -> Iterable[str]:
            lists = [
                await self.records.first(index.list_name(kind, q), limit)
                for q in queues
                if waiting[q]
            ]
            return map(index.id_in, islice(heapq.merge(*lists, key=index.place_in), limit))

        # Turns are counted from the requests taken so far, so that the audits' turn comes even
        # for someone who always takes the first.
        turn = sum(taken.get(name, 0) for name in queues)
        return _mixed(await ids("held"), await ids("audit"), turn)[:limit]

    def _lease(self, review: Review, reviewer: Reviewer) -> None:
        now = self.clock()
        if verdict := review.draft or review.verdict:
            raise _already(verdict)
        if not review.is_open or now >= review.deadline:
            raise ReviewRefused(410, _EXPIRED)
        if other := review.leased_to_other(reviewer.holder, now):
            raise ReviewRefused(409, f"{other.reviewer or 'Someone'} is reviewing this request.")
        review.lease = ReviewLease(reviewer.holder, reviewer.name, now + self.settings.lease)

    async def _id(self, event_id: str) -> str:
        for entry in await self.records.first(index.list_name("event", event_id)):
            return index.id_in(entry)
        raise ReviewRefused(404, NOT_IN_INBOX)

    async def _change(self, id: str, alter: Callable[[Review], None]) -> Review:
        def revise(_: str, review: Review | None) -> Review:
            if review is None:
                raise ReviewRefused(404, NOT_IN_INBOX)
            alter(review)
            return review

        review = (await self.records.update([id], revise))[0][id]
        assert review is not None
        return review


def by_queue(counts: Mapping[str, int], counter: str) -> dict[str, int]:
    return {k.removeprefix(counter): n for k, n in sorted(counts.items()) if k.startswith(counter)}


def _mixed(held: Iterable[str], audits: Iterable[str], turn: int) -> list[str]:
    """A request that is both comes at the earlier of its two places."""
    order: dict[str, None] = {}
    lanes = [(id for id in lane if id not in order) for lane in (held, audits)]
    while True:
        first, second = lanes[::-1] if (turn + len(order) + 1) % AUDIT_EVERY == 0 else lanes
        if (id := next(first, None) or next(second, None)) is None:
            return list(order)
        order[id] = None


def _identify(reviewer: Reviewer) -> None:
    if not reviewer.holder:
        raise ReviewRefused(400, "A lease needs `reviewer`.")


def _said(verdict: ReviewVerdict) -> tuple[object, ...]:
    return repr(verdict.label), verdict.correct, verdict.reviewer, verdict.note


def _already(verdict: ReviewVerdict) -> ReviewRefused:
    return ReviewRefused(409, f"{verdict.reviewer or 'Someone'} has already reviewed this request.")
