"""Takes each batch's escalations and review labels into the inbox, within its size cap."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np
import structlog
from pydantic_core import to_json

from monitor.config import Settings
from monitor.events import Label, Rows
from monitor.inbox import index
from monitor.inbox.inbox import Inbox
from monitor.inbox.records import Revise
from monitor.inbox.review import HeldAnswer, Review, ReviewVerdict, encode
from monitor.join.labels import label_entries
from monitor.join.records import Entries
from monitor.routing.escalations import Escalation
from monitor.routing.route import MAX_PENALTY

log = structlog.get_logger()

#: At the cap, this share of it is freed besides what is needed, so that not every batch has to.
_SPARE = 0.01
_WARN_EVERY = 60


class Intake:
    """The processor's `ReviewIntake`. Taking the same batch twice changes nothing."""

    def __init__(self, settings: Settings, inbox: Inbox) -> None:
        self._records, self._lifecycle = inbox.records, inbox.lifecycle
        self._cap, self._future = settings.inbox.max_megabytes * 1e6, settings.limits.future
        self._warned = -math.inf

    async def take(
        self,
        escalations: Sequence[Escalation],
        predictions: Entries,
        labels: Rows[Label],
        now: float,
    ) -> None:
        answers = _held_answers(escalations, predictions)
        await self._add_answers(
            answers, lambda id, review: self._lifecycle.escalated(id, review, answers[id], now), now
        )
        verdicts = _review_labels(labels, now + self._future)
        await self._add_verdicts(verdicts, dict.fromkeys(verdicts, now))

    async def restore(
        self,
        escalations: Sequence[Escalation],
        predictions: Entries,
        stamps: Sequence[float],
        labels: Rows[Label],
        now: float,
    ) -> None:
        """Put back what the store has lost, dated by when its messages were written.

        What is older than a request stays open is passed over, since it may have been deleted.
        """
        since = now - self._lifecycle.patience
        written = _dated([event["id"] for event in escalations][::-1], stamps[::-1], since, now)
        held = _held_answers(escalations, predictions)
        answers = {id: held[id] for id in held if id in written}

        def put_back(id: str, review: Review | None) -> Review | None:
            known = {answer.event_id for answer in review.answers} if review else ()
            lost = [answer for answer in answers[id] if answer.event_id not in known]
            return self._lifecycle.escalated(id, review, lost, written[id]) if lost else review

        await self._add_answers(answers, put_back, now)
        labelled = _dated(labels.values("id"), labels.stamps, since, now)
        verdicts = _review_labels(labels, now + self._future)
        await self._add_verdicts({id: v for id, v in verdicts.items() if id in labelled}, labelled)

    async def _add_answers(
        self, answers: Mapping[str, list[HeldAnswer]], revise: Revise, now: float
    ) -> None:
        if not answers:
            return
        # At the cap audits go in first, so that those that are kept are still a fair sample.
        ids = sorted(answers, key=lambda id: (not answers[id][0].audit, -answers[id][0].cost))
        lost = await self._store(ids, revise)
        await self._turn_away(Counter(answers[id][0].queue for id in lost), now)

    async def _add_verdicts(
        self, verdicts: Mapping[str, list[ReviewVerdict]], times: Mapping[str, float]
    ) -> None:
        def label(id: str, review: Review | None) -> Review:
            return self._lifecycle.labelled(id, review, verdicts[id], times[id])

        # One that closes an open request goes in even at the cap, since that frees room.
        if verdicts and (left := await self._store(verdicts, label)):
            await self._records.update(left, lambda id, review: review and label(id, review))

    async def _store(self, ids: Collection[str], revise: Revise) -> Collection[str]:
        """Returns the ids for which there is no room."""
        _, too_large = await self._records.update(ids, revise, await self._room())
        if fitting := [size for size in too_large.values() if size <= self._cap]:
            await self._make_room(sum(fitting) + _SPARE * self._cap, spared=too_large)
            _, too_large = await self._records.update(too_large, revise, await self._room())
        return too_large

    async def _room(self) -> float:
        return self._cap - (await self._records.store.counts()).get(index.BYTES, 0)

    async def _make_room(self, wanted: float, spared: Collection[str]) -> None:
        """Delete the closed requests that would be the next to go anyway."""
        closed, short = index.list_name("closed"), wanted - await self._room()

        def delete(id: str, review: Review | None) -> Review | None:
            nonlocal short
            if review is None or short <= 0 or id in spared:
                return review
            if not any(entry.startswith(closed) for entry in index.entries(review)):
                return review
            short -= len(encode(review))
            return None

        async for page in self._records.pages(closed):
            done, _ = await self._records.update(map(index.id_in, page), delete)
            await self._records.count({index.EVICTED: list(done.values()).count(None)})
            if (short := wanted - await self._room()) <= 0:
                return

    async def _turn_away(self, by_queue: Counter[str], now: float) -> None:
        if not by_queue:
            return
        await self._records.count({index.TURNED_AWAY + queue: n for queue, n in by_queue.items()})
        if now >= self._warned + _WARN_EVERY:
            self._warned = now
            log.warning(
                "the inbox is full, so requests get no review: raise inbox.max_megabytes",
                requests=by_queue.total(),
            )


def _dated(
    ids: Sequence[str], stamps: Sequence[float], since: float, now: float
) -> dict[str, float]:
    """Each id with the last of its stamps, unless that is from before `since`."""
    last = dict(zip(ids, stamps, strict=True))
    return {id: min(stamp, now) for id, stamp in last.items() if stamp > since}


def _held_answers(
    escalations: Sequence[Escalation], predictions: Entries
) -> dict[str, list[HeldAnswer]]:
    found = defaultdict(list)
    for event, entry in zip(escalations, predictions.pack() if escalations else (), strict=True):
        if event["action"] != "abstain":
            answer = HeldAnswer(
                event["event_id"],
                event["model"],
                event["time"],
                event["queue"],
                _cost(event),
                audit="audit" in event["reasons"],
                held=event["action"] == "review",
                entry=entry,
                event=msgspec.Raw(to_json(event, inf_nan_mode="null")),
            )
            found[event["id"]].append(answer)
    return found


def _cost(event: Escalation) -> float:
    """An escalation has null for an infinite penalty, and for the loss of an answer that has no
    confidence. Such an answer is taken to be wrong, as it is by the budget."""
    if event["penalty"] is None:
        return 2 * MAX_PENALTY
    return float(event["penalty"] if event["expected_loss"] is None else event["expected_loss"])


def _review_labels(labels: Rows[Label], latest: float) -> dict[str, list[ReviewVerdict]]:
    rows = labels.take([i for i, by in enumerate(labels.values("source")) if by == "review"])
    rows.origins = list(range(len(rows)))
    found = defaultdict(list)
    for row in label_entries(rows, np.array(rows.stamps), latest).origins:
        label = rows.events[row]
        verdict = ReviewVerdict(
            time=rows.stamps[row] if (time := label.get("time")) is None else time,
            label=label.get("label"),
            correct=label.get("correct"),
            model=label.get("model") or None,
        )
        found[label["id"]].append(verdict)
    return found
