"""When a worker relies on the holder of the lease, and when it evaluates for itself."""

import asyncio
import pickle
import time
import uuid

import msgspec
import pytest

from monitor.config import Settings
from monitor.service.evaluator import Evaluator
from monitor.service.metrics import Metrics
from monitor.service.scheduler import Scheduler
from monitor.service.sharing import Sharing
from monitor.service.upkeep import Upkeep
from monitor.store import StoreUnavailable
from tests.support import Monitor, stated


class Side:
    """One worker's upkeep, which takes its turns when it is told to."""

    def __init__(self, settings, monitor):
        self.evaluator = Evaluator(settings, monitor.store, None, lambda: monitor.now)
        self.upkeep = Upkeep(settings, monitor.processor, self.evaluator)
        self.scheduler = Scheduler(self.upkeep, 5, Metrics())
        self.sharing = Sharing(settings, self.upkeep, self.scheduler, lambda seconds: True)

    async def evaluated(self, ago):
        self.upkeep.adopt(await self.evaluator.evaluate(), time.monotonic() - ago)

    async def is_on_duty(self):
        await self.sharing.take_turn()
        return self.scheduler.on_duty.is_set()


@pytest.fixture
def play(redis_url):
    """Runs a story of the holder of the lease and another worker."""
    settings = Settings(redis={"url": redis_url, "prefix": uuid.uuid4().hex})

    monitors = [Monitor().take(stated(1)) for _ in range(2)]

    async def run(story):
        holder, other = (Side(settings, monitor) for monitor in monitors)
        try:
            assert await holder.is_on_duty() and not await other.is_on_duty()
            await story(holder, other)
        finally:
            await holder.sharing.close()
            await other.sharing.close()

    return lambda story: asyncio.run(run(story))


@pytest.mark.parametrize(("age", "overdue"), [(10, False), (41, True)])
def test_figures_keep_their_age_and_overdue_ones_are_not_waited_for(play, age, overdue):
    async def story(holder, other):
        await holder.evaluated(ago=age)
        assert await holder.is_on_duty()
        assert await other.is_on_duty() == overdue
        assert other.upkeep.latest.publication == holder.upkeep.latest.publication
        assert other.upkeep.age > age - 0.01

    play(story)


def test_stale_figures_are_not_published(play):
    async def story(holder, other):
        await holder.evaluated(ago=61)
        await holder.is_on_duty()
        await other.is_on_duty()
        assert other.upkeep.latest is None

    play(story)


def test_a_holder_whose_task_fails_hands_over_and_keeps_trying(play):
    async def story(holder, other):
        holder.scheduler.failing = {"drift"}
        assert await holder.is_on_duty() and await other.is_on_duty()
        holder.scheduler.failing = set()
        assert not await holder.is_on_duty()

    play(story)


def test_a_holder_whose_publication_is_refused_hands_over(play):
    async def refuse(*arguments):
        raise StoreUnavailable("It has no room for this.")

    async def story(holder, other):
        holder.sharing._lease.publish = refuse
        await holder.evaluated(ago=0)
        with pytest.raises(StoreUnavailable):
            await holder.is_on_duty()
        assert await holder.is_on_duty() and await other.is_on_duty()

    play(story)


def test_a_pickle_in_redis_is_refused_and_the_worker_evaluates_for_itself(play):
    async def story(holder, other):
        await holder.sharing._lease.publish(
            "odd", pickle.dumps(await holder.evaluator.evaluate()), 0, 60
        )
        with pytest.raises(msgspec.DecodeError):
            await other.is_on_duty()
        assert other.upkeep.latest is None and other.scheduler.on_duty.is_set()

    play(story)
