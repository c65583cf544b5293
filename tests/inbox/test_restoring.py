"""What a rebuild puts back in an inbox whose store has lost writes."""

import json
import math

import pytest

from monitor.config.base import HOUR
from monitor.events import Batch
from monitor.processor import SendOnce
from monitor.routing.past import PastDecisions
from monitor.store import OffsetMoved, StoreUnavailable
from tests.inbox.support import pet, unsure
from tests.support import NOW, batch_of


def lose(office, *ids):
    office.run(office.inbox.records.update(ids, lambda id, review: None))


def rebuild(office, *events, stamp=NOW):
    past = PastDecisions(-math.inf)
    for escalation in office.escalations:
        past.add(json.dumps(escalation).encode(), NOW)
    batch = batch_of(events, office.settings, stamp)
    office.run(office.processor.process(batch, office.now, past=past))


def test_lost_requests_come_back_as_they_were_though_their_shard_still_counts_them(office):
    office = office()
    events = [unsure("a", context={"q": "Capital?"}), pet("b"), unsure("c"), unsure("sure", 0.99)]
    before = office.take(*events).get("/v1/reviews")
    lose(office, "a", "b")
    office.wait(HOUR)
    rebuild(office, pet("b", probs=(2, 2, 2)), *events, events[0])
    assert office.get("/v1/reviews") == before
    office.judge("b", 422, label="cow")
    office.judge("b", label="dog")
    assert office.reviewed() == (1, 1)


@pytest.mark.parametrize("failure", [StoreUnavailable("down"), OffsetMoved(0)])
def test_a_batch_in_flight_at_a_failover_keeps_the_reviews_of_a_finished_share(
    office, monkeypatch, failure
):
    async def one_share_commits(batch, position, count):
        if failed:
            return [await count(office.figures, Batch())]
        failed.append(await count(office.figures, batch))
        await office.inbox.records.update(["a"], lambda id, review: None)
        raise failure

    async def sink(escalations, rejects):
        pass

    office, failed, send = office(), [], SendOnce(sink)
    monkeypatch.setattr(office.figures, "by_share", one_share_commits)
    batch = batch_of([unsure("a"), unsure("sure", 0.99)], office.settings)
    with pytest.raises(type(failure)):
        office.run(office.processor.process(batch, NOW, send=send))
    if isinstance(failure, StoreUnavailable):
        office.run(office.processor.process(batch, NOW, send=send))
    assert office.waiting() == ["a"]


def test_a_verdict_that_is_lost_as_it_is_given_is_not_acknowledged(office, monkeypatch):
    async def after_a_failover(ids):
        await office.inbox.records.update(ids, lambda id, review: unjudged)
        return await do(ids)

    office = office().take(pet("a"))
    unjudged, do = office.run(office.inbox.find("a")), office.chores.do
    monkeypatch.setattr(office.chores, "do", after_a_failover)
    assert "lost this verdict" in office.judge("a", 503, label="dog")["error"]
    monkeypatch.undo()
    office.judge("a", label="dog")
    assert office.reviewed() == (1, 1)


def test_an_outcome_is_the_same_in_whatever_order_its_answers_come_back(office):
    office = office()
    events = [unsure("a", model="m"), unsure("a", model="n", answer="Lyon")]
    before = office.take(*events).judge("a", label="Lyon")
    lose(office, "a")
    rebuild(office, *events[::-1], *office.published)
    assert office.outcome("a") == before


def test_only_what_was_escalated_comes_back_whatever_would_be_now(office):
    office = office(queues={"default": {"reviews_per_hour": 1}})
    events = [unsure("first", 0.1), unsure("over-budget", 0.2)]
    assert office.take(*events).waiting() == ["first"]
    lose(office, "first")
    rebuild(office, *events, unsure("never-sent", 0.01))
    assert office.waiting() == ["first"]


def test_a_lost_verdict_comes_back_from_its_label_in_either_order(office):
    office = office()
    events = [pet("a"), pet("b"), pet("kept")]
    office.take(*events)
    for id in ("a", "b", "kept"):
        office.judge(id, label="dog", reviewer="ann")
    kept, (first, *others) = office.outcome("kept"), list(office.published)
    lose(office, "a", "b")
    office.wait(60)
    for some in ([first], events, others):
        rebuild(office, *some)
    assert office.waiting() == []
    for outcome in map(office.outcome, "ab"):
        assert (outcome["status"], outcome["label"]) == ("reviewed", "dog")
    assert office.outcome("kept") == kept
    assert len(office.published) == 3


def test_a_rebuild_gives_no_request_longer_and_reopens_none_that_has_expired(office):
    office = office(join={"horizon": "1h"}, inbox={"retention": "2h"})
    office.take(unsure("a"))
    lose(office, "a")
    office.wait(0.9 * HOUR - 1)
    rebuild(office, unsure("a"))
    assert office.waiting() == ["a"]
    office.wait(1)
    rebuild(office, unsure("a"), stamp=office.now)
    assert office.outcome("a")["status"] == "expired"
    office.wait(2 * HOUR)
    rebuild(office, unsure("a"), {"id": "a", "correct": True, "source": "review"})
    assert office.stored() == ([], [])
