"""Once from many workers, through outages, and never in a flood."""

import asyncio
import threading

import msgspec
import pytest

from monitor.config import Settings
from monitor.drift import watcher
from monitor.drift.state import AlertEvent
from monitor.notify import notifier, outbox
from monitor.notify.outbox import GATHER, GIVE_UP_AFTER, LEASE, MOST_WAITING, PACE
from monitor.service.metrics import Metrics
from monitor.service.service import Service
from monitor.store import MemoryStore
from monitor.store.redis import RedisStore
from tests.drift import support as drift
from tests.notify.support import Workers, alert


def told(hook):
    return [[each["event_id"] for each in post["alerts"]] for post in hook.posts]


def test_many_workers_and_many_copies_make_one_message(hook):
    workers = Workers(hook.url, count=3).queue(alert(), alert()).deliver()
    workers.restart(3)
    workers.queue(alert()).deliver().queue(alert(state="resolved")).deliver()
    workers.queue(alert(), alert(state="resolved")).deliver(3_600)
    assert told(hook) == [["a1-firing"], ["a1-resolved"]]
    assert workers.metric("notifications_total", outcome="sent") == 2


def test_workers_that_race_on_redis_send_each_alert_once(hook, redis_url):
    workers = Workers(hook.url, count=4)
    settings = Settings(redis={"url": redis_url, "prefix": "notify"})

    async def race():
        store = await RedisStore.open(settings)
        events = [alert(f"a{n}") for n in range(4)]
        await asyncio.gather(*(w.queue(store, [e]) for e in events for w in workers.all))
        workers.now += GATHER
        for _ in range(5):
            await asyncio.gather(*(w.deliver(store, *w.receivers) for w in workers.all))
        await store.close()

    asyncio.run(race())
    assert sorted(told(hook)) == [[f"a{n}-firing"] for n in range(4)]


@pytest.mark.parametrize(("least", "count"), [("critical", 1), ("warning", 2), ("info", 3)])
def test_lesser_alerts_and_their_ends_are_left_out(hook, least, count):
    workers = Workers(hook.url, min_severity=least)
    for state in ("firing", "resolved"):
        workers.queue(*(alert(s, state, severity=s) for s in ("info", "warning", "critical")))
        workers.deliver()
    assert len(hook.posts) == 2 * count and told(hook)[0] == ["critical-firing"]


def test_a_failure_is_retried_less_and_less_often_across_a_restart(hook):
    hook.status = 503
    workers = Workers(hook.url).queue(alert()).deliver()
    for seconds, tries in ((4, 1), (1, 2), (9, 2), (1, 3)):
        workers.deliver(seconds)
        assert len(hook.posts) == tries
    assert workers.metric("notifications_failing_seconds") == 15
    workers.restart()
    hook.status = 200
    workers.deliver(20).deliver(3_600)
    assert len(hook.posts) == 4 and workers.metric("notifications_failing_seconds") == 0


def test_it_gives_up_after_a_day_and_counts_that(hook):
    hook.status = 503
    workers = Workers(hook.url).queue(alert()).deliver().deliver(GIVE_UP_AFTER)
    assert len(hook.posts) == 1 and workers.metric("notifications_total", outcome="dropped") == 1


def test_a_message_that_is_refused_does_not_block_the_next(hook):
    hook.status = 400
    Workers(hook.url).queue(alert("bad"), alert("next")).deliver().deliver(5)
    assert told(hook) == [["bad-firing"], ["next-firing"]]


def test_another_worker_sends_what_a_dead_one_had_claimed(hook):
    workers = Workers(hook.url).queue(alert())
    (receiver,) = workers.all[0].receivers
    workers.now += GATHER
    asyncio.run(notifier._edit(workers.store, receiver, lambda box: box.claim(workers.now, False)))
    workers.deliver(LEASE - 1)
    assert not hook.posts
    workers.deliver(1)
    assert told(hook) == [["a1-firing"]]


def test_a_backfill_is_one_summary_that_calls_nobody_to_what_is_over(hook):
    past = [alert(f"a{n}", state) for n in range(40) for state in ("firing", "resolved")]
    Workers(hook.url).queue(*past, alert("live")).deliver()
    (post,) = hook.posts
    assert post["title"] == "41 alerts: 1 firing, 40 resolved"
    assert post["message"].startswith("Critical: calibration drift of m (alert live)")


def test_a_steady_stream_is_paced_and_none_of_it_is_lost(hook):
    workers = Workers(hook.url)
    for n in range(60):
        workers.queue(alert(f"a{n}")).deliver(10)
    workers.deliver(PACE)
    assert len(hook.posts) == 12
    assert sorted(id for ids in told(hook) for id in ids) == sorted(
        f"a{n}-firing" for n in range(60)
    )


def test_an_outbox_is_bounded_and_keeps_the_worst(hook):
    workers = Workers(hook.url, min_severity="warning").queue(alert("worst"))
    workers.queue(*(alert(f"a{n}", severity="warning") for n in range(2_100))).deliver()
    assert len(told(hook)[0]) == MOST_WAITING and told(hook)[0][0] == "worst-firing"
    assert workers.metric("notifications_total", outcome="dropped") == 2_101 - MOST_WAITING
    (name,) = asyncio.run(workers.store.versions())
    assert len(asyncio.run(notifier._read(workers.store, name))[1].seen) == 2_000


def test_the_outbox_of_a_removed_url_goes_once_it_is_idle(hook):
    old, new = Workers(hook.url + "old").queue(alert()), Workers(hook.url)
    for idle, left in ((0, 1), (GIVE_UP_AFTER + 1, 0)):
        new.now += idle
        asyncio.run(new.all[0]._forget_removed(old.store))
        assert len(asyncio.run(old.store.versions())) == left


class Drifting:
    """A source whose model raises a real alert, and a sink that keeps it."""

    def __init__(self, done):
        self.done, self.sent = done, []

    async def run(self, service):
        (event, *_) = drift.alerts(drift.labels([(6_000, 0), (2_000, 0.3)]))
        stored = AlertEvent(0, msgspec.json.encode(event))
        await watcher.edit(service.store, event["model"], lambda state: state.record(stored))
        await service.upkeep.test_for_drift()
        async with asyncio.timeout(20):
            while not self.done():
                await asyncio.sleep(0.01)

    async def alerts(self, events):
        self.sent += events


def serve(source, urls):
    async def run():
        settings, store = Settings(notify={"urls": urls}), MemoryStore()
        await Service(settings, source, source, store, Metrics()).run()
        return await store.versions()

    return asyncio.run(run())


def test_a_hanging_receiver_delays_no_alert_no_other_receiver_and_no_exit(hooks, monkeypatch):
    monkeypatch.setattr(outbox, "GATHER", 0)
    monkeypatch.setattr(notifier, "_LOOK_EVERY", 0.01)
    hanging, healthy = hooks(), hooks()
    hanging.awake.clear()
    source = Drifting(lambda: hanging.posts and healthy.posts)
    serve(source, [hanging.url, healthy.url])
    assert told(healthy) == [[source.sent[0]["event_id"]]]
    still_sending = [thread for thread in threading.enumerate() if thread.name == "notify"]
    assert still_sending and all(thread.daemon for thread in still_sending)


def test_an_unreadable_outbox_of_another_url_does_not_end_the_service():
    workers = Workers("json://127.0.0.1/unused")

    async def start():
        await workers.store.swap("notify:other", None, b"[]")
        running = asyncio.create_task(workers.all[0].run(workers.store))
        for _ in range(20):
            await asyncio.sleep(0)
        return running.cancel()

    assert asyncio.run(start())
